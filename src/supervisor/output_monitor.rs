//! Looks at the provider's output for the options that need its bytes.

use std::collections::VecDeque;

use crate::core::ready::ReadyScanner;
use crate::model::plan::Plan;
use crate::model::report::Ready;
use crate::protocol::message::TAIL_LIMIT;

/// Outputs are numbered 0 for stdout and 1 for stderr.
#[derive(Debug, Default)]
pub(super) struct OutputMonitor {
    /// How much more may be delivered.
    allowance: Option<u64>,
    over_limit: bool,
    /// One for each output, until the provider is ready.
    scanners: Option<[ReadyScanner; 2]>,
    ready: Option<Ready>,
    tail: Option<VecDeque<u8>>,
    mid_line: [bool; 2],
}

impl OutputMonitor {
    pub fn new(plan: &Plan) -> OutputMonitor {
        OutputMonitor {
            allowance: plan.max_output,
            scanners: plan
                .ready_line
                .as_ref()
                .map(|text| [text, text].map(|text| ReadyScanner::new(text))),
            tail: plan.keep_tail.then(VecDeque::new),
            ..OutputMonitor::default()
        }
    }

    /// While it does not, the relay is free to splice.
    pub fn wants(&self, output: usize) -> bool {
        self.allowance.is_some() || self.scanners.is_some() || (output == 1 && self.tail.is_some())
    }

    /// Returns how much of the start of `bytes` is to be delivered.
    pub fn see(&mut self, output: usize, bytes: &[u8]) -> usize {
        let mut admitted = bytes;
        if let Some(allowance) = &mut self.allowance {
            admitted = &bytes[..(*allowance).min(bytes.len() as u64) as usize];
            *allowance -= admitted.len() as u64;
            self.over_limit |= admitted.len() < bytes.len();
        }
        self.scan(output, |scanner| scanner.feed(admitted));
        if let Some(tail) = self.tail.as_mut().filter(|_| output == 1) {
            let fresh = &admitted[admitted.len().saturating_sub(TAIL_LIMIT)..];
            tail.drain(..(tail.len() + fresh.len()).saturating_sub(TAIL_LIMIT));
            tail.extend(fresh);
        }
        self.mid_line[output] =
            admitted.last().map_or(self.mid_line[output], |&last| last != b'\n');
        admitted.len()
    }

    /// Counts bytes against the limit that are written and cannot be read yet.
    pub fn foresee(&mut self, backlog: impl FnOnce() -> usize) {
        self.over_limit =
            self.over_limit || self.allowance.is_some_and(|allowance| backlog() as u64 > allowance);
    }

    fn scan(&mut self, output: usize, look: impl FnOnce(&mut ReadyScanner) -> Option<Ready>) {
        if let Some(ready) = self.scanners.as_mut().and_then(|scanners| look(&mut scanners[output]))
        {
            (self.ready, self.scanners) = (Some(ready), None);
        }
    }

    /// Whether a line that has not ended yet holds the ready text.
    pub fn is_promising(&self) -> bool {
        self.scanners.iter().flatten().any(ReadyScanner::is_promising)
    }

    /// Takes such a line as whole.
    pub fn end_line(&mut self, output: usize) {
        self.scan(output, |scanner| scanner.is_promising().then(|| scanner.end_line())?);
    }

    pub fn stop_scanning(&mut self) {
        self.scanners = None;
    }

    pub fn take_ready(&mut self) -> Option<Ready> {
        self.ready.take()
    }

    pub fn is_over_limit(&self) -> bool {
        self.over_limit
    }

    pub fn tail(&self) -> Option<Vec<u8>> {
        Some(self.tail.as_ref()?.iter().copied().collect())
    }

    /// Known only while it looks at that output.
    pub fn is_mid_line(&self, output: usize) -> bool {
        self.wants(output) && self.mid_line[output]
    }
}
