//! Removes what is stale from a state folder. It never signals.

use std::fs::{self, DirEntry, ReadDir};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::log::{LogFolder, expiry};
use super::record::{self, Content, Record, Standing, TEMPORARY_SUFFIX};
use super::state::State;
use super::{key, lease, orphans};
use crate::platform::contract::census::Census as _;
use crate::platform::contract::files::{Files as _, Open};
use crate::platform::contract::processes::Processes as _;
use crate::platform::{Census, Files, Processes};
use crate::protocol::run_id::RunId;

/// How often starting runs sweep, and the age at which a temporary file counts as abandoned.
const MINUTE: Duration = Duration::from_secs(60);

/// How long starting runs leave a key's note that its last holder was seen to end.
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How many entries of a temporary folder are removed in one step.
const REMOVED_A_STEP: usize = 64;

/// What a sweep did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Swept {
    /// How many records of dead runs were removed.
    pub dead: usize,
    /// How many corrupt or incomplete records were removed.
    pub corrupt: usize,
    /// How many abandoned temporary files, temporary folders and free ports were given back.
    pub temporary: usize,
    /// How many empty project folders were removed.
    pub folders: usize,
    /// How many logs of ended runs were removed.
    pub logs: usize,
    /// How many records were left.
    pub kept: usize,
}

/// A sweep under way. It goes one entry at a time, so that a supervisor can spread it over turns.
#[derive(Debug)]
pub(crate) struct Sweep {
    state: State,
    /// Taken when the first dead record is met.
    census: Option<Census>,
    folders: Vec<PathBuf>,
    current: Option<(PathBuf, ReadDir)>,
    /// The lease of a dead run, while its temporary folder is being removed.
    expired: Option<Box<Record>>,
    /// Whether a starting run makes it, and not the user.
    is_routine: bool,
    swept: Swept,
}

impl Sweep {
    pub fn new(state: &State) -> io::Result<Sweep> {
        let (state, folders) = (state.clone(), state.folders()?);
        Ok(Sweep {
            state,
            census: None,
            folders,
            current: None,
            expired: None,
            is_routine: false,
            swept: Swept::default(),
        })
    }

    /// A sweep, unless a starting run has made one within the last minute.
    pub fn if_due(state: &State) -> Option<Sweep> {
        let stamp = state.sweep_stamp();
        if fs::symlink_metadata(&stamp).is_ok_and(|found| !is_older(&found, MINUTE)) {
            return None;
        }
        state.check().ok()?;
        Files::open(&stamp, Open::Create).ok()?.set_modified(SystemTime::now()).ok()?;
        Some(Sweep { is_routine: true, ..Sweep::new(state).ok()? })
    }

    pub fn finish(mut self) -> Swept {
        while self.step() {}
        self.swept
    }

    /// Returns whether there is more to do.
    pub fn step(&mut self) -> bool {
        if let Some(holder) = self.expired.take() {
            self.give_back(holder);
            return true;
        }
        let Some((folder, entries)) = &mut self.current else {
            let Some(folder) = self.folders.pop() else {
                self.swept.logs += expiry::remove_expired(&self.state, None);
                return false;
            };
            self.current = Files::list_folder(&folder).ok().map(|entries| (folder, entries));
            return true;
        };
        match entries.next() {
            Some(Ok(entry)) => self.consider(&entry),
            Some(Err(_)) | None => {
                // Only an empty folder can be removed, so no record is lost to a race.
                // But on Windows even a failed attempt can keep others out of it for a moment.
                let is_empty =
                    Files::list_folder(folder).is_ok_and(|mut left| left.next().is_none());
                self.swept.folders += usize::from(is_empty && fs::remove_dir(folder).is_ok());
                self.current = None;
            }
        }
        true
    }

    fn is_dead(&mut self, record: &Record) -> bool {
        if record.standing(&self.state.pid_scope) != Standing::Dead {
            return false;
        }
        if self.census.is_none() {
            self.census = Census::take().ok();
        }
        let census = self.census.as_ref();
        census
            .is_none_or(|census| orphans::possible_leftover(record, &self.state, census).is_none())
    }

    fn give_back(&mut self, holder: Box<Record>) {
        // It counts from 1, since the first entry has gone by the time that it is asked.
        let mut allowance = 1..REMOVED_A_STEP;
        match lease::remove_temp_dir(&holder, &mut || allowance.next().is_some()) {
            Ok(false) => self.expired = Some(holder),
            Ok(true) => {
                let is_removed = holder.read_from.is_some_and(|file| fs::remove_file(file).is_ok());
                self.swept.temporary += usize::from(is_removed);
            }
            Err(error) => {
                log::warn!("{:?} cannot be removed: {error}", holder.temp_dir.unwrap_or_default());
                self.swept.kept += 1;
            }
        }
    }

    fn consider_lease(&mut self, entry: &DirEntry) {
        let path = entry.path();
        match record::read(&path) {
            Content::Record(holder) if self.is_dead(&holder) && self.is_unused(&holder) => {
                // Its supervisor may have named survivors between our reading and its exit.
                self.expired =
                    Some(holder).filter(|it| record::read(&path) == Content::Record(it.clone()));
            }
            // A new one is empty for a moment.
            Content::Corrupt if entry.metadata().is_ok_and(|found| is_older(&found, MINUTE)) => {
                self.swept.corrupt += usize::from(fs::remove_file(&path).is_ok());
            }
            Content::Record(_) | Content::Corrupt | Content::NotOurs => {}
        }
    }

    /// After [`is_dead`](Sweep::is_dead). Where the processes could not be seen, one may use it.
    fn is_unused(&self, holder: &Record) -> bool {
        self.census.as_ref().is_some_and(|census| !census.has_member_of(&holder.processes.id))
    }

    fn consider(&mut self, entry: &DirEntry) {
        let (name, path) = (entry.file_name(), entry.path());
        let remove = |path: &Path| usize::from(fs::remove_file(path).is_ok());
        let temporary = name
            .to_str()
            .and_then(|name| name.strip_prefix("run-")?.strip_suffix(TEMPORARY_SUFFIX));
        if record::is_record_name(&name) {
            match record::read(&path) {
                Content::Record(record) if self.is_dead(&record) => {
                    if let Ok(id) = record.processes.id.parse() {
                        // It was killed, and its log may have been silent for long before that.
                        expiry::note_end(&LogFolder::new(&self.state, id));
                    }
                    // Its supervisor may have named survivors between our reading and its exit.
                    if record::read(&path) == Content::Record(record) {
                        self.swept.dead += remove(&path);
                    }
                }
                Content::Corrupt => self.swept.corrupt += remove(&path),
                Content::Record(_) | Content::NotOurs => self.swept.kept += 1,
            }
        } else if let Some(stem) = temporary {
            let id = stem.strip_suffix(".json").and_then(|id| id.parse::<RunId>().ok());
            let writer_is_dead =
                id.is_some_and(|id| id.scope == self.state.scope() && Processes::is_gone(id.guard));
            if writer_is_dead || entry.metadata().is_ok_and(|found| is_older(&found, MINUTE)) {
                self.swept.temporary += remove(&path);
            }
        } else if key::is_lock_name(&name) {
            let is_fresh = entry.metadata().is_ok_and(|found| !is_older(&found, DAY));
            let keeps_note = self.is_routine && is_fresh;
            self.swept.temporary += usize::from(key::sweep_lock(&path, keeps_note));
        } else if lease::is_lease_name(&name) {
            self.consider_lease(entry);
        }
    }
}

/// A time in the future counts too: the clock has been set back.
fn is_older(file: &fs::Metadata, than: Duration) -> bool {
    let distance = |time: SystemTime| time.elapsed().unwrap_or_else(|ahead| ahead.duration());
    file.modified().is_ok_and(|time| distance(time) >= than)
}

#[cfg(test)]
mod tests;
