//! Holds a tracked tree still, so that a snapshot shows all of it.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGKILL, SIGSTOP};

use super::{Tree, TreeSnapshot};
use crate::platform::unix::sys::table::Process;
use crate::platform::unix::tree::tracked::Tracker;

/// Freezing uses up the time that the tree has to be seen going.
const FREEZE_LIMIT: Duration = Duration::from_millis(100);

impl Tree {
    /// A look that leaves a doubt is taken again. So is any while the root's group lasts: a process
    /// that forks and exits without pause is too quick for a snapshot, but can be held still there.
    pub(super) fn look_that_finds_no_member(&mut self) -> Option<TreeSnapshot> {
        let look = |tree: &mut Tree| tree.snapshot().ok().filter(|seen| seen.members.is_empty());
        if self.tracker.as_ref()?.has_running_member(&mut self.exempt) {
            return None;
        }
        let first = look(self)?;
        if !first.incomplete && !self.tracker.as_ref().is_some_and(Tracker::has_group) {
            return Some(first);
        }
        self.signal_tracked_group(SIGSTOP);
        let second = look(self);
        self.signal_tracked_group(if second.is_some() { SIGKILL } else { SIGCONT });
        second
    }

    /// A spared process may be in the group.
    pub(super) fn signal_tracked_group(&mut self, number: i32) {
        if let Some(tracker) = self.tracker.as_mut().filter(|_| self.exempt.is_empty()) {
            tracker.signal_group(number);
        }
    }

    /// Stops every member, and looks again until there is no new one. Killing a parent first
    /// would cut the only link to a child that it had just forked. Returns the last look.
    pub(super) fn freeze(&mut self) -> io::Result<TreeSnapshot> {
        self.signal_tracked_group(SIGSTOP);
        let (began, mut stopping) = (Instant::now(), HashSet::new());
        loop {
            let seen = self.snapshot()?;
            // One that has had the signal and still runs may be in the middle of a fork.
            let is_done = |member: &Process| member.stopped || !stopping.contains(&member.pid);
            let is_waiting = !seen.members.iter().all(is_done);
            let fresh: Vec<_> =
                seen.members.iter().filter(|p| self.frozen.insert(p.identity())).collect();
            // However long the first look took, those that it stopped get a second.
            let is_late = !stopping.is_empty() && began.elapsed() >= FREEZE_LIMIT;
            let is_over = is_late || (fresh.is_empty() && !is_waiting);
            stopping.extend(self.signal(&seen, fresh, &[SIGSTOP]).iter().map(|member| member.pid));
            if is_over || stopping.is_empty() {
                return Ok(seen);
            }
        }
    }
}

#[cfg(test)]
mod tests;
