//! Lists and stops the processes that nobody looks after any more.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use super::Registry;
use super::orphan_search::OrphanSearch;
use crate::model::error::Error;
use crate::model::identity::Identity;
use crate::model::native::{errno_name, errno_of};
use crate::model::policy::{Policy, StopOrder};
use crate::model::report::{Step, Verdict};
use crate::model::signal::Signal;
use crate::model::stop::{Ask, Kill, Moment, Reach, Round, TreeNews};
use crate::platform::contract::census::Stray;
use crate::platform::contract::force::Asker as _;
use crate::platform::contract::job::Containment;
use crate::platform::contract::processes::Processes as _;
use crate::platform::{Asker, Processes};
use crate::registry::orphans::{self, Orphans};
use crate::registry::record::{self, start_of_command};
use crate::supervisor::polling;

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
    fn new(found: Stray) -> Orphan {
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

    fn unreadable(found: Stray) -> Orphan {
        Orphan {
            verdict: Verdict::Unverifiable,
            why: Some(UNREADABLE.into()),
            ..Orphan::new(found)
        }
    }

    fn signal(&mut self, signal: Signal) {
        if let Err(error) = Processes::signal(self.identity, &[signal]) {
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
    /// never spared ones. Also the orphans that `search` asks for, which may be `None`. Nothing is
    /// signalled.
    ///
    /// A process that a killed run may have left, but whose environment this user may not read,
    /// is listed as [`Verdict::Unverifiable`]. `ssh-agent` is such a program.
    pub fn orphans(&self, search: impl Into<OrphanSearch>) -> Result<Vec<Orphan>, Error> {
        let Orphans { certain, unreadable } = self.search(&search.into(), &[])?;
        let unreadable = unreadable.into_iter().map(Orphan::unreadable);
        Ok(certain.into_iter().map(Orphan::new).chain(unreadable).collect())
    }

    /// Finds what is not in `known` yet.
    fn search(&self, search: &OrphanSearch, known: &[Orphan]) -> Result<Orphans, Error> {
        let texts: Vec<&[u8]> = search.texts.iter().map(|text| text.as_encoded_bytes()).collect();
        if texts.iter().any(|text| text.trim_ascii().is_empty()) {
            let problem = "it is empty, and would match every orphan".into();
            return Err(Error::InvalidOption { option: "match", problem });
        }
        let known: HashMap<_, _> =
            known.iter().map(|one| (one.identity, one.run.clone())).collect();
        let found = orphans::find(&self.state, &texts, &search.ports, known.clone());
        let mut found = found.map_err(Error::while_trying("read the process table"))?;
        found.certain.retain(|found| !known.contains_key(&found.identity));
        Ok(found)
    }

    /// Stops what [`orphans`](Registry::orphans) lists: politely and from the top down, as its run
    /// would have, and after `term_grace` with SIGKILL. With `None` that is the default grace,
    /// which lets work finish.
    ///
    /// Returns each with its verdict, and with them whatever they started in the meantime. One that
    /// is listed as unverifiable may be a stranger, and is left running.
    pub fn reclaim(
        &self,
        search: impl Into<OrphanSearch>,
        term_grace: impl Into<Option<Duration>>,
    ) -> Result<Vec<Orphan>, Error> {
        let search = &search.into();
        let Orphans { certain, unreadable } = self.search(search, &[])?;
        let records = record::all(&self.state).unwrap_or_default();
        let mut strays = Strays {
            all: certain.into_iter().map(Orphan::new).collect(),
            search: &|known| {
                self.search(search, known).map(|found| found.certain).unwrap_or_default()
            },
            policies: records
                .into_iter()
                .map(|it| (it.processes.id, it.manners.to_policy()))
                .collect(),
            askers: HashMap::new(),
            frozen: HashSet::new(),
            inner_runs_until: None,
        };
        if !strays.all.is_empty() {
            let exact =
                |term_grace| Policy { term_grace, is_grace_named: true, ..Policy::default() };
            polling::stop(
                &mut strays,
                term_grace.into().map(exact).unwrap_or_default(),
                Step::Sigterm,
            );
        }
        let Strays { mut all, frozen, .. } = strays;
        for orphan in &mut all {
            // The last look may have found a new process, and none is reported as a survivor
            // without having had SIGKILL.
            if !frozen.contains(&orphan.identity) {
                orphan.signal(Signal::KILL);
            }
            orphan.why =
                orphan.look().then(|| orphan.why.take().unwrap_or("SIGKILL pending".into()));
        }
        all.extend(unreadable.into_iter().map(Orphan::unreadable));
        Ok(all)
    }
}

/// What a `reclaim` stops, as a tree for the ladder.
struct Strays<'a> {
    all: Vec<Orphan>,
    /// Finds those that have been started since.
    search: &'a dyn Fn(&[Orphan]) -> Vec<Stray>,
    /// Those of the runs that still have a record.
    policies: HashMap<String, Policy>,
    askers: HashMap<Option<String>, Asker>,
    frozen: HashSet<Identity>,
    inner_runs_until: Option<Moment>,
}

impl Strays<'_> {
    /// Returns whether there was any.
    fn add_new(&mut self) -> bool {
        let (fresh, before) = ((self.search)(&self.all), self.all.len());
        self.all.extend(fresh.into_iter().map(Orphan::new));
        self.all.len() > before
    }

    fn running(&mut self) -> impl Iterator<Item = &mut Orphan> {
        self.all.iter_mut().filter(|orphan| orphan.verdict != Verdict::Exited)
    }
}

impl Containment for Strays<'_> {
    fn look(&mut self) -> TreeNews {
        let any_runs = self.running().fold(false, |any, orphan| orphan.look() | any);
        TreeNews { is_gone: !any_runs && !self.add_new(), ..TreeNews::default() }
    }

    fn members(&mut self) -> Vec<Identity> {
        self.running().map(|orphan| orphan.identity).collect()
    }

    fn ask(&mut self, ask: Ask, now: Moment) -> Round {
        let mut runs = HashMap::<Option<String>, Vec<Identity>>::new();
        self.running().for_each(|it| runs.entry(it.run.clone()).or_default().push(it.identity));
        let rounds = runs.into_iter().map(|(run, members)| {
            let policy = run.as_ref().and_then(|run| self.policies.get(run)).copied();
            let Policy { stop_signal: signal, stop_order, .. } = policy.unwrap_or_default();
            let reach = if stop_order == StopOrder::All { Reach::All } else { ask.reach };
            self.askers.entry(run).or_default().ask(&members, Ask { reach, signal, ..ask }, now)
        });
        self.inner_runs_until = rounds.filter_map(|round| round.inner_runs_until).max();
        Round { forced: false, inner_runs_until: self.inner_runs_until }
    }

    fn kill(&mut self, kill: Kill, now: Moment) -> Round {
        if kill.spares_inner_runs && self.inner_runs_until.is_some() {
            let round = self.ask(Ask { reach: Reach::All, ..Ask::default() }, now);
            if round.inner_runs_until.is_some() {
                return round;
            }
        }
        // All get SIGSTOP before the next search. Otherwise one could fork just before it is
        // killed, and its child could no longer be traced to it.
        let mut frozen = std::mem::take(&mut self.frozen);
        self.running()
            .filter(|it| frozen.insert(it.identity))
            .for_each(|it| it.signal(Signal::STOP));
        self.add_new();
        self.running()
            .filter(|it| frozen.contains(&it.identity))
            .for_each(|it| it.signal(Signal::KILL));
        self.frozen = frozen;
        Round { forced: true, inner_runs_until: None }
    }
}
