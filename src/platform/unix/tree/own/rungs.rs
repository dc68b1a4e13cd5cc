//! Gets SIGTERM to each member once, and SIGKILL to all until none is left.

use std::collections::HashSet;
use std::io;

use libc::{SIGCONT, SIGKILL, SIGTERM};

use super::{Root, Tree};
use crate::model::identity::Pid;
use crate::model::native::errno_of;
use crate::platform::unix::sys::process;
use crate::platform::unix::sys::table::{self, Process};
use crate::platform::unix::tree::{TreeSnapshot, walk};

impl Tree {
    /// SIGTERM and then SIGCONT to every member, parents first: a shell that outlived its child
    /// would go on to its next command.
    pub fn terminate(&mut self) {
        match self.snapshot() {
            Ok(seen) => self.ask_to_exit(&seen, |_| true),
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
        let asked = self.pid_scan.terminate(|child| !self.asked.contains_key(child));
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
        let seen = match self.snapshot() {
            Ok(seen) => seen,
            Err(_) if self.has_only_members_below() => return self.terminate_blindly(),
            Err(_) => return,
        };
        let mut sheltered: HashSet<Pid> = HashSet::new();
        for member in &seen.members {
            if self.was_asked(member) || sheltered.contains(&member.parent) {
                sheltered.insert(member.pid);
            }
        }
        self.ask_to_exit(&seen, |member| !sheltered.contains(&member.pid));
    }

    /// For a guard that takes over after the SIGTERM rung: nobody gets a second one.
    pub fn assume_terminated(&mut self) {
        let members = self.snapshot().map(|seen| seen.members).unwrap_or_default();
        self.asked.extend(members.iter().map(|member| (member.pid, member.start)));
    }

    fn was_asked(&self, member: &Process) -> bool {
        self.asked.get(&member.pid).is_some_and(|&start| start == member.start || start == 0)
    }

    fn ask_to_exit(&mut self, seen: &TreeSnapshot, chosen: impl Fn(&Process) -> bool) {
        let members =
            seen.members.iter().filter(|member| chosen(member) && !self.was_asked(member));
        for member in self.signal(seen, members.collect(), &[SIGTERM, SIGCONT]) {
            self.asked.insert(member.pid, member.start);
        }
    }

    /// One round of SIGKILL. Unless it is `thorough`, a subreaper kills only its own children,
    /// which needs no look at any process; their children are its own by the next round.
    pub fn kill(&mut self, thorough: bool) {
        if !thorough && self.has_only_members_below() && self.kill_children().is_ok() {
            return;
        }
        match if self.is_tracked() { self.freeze() } else { self.snapshot() } {
            Ok(seen) => drop(self.signal(&seen, seen.members.iter().collect(), &[SIGKILL])),
            Err(_) if self.has_only_members_below() => self.pid_scan.kill(),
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
    pub(super) fn signal<'a>(
        &mut self,
        seen: &TreeSnapshot,
        targets: Vec<&'a Process>,
        signals: &[i32],
    ) -> Vec<&'a Process> {
        let (own_pid, tracked) = (process::own_pid(), self.is_tracked());
        let parents: HashSet<Pid> =
            seen.members.iter().map(|member| member.pid).chain([own_pid]).collect();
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
}

#[cfg(test)]
mod tests;
