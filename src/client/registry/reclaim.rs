//! Lists and stops the processes that nobody looks after any more.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};
use serde::Serialize;

use super::Registry;
use crate::model::error::Error;
use crate::model::identity::Identity;
use crate::model::native::{errno_name, errno_of};
use crate::model::policy::Policy;
use crate::model::report::Verdict;
use crate::platform::unix::sys::os;
use crate::platform::unix::sys::table::{self, Process};
use crate::platform::unix::tree::force::LOOK_EVERY;
use crate::protocol::run_id::RunId;
use crate::registry::orphans;
use crate::registry::record::start_of_command;

/// A process that nobody looks after. It serializes to a row of `orphanless reclaim --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Orphan {
    /// Its process id.
    pub pid: u32,
    /// Its name in the process table.
    pub name: String,
    /// The id of the run that left it. `None` if it never had a supervisor.
    pub run: Option<String>,
    /// How long it has run.
    pub age_ms: u64,
    /// Its resident memory.
    pub memory_bytes: u64,
    /// Its working folder, where that can be seen, with a replacement character for what is not
    /// UTF-8.
    pub folder: Option<PathBuf>,
    /// Whether that folder has been deleted.
    pub folder_deleted: bool,
    /// The start of its command line.
    pub command: String,
    /// What was last seen of it.
    pub verdict: Verdict,
    /// Why it has survived a [`reclaim`](Registry::reclaim), such as `EPERM`.
    pub why: Option<String>,
    #[serde(skip)]
    identity: Identity,
}

impl Orphan {
    fn new((process, run): (Process, Option<RunId>)) -> Orphan {
        let age = os::started_at(process.start).and_then(|started| started.elapsed().ok());
        let folder = os::working_folder(process.pid).ok();
        let arguments = os::arguments(process.pid).unwrap_or_default();
        Orphan {
            pid: process.pid as u32,
            name: process.display_name(),
            run: run.map(|run| run.to_string()),
            age_ms: age.unwrap_or_default().as_millis() as u64,
            memory_bytes: process.resident_bytes,
            folder_deleted: folder.as_ref().is_some_and(|(_, deleted)| *deleted),
            folder: folder.map(|(path, _)| path.to_string_lossy().as_ref().into()),
            command: start_of_command(arguments.iter().map(|word| &word[..])),
            verdict: Verdict::Live,
            why: None,
            identity: process.identity(),
        }
    }

    fn signal(&mut self, signals: &[i32]) {
        if let Err(error) = table::signal(self.identity, signals) {
            self.why = Some(errno_name(errno_of(&error)));
        }
    }

    fn look(&mut self) -> bool {
        if self.verdict != Verdict::Exited {
            self.verdict = match table::find(self.identity) {
                Ok(None) => Verdict::Exited,
                Ok(Some(_)) => Verdict::Live,
                Err(_) => Verdict::Unverifiable,
            };
        }
        self.verdict != Verdict::Exited
    }
}

impl Registry {
    /// The processes of this registry's runs whose supervisor is dead, and their descendants, but
    /// never spared ones. With `matching`, also this user's orphans that never had a supervisor
    /// and whose command line holds that text, and their descendants. Nothing is signalled.
    pub fn orphans(&self, matching: Option<&OsStr>) -> Result<Vec<Orphan>, Error> {
        if matching.is_some_and(|text| text.as_bytes().trim_ascii().is_empty()) {
            return Err(Error::InvalidOption {
                option: "match",
                problem: "it is empty, and would match every orphan".into(),
            });
        }
        self.find_orphans(matching, &[])
    }

    fn find_orphans(
        &self,
        matching: Option<&OsStr>,
        known: &[Orphan],
    ) -> Result<Vec<Orphan>, Error> {
        let run_of = |orphan: &Orphan| orphan.run.as_deref().and_then(|run| run.parse().ok());
        let known: HashMap<_, _> =
            known.iter().map(|orphan| (orphan.identity, run_of(orphan))).collect();
        let found = orphans::find(&self.state, matching.map(OsStr::as_bytes), &known);
        let found = found.map_err(Error::while_trying("read the process table"))?;
        Ok(found
            .into_iter()
            .filter(|(process, _)| !known.contains_key(&process.identity()))
            .map(Orphan::new)
            .collect())
    }

    /// Stops what [`orphans`](Registry::orphans) lists: SIGTERM, `term_grace`, then SIGKILL.
    /// Returns each with its verdict, and with them whatever they started in the meantime.
    pub fn reclaim(
        &self,
        matching: Option<&OsStr>,
        term_grace: Duration,
    ) -> Result<Vec<Orphan>, Error> {
        let mut all = self.orphans(matching)?;
        let any_is_left = |all: &mut [Orphan]| {
            all.iter_mut().filter_map(|orphan| orphan.look().then_some(())).count() > 0
        };
        all.iter_mut().for_each(|orphan| orphan.signal(&[SIGTERM, SIGCONT]));
        let began = Instant::now();
        while any_is_left(&mut all) && began.elapsed() < term_grace {
            std::thread::sleep(LOOK_EVERY);
        }

        let (began, mut frozen) = (Instant::now(), HashSet::new());
        while !all.is_empty() && began.elapsed() < Policy::default().reap_timeout {
            // Frozen before the next look, so that none forks a child which no link leads to.
            all.iter_mut()
                .filter(|orphan| frozen.insert(orphan.identity))
                .for_each(|orphan| orphan.signal(&[SIGSTOP]));
            let fresh = self.find_orphans(matching, &all).unwrap_or_default();
            all.iter_mut()
                .filter(|orphan| orphan.verdict != Verdict::Exited)
                .for_each(|orphan| orphan.signal(&[SIGKILL]));
            all.extend(fresh);
            if all.len() == frozen.len() && !any_is_left(&mut all) {
                break;
            }
            std::thread::sleep(LOOK_EVERY);
        }
        for orphan in &mut all {
            // The last look may have found it, and none is called a survivor that has had no SIGKILL.
            if !frozen.contains(&orphan.identity) {
                orphan.signal(&[SIGKILL]);
            }
            orphan.why =
                orphan.look().then(|| orphan.why.take().unwrap_or("SIGKILL pending".into()));
        }
        Ok(all)
    }
}
