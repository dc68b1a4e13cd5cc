//! The managed close: the supervisor gets its full time, and only then is the tree forced.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::link::{Conclusion, Kinship, Link, RemoteState, SLACK, after, lock};
use crate::model::error::Error;
use crate::model::policy::Policy;
use crate::model::report::{Cause, Report, Step, Verdict};
use crate::model::signal::Signal;
use crate::platform::contract::force::Force as _;
use crate::platform::contract::host::{Host as _, Reap};
use crate::platform::contract::processes::Processes as _;
use crate::platform::{Force, Host, Processes};
use crate::protocol::message::Request;
use crate::protocol::run_id::RunId;
use crate::registry::record::Record;
use crate::supervisor::polling;

/// How long guard and supervisor take to exit after `finished`, unless a reader is slow.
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
        // The run has ended already, and this close must not become its cause.
        let is_lost = link.kinship == Kinship::Child && remote.has_ended;
        if remote.report.is_some() || is_lost {
            return;
        }
        if !link.ask(request) && link.kinship != Kinship::OutOfSight {
            // Without a socket SIGTERM is the only request that there is.
            let mut supervisors = [link.processes.guard, link.processes.supervisor].into_iter();
            let is_asked = request != Request::Kill
                && supervisors.any(|one| Processes::signal(one, &[Signal::TERM]).unwrap_or(false));
            remote.is_owed_sigterm =
                !is_asked && request != Request::Kill && link.kinship == Kinship::Listed;
            time = if is_asked { time } else { Duration::ZERO };
        }
        if link.kinship == Kinship::Listed {
            // A suspended supervisor could give the tree neither its polite close nor its stop
            // hook.
            self.resume_supervisors();
        }
        remote.kill_was_asked |= request == Request::Kill;
        let postponed =
            remote.postponed_until.filter(|_| !remote.kill_was_asked && !time.is_zero());
        let own = after(time.saturating_add(SLACK)).map(|at| postponed.map_or(at, |to| to.max(at)));
        // Asking again never moves a deadline out.
        remote.force_at = remote.force_at.into_iter().chain(own).min();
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
        // A tree that was not seen gone is killed again, but only if that result is older than this
        // call. A caller that has joined a close under way takes its result.
        match outcome.as_mut() {
            Some(Conclusion { report, force: Some(force), at })
                if *at < asked_at && report.tree != Some(Verdict::Exited) =>
            {
                polling::force(force, Policy::default(), Step::Sigkill, report);
                // The first close may not have been able to kill the guard.
                self.reap_own_guard(Reap::IfExited);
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
        let mut remote = link.wait_until(deadline, |remote| remote.report.is_some());
        let is_overdue = remote.force_at.is_some_and(|at| at <= Instant::now());
        if remote.report.is_none() && !is_overdue && !link.is_over(&remote) {
            return None;
        }
        let reported_at =
            remote.report.is_some().then(|| *remote.reported_at.get_or_insert_with(Instant::now));
        drop(remote);
        let is_concluded = || lock(&link.outcome).is_some();
        if reported_at.is_some_and(|at| !is_concluded() && !self.await_exit(at, deadline)) {
            return None;
        }
        Some(lock(&link.outcome).get_or_insert_with(|| self.conclude()).report.clone())
    }

    fn conclude(&self) -> Conclusion {
        let link = &*self.link;
        let said = link.remote().report.clone();
        let is_said = said.is_some();
        let mut report = said.unwrap_or_else(|| self.unsaid_report(&link.remote()));
        let can_force = self.can_force() && !link.is_share && report.tree != Some(Verdict::Exited);
        let recorded = || Report {
            survivors: link.record.iter().flat_map(|record| record.survivors.clone()).collect(),
            ..Report::unseen(report.cause)
        };
        let mut force = can_force.then(|| match is_said {
            true => Force::new(&link.processes, &report),
            false => Force::new(&link.processes, &recorded()),
        });
        if let Some(force) = force.as_mut().filter(|_| !is_said) {
            let from = if link.remote().is_owed_sigterm { Step::Sigterm } else { Step::Sigkill };
            let policy = link.record.as_ref().map(|it| it.manners.to_policy()).unwrap_or_default();
            // A record may lack the grace, but always has the stop time, which is the sum of all
            // waits and so bounds it.
            let term_grace = policy.term_grace.min(link.stop_time);
            polling::force(force, Policy { term_grace, ..policy }, from, &mut report);
        }
        link.remote().report.get_or_insert_with(|| report.clone());
        self.reap_guard(if is_said { Duration::ZERO } else { EXIT_LIMIT });
        Conclusion { report, force, at: Instant::now() }
    }

    /// Waits for guard and supervisor to exit after `finished`. Returns whether they have exited or
    /// their time is up. Their report may be going to a slow reader, so they get the drain timeout
    /// that the user has allowed.
    fn await_exit(&self, reported_at: Instant, deadline: Option<Instant>) -> bool {
        let link = &*self.link;
        let has_exited_by = |deadline| link.is_over(&link.wait_until(deadline, |_| false));
        if has_exited_by(Some(reported_at + EXIT_LIMIT)) {
            return true;
        }
        self.resume_supervisors();
        let overdue_at = reported_at.checked_add(link.drain_time.saturating_add(SLACK));
        link.remote().force_at = overdue_at;
        has_exited_by(deadline.into_iter().chain(overdue_at).min())
            || overdue_at.is_some_and(|at| at <= Instant::now())
    }

    fn resume_supervisors(&self) {
        if self.link.kinship != Kinship::OutOfSight {
            Processes::resume(self.link.processes.supervisor);
            Processes::resume(self.link.processes.guard);
        }
    }

    /// Whether we can tell which processes are the tree's to kill. An id that a later version has
    /// made may spare some in a way that this one does not know.
    fn can_force(&self) -> bool {
        self.link.kinship != Kinship::OutOfSight && self.link.processes.id.parse::<RunId>().is_ok()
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
        // A missing report is no error in three cases: a sidecar that has published itself has no
        // supervisor, a supervisor that has named survivors in its record has finished, and one
        // that has removed its record ended before we connected.
        let is_over = self.link.is_over(remote);
        let misses_nothing = |record: &Record| {
            record.is_sidecar()
                || !record.survivors.is_empty()
                || (is_over && !record.is_still_there())
        };
        if self.link.record.as_ref().is_some_and(misses_nothing) && self.can_force() {
            return report;
        }
        report.add_error(match is_over {
            _ if self.link.kinship == Kinship::OutOfSight => {
                "the run is in another pid namespace, and has not answered"
            }
            _ if !self.can_force() => {
                "the supervisor has not answered, and only the later version of orphanless that \
                 started the run can tell what it spares; stop it with that one"
            }
            true => "the supervisor ended without a report",
            false => "the supervisor did not end within its stop time",
        });
        report
    }

    /// Once the run is concluded: kills guard and supervisor if they still run, and reaps the
    /// guard.
    fn reap_guard(&self, patience: Duration) {
        let (link, guard) = (&*self.link, self.link.processes.guard);
        let is_over = link.is_over(&link.wait_until(after(patience), |_| false));
        if !is_over && self.can_force() {
            for supervisor in [link.processes.supervisor, guard] {
                let _may_be_gone = Processes::signal(supervisor, &[Signal::KILL]);
            }
        }
        // The guard closes the connection only when it exits.
        self.reap_own_guard(if is_over { Reap::AtItsExit } else { Reap::AfterKill });
    }

    fn reap_own_guard(&self, when: Reap) {
        if let Some(guard) = &self.link.guard {
            Host::reap(guard, Some(self.link.processes.guard), when);
        }
    }
}
