//! Which processes could be descendants that a tracker has missed.
//!
//! The oldest missed descendant that still runs is younger than the run, has been adopted by an
//! ancestor of the supervisor, and is in a session that the tree could have made. Where no stranger
//! fits all that, nothing was missed. One that fits is never signalled for it.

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
            job_session: processes.job_session,
            complete_until: processes.guard.start,
            adopters: HashSet::new(),
        }
    }

    /// Those that fit, members of the tree included.
    pub fn strays(&mut self, table: &[Process]) -> HashSet<Pid> {
        let born = self.supervisors[0].start;
        let starts: HashMap<Pid, u64> = table.iter().map(|one| (one.pid, one.start)).collect();
        for supervisor in self.supervisors {
            if starts.get(&supervisor.pid) == Some(&supervisor.start) {
                self.adopters.extend(lineage::line_of(table, supervisor.pid));
            }
        }
        let may_have_adopted = |parent: Pid| match starts.get(&parent) {
            // It has exited as the table was read. Zero is the parent of what the kernel starts.
            None => parent != 0,
            // Nothing shows who is a subreaper, and the ancestors were never seen.
            Some(&start) if self.adopters.is_empty() => start <= born,
            Some(_) => parent == 1 || self.adopters.contains(&parent),
        };
        let older = table.iter().filter(|one| one.start < born).map(|one| one.session);
        // At a terminal the tree begins in the session of the job, and can stay there.
        let older: HashSet<Pid> = older.filter(|&id| Some(id) != self.job_session).collect();
        let own_line = lineage::line_of(table, process::own_pid());
        let fits = |one: &&Process| {
            !one.exited
                && one.start >= self.complete_until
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
mod tests {
    use super::*;

    /// Above every real pid, so that none is this process.
    const SUBREAPER: Pid = 1 << 30;
    const SHELL: Pid = SUBREAPER + 1;
    const GUARD: Pid = SUBREAPER + 2;
    const SUPERVISOR: Pid = SUBREAPER + 3;
    const SERVICE: Pid = SUBREAPER + 4;
    const NEW: Pid = SUBREAPER + 5;

    fn row(pid: Pid, start: u64, parent: Pid, session: Pid) -> Process {
        Process { pid, start, parent, session, ..Process::default() }
    }

    fn is_stray(new: Process, job_session: Option<Pid>, supervisors_run: bool) -> bool {
        let pair = [row(GUARD, 10, SHELL, SHELL), row(SUPERVISOR, 10, GUARD, SUPERVISOR)];
        let mut table = vec![row(SUBREAPER, 1, 0, SUBREAPER), row(SHELL, 2, SUBREAPER, SHELL), new];
        table.push(row(SERVICE, 3, SUBREAPER, SERVICE));
        let supervisors = pair.each_ref().map(Process::identity);
        table.extend(pair.into_iter().filter(|_| supervisors_run));
        let mut doubt = MissedDescendants {
            supervisors,
            job_session,
            complete_until: 10,
            adopters: HashSet::new(),
        };
        let strays = doubt.strays(&table);
        assert!(strays.iter().all(|&pid| pid == NEW), "{strays:?}");
        !strays.is_empty()
    }

    #[test]
    fn only_a_young_orphan_in_a_session_that_the_tree_could_be_in_is_a_stray() {
        let fits = |new| is_stray(new, None, true);
        assert!(fits(row(NEW, 11, SUBREAPER, NEW)));
        assert!(fits(row(NEW, 11, NEW + 1, NEW)), "its parent has just exited");
        assert!(fits(row(NEW, 10, SUBREAPER, NEW)), "started in the same tick as the guard");
        assert!(!fits(row(NEW, 11, SUBREAPER, SERVICE)), "in a service's session");
        assert!(!fits(row(NEW, 9, SUBREAPER, NEW)), "older than the run");
        assert!(!fits(row(NEW, 11, SERVICE, NEW)), "a service's child");
        assert!(!fits(row(NEW, 11, SUBREAPER, SHELL)), "in a session that is older than the run");
        assert!(is_stray(row(NEW, 11, SUBREAPER, SHELL), Some(SHELL), true), "at a terminal");
    }

    #[test]
    fn any_older_process_may_be_the_adopter_where_the_supervisors_were_never_seen() {
        assert!(is_stray(row(NEW, 11, SERVICE, NEW), None, false));
    }
}
