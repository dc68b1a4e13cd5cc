//! The two processes that stand between an owner and its provider.
//!
//! ```text
//! owner ── guard ── supervisor ── root ── descendants
//! ```
//!
//! The [guard] is the process that the owner started. It forks the supervisor, which
//! [starts](start) the provider and runs [the loop](run). Each watches the other, and the one that
//! is left runs the same loop to stop the tree.

mod ending;
mod findings;
mod guard;
mod hook;
pub(crate) mod hosted;
pub(crate) mod logger;
mod output_monitor;
mod peers;
mod poller;
mod program;
mod registration;
mod reporter;
mod requests;
mod run;
mod setup;
mod shared_state;
mod signals;
mod start;
mod stopping;
mod streams;
mod takeover;
mod token;
mod write_queue;

use std::time::Instant;

use crate::model::error::Error;
use crate::model::plan::Plan;
use crate::platform::unix::owner::Owner;
use crate::platform::unix::sys::process;
use reporter::Reporter;

/// Turns this process into the guard of `plan`. It returns only if nothing has been changed.
pub(crate) fn exec(plan: Plan) -> Error {
    let mut reporter = Reporter::new(Instant::now());
    if let Err(error) = reporter.open_report(&plan) {
        let (option, problem) = match &plan.report {
            Some(path) => ("report", format!("cannot write to {path:?}: {error}")),
            None => {
                ("report_fd", format!("expected a descriptor that is open for writing: {error}"))
            }
        };
        return Error::InvalidOption { option, problem };
    }
    let provider: Vec<_> = [&plan.program].into_iter().chain(&plan.args).map(|w| &w.0).collect();
    let owner = match plan.owner_pid {
        None => Owner::behind_launchers(&provider, false),
        named => Owner::find(named),
    };
    process::run_to_the_end(|| guard::run_guard(plan, reporter, owner))
}
