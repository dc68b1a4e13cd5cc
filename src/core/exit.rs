//! The exit status of a run.

use std::process::ExitStatus;

use crate::model::native::{self, exited_with as code};
use crate::model::report::{Cause, Report, Verdict};
use crate::model::start_error::StartError;

const LIMIT: u32 = 124;
const CANNOT_START: u32 = 126;
const NOT_FOUND: u32 = 127;

/// The supervisor's own failure.
pub(crate) fn failure() -> ExitStatus {
    code(native::FAILURE)
}

/// What went wrong with a run, besides what its report shows.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(crate) struct ExitFlags {
    /// A write of output failed, or the other supervising process was killed.
    pub failed: bool,
    /// Output was lost to a reader that is still there, or the report could not be written.
    pub lost: bool,
    /// Output was cut at the limit, whatever the first cause of the stop.
    pub truncated: bool,
    /// It was the timeout that cut off the wait for a reader, whatever the first cause of the stop.
    pub timed_out: bool,
    /// What the root had left was stopped while it still worked.
    pub cut_work: bool,
    /// A background run has ended before it was ready, and its 0 would say that it is.
    pub never_ready: bool,
}

pub(crate) fn after_run(report: &Report, flags: ExitFlags) -> ExitStatus {
    if report.tree == Some(Verdict::Live) || report.cause == Cause::SupervisorLost {
        return failure();
    }
    match report.status {
        _ if report.cause.is_limit() => code(LIMIT),
        _ if flags.failed => failure(),
        Some(status) if status.success() && flags.truncated => code(LIMIT),
        Some(status) if status.success() && flags.lost && flags.timed_out => code(LIMIT),
        Some(status) if status.success() && (flags.lost || flags.cut_work || flags.never_ready) => {
            failure()
        }
        Some(status) => status,
        None => failure(),
    }
}

pub(crate) fn after_refusal(refusal: &StartError) -> ExitStatus {
    match refusal {
        StartError::Exec { errno: native::NOT_FOUND } | StartError::Interpreter { .. } => {
            code(NOT_FOUND)
        }
        StartError::Exec { .. } => code(CANNOT_START),
        StartError::Interrupted { signal } => native::ended_by(*signal).unwrap_or_else(failure),
        StartError::Folder { .. }
        | StartError::OwnerGone
        | StartError::GuardLost
        | StartError::KeyHeld { .. }
        | StartError::System { .. } => failure(),
    }
}

#[cfg(test)]
mod tests;
