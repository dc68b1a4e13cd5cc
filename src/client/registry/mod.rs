//! The registry as its users see it: finding, stopping and reclaiming what runs.

pub(crate) mod log;
pub(crate) mod orphan_search;
pub(crate) mod port_holder;
pub(crate) mod publish;
pub(crate) mod reclaim;
pub(crate) mod run;

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use self::log::Log;
use crate::model::error::Error;
use crate::registry::listing::Listing;
use crate::registry::log::LogFolder;
use crate::registry::record::{Record, Standing};
use crate::registry::restore;
use crate::registry::state::{self, State};
use crate::registry::sweep::{Sweep, Swept};
use run::Run;

/// Nothing announces a new record, so `discover` looks again this often.
const DISCOVER_EVERY: Duration = Duration::from_millis(20);
/// How long the runs whose records are missing get to write them again.
const RESTORE_PATIENCE: Duration = Duration::from_secs(1);

/// The records of this user's runs, in one state folder.
///
/// ```no_run
/// # fn main() -> Result<(), orphanless::Error> {
/// let registry = orphanless::Registry::new();
/// for run in registry.list()? {
///     if run.label.as_deref() == Some("ci") {
///         println!("{}: {:?}", run.command, run.stop()?.tree);
///     }
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Registry {
    state: State,
    project: Option<PathBuf>,
}

impl Default for Registry {
    fn default() -> Registry {
        Registry::new()
    }
}

impl Registry {
    /// The registry in `ORPHANLESS_STATE_DIR`, or else in `/tmp/orphanless-<uid>`.
    pub fn new() -> Registry {
        Registry { state: State::locate(None), project: None }
    }

    /// The registry in another state folder: see [`Command::state_dir`](crate::Command::state_dir).
    pub fn at(state_dir: impl AsRef<Path>) -> Registry {
        Registry { state: State::locate(Some(state_dir.as_ref())), project: None }
    }

    /// Sets the project that keys belong to. The default is the working folder.
    #[must_use]
    pub fn project(self, folder: impl AsRef<Path>) -> Registry {
        Registry { project: Some(folder.as_ref().to_owned()), ..self }
    }

    /// The state folder, which need not exist.
    pub fn path(&self) -> &Path {
        &self.state.path
    }

    /// Checks that a run could keep its record here, and makes the state folder if need be.
    pub fn check(&self) -> Result<(), Error> {
        self.state.try_writing().map_err(self.unusable())
    }

    /// The runs of every project that are not known to be over, oldest first.
    ///
    /// It fails if any part of the registry cannot be read.
    pub fn list(&self) -> Result<Vec<Run>, Error> {
        let (runs, unreadable) = self.list_readable()?;
        unreadable.into_iter().next().map_or(Ok(runs), Err)
    }

    /// As [`list`](Registry::list), but it goes on past a folder or record that cannot be read, and
    /// gives an error for each of those beside the runs.
    pub fn list_readable(&self) -> Result<(Vec<Run>, Vec<Error>), Error> {
        let Listing { records, unreadable } = self.listing()?;
        let mut runs = Run::all_of(records, &self.state);
        runs.sort_by_key(|run| (run.started_at_ms, run.supervisor_pid));
        Ok((runs, unreadable.into_iter().map(cannot_read).collect()))
    }

    /// The run that holds `key` in the [project](Registry::project), whether it is ready or not.
    pub fn holder(&self, key: &str) -> Result<Option<Run>, Error> {
        self.listing()?;
        let runs = Run::all_of(self.records_with_key(key)?, &self.state);
        Ok(runs.into_iter().max_by_key(|run| run.started_at_ms))
    }

    /// The log of the latest run with this key in the [project](Registry::project), or else of the
    /// run with this id. `None` if no such run is known.
    pub fn log(&self, id_or_key: &str) -> Result<Option<Log>, Error> {
        let by_id = |id: &str| id.parse().ok().map(|id| LogFolder::new(&self.state, id));
        let mark = self.state.key_mark(&self.project_path(), id_or_key);
        let log = LogFolder::of_key(&self.state, mark).map_err(self.unusable())?;
        let log = match log.or_else(|| by_id(id_or_key).filter(LogFolder::is_known)) {
            None => self.holder(id_or_key)?.and_then(|run| by_id(&run.id)),
            found => found,
        };
        Ok(log.map(Log))
    }

    /// Every log that has been written to and has not expired, of every project.
    pub fn logs(&self) -> Result<Vec<Log>, Error> {
        Ok(LogFolder::all(&self.state).map_err(self.unusable())?.into_iter().map(Log).collect())
    }

    /// The ready run that holds `key` in the [project](Registry::project). If there is none, it
    /// waits for one for at most `wait`, which may be zero.
    pub fn discover(&self, key: &str, wait: Duration) -> Result<Option<Run>, Error> {
        let began = Instant::now();
        let mut has_restored = false;
        loop {
            let found = self.records_with_key(key)?.into_iter().find(|record| {
                record.ready && record.standing(&self.state.pid_scope) == Standing::Supervised
            });
            if found.is_none() && !std::mem::replace(&mut has_restored, true) {
                self.listing()?;
                continue;
            }
            let found = Run::all_of(Vec::from_iter(found), &self.state).pop();
            match wait.checked_sub(began.elapsed()) {
                Some(left) if found.is_none() => std::thread::sleep(left.min(DISCOVER_EVERY)),
                Some(_) | None => return Ok(found),
            }
        }
    }

    /// Removes the records of the dead, corrupt ones, abandoned temporary files, expired logs and
    /// folders left empty. It never signals.
    pub fn sweep(&self) -> Result<Swept, Error> {
        Ok(Sweep::new(&self.state).map_err(self.unusable())?.finish())
    }

    /// It also brings back the records that a cleaner has removed.
    fn listing(&self) -> Result<Listing, Error> {
        let read = || self.state.folders().map(|all| Listing::of(&all)).map_err(self.unusable());
        let listing = read()?;
        let has_asked = restore::missing_records(&self.state, &listing.records, RESTORE_PATIENCE);
        if has_asked { read() } else { Ok(listing) }
    }

    /// It fails only if no record is found and something is unreadable, since that might be the
    /// record.
    fn records_with_key(&self, key: &str) -> Result<Vec<Record>, Error> {
        let own = self.state.folder_of(&self.project_path());
        // The project's folder is read only if `folders` lists it. One that another user owns may
        // hold forged records.
        let mut folders = self.state.folders().map_err(self.unusable())?;
        folders.retain(|folder| *folder == own);
        let Listing { mut records, mut unreadable } = Listing::of(&folders);
        records.retain(|record| record.key.as_deref() == Some(key));
        let doubt = unreadable.pop().filter(|_| records.is_empty());
        doubt.map_or(Ok(records), |doubt| Err(cannot_read(doubt)))
    }

    fn project_path(&self) -> PathBuf {
        state::project(self.project.as_deref())
    }

    fn unusable(&self) -> impl FnOnce(io::Error) -> Error + '_ {
        |error| Error::while_trying(format!("use the state folder {:?}", self.state.path))(error)
    }
}

fn cannot_read((path, error): (PathBuf, io::Error)) -> Error {
    Error::while_trying(format!("read {path:?}"))(error)
}
