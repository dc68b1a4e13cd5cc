//! Follows a tree through snapshots of the process table, where nobody inherits its orphans.
//!
//! A process is a member if it was one before, descends from one, is in the supervisor's session,
//! or carries the run's id. A quick double fork that leaves the session and empties its
//! environment shows none of these, so the tracker also says when one may have been missed.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use super::RollCall;
use super::lineage::{self, Mark};
use super::spare::Exemptions;
use crate::model::event::Cast;
use crate::model::identity::{Identity, Pid};
use crate::sys::os::ProcessEvents;
use crate::sys::process;
use crate::sys::table::{self, Process};

#[derive(Debug)]
pub(crate) struct Tracker {
    id: String,
    supervisors: [Identity; 2],
    /// The supervisor's session, until it is seen empty and its number can be reused.
    session: Option<Pid>,
    job_session: Option<Pid>,
    known: HashSet<Identity>,
    /// Those whose environment has been read and does not hold the id.
    unmarked: HashSet<Identity>,
    /// Every member that started before this is known.
    complete_until: u64,
    events: Option<ProcessEvents>,
    /// False only while it is certain that the root has never forked.
    may_have_forked: bool,
}

impl Tracker {
    pub fn new(cast: &Cast) -> Tracker {
        Tracker {
            id: cast.id.clone(),
            supervisors: [cast.guard, cast.supervisor],
            session: (!table::is_gone(cast.supervisor)).then_some(cast.supervisor.pid),
            job_session: cast.job_session,
            known: cast.root.into_iter().collect(),
            unmarked: HashSet::new(),
            complete_until: cast.guard.start,
            events: None,
            may_have_forked: true,
        }
    }

    /// For a guard that has only just seen its supervisor go: the session is still the tree's.
    pub fn trusting_session(mut self) -> Tracker {
        self.session = Some(self.supervisors[1].pid);
        self
    }

    /// Asks the system to say when a member forks or exits.
    pub fn with_events(mut self) -> io::Result<Tracker> {
        let events = ProcessEvents::new()?;
        for member in &self.known {
            let _may_be_gone = events.watch_forks(member.pid);
        }
        self.events = Some(events);
        Ok(self)
    }

    pub fn events(&self) -> Option<BorrowedFd<'_>> {
        self.events.as_ref().map(AsFd::as_fd)
    }

    /// Adds a root that has not yet run any code of its own.
    pub fn add_root(&mut self, root: Pid) {
        let is_first = self.known.is_empty();
        let is_watched = self.add(table::identify(root));
        self.may_have_forked = !(is_first && is_watched && ProcessEvents::ARE_EXACT);
    }

    /// Adds what an earlier, complete look found at the time `at`.
    pub fn add_findings(&mut self, members: impl IntoIterator<Item = Identity>, at: u64) {
        self.known.extend(members);
        self.complete_until = at;
    }

    fn add(&mut self, member: Identity) -> bool {
        self.known.insert(member)
            && self.events.as_ref().is_some_and(|events| events.watch_forks(member.pid).is_ok())
    }

    pub fn roll_call(&mut self, exempt: &mut Exemptions) -> io::Result<RollCall> {
        if let Some(events) = &self.events {
            self.may_have_forked |= events.take().forked;
        }
        let table = table::snapshot()?;
        let mut roll = RollCall::default();
        let mut in_tree = HashSet::new();
        lineage::descend(&table, |process, parent_is_spared: Option<&bool>| {
            let is_member = parent_is_spared.is_some() || self.shows_membership(process);
            if !is_member || self.supervisors.contains(&process.identity()) {
                return None;
            }
            let spared = exempt.covers(process, parent_is_spared == Some(&true));
            roll.add(process, spared);
            self.add(process.identity());
            in_tree.insert(process.pid);
            Some(spared)
        });
        roll.incomplete = self.may_have_forked && self.has_suspect(&table, &in_tree);

        let present: HashSet<Identity> = table.iter().map(Process::identity).collect();
        // One that the table hides for now is still ours when it shows again.
        self.known.retain(|member| present.contains(member) || !table::is_gone(*member));
        roll.incomplete |= self.known.iter().any(|member| !present.contains(member));
        self.unmarked.retain(|process| present.contains(process));
        if self.session != Some(process::own_pid()) {
            self.session = self.session.filter(|&id| table.iter().any(|p| p.session == id));
        }
        Ok(roll)
    }

    fn shows_membership(&mut self, process: &Process) -> bool {
        let identity = process.identity();
        if self.known.contains(&identity) || Some(process.session) == self.session {
            return true;
        }
        if process.start < self.supervisors[0].start || self.unmarked.contains(&identity) {
            return false;
        }
        match lineage::mark_of(process.pid) {
            // Read a moment after the snapshot, so it must still be the same process.
            Mark::Of(id) if id == self.id => matches!(table::find(identity), Ok(Some(_))),
            Mark::Of(_) | Mark::Unmarked => !self.unmarked.insert(identity),
            Mark::Unknown => false,
        }
    }

    /// A descendant that was missed would be running now, be younger than the run, have been
    /// adopted by one of our ancestors, and be in a session that the tree could have made. Where
    /// no stranger fits all that, nothing was missed.
    fn has_suspect(&self, table: &[Process], in_tree: &HashSet<Pid>) -> bool {
        let adopters = lineage::line_of(table, process::own_pid());
        let born = self.supervisors[0].start;
        let older =
            table.iter().filter(|process| process.start < born).map(|process| process.session);
        // At a terminal the tree begins in the session of the job, and can stay there.
        let older: HashSet<Pid> = older.filter(|&id| Some(id) != self.job_session).collect();
        table.iter().any(|process| {
            !process.exited
                && process.start >= self.complete_until
                && (process.parent == 1 || adopters.contains(&process.parent))
                && !older.contains(&process.session)
                && !in_tree.contains(&process.pid)
                && !adopters.contains(&process.pid)
                && !self.supervisors.contains(&process.identity())
        })
    }
}
