//! Lists and stops the processes that nobody looks after any more.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::Registry;
use crate::client::link::LOOK_EVERY;
use crate::model::error::Error;
use crate::model::identity::Identity;
use crate::model::native::{errno_name, errno_of};
use crate::model::policy::Policy;
use crate::model::report::Verdict;
use crate::model::signal::Signal;
use crate::platform::Processes;
use crate::platform::contract::census::Found;
use crate::platform::contract::processes::Processes as _;
use crate::registry::orphans::{self, Orphans};
use crate::registry::record::start_of_command;

const UNREADABLE: &str =
    "a killed run may have left it, but it cannot be inspected, so it is never signalled";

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
    /// What was last seen of it. [`Verdict::Unverifiable`] where it may not be a leftover at all.
    pub verdict: Verdict,
    /// Why it has survived a [`reclaim`](Registry::reclaim), such as `EPERM`, or why it would.
    pub why: Option<String>,
    #[serde(skip)]
    identity: Identity,
}

impl Orphan {
    fn new(found: Found) -> Orphan {
        Orphan {
            pid: found.identity.pid as u32,
            name: found.name,
            run: found.run,
            age_ms: found.age.as_millis() as u64,
            memory_bytes: found.memory_bytes,
            folder_deleted: found.folder.as_ref().is_some_and(|(_, deleted)| *deleted),
            folder: found.folder.map(|(path, _)| path.to_string_lossy().as_ref().into()),
            command: start_of_command(found.arguments.iter().map(|word| &word[..])),
            verdict: Verdict::Live,
            why: None,
            identity: found.identity,
        }
    }

    fn unreadable(found: Found) -> Orphan {
        Orphan {
            verdict: Verdict::Unverifiable,
            why: Some(UNREADABLE.into()),
            ..Orphan::new(found)
        }
    }

    fn signal(&mut self, signals: &[Signal]) {
        if let Err(error) = Processes::signal(self.identity, signals) {
            self.why = Some(errno_name(errno_of(&error)));
        }
    }

    fn look(&mut self) -> bool {
        if self.verdict != Verdict::Exited {
            self.verdict = match Processes::is_running(self.identity) {
                Ok(false) => Verdict::Exited,
                Ok(true) => Verdict::Live,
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
    ///
    /// A process that a killed run may have left, but whose environment this user may not read,
    /// is listed as [`Verdict::Unverifiable`]. `ssh-agent` is such a program.
    pub fn orphans(&self, matching: Option<&OsStr>) -> Result<Vec<Orphan>, Error> {
        self.orphans_matching(matching.as_slice())
    }

    /// As [`orphans`](Registry::orphans), for a command line that holds any one of `texts`.
    pub fn orphans_matching(&self, texts: &[impl AsRef<OsStr>]) -> Result<Vec<Orphan>, Error> {
        let Orphans { certain, unreadable } = self.search(texts, &[])?;
        let unreadable = unreadable.into_iter().map(Orphan::unreadable);
        Ok(certain.into_iter().map(Orphan::new).chain(unreadable).collect())
    }

    /// Finds what is not in `known` yet.
    fn search(&self, texts: &[impl AsRef<OsStr>], known: &[Orphan]) -> Result<Orphans, Error> {
        let texts: Vec<&[u8]> = texts.iter().map(|text| text.as_ref().as_encoded_bytes()).collect();
        if texts.iter().any(|text| text.trim_ascii().is_empty()) {
            let problem = "it is empty, and would match every orphan".into();
            return Err(Error::InvalidOption { option: "match", problem });
        }
        let known: HashMap<_, _> =
            known.iter().map(|one| (one.identity, one.run.clone())).collect();
        let found = orphans::find(&self.state, &texts, known.clone());
        let mut found = found.map_err(Error::while_trying("read the process table"))?;
        found.certain.retain(|found| !known.contains_key(&found.identity));
        Ok(found)
    }

    /// Stops what [`orphans`](Registry::orphans) lists: SIGTERM, `term_grace`, then SIGKILL.
    /// Returns each with its verdict, and with them whatever they started in the meantime. One that
    /// is listed as unverifiable may be a stranger, and is left running.
    pub fn reclaim(
        &self,
        matching: Option<&OsStr>,
        term_grace: Duration,
    ) -> Result<Vec<Orphan>, Error> {
        self.reclaim_matching(matching.as_slice(), term_grace)
    }

    /// As [`reclaim`](Registry::reclaim), for a command line that holds any one of `texts`.
    pub fn reclaim_matching(
        &self,
        texts: &[impl AsRef<OsStr>],
        term_grace: Duration,
    ) -> Result<Vec<Orphan>, Error> {
        let Orphans { certain, unreadable } = self.search(texts, &[])?;
        let mut all: Vec<Orphan> = certain.into_iter().map(Orphan::new).collect();
        let any_is_left = |all: &mut [Orphan]| {
            all.iter_mut().filter_map(|orphan| orphan.look().then_some(())).count() > 0
        };
        all.iter_mut().for_each(|orphan| orphan.signal(&[Signal::TERM, Signal::CONT]));
        let began = Instant::now();
        while any_is_left(&mut all) && began.elapsed() < term_grace {
            std::thread::sleep(LOOK_EVERY);
        }

        let (began, mut frozen) = (Instant::now(), HashSet::new());
        while !all.is_empty() && began.elapsed() < Policy::default().reap_timeout {
            // Frozen before the next look, so that none forks a child which no link leads to.
            all.iter_mut()
                .filter(|orphan| frozen.insert(orphan.identity))
                .for_each(|orphan| orphan.signal(&[Signal::STOP]));
            let fresh = self.search(texts, &all).map(|found| found.certain).unwrap_or_default();
            all.iter_mut()
                .filter(|orphan| orphan.verdict != Verdict::Exited)
                .for_each(|orphan| orphan.signal(&[Signal::KILL]));
            all.extend(fresh.into_iter().map(Orphan::new));
            if all.len() == frozen.len() && !any_is_left(&mut all) {
                break;
            }
            std::thread::sleep(LOOK_EVERY);
        }
        for orphan in &mut all {
            // The last look may have found it, and none is called a survivor that has had no SIGKILL.
            if !frozen.contains(&orphan.identity) {
                orphan.signal(&[Signal::KILL]);
            }
            orphan.why =
                orphan.look().then(|| orphan.why.take().unwrap_or("SIGKILL pending".into()));
        }
        all.extend(unreadable.into_iter().map(Orphan::unreadable));
        Ok(all)
    }
}
