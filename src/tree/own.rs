//! The tree as its supervisor has it: reaped, signalled rung by rung, and judged at the end.

mod freeze;

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::{SIGCONT, SIGKILL, SIGTERM};

use super::blind::Blind;
use super::spare::Exemptions;
use super::tracked::Tracker;
use super::{RollCall, walk};
use crate::model::error::errno_of;
use crate::model::identity::{Identity, Pid};
use crate::model::report::{Leftovers, Report, Verdict};
use crate::sys::process::{self, Waited};
use crate::sys::table::{self, Process};

/// A tree that forks and exits without pause must not keep the loop from its deadlines.
const REAPS_A_TURN: usize = 512;
const LEFTOVERS_NAMED: usize = 5;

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
    blind: Blind,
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
            blind: Blind::default(),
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
    pub fn plant(&mut self, root: Pid) {
        self.root = Root::Child(root);
        self.blind.expect(root);
        self.childless = false;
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

    fn roll_call(&mut self) -> io::Result<RollCall> {
        match &mut self.tracker {
            Some(tracker) => tracker.roll_call(&mut self.exempt),
            None if self.childless => Ok(RollCall::default()),
            None => walk::below(&[walk::this_process()], &mut self.exempt),
        }
    }

    /// Lets the tracker catch up with the forks that it has been told of.
    pub fn follow(&mut self) {
        if let Err(error) = self.roll_call() {
            log::debug!("the process table cannot be read: {error}");
        }
    }

    /// Whether there is nothing left to wait for.
    pub fn is_gone(&mut self) -> bool {
        let tracked = self.is_tracked();
        match self.root {
            _ if self.childless && !tracked => true,
            Root::Child(_) | Root::Elsewhere(_) => false,
            _ if tracked => self.tracked_tree_is_gone(),
            _ if self.exempt.is_empty() => false,
            _ => self
                .roll_call()
                .is_ok_and(|roll| roll.members.is_empty() && roll.zombies.is_empty()),
        }
    }

    pub fn note_leftovers(&mut self) {
        self.leftovers = self.roll_call().map(|roll| roll.members).unwrap_or_default();
    }

    /// SIGTERM and then SIGCONT to every member, parents first: a shell that outlived its child
    /// would go on to its next command.
    pub fn terminate(&mut self) {
        match self.roll_call() {
            Ok(roll) => self.ask_to_exit(&roll, |_| true),
            Err(_) if self.has_only_members_below() => self.terminate_blindly(),
            Err(error) => {
                log::warn!(
                    "the process table cannot be read, so only the root's group gets SIGTERM: {error}"
                );
                for number in [SIGTERM, SIGCONT] {
                    self.signal_root(number, self.exempt.is_empty());
                }
                if let Root::Child(root) = self.root {
                    self.asked.insert(root, 0);
                }
            }
        }
    }

    /// Whether any child of ours may be stopped without a look at it.
    fn has_only_members_below(&self) -> bool {
        !self.is_tracked() && self.exempt.is_empty()
    }

    fn terminate_blindly(&mut self) {
        let asked = self.blind.terminate(|child| !self.asked.contains_key(child));
        self.asked.extend(asked.into_iter().map(|child| (child, 0)));
    }

    /// SIGTERM to orphans that have had none, with their descendants: those that were forked as
    /// the others got theirs. What a running member starts to clean up with is left to finish.
    pub fn terminate_new_orphans(&mut self) {
        let all_asked =
            |children: Vec<Pid>| children.iter().all(|pid| self.asked.contains_key(pid));
        let may_have_new = match &mut self.tracker {
            Some(tracker) => tracker.take_news(),
            None => !walk::own_children().is_ok_and(all_asked),
        };
        if !may_have_new {
            return;
        }
        let roll = match self.roll_call() {
            Ok(roll) => roll,
            Err(_) if self.has_only_members_below() => return self.terminate_blindly(),
            Err(_) => return,
        };
        let mut sheltered: HashSet<Pid> = HashSet::new();
        for member in &roll.members {
            if self.was_asked(member) || sheltered.contains(&member.parent) {
                sheltered.insert(member.pid);
            }
        }
        self.ask_to_exit(&roll, |member| !sheltered.contains(&member.pid));
    }

    /// For a guard that takes over after the SIGTERM rung: nobody gets a second one.
    pub fn assume_terminated(&mut self) {
        let members = self.roll_call().map(|roll| roll.members).unwrap_or_default();
        self.asked.extend(members.iter().map(|member| (member.pid, member.start)));
    }

    fn was_asked(&self, member: &Process) -> bool {
        self.asked.get(&member.pid).is_some_and(|&start| start == member.start || start == 0)
    }

    fn ask_to_exit(&mut self, roll: &RollCall, chosen: impl Fn(&Process) -> bool) {
        let members =
            roll.members.iter().filter(|member| chosen(member) && !self.was_asked(member));
        for member in self.signal(roll, members.collect(), &[SIGTERM, SIGCONT]) {
            self.asked.insert(member.pid, member.start);
        }
    }

    /// One round of SIGKILL. Unless it is `thorough`, a subreaper kills only its own children,
    /// which needs no look at any process; their children are its own by the next round.
    pub fn kill(&mut self, thorough: bool) {
        if !thorough && self.has_only_members_below() && self.kill_children().is_ok() {
            return;
        }
        match if self.is_tracked() { self.freeze() } else { self.roll_call() } {
            Ok(roll) => drop(self.signal(&roll, roll.members.iter().collect(), &[SIGKILL])),
            Err(_) if self.has_only_members_below() => self.blind.kill(),
            Err(_) => self.signal_root(SIGKILL, self.exempt.is_empty()),
        }
        self.signal_tracked_group(SIGKILL);
    }

    fn kill_children(&mut self) -> io::Result<()> {
        for child in walk::own_children()?.into_iter().filter(|&child| self.killed.insert(child)) {
            // A group is killed in one step that no fork can slip through.
            let _leads_no_group = process::signal_group_of_child(child, SIGKILL);
            if let Err(error) = process::signal_child(child, SIGKILL) {
                self.refusals.insert(child, errno_of(&error));
            }
        }
        Ok(())
    }

    /// Returns those that got the signals.
    fn signal<'a>(
        &mut self,
        roll: &RollCall,
        targets: Vec<&'a Process>,
        signals: &[i32],
    ) -> Vec<&'a Process> {
        let (own_pid, tracked) = (process::own_pid(), self.is_tracked());
        let parents: HashSet<Pid> =
            roll.members.iter().map(|member| member.pid).chain([own_pid]).collect();
        let send = |target: &&Process| {
            // Start times are too coarse to tell apart two holders of a pid within one tick.
            let is_in_tree = |now: &Process| {
                parents.contains(&now.parent)
                    || now.parent == target.parent
                    || (tracked && now.session == target.session)
            };
            let sent = if target.parent == own_pid {
                signals
                    .iter()
                    .try_for_each(|&number| process::signal_child(target.pid, number))
                    .map(|()| true)
            } else {
                table::signal_if(target.identity(), signals, is_in_tree)
            };
            sent.unwrap_or_else(|error| {
                self.refusals.insert(target.pid, errno_of(&error));
                false
            })
        };
        targets.into_iter().filter(send).collect()
    }

    /// Writes what can be seen now into `report`. Whatever is still running is out of the tree
    /// from here on, so that the stop hook is not waited for together with it.
    pub fn judge(&mut self, report: &mut Report) {
        // It may have gone since it was last asked after, and no status comes with that.
        if matches!(self.root, Root::Elsewhere(root) if self.is_tracked() && table::is_gone(root)) {
            self.note_root_exit(None);
        }
        let gone = self.is_gone();
        let roll = self.roll_call().unwrap_or_else(|error| {
            report.add_error(&format!("the process table cannot be read: {error}"));
            RollCall { incomplete: true, ..RollCall::default() }
        });
        let seen_alive = |pid| roll.members.iter().any(|member| member.pid == pid);
        report.status = self.root_status();
        report.root = match self.root {
            Root::None => Verdict::NeverStarted,
            Root::Exited(_) => Verdict::Exited,
            Root::Child(_) => Verdict::Live,
            Root::Elsewhere(root) if seen_alive(root.pid) => Verdict::Live,
            Root::Elsewhere(_) => Verdict::Unverifiable,
        };
        report.tree = Some(match (gone, roll.incomplete) {
            _ if !roll.members.is_empty() || report.root == Verdict::Live => Verdict::Live,
            (true, false) => Verdict::Exited,
            (false, _) | (_, true) => Verdict::Unverifiable,
        });
        report.survivors = roll.survivors(&self.refusals);
        report.spared = roll.spared();

        let remaining: HashSet<Identity> =
            roll.members.iter().chain(&roll.spared).map(Process::identity).collect();
        self.leftovers.retain(|leftover| !remaining.contains(&leftover.identity()));
        let names =
            self.leftovers.iter().take(LEFTOVERS_NAMED).map(Process::display_name).collect();
        report.leftovers = Leftovers { count: std::mem::take(&mut self.leftovers).len(), names };
        remaining.into_iter().for_each(|process| self.exempt.add(process));
        self.root = Root::None;
    }
}
