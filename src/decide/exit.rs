//! The exit status of a run.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use crate::model::error::Refusal;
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
pub(crate) struct Mishaps {
    /// A write of output failed, or the other supervising process was killed.
    pub failed: bool,
    /// Output was lost to a reader that is still there, or the report could not be written.
    pub lost: bool,
    /// Output was cut at the limit, whatever the first cause of the stop.
    pub truncated: bool,
    /// It was the timeout that cut off the wait for a reader, whatever the first cause of the stop.
    pub timed_out: bool,
}

pub(crate) fn after_run(report: &Report, mishaps: Mishaps) -> ExitStatus {
    if report.tree == Some(Verdict::Live) || report.cause == Cause::SupervisorLost {
        return failure();
    }
    match report.status {
        _ if report.cause.is_limit() => code(LIMIT),
        _ if mishaps.failed => failure(),
        Some(status) if status.success() && mishaps.truncated => code(LIMIT),
        Some(status) if status.success() && mishaps.lost && mishaps.timed_out => code(LIMIT),
        Some(status) if status.success() && mishaps.lost => failure(),
        Some(status) => status,
        None => failure(),
    }
}

pub(crate) fn after_refusal(refusal: &Refusal) -> ExitStatus {
    match refusal {
        Refusal::Exec { errno: libc::ENOENT } | Refusal::Interpreter { .. } => code(NOT_FOUND),
        Refusal::Exec { .. } => code(CANNOT_START),
        Refusal::Interrupted { signal } => ExitStatus::from_raw(*signal),
        Refusal::Folder { .. }
        | Refusal::OwnerGone
        | Refusal::GuardLost
        | Refusal::KeyHeld { .. }
        | Refusal::System { .. } => failure(),
    }
}

#[cfg(test)]
mod tests;
