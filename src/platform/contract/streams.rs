//! The provider's three streams: which are relayed, and what becomes of them in a stop.
//!
//! Outputs are numbered 0 for stdout and 1 for stderr.

use std::io;
use std::time::Duration;

use crate::model::identity::Pid;
use crate::model::plan::Plan;
use crate::platform::{Poller, ProviderEnds};

/// Looks at the provider's output, for the options that need its bytes.
pub(crate) trait OutputTap {
    /// Whether the tap needs this output's bytes, so that it has to be relayed whatever it leads
    /// to.
    fn wants(&self, output: usize) -> bool;

    /// Returns how much of the start of `bytes` is to be delivered.
    fn see(&mut self, output: usize, bytes: &[u8]) -> usize;

    /// Whether the output has passed its limit, counting the `backlog` of bytes that are written
    /// and cannot be read yet because of a slow reader.
    fn is_over_limit(&mut self, backlog: impl FnOnce() -> usize) -> bool;

    /// The output has ended. Returns what has been held back, and is to be delivered now.
    fn end(&mut self, output: usize) -> Vec<u8>;

    /// From now on this output is for the run's log alone, and none of it is to be delivered.
    /// Returns what has been held back, as at its end.
    fn divert(&mut self, output: usize) -> Vec<u8>;
}

/// Output that will never be delivered.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Undelivered {
    pub bytes: u64,
    /// Whether any of it was for a reader that was still there.
    pub had_reader: bool,
}

impl std::iter::Sum for Undelivered {
    fn sum<I: Iterator<Item = Undelivered>>(parts: I) -> Undelivered {
        parts.fold(Undelivered::default(), |sum, part| Undelivered {
            bytes: sum.bytes + part.bytes,
            had_reader: sum.had_reader || part.had_reader,
        })
    }
}

/// How the outputs have ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClosedStreams {
    pub undelivered: Undelivered,
    /// Whether what was last delivered to stderr may have left a line unfinished.
    pub stderr_is_mid_line: bool,
}

/// What has happened in one turn of relaying.
#[derive(Debug, Default)]
pub(crate) struct StreamNews {
    /// The owner's end of a session's stdin has closed, even if input is still queued.
    pub input_ended: bool,
    /// Why input was lost that the provider would have taken.
    pub input_failure: Option<String>,
    /// An output cannot be delivered. It is not relayed until [`Streams::end_broken_outputs`].
    pub output_broken: bool,
    pub has_moved_bytes: bool,
    /// The provider has closed its stderr, or stderr is not relayed and so its close cannot be
    /// seen.
    pub stderr_closed: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct StreamState {
    /// How soon the streams want their next turn without any event. Idle ones want none.
    pub next_turn: Option<Duration>,
    /// Whether a reader has yet to make room for output.
    pub is_held_up: bool,
    /// Whether every output has ended.
    pub is_drained: bool,
}

/// No call blocks. A slow reader holds the provider back as a bare pipe would, in fixed memory.
/// The default value has no streams, for a run that has started nothing or has been taken over.
pub(crate) trait Streams: Default {
    /// In a background run, a pipe or socket that `owner` does not write to itself is *captured*:
    /// somebody has made it for this command, and waits for its end.
    fn open(
        plan: &Plan,
        owner: Option<Pid>,
        tap: &impl OutputTap,
        poller: &Poller,
    ) -> io::Result<(Self, ProviderEnds)>;

    /// Does a bounded amount of relaying.
    fn pump(&mut self, tap: &mut impl OutputTap, poller: &mut Poller) -> StreamNews;

    fn state(&self) -> StreamState;

    /// Closes the outputs that cannot be delivered, or with `discard` goes on reading them and
    /// throws the bytes away. Returns a message for each failure. A reader that has left is no
    /// failure.
    fn end_broken_outputs(&mut self, discard: bool, poller: &Poller) -> Vec<String>;

    /// This output no longer holds the provider back: what its reader does not take is discarded.
    fn abandon(&mut self, output: usize);

    /// For when a background command returns while its run goes on. Each captured output gets what
    /// has been written so far and is then closed, and later output is
    /// [diverted](OutputTap::divert) to the log. Returns whether stderr was captured.
    fn detach(&mut self, tap: &mut impl OutputTap, poller: &Poller) -> bool;

    /// Ends the provider's input after what the owner has written so far.
    fn end_input(&mut self, poller: &Poller);

    /// The tree is gone: what it has written is all that there will be.
    fn begin_drain(&mut self, poller: &Poller);

    fn close(&mut self, poller: &Poller) -> ClosedStreams;
}
