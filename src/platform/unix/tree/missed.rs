//! Which processes could be descendants that a tracker has missed.
//!
//! The oldest missed descendant that still runs is younger than the run, has been adopted by an
//! ancestor of the supervisor, is in a session that the tree could have made, and on macOS is in
//! the run's coalition. Where no stranger fits all that, nothing was missed. One that fits is never
//! signalled for it.

use std::collections::{HashMap, HashSet};
use std::io;

use super::lineage;
use crate::model::identity::{Identity, Pid};
use crate::platform::unix::sys::table::{self, Process};
use crate::platform::unix::sys::{os, process};
use crate::protocol::message::RunProcesses;

/// How often the pids are listed again for those that were forked during a snapshot.
const LISTINGS: usize = 8;

#[derive(Debug)]
pub(super) struct MissedDescendants {
    supervisors: [Identity; 2],
    /// What the table has shown of the guard, and at least its start: the run begins with it.
    guard: Process,
    coalition: Option<u64>,
    job_session: Option<Pid>,
    /// Every member that started before this is known.
    pub complete_until: u64,
    /// The ancestors of guard and supervisor, as they were last seen.
    adopters: HashSet<Pid>,
}

impl MissedDescendants {
    pub fn new(processes: &RunProcesses) -> MissedDescendants {
        MissedDescendants {
            supervisors: [processes.guard, processes.supervisor],
            guard: Process { start: processes.guard.start, ..Process::default() },
            coalition: None,
            job_session: processes.job_session,
            complete_until: processes.guard.start,
            adopters: HashSet::new(),
        }
    }

    /// Learns what it can from guard, supervisor and members, for when they have gone.
    pub fn note(&mut self, of_the_run: &Process) {
        self.coalition = self.coalition.or(of_the_run.origin.coalition);
        if of_the_run.identity() == self.supervisors[0] && of_the_run.origin.serial.is_some() {
            self.guard.origin = of_the_run.origin;
        }
    }

    /// Whether it is too old, or from too far away, to be a descendant. A process in the run's
    /// coalition proves nothing: all that one terminal has started share theirs.
    pub fn rules_out(&self, process: &Process) -> bool {
        let coalitions = self.coalition.zip(process.origin.coalition);
        process.is_older_than(&self.guard) || coalitions.is_some_and(|(ours, its)| ours != its)
    }

    /// Those that fit, members of the tree included.
    pub fn strays(&mut self, table: &[Process]) -> HashSet<Pid> {
        let by_pid: HashMap<Pid, &Process> = table.iter().map(|one| (one.pid, one)).collect();
        for supervisor in self.supervisors {
            if let Some(seen) = by_pid.get(&supervisor.pid).filter(|it| it.identity() == supervisor)
            {
                self.note(seen);
                self.adopters.extend(lineage::line_of(table, supervisor.pid));
            }
        }
        let may_have_adopted = |parent: Pid| match by_pid.get(&parent) {
            // It has exited as the table was read. Zero is the parent of what the kernel starts.
            None => parent != 0,
            // Nothing shows who is a subreaper, and the ancestors were never seen.
            Some(adopter) if self.adopters.is_empty() => !self.guard.is_older_than(adopter),
            Some(_) => parent == 1 || self.adopters.contains(&parent),
        };
        let older =
            table.iter().filter(|one| one.is_older_than(&self.guard)).map(|one| one.session);
        // At a terminal the tree begins in the session of the job, and can stay there.
        let older: HashSet<Pid> = older.filter(|&id| Some(id) != self.job_session).collect();
        let own_line = lineage::line_of(table, process::own_pid());
        let fits = |one: &&Process| {
            !one.exited
                && !self.rules_out(one)
                && (one.start >= self.complete_until || self.complete_until <= self.guard.start)
                && may_have_adopted(one.parent)
                && !older.contains(&one.session)
                && !self.adopters.contains(&one.pid)
                && !own_line.contains(&one.pid)
        };
        table.iter().filter(fits).map(|one| one.pid).collect()
    }
}

/// A snapshot takes time, and misses a process that forks and exits in it. So the newcomers are
/// added until there is none, and the second value says whether it came to that.
pub(super) fn whole_snapshot() -> io::Result<(Vec<Process>, bool)> {
    let mut table = table::snapshot()?;
    let mut listed: HashSet<Pid> = table.iter().map(|process| process.pid).collect();
    for _ in 0..LISTINGS {
        let newcomers: Vec<Pid> =
            os::pids()?.into_iter().filter(|&pid| listed.insert(pid)).collect();
        if newcomers.is_empty() {
            return Ok((table, true));
        }
        table.extend(table::rows(newcomers)?);
    }
    Ok((table, false))
}

#[cfg(test)]
mod tests;
