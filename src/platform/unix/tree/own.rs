//! The tree as its supervisor has it: reaped, signalled rung by rung, and judged at the end.

mod freeze;
mod rungs;
mod verdict;

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::pid_scan::PidScan;
use super::spare::Exemptions;
use super::tracked::Tracker;
use super::{TreeSnapshot, walk};
use crate::model::identity::{Identity, Pid};
use crate::platform::unix::sys::process::{self, Waited};
use crate::platform::unix::sys::table::{self, Process};

/// A tree that forks and exits without pause must not keep the loop from its deadlines.
const REAPS_A_TURN: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Root {
    None,
    /// Not reaped, so its pid is still its own.
    Child(Pid),
    /// Somebody else's to reap: a guard without adoption has taken over.
    Elsewhere(Identity),
    Exited(Option<ExitStatus>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RootChange {
    Stopped(i32),
    Continued,
    Exited(Option<ExitStatus>),
}

#[derive(Debug, Default)]
pub(crate) struct Reaped {
    pub root: Option<RootChange>,
    pub any: bool,
    /// Whether to come back without waiting for another SIGCHLD.
    pub more: bool,
}

#[derive(Debug)]
pub(crate) struct Tree {
    /// `None` in a subreaper whose children are all of the tree.
    tracker: Option<Tracker>,
    exempt: Exemptions,
    root: Root,
    childless: bool,
    /// Who has had SIGTERM, and their start times.
    asked: HashMap<Pid, u64>,
    /// The children that have had SIGKILL and are not reaped yet.
    killed: HashSet<Pid>,
    /// The members of a tracked tree that have had SIGSTOP.
    frozen: HashSet<Identity>,
    refusals: HashMap<Pid, i32>,
    leftovers: Vec<Process>,
    /// The look that last showed the tree gone, for the verdict. A later one could find a process
    /// that no rung has had, when there is no rung left to give it.
    parting_look: Option<TreeSnapshot>,
    pid_scan: PidScan,
}

impl Tree {
    pub fn new(tracker: Option<Tracker>, spare: &[u64]) -> Tree {
        Tree {
            tracker,
            exempt: Exemptions::new(spare, None),
            root: Root::None,
            childless: false,
            asked: HashMap::new(),
            killed: HashSet::new(),
            frozen: HashSet::new(),
            refusals: HashMap::new(),
            leftovers: Vec::new(),
            parting_look: None,
            pid_scan: PidScan::default(),
        }
    }

    pub fn is_tracked(&self) -> bool {
        self.tracker.is_some()
    }

    pub fn spares_any(&self) -> bool {
        !self.exempt.is_empty()
    }

    /// Whether an exit can go unannounced, so that only looking finds it.
    pub fn needs_looking_at(&self) -> bool {
        self.tracker.as_ref().is_some_and(Tracker::needs_looking_at)
    }

    pub fn events(&self) -> Option<BorrowedFd<'_>> {
        self.tracker.as_ref()?.events()
    }

    /// Tells the tracker of a root that is forked and has not run yet.
    pub fn expect_root(&mut self, root: Pid) {
        if let Some(tracker) = &mut self.tracker {
            tracker.add_root(root);
        }
    }

    /// Begins with a child of ours as the root: the provider, or later the stop hook.
    pub fn set_root(&mut self, root: Pid) {
        self.root = Root::Child(root);
        self.pid_scan.expect(root);
        (self.childless, self.parting_look) = (false, None);
        self.exempt.set_root(Some(root));
    }

    /// Takes over the root of a supervisor that was killed.
    pub fn inherit(&mut self, root: Identity, reaped: Option<ExitStatus>) {
        self.root = Root::Exited(reaped);
        if reaped.is_none() {
            self.root = Root::Elsewhere(root);
            self.exempt.set_root(Some(root.pid));
        }
    }

    pub fn root_has_exited(&self) -> bool {
        matches!(self.root, Root::Exited(_))
    }

    pub fn root_status(&self) -> Option<ExitStatus> {
        if let Root::Exited(status) = self.root { status } else { None }
    }

    /// To the root, or to the group that it leads. Never after its exit.
    pub fn signal_root(&self, number: i32, whole_group: bool) {
        let sent = match self.root {
            Root::Child(pid) if whole_group => process::signal_group_of_child(pid, number)
                .or_else(|_| process::signal_child(pid, number)),
            Root::Child(pid) => process::signal_child(pid, number),
            Root::Elsewhere(identity) => table::signal(identity, &[number]).map(drop),
            Root::None | Root::Exited(_) => Ok(()),
        };
        if let Err(error) = sent {
            log::warn!("signal {number} did not reach the root: {error}");
        }
    }

    pub fn reap(&mut self) -> Reaped {
        let mut reaped = Reaped { root: None, any: false, more: true };
        for _ in 0..REAPS_A_TURN {
            match process::next_change() {
                Ok(Waited::Changed(pid, status)) => {
                    reaped.root = self.note(pid, status).or(reaped.root);
                    reaped.any = true;
                }
                Ok(state) => {
                    self.childless = state == Waited::NoChildren;
                    reaped.more = false;
                    break;
                }
                Err(_) => break,
            }
        }
        if let Root::Elsewhere(root) = self.root {
            if (self.childless && !self.is_tracked()) || table::is_gone(root) {
                // If it has become our child, it may have exited just now with a status to give.
                let status = match process::try_reap(root.pid) {
                    Ok(Waited::Changed(_, status)) => Some(status),
                    _ => None,
                };
                reaped.root = Some(self.note_root_exit(status));
                reaped.more = true;
            }
        }
        reaped
    }

    fn note(&mut self, pid: Pid, status: ExitStatus) -> Option<RootChange> {
        let is_root = match self.root {
            Root::Child(root) | Root::Elsewhere(Identity { pid: root, .. }) => root == pid,
            Root::None | Root::Exited(_) => false,
        };
        if let Some(number) = status.stopped_signal() {
            return is_root.then_some(RootChange::Stopped(number));
        }
        if status.continued() {
            return is_root.then_some(RootChange::Continued);
        }
        self.asked.remove(&pid);
        self.killed.remove(&pid);
        is_root.then(|| self.note_root_exit(Some(status)))
    }

    fn note_root_exit(&mut self, status: Option<ExitStatus>) -> RootChange {
        self.root = Root::Exited(status);
        self.exempt.set_root(None);
        RootChange::Exited(status)
    }

    fn snapshot(&mut self) -> io::Result<TreeSnapshot> {
        match &mut self.tracker {
            Some(tracker) => tracker.snapshot(&mut self.exempt),
            None if self.childless => Ok(TreeSnapshot::default()),
            None => walk::below(&[walk::this_process()], &mut self.exempt),
        }
    }

    /// Lets the tracker catch up with the forks that it has been told of.
    pub fn follow(&mut self) {
        if let Err(error) = self.snapshot() {
            log::debug!("the process table cannot be read: {error}");
        }
    }

    /// Whether there is nothing left to wait for.
    pub fn is_gone(&mut self) -> bool {
        let tracked = self.is_tracked();
        let is_empty = |seen: &TreeSnapshot| seen.members.is_empty() && seen.zombies.is_empty();
        self.parting_look = match self.root {
            _ if self.childless && !tracked => Some(TreeSnapshot::default()),
            Root::Child(_) | Root::Elsewhere(_) => None,
            _ if tracked => self.look_that_finds_no_member(),
            _ if self.exempt.is_empty() => None,
            _ => self.snapshot().ok().filter(is_empty),
        };
        self.parting_look.is_some()
    }
}

#[cfg(test)]
mod tests;
