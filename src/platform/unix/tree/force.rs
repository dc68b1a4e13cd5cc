//! Somebody else's tree: that of a run whose supervisor has not ended it, or is gone.

use std::io;
use std::time::{Duration, Instant};

use libc::{SIGKILL, SIGSTOP};

use super::rungs::Rungs;
use super::signaller::Standpoint;
use super::snapshot::TreeSnapshot;
use super::spare::Exemptions;
use super::tracked::Tracker;
use super::walk;
use crate::model::identity::Identity;
use crate::model::report::{MOST_LISTED, Report, Survivor, Verdict};
use crate::model::stop::{Ask, Kill, Moment, RootChange, Round, TreeNews};
use crate::platform::contract::force as contract;
use crate::platform::contract::job::Containment;
use crate::platform::unix::sys::os;
use crate::platform::unix::sys::table::{self, Process};
use crate::protocol::message::RunProcesses;
use crate::protocol::run_id::RunId;

/// How long to wait for guard and supervisor to exit after SIGKILL.
const SUPERVISORS_PATIENCE: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct Force {
    processes: RunProcesses,
    tracker: Tracker,
    exempt: Exemptions,
    rungs: Rungs,
    /// The last look of this attempt.
    seen: Option<io::Result<TreeSnapshot>>,
    is_gone: bool,
    root_has_exited: bool,
}

impl Force {
    fn supervisors(&self) -> [Identity; 2] {
        [self.processes.guard, self.processes.supervisor]
    }

    fn snapshot(&mut self) -> io::Result<TreeSnapshot> {
        let running = |supervisors: [Identity; 2]| -> Vec<Process> {
            supervisors.into_iter().filter_map(|one| table::find(one).ok()?).collect()
        };
        let reapers = running(self.supervisors());
        if self.processes.adopts_orphans && !reapers.is_empty() {
            let began = os::start_now();
            let seen = walk::below(&reapers, &mut self.exempt)?;
            // If guard or supervisor has exited during the walk, its children have moved to another
            // parent and the walk may have missed them.
            if running(self.supervisors()).len() == reapers.len() {
                let at = if seen.incomplete { self.processes.guard.start } else { began };
                self.tracker.add_findings(seen.members.iter().map(Process::identity), at);
                return Ok(seen);
            }
        }
        self.tracker.snapshot(&mut self.exempt)
    }

    /// Whether the last look is still as good as a new one, which reads the whole process table.
    fn is_unchanged(&self) -> bool {
        let Some(Ok(TreeSnapshot { members, .. })) = &self.seen else { return false };
        !members.is_empty() && !members.iter().any(|member| table::is_gone(member.identity()))
    }

    fn look_again(&mut self) {
        let seen = self.snapshot();
        // One look can miss a process that forks and exits, but the next then shows a new zombie.
        // So the tree is gone only after two empty looks with the same zombies.
        self.is_gone = match (&self.seen, &seen) {
            (Some(Ok(before)), Ok(now)) => {
                before.members.is_empty() && now.members.is_empty() && before.zombies == now.zombies
            }
            _ => false,
        };
        self.seen = Some(seen);
    }

    fn judge_tree(&self, mut seen: TreeSnapshot, report: &mut Report) {
        // Members may have died since the look: killing guard and supervisor fires the backstop,
        // which kills the provider's group.
        seen.members.retain(|member| !table::is_gone(member.identity()));
        // A look that misses a process is no evidence against an earlier one that saw it.
        let survivors = seen.survivors(&self.rungs.signaller.refusals);
        let earlier = std::mem::replace(&mut report.survivors, survivors);
        let is_missed = |survivor: &Survivor| {
            let mut seen = seen.members.iter().chain(&seen.spared);
            !seen.any(|one| one.identity() == survivor.identity())
                && !table::is_gone(survivor.identity())
        };
        report.add_survivors(earlier.into_iter().filter(is_missed).collect());
        let is_proven = self.is_gone && !seen.incomplete && report.root == Verdict::Exited;
        report.tree = Some(match (report.survivors.is_empty(), is_proven) {
            (false, _) => Verdict::Live,
            (true, true) => Verdict::Exited,
            (true, false) => Verdict::Unverifiable,
        });
        let mut spared = seen.spared();
        spared.retain(|one| !report.spared.contains(one));
        report.spared.extend(spared);
        report.spared.truncate(MOST_LISTED);
    }

    /// Suspends guard and supervisor. They are killed last, because they adopt the tree's orphans.
    /// While suspended they start nothing and reap nothing, so each exit stays visible as a zombie.
    fn seize(&mut self) {
        (self.seen, self.is_gone, self.root_has_exited) = (None, false, false);
        for supervisor in self.supervisors() {
            let _may_be_gone = table::signal(supervisor, &[SIGSTOP]);
        }
    }

    fn judge(&mut self, report: &mut Report) {
        let last_look = self.seen.take().unwrap_or_else(|| self.snapshot());
        // No process is called a survivor that has not had SIGKILL, however late it shows.
        last_look.iter().for_each(|seen| self.rungs.signaller.kill_all(seen));
        for supervisor in self.supervisors() {
            report.forced |= table::signal(supervisor, &[SIGKILL]).unwrap_or(false);
        }
        let deadline = Instant::now() + SUPERVISORS_PATIENCE;
        while !self.supervisors().into_iter().all(table::is_gone) && Instant::now() < deadline {
            std::thread::sleep(SUPERVISORS_PATIENCE / 20);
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
            Ok(seen) => self.judge_tree(seen, report),
            Err(error) => {
                // The table could not be read, so the verdict of an earlier look is kept.
                report.tree.get_or_insert(Verdict::Unverifiable);
                report.add_error(&format!("the process table cannot be read: {error}"));
            }
        }
    }
}

impl Containment for Force {
    fn look(&mut self) -> TreeNews {
        let has_changed = !self.is_unchanged();
        if has_changed {
            self.look_again();
        }
        let root_is_gone = self.processes.root.is_none_or(table::is_gone);
        let is_news = root_is_gone && !std::mem::replace(&mut self.root_has_exited, true);
        // Without a process table nothing can be signalled safely, and waiting is of no use.
        let is_gone = self.is_gone || matches!(self.seen, Some(Err(_)));
        TreeNews {
            root: is_news.then_some(RootChange::Exited(None)),
            has_changed,
            is_gone,
            has_more: false,
        }
    }

    fn members(&mut self) -> Vec<Identity> {
        self.snapshot().unwrap_or_default().members.iter().map(Process::identity).collect()
    }

    fn ask(&mut self, ask: Ask, now: Moment) -> Round {
        if self.rungs.is_further(ask) {
            self.look_again();
        }
        if let Some(Ok(seen)) = &self.seen {
            let root = self.processes.root.filter(|_| !self.root_has_exited);
            self.rungs.ask(seen, root.map(|root| root.pid), ask, now);
        }
        Round { forced: false, inner_runs_until: self.rungs.inner_runs_until(now) }
    }

    fn kill(&mut self, kill: Kill, now: Moment) -> Round {
        if kill.thorough {
            self.look_again();
        }
        let Some(Ok(seen)) = &self.seen else { return Round::default() };
        let around = || self.rungs.kill_around_inner_runs(seen, now);
        kill.spares_inner_runs.then(around).flatten().unwrap_or_else(|| {
            // All get SIGSTOP first, so that none forks a child that would be lost when its parent
            // dies.
            let [_, killed] = [SIGSTOP, SIGKILL].map(|number| {
                self.rungs.signaller.send(seen, seen.members.iter().collect(), &[number])
            });
            Round { forced: !killed.is_empty(), inner_runs_until: None }
        })
    }
}

impl contract::Force for Force {
    fn new(processes: &RunProcesses, known: &Report) -> Force {
        let mut tracker = Tracker::new(processes);
        let is_complete = processes.adopts_orphans && known.tree == Some(Verdict::Live);
        let at = if is_complete { os::start_now() } else { processes.guard.start };
        tracker.add_findings(known.survivors.iter().map(Survivor::identity), at);
        let spare = processes.id.parse::<RunId>().map(|id| id.spare).unwrap_or_default();
        Force {
            processes: processes.clone(),
            tracker,
            exempt: Exemptions::new(&spare, processes.root.map(|root| root.pid)),
            rungs: Rungs::new(Standpoint::Outsider),
            seen: None,
            is_gone: false,
            root_has_exited: false,
        }
    }

    fn stop(&mut self, report: &mut Report, climb: impl FnOnce(&mut Force) -> bool) {
        self.seize();
        report.forced |= climb(self);
        self.judge(report);
    }
}

#[cfg(test)]
mod tests;
