//! Collects both outputs of a child on one thread.

use std::time::Instant;

use super::child::Child;
use crate::model::error::Error;
use crate::model::report::Report;
use crate::platform::Outputs;
use crate::platform::contract::connection::Outputs as _;

/// What [`Command::output`](crate::Command::output) gives.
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

pub(super) fn collect(child: &mut Child) -> Result<Output, Error> {
    let reading = || Error::while_trying("read the child's output");
    let pipes = [child.stdout.take().map(Into::into), child.stderr.take().map(Into::into)];
    let mut outputs = Outputs::new(pipes).map_err(reading())?;
    loop {
        let report = child.try_wait()?;
        outputs.read().map_err(reading())?;
        if let Some(report) = report {
            let [stdout, stderr] = outputs.into_bytes();
            return Ok(Output { stdout, stderr, report });
        }
        let force_at = child.link().remote().force_at;
        let limit = force_at.map(|at| at.saturating_duration_since(Instant::now()));
        if let Some(news) = child.link().connection() {
            outputs.wait(news, limit).map_err(reading())?;
        }
    }
}
