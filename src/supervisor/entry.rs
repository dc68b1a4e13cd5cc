//! Splits the process into guard and supervisor, and sends each of them to its work.

use std::io;
use std::process::ExitStatus;

use super::event_loop::Supervisor;
use super::joiner;
use super::outcome::Outcome;
use super::polling;
use super::reporter::Reporter;
use super::setup::Setup;
use crate::core::exit;
use crate::core::ladder::Ladder;
use crate::model::error::Error;
use crate::model::plan::Plan;
use crate::model::report::{Cause, Report, Step};
use crate::model::start_error::StartError;
use crate::platform::contract::owner::Who;
use crate::platform::contract::pair::{Loss, Role, Succession, Summoned};
use crate::platform::prelude::*;
use crate::platform::{Channel, Guard, Host, Job, Owner};

/// Turns this process into the guard of `plan`. It returns only if nothing has been changed.
pub(crate) fn exec(plan: Result<Plan, Error>, control: Option<Channel>) -> Error {
    let mut reporter = Reporter::new();
    let is_controlled = control.is_some();
    control.into_iter().for_each(|control| reporter.add_host(control, true));
    let plan = plan.and_then(|plan| open_report(&plan, &mut reporter).map(|()| plan));
    let plan = match plan {
        Ok(plan) => Plan { is_controlled, ..plan },
        Err(error) => {
            match &error {
                Error::InvalidOption { option, problem } => {
                    reporter.peers.refuse(Some(option), problem)
                }
                other => reporter.peers.refuse(None, &other.to_string()),
            }
            return error;
        }
    };
    let behind_launchers = Who::BehindLaunchers { in_background: plan.background };
    let owner = Owner::find(plan.owner_pid.map_or(behind_launchers, Who::Named));
    Host::exit_after(|| run_pair(plan, reporter, owner))
}

fn open_report(plan: &Plan, reporter: &mut Reporter) -> Result<(), Error> {
    reporter.open_report(plan).map_err(|error| {
        let (option, problem) = match &plan.report {
            Some(path) => ("report", format!("cannot write to {path:?}: {error}")),
            None => {
                ("report_fd", format!("expected a descriptor that is open for writing: {error}"))
            }
        };
        Error::InvalidOption { option, problem }
    })
}

/// Runs `plan` with this process as its guard. It returns in both processes, each time with how
/// that process is to end.
pub(super) fn run_pair(plan: Plan, mut reporter: Reporter, owner: io::Result<Owner>) -> ExitStatus {
    reporter.open_stderr(&plan);
    let setup = Setup::new(plan);
    let owner = match owner.map_err(StartError::while_trying("watch the owner")) {
        Ok(owner) if owner.is_gone() => Err(StartError::OwnerGone),
        found => found,
    };
    let owner = match owner {
        Ok(owner) if setup.plan.share && setup.plan.first_share.is_none() => {
            return joiner::join(setup, reporter, owner);
        }
        other => other,
    };
    let split = |owner| Guard::split(&setup.plan, owner, reporter.lines(), |guard| setup.id(guard));
    let guard = match owner.and_then(split) {
        Ok(Role::Supervisor(parts)) => return Supervisor::new(setup, reporter, parts).supervise(),
        Ok(Role::Guard(guard)) => guard,
        Ok(Role::Unfit(error)) => {
            let refusal = StartError::while_trying("set up the supervisor")(error);
            return Outcome::refuse(&setup.plan, &mut reporter, refusal);
        }
        Err(refusal) => return Outcome::refuse(&setup.plan, &mut reporter, refusal),
    };
    reporter.release_stderr(None);
    match guard.outlive_supervisor() {
        Succession::Exit(status) => status,
        Succession::TakeOver(loss, parts) => {
            reporter.go_on_from(loss.last_word_at);
            Supervisor::new(setup, reporter, parts).take_over(&loss)
        }
        Succession::LastResort(loss, mut job, error) => {
            reporter.go_on_from(loss.last_word_at);
            stop_without_a_loop(&setup.plan, &mut reporter, &loss, &mut job, &error)
        }
    }
}

/// Becomes a supervisor and never returns, if a guard has started this process as one.
pub(crate) fn supervise_if_summoned() {
    let Some(summoned) = Guard::summoned() else { return };
    Host::exit_after(|| {
        // The guard sees this exit, and reports the loss of its supervisor.
        let Ok(Summoned { plan, began, report, host, parts }) = summoned else {
            return exit::failure();
        };
        let mut reporter = Reporter::going_on(began, report, host, &plan);
        reporter.open_stderr(&plan);
        Supervisor::new(Setup::new(plan), reporter, Box::new(parts)).supervise()
    })
}

/// Stops the tree by polling, for a guard that has lost its supervisor and cannot set up a loop.
fn stop_without_a_loop(
    plan: &Plan,
    reporter: &mut Reporter,
    loss: &Loss,
    job: &mut Job,
    error: &io::Error,
) -> ExitStatus {
    let mut ladder = Ladder::new(plan.policy, true);
    ladder.resume(loss.progress, reporter.now());
    if !loss.root_runs {
        ladder.note_root_exit(reporter.now());
    }
    ladder.request(Step::Sigterm, None);
    let mut report = Report::unseen(loss.progress.cause.unwrap_or(Cause::SupervisorLost));
    report.forced = polling::climb(ladder, job, || reporter.now());
    job.judge(&mut report, true);
    report.add_error(&format!(
        "the supervisor was lost, and the guard could not set up its loop: {error}"
    ));
    reporter.finish(&report, plan.policy.drain_timeout);
    exit::failure()
}
