//! Finds the runs inside this one.
//!
//! Every supervisor listens on a pipe that is named after its process. One that poses as a
//! supervisor gains only the bounded wait.

use std::collections::HashMap;

use crate::model::identity::Identity;
use crate::model::stop::Moment;
use crate::platform::inner_run::InnerRun;
use crate::platform::windows::members::Members;
use crate::platform::windows::names::{identity_of, object_name};
use crate::platform::windows::sys::job::JobObject;
use crate::platform::windows::sys::listener;
use crate::platform::windows::sys::process::Process;

#[derive(Debug, Default)]
pub(super) struct InnerRuns(Vec<InnerRun>);

impl InnerRuns {
    /// The members that belong to an inner run, each with the number of the outermost such run.
    pub fn survey(&mut self, members: &Members) -> HashMap<u32, usize> {
        let mut found = HashMap::new();
        // From the oldest on, so that a process comes after the one that has started it.
        let mut running: Vec<(Identity, &Process)> =
            members.running().map(|it| (identity_of(it), it)).collect();
        running.sort_by_key(|(identity, _)| identity.start);
        for (identity, process) in running {
            let parent = members.parent_of(process);
            let is_its = |run: &InnerRun| run.processes().any(|its| its == identity);
            let by_parent = parent.and_then(|parent| found.get(&parent.pid()));
            let by_parent = found.get(&process.pid()).or(by_parent).copied();
            let known = by_parent.or_else(|| self.0.iter().position(is_its));
            // The inner job is closed again at once. While we held it open, the inner supervisor's
            // death would not kill its tree.
            let tree = JobObject::open(&object_name(identity)).and_then(|job| job.pids()).ok();
            let is_new = known.is_none() && tree.is_some();
            let Some(run) = known.or_else(|| is_new.then(|| self.connect(identity, parent))?)
            else {
                continue;
            };
            let guard = parent.filter(|_| is_new).map(Process::pid);
            for pid in tree.into_iter().flatten().chain(guard).chain([process.pid()]) {
                found.entry(pid).or_insert(run);
            }
        }
        found
    }

    fn connect(&mut self, supervisor: Identity, guard: Option<&Process>) -> Option<usize> {
        let line = listener::connect_at_once(&object_name(supervisor)).ok()?;
        self.0.push(InnerRun::new(supervisor, guard.map(identity_of), line.into()));
        Some(self.0.len() - 1)
    }

    /// Only the first call for a run counts.
    pub fn ask(&mut self, run: usize, now: Moment) {
        let Some(run) = self.0.get_mut(run) else { return };
        if run.begin_wait(now) {
            let _ending_already_if_not = run.close();
        }
    }

    /// When the last run that has been asked and still runs will have used up its time.
    pub fn until(&mut self, now: Moment) -> Option<Moment> {
        self.0.iter_mut().filter_map(|run| run.until(now)).max()
    }
}
