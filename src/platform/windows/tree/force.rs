//! Kills a run from outside, when its supervisor has not ended it or is gone.

use std::time::{Duration, Instant};

use crate::model::identity::Identity;
use crate::model::report::{Report, Verdict};
use crate::model::signal::Signal;
use crate::model::stop::{Ask, Kill, Moment, Round, TreeNews};
use crate::platform::contract::force as contract;
use crate::platform::contract::job::Containment;
use crate::platform::contract::processes::Processes as _;
use crate::platform::windows::members::Members;
use crate::platform::windows::names::object_name;
use crate::platform::windows::processes::Processes;
use crate::platform::windows::sys::job::JobObject;
use crate::protocol::message::RunProcesses;

/// How long guard, supervisor and root get to be seen going.
const PATIENCE: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(crate) struct Force {
    processes: RunProcesses,
    /// `None` if the job has been closed. That has killed the tree, but nobody has seen it go.
    members: Option<Members>,
    has_killed_supervisors: bool,
}

impl Force {
    /// Kills guard and supervisor at once. Our own handle keeps the job open, so they are not
    /// needed to hold the tree.
    fn seize(&mut self) {
        // The guard first, or it would take over.
        for one in [self.processes.guard, self.processes.supervisor] {
            self.has_killed_supervisors |= Processes::signal(one, &[Signal::KILL]).unwrap_or(false);
        }
    }

    fn judge(&mut self, report: &mut Report) {
        self.seize();
        report.forced |= self.has_killed_supervisors;
        let RunProcesses { guard, supervisor, root, .. } = self.processes;
        let (named, began) = ([guard, supervisor].into_iter().chain(root), Instant::now());
        while !named.clone().all(Processes::is_gone) && began.elapsed() < PATIENCE {
            std::thread::sleep(LOOK_EVERY);
        }
        self.look();
        if let Some(members) = &self.members {
            // Kills whatever the supervisor may have started just before it was killed.
            let _seen_below = members.kill();
            members.judge(report);
        } else {
            report.survivors.retain(|survivor| !Processes::is_gone(survivor.identity()));
            let is_live = !report.survivors.is_empty();
            report.tree = Some(if is_live { Verdict::Live } else { Verdict::Unverifiable });
        }
        report.root = match root.map(Processes::is_running) {
            _ if report.root == Verdict::Exited => Verdict::Exited,
            Some(Ok(false)) => Verdict::Exited,
            Some(Ok(true)) => Verdict::Live,
            Some(Err(_)) => Verdict::Unverifiable,
            None => report.root,
        };
    }
}

impl Containment for Force {
    fn look(&mut self) -> TreeNews {
        let is_empty = |members: &mut Members| members.look().is_ok() && members.is_empty();
        TreeNews { is_gone: self.members.as_mut().is_none_or(is_empty), ..TreeNews::default() }
    }

    fn members(&mut self) -> Vec<Identity> {
        self.members.as_ref().map(Members::identities).unwrap_or_default()
    }

    /// There is no polite rung from outside: a Ctrl-C for another console takes a messenger
    /// process, which only a supervisor's own executable can be.
    fn ask(&mut self, _: Ask, _: Moment) -> Round {
        Round::default()
    }

    fn kill(&mut self, _: Kill, _: Moment) -> Round {
        let forced = self.members.as_ref().is_some_and(|members| members.kill().is_ok());
        Round { forced, inner_runs_until: None }
    }
}

impl contract::Force for Force {
    /// The Job Object lists the survivors itself.
    fn new(processes: &RunProcesses, _: &Report) -> Force {
        let members = JobObject::open(&object_name(processes.supervisor)).ok().map(Members::of);
        Force { processes: processes.clone(), members, has_killed_supervisors: false }
    }

    fn stop(&mut self, report: &mut Report, climb: impl FnOnce(&mut Force) -> bool) {
        self.seize();
        report.forced |= climb(self);
        self.judge(report);
    }
}
