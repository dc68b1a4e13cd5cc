//! The managed close: the supervisor gets its full time, and only then is the tree forced.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::link::{Kinship, Link, Outcome, RemoteState, after, lock};
use crate::model::error::Error;
use crate::model::identity::Identity;
use crate::model::policy::Policy;
use crate::model::report::{Cause, Report, Step, Verdict};
use crate::platform::unix::sys::{os, process, table};
use crate::platform::unix::tree::force::Force;
use crate::protocol::message::Request;

/// What the supervisor gets on top of its stop time, to be scheduled and to say its last words.
const SLACK: Duration = Duration::from_millis(300);
/// How long guard and supervisor get to exit after their last word.
const EXIT_LIMIT: Duration = Duration::from_millis(500);

/// A handle that closes a run from any thread. It comes from [`Child::closer`](crate::Child::closer)
/// or [`Run::closer`](crate::Run::closer), and dropping it does nothing.
///
/// There is one close: whoever asks while it is under way joins it, and gets the same report.
///
/// ```standalone_crate
/// # orphanless::init_before_main!();
/// # fn main() -> Result<(), orphanless::Error> {
/// let mut child = orphanless::Command::new("sleep").arg("600").spawn()?;
/// let closer = child.closer();
/// let other = std::thread::spawn(move || closer.close());
/// assert_eq!(child.wait()?, other.join().expect("no panic")?);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Closer {
    pub(super) link: Arc<Link>,
}

impl Closer {
    pub(crate) fn new(link: Link) -> Closer {
        Closer { link: Arc::new(link) }
    }

    /// Starts the close, and does not wait for it.
    pub fn begin_close(&self) {
        self.begin(Request::Close);
    }

    /// As [`Child::close`](crate::Child::close).
    pub fn close(&self) -> Result<Report, Error> {
        Ok(self.stop(Request::Close, || {}))
    }

    /// As [`Child::terminate`](crate::Child::terminate).
    pub fn terminate(&self) -> Result<Report, Error> {
        Ok(self.stop(Request::Terminate, || {}))
    }

    /// As [`Child::kill`](crate::Child::kill).
    pub fn kill(&self) -> Result<Report, Error> {
        Ok(self.stop(Request::Kill, || {}))
    }

    /// As [`Child::wait_timeout`](crate::Child::wait_timeout).
    pub fn wait_timeout(&self, limit: Duration) -> Result<Option<Report>, Error> {
        Ok(self.outcome_by(after(limit)))
    }

    /// The rung of the ladder that the run has reached, if it is being stopped.
    pub fn step(&self) -> Option<Step> {
        self.link.remote().stopping.map(|(_, step)| step)
    }

    fn begin(&self, request: Request) {
        let link = &*self.link;
        let mut time = if request == Request::Kill { link.kill_time } else { link.stop_time };
        let mut remote = link.remote();
        // A close that comes after the end is not its cause.
        let is_lost = matches!(link.kinship, Kinship::Child(_)) && remote.has_ended;
        if remote.report.is_some() || is_lost {
            return;
        }
        if !link.ask(request) && link.kinship != Kinship::OutOfSight {
            // Without a socket SIGTERM is the only request that there is.
            let mut supervisors = [link.processes.guard, link.processes.supervisor].into_iter();
            let is_asked = request != Request::Kill
                && supervisors.any(|one| table::signal(one, &[libc::SIGTERM]).unwrap_or(false));
            remote.is_owed_sigterm =
                !is_asked && request != Request::Kill && link.kinship == Kinship::Listed;
            time = if is_asked { time } else { Duration::ZERO };
        }
        if link.kinship == Kinship::Listed {
            // Stopped, they could give the tree neither its polite close nor its stop hook.
            for one in [link.processes.supervisor, link.processes.guard] {
                let _may_be_gone = table::signal_if(one, &[libc::SIGCONT], |now| now.stopped);
            }
        }
        // A deadline never moves out.
        remote.force_at =
            remote.force_at.into_iter().chain(after(time.saturating_add(SLACK))).min();
        remote.close_was_asked = true;
        remote.wake_sleepers();
    }

    /// `once_asked` runs after the request has gone out.
    pub(super) fn stop(&self, request: Request, once_asked: impl FnOnce()) -> Report {
        let asked_at = Instant::now();
        self.begin(request);
        once_asked();
        let report = self.outcome();
        let mut outcome = lock(&self.link.outcome);
        // Only what was concluded before this call is tried again. A caller that has joined a
        // close takes its result.
        match outcome.as_mut().filter(|_| self.link.kinship != Kinship::OutOfSight) {
            Some(Outcome { report, force: Some(force), at })
                if *at < asked_at && report.tree != Some(Verdict::Exited) =>
            {
                force.apply(report);
                self.reap_late_guard();
                *at = Instant::now();
                report.clone()
            }
            Some(outcome) => outcome.report.clone(),
            None => report,
        }
    }

    pub(super) fn outcome(&self) -> Report {
        loop {
            if let Some(report) = self.outcome_by(None) {
                return report;
            }
        }
    }

    /// `None` if the run has not ended by `deadline`.
    pub(super) fn outcome_by(&self, deadline: Option<Instant>) -> Option<Report> {
        let link = &*self.link;
        let remote = link.wait_until(deadline, |remote| remote.report.is_some());
        let is_overdue = remote.force_at.is_some_and(|at| at <= Instant::now());
        if remote.report.is_none() && !is_overdue && !link.is_over(&remote) {
            return None;
        }
        drop(remote);
        Some(lock(&link.outcome).get_or_insert_with(|| self.conclude()).report.clone())
    }

    fn conclude(&self) -> Outcome {
        let link = &*self.link;
        let said = link.remote().report.clone();
        let is_said = said.is_some();
        let mut report = said.unwrap_or_else(|| self.unsaid_report(&link.remote()));
        let can_force = link.kinship != Kinship::OutOfSight && report.tree != Some(Verdict::Exited);
        let mut force = can_force.then(|| Force::new(&link.processes));
        match &mut force {
            Some(force) if is_said => force.learn_from(&report),
            Some(force) => {
                force.learn_from(&Report {
                    survivors: link.survivors.clone(),
                    ..Report::unseen(report.cause)
                });
                if link.remote().is_owed_sigterm {
                    force.terminate(link.stop_time.min(Policy::default().term_grace));
                }
                force.apply(&mut report);
            }
            None => {}
        }
        link.remote().report.get_or_insert_with(|| report.clone());
        self.reap_guard();
        Outcome { report, force, at: Instant::now() }
    }

    /// For a guard that the first close could not kill. Should that have reaped it, its pid may
    /// be another child's by now.
    fn reap_late_guard(&self) {
        let Kinship::Child(pid) = self.link.kinship else { return };
        let guard = self.link.processes.guard;
        if os::inspect(pid).is_ok_and(|seen| seen.is_some_and(|seen| seen.identity() == guard)) {
            let _left_if_it_still_runs = process::try_reap(pid);
        }
    }

    /// What is known of a run whose supervisor has not said how it ended.
    fn unsaid_report(&self, remote: &RemoteState) -> Report {
        let asked = if remote.close_was_asked { Cause::Close } else { Cause::SupervisorLost };
        let mut report = Report::unseen(remote.stopping.map_or(asked, |(cause, _)| cause));
        report.status = remote.root_status;
        if remote.root_has_exited {
            report.root = Verdict::Exited;
        }
        report.forced = matches!(remote.stopping, Some((_, Step::Sigkill)));
        // A sidecar that has published itself has no supervisor to miss, and a supervisor that
        // has named survivors has had its say.
        if self.link.processes.root == Some(self.link.processes.supervisor)
            || !self.link.survivors.is_empty()
        {
            return report;
        }
        report.add_error(match self.link.is_over(remote) {
            _ if self.link.kinship == Kinship::OutOfSight => {
                "the run is in another pid namespace, and has not answered"
            }
            true => "the supervisor ended without a report",
            false => "the supervisor did not end within its stop time",
        });
        report
    }

    /// After the last word: leaves neither of the two processes, and no zombie.
    fn reap_guard(&self) {
        let link = &*self.link;
        let is_over = link.is_over(&link.wait_until(after(EXIT_LIMIT), |_| false));
        if !is_over && link.kinship != Kinship::OutOfSight {
            // One of them is stopped, or waits for a reader of its log.
            for supervisor in [link.processes.supervisor, link.processes.guard] {
                let _may_be_gone = table::signal(supervisor, &[libc::SIGKILL]);
            }
        }
        match link.kinship {
            // A host that ignores SIGCHLD, or reaps every child, may have given its pid to another.
            Kinship::Child(pid) if table::is_reused(Identity { pid, ..link.processes.guard }) => {}
            // It has closed the socket, which it does only in exiting.
            Kinship::Child(guard) if is_over => drop(process::reap(guard)),
            Kinship::Child(guard) => process::kill_and_reap(guard),
            Kinship::Listed | Kinship::OutOfSight => {}
        }
    }
}
