//! Collects both outputs of a child on one thread.

use std::time::Instant;

use super::closer::Closer;
use crate::model::error::Error;
use crate::model::report::Report;
use crate::platform::contract::connection::Outputs as _;
use crate::platform::{Handle, Outputs};

/// What [`Command::output`](crate::Command::output) and
/// [`Child::wait_with_output`](crate::Child::wait_with_output) give.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// All that the tree wrote to stdout.
    pub stdout: Vec<u8>,
    /// All that the tree wrote to stderr.
    pub stderr: Vec<u8>,
    /// How the run ended.
    pub report: Report,
}

/// Reads `pipes` until the run has ended.
pub(super) fn collect(pipes: [Option<Handle>; 2], closer: &Closer) -> Result<Output, Error> {
    let reading = || Error::while_trying("read the child's output");
    let mut outputs = Outputs::new(pipes).map_err(reading())?;
    loop {
        let report = closer.outcome_by(Some(Instant::now()));
        outputs.read().map_err(reading())?;
        if let Some(report) = report {
            let [stdout, stderr] = outputs.into_bytes();
            return Ok(Output { stdout, stderr, report });
        }
        let force_at = closer.link.remote().force_at;
        let limit = force_at.map(|at| at.saturating_duration_since(Instant::now()));
        if let Some(news) = closer.link.connection() {
            outputs.wait(news, limit).map_err(reading())?;
        }
    }
}
