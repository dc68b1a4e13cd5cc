//! The exit status of a run.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use crate::model::error::StartError;
use crate::model::report::{Cause, Report, Verdict};

const LIMIT: i32 = 124;
const FAILURE: i32 = 125;
const CANNOT_START: i32 = 126;
const NOT_FOUND: i32 = 127;

fn code(code: i32) -> ExitStatus {
    ExitStatus::from_raw(code << 8)
}

/// The supervisor's own failure.
pub(crate) fn failure() -> ExitStatus {
    code(FAILURE)
}

/// What went wrong with a run, besides what its report shows.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ExitFlags {
    /// A write of output failed, or the other supervising process was killed.
    pub failed: bool,
    /// Output was lost to a reader that is still there, or the report could not be written.
    pub lost: bool,
    /// Output was cut at the limit, whatever the first cause of the stop.
    pub truncated: bool,
    /// It was the timeout that cut off the wait for a reader, whatever the first cause of the stop.
    pub timed_out: bool,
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
        Some(status) if status.success() && flags.lost => failure(),
        Some(status) => status,
        None => failure(),
    }
}

pub(crate) fn after_refusal(refusal: &StartError) -> ExitStatus {
    match refusal {
        StartError::Exec { errno: libc::ENOENT } | StartError::Interpreter { .. } => {
            code(NOT_FOUND)
        }
        StartError::Exec { .. } => code(CANNOT_START),
        StartError::Interrupted { signal } => ExitStatus::from_raw(*signal),
        StartError::Folder { .. }
        | StartError::OwnerGone
        | StartError::GuardLost
        | StartError::KeyHeld { .. }
        | StartError::System { .. } => failure(),
    }
}

#[cfg(test)]
mod tests;
