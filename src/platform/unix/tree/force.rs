//! Kills a run from outside, when its supervisor has not ended it or is gone.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};

use super::spare::Exemptions;
use super::tracked::Tracker;
use super::{TreeSnapshot, walk};
use crate::model::identity::{Identity, Pid};
use crate::model::native::errno_of;
use crate::model::report::{MOST_LISTED, Report, Survivor, Verdict};
use crate::platform::unix::sys::os;
use crate::platform::unix::sys::table::{self, Process};
use crate::protocol::message::RunProcesses;
use crate::protocol::run_id::RunId;

/// How long the tree gets to be seen going, from its first SIGKILL.
const TREE_PATIENCE: Duration = Duration::from_millis(900);
/// The same for guard and supervisor.
const SUPERVISORS_PATIENCE: Duration = Duration::from_millis(100);
/// They are not our children, so nothing tells us of their exits.
pub(crate) const LOOK_EVERY: Duration = Duration::from_millis(5);

/// Keeps what each attempt learns, for the next.
#[derive(Debug)]
pub(crate) struct Force {
    processes: RunProcesses,
    tracker: Tracker,
    exempt: Exemptions,
}

impl Force {
    pub fn new(processes: &RunProcesses) -> Force {
        let spare = processes.id.parse::<RunId>().map(|id| id.spare).unwrap_or_default();
        let exempt = Exemptions::new(&spare, processes.root.map(|root| root.pid));
        Force { processes: processes.clone(), tracker: Tracker::new(processes), exempt }
    }

    /// Adds the survivors that a supervisor has just reported.
    pub fn learn_from(&mut self, report: &Report) {
        let is_complete = self.processes.adopts_orphans && report.tree == Some(Verdict::Live);
        let at = if is_complete { os::start_now() } else { self.processes.guard.start };
        self.tracker.add_findings(report.survivors.iter().map(|survivor| survivor.identity()), at);
    }

    /// For a tree that no supervisor has asked to end: SIGTERM, and the wait for its effect.
    pub fn terminate(&mut self, grace: Duration) {
        let mut asked = self.snapshot().map(|seen| seen.members).unwrap_or_default();
        asked.retain(|member| {
            table::signal(member.identity(), &[SIGTERM, SIGCONT]).unwrap_or(false)
        });
        let began = Instant::now();
        while !asked.iter().all(|member| table::is_gone(member.identity()))
            && began.elapsed() < grace
        {
            std::thread::sleep(LOOK_EVERY);
        }
    }

    /// Kills the tree, then guard and supervisor, and writes what was seen into `report`.
    pub fn apply(&mut self, report: &mut Report) {
        let supervisors = [self.processes.guard, self.processes.supervisor];
        // They stay until last, since the orphans of the tree come to them; and stopped, so that
        // each exit stays to be seen as a zombie and nothing new is started.
        for supervisor in supervisors {
            let _may_be_gone = table::signal(supervisor, &[SIGSTOP]);
        }
        let mut refusals = HashMap::new();
        let last_look = self.kill_tree(report, &mut refusals);
        for supervisor in supervisors {
            report.forced |= table::signal(supervisor, &[SIGKILL]).unwrap_or(false);
        }
        let deadline = Instant::now() + SUPERVISORS_PATIENCE;
        while !supervisors.into_iter().all(table::is_gone) && Instant::now() < deadline {
            std::thread::sleep(LOOK_EVERY);
        }

        report.root = match self.processes.root.map(table::find) {
            None => report.root,
            _ if report.root == Verdict::Exited => Verdict::Exited,
            Some(Ok(None)) => Verdict::Exited,
            Some(Ok(Some(_))) => Verdict::Live,
            Some(Err(_)) if report.root == Verdict::Live => Verdict::Live,
            Some(Err(_)) => Verdict::Unverifiable,
        };
        match last_look {
            Ok(mut seen) => {
                // The end of guard and supervisor makes the kernel kill the provider's group.
                seen.members.retain(|member| !table::is_gone(member.identity()));
                // A look that misses a process is no evidence against an earlier one that saw it.
                let earlier = std::mem::replace(&mut report.survivors, seen.survivors(&refusals));
                let is_missed = |survivor: &Survivor| {
                    let mut seen = seen.members.iter().chain(&seen.spared);
                    !seen.any(|one| one.identity() == survivor.identity())
                        && !table::is_gone(survivor.identity())
                };
                report.add_survivors(earlier.into_iter().filter(is_missed).collect());
                report.tree = Some(match (report.survivors.is_empty(), seen.incomplete) {
                    (false, _) => Verdict::Live,
                    (true, false) if report.root == Verdict::Exited => Verdict::Exited,
                    (true, _) => Verdict::Unverifiable,
                });
                let mut spared = seen.spared();
                spared.retain(|one| !report.spared.contains(one));
                report.spared.extend(spared);
                report.spared.truncate(MOST_LISTED);
            }
            Err(error) => {
                // Having seen nothing, it keeps what an earlier look found.
                report.tree.get_or_insert(Verdict::Unverifiable);
                report.add_error(&format!("the process table cannot be read: {error}"));
            }
        }
    }

    fn kill_tree(
        &mut self,
        report: &mut Report,
        refusals: &mut HashMap<Pid, i32>,
    ) -> std::io::Result<TreeSnapshot> {
        let (mut zombies_before, mut deadline) = (None, None);
        loop {
            let mut seen = self.snapshot()?;
            // One look can miss a process that forks and exits; but then the next has a new zombie.
            let zombies = seen.members.is_empty().then(|| seen.zombies.clone());
            if zombies.is_some() && zombies == zombies_before {
                return Ok(seen);
            }
            zombies_before = zombies;
            for number in [SIGSTOP, SIGKILL] {
                for member in &seen.members {
                    match table::signal(member.identity(), &[number]) {
                        Ok(sent) => report.forced |= sent,
                        Err(error) => drop(refusals.insert(member.pid, errno_of(&error))),
                    }
                }
            }
            // After the signals, so that no process is called a survivor that has had none.
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                seen.incomplete = true;
                return Ok(seen);
            }
            // Not sooner: on a loaded machine the first look alone can take all of that time.
            deadline.get_or_insert_with(|| Instant::now() + TREE_PATIENCE);
            if !seen.members.is_empty() {
                std::thread::sleep(LOOK_EVERY);
            }
        }
    }

    fn snapshot(&mut self) -> std::io::Result<TreeSnapshot> {
        let running = |supervisors: [Identity; 2]| -> Vec<Process> {
            supervisors.into_iter().filter_map(|one| table::find(one).ok()?).collect()
        };
        let supervisors = [self.processes.guard, self.processes.supervisor];
        let reapers = running(supervisors);
        if self.processes.adopts_orphans && !reapers.is_empty() {
            let began = os::start_now();
            let seen = walk::below(&reapers, &mut self.exempt)?;
            // Had they gone in the meantime, the tree would have moved out from under the walk.
            if running(supervisors).len() == reapers.len() {
                let at = if seen.incomplete { self.processes.guard.start } else { began };
                self.tracker.add_findings(seen.members.iter().map(Process::identity), at);
                return Ok(seen);
            }
        }
        self.tracker.snapshot(&mut self.exempt)
    }
}

#[cfg(test)]
mod tests;
