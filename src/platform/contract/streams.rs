//! The provider's three streams: which are relayed, and what becomes of them in a stop.
//!
//! Outputs are numbered 0 for stdout and 1 for stderr.

use std::io;
use std::time::Duration;

use crate::model::plan::Plan;
use crate::platform::{Poller, ProviderEnds};

/// Looks at the provider's output, for the options that need its bytes.
pub(crate) trait OutputTap {
    /// Whether this output has to be relayed and shown, whatever it leads to.
    fn wants(&self, output: usize) -> bool;

    /// Returns how much of the start of `bytes` is to be delivered.
    fn see(&mut self, output: usize, bytes: &[u8]) -> usize;

    /// There are bytes that are written, and cannot be read yet because of a slow reader.
    fn foresee(&mut self, backlog: impl FnOnce() -> usize);

    /// The output has ended, and with it its last line.
    fn end_line(&mut self, output: usize);
}

/// What a turn of relaying has brought to light.
#[derive(Debug, Default)]
pub(crate) struct StreamNews {
    /// The owner's end of a session's stdin has closed, even if input is still queued.
    pub input_ended: bool,
    /// Why input was lost that the provider would have taken.
    pub input_failure: Option<String>,
    /// An output stands still until [`Streams::end_broken_outputs`].
    pub output_broken: bool,
    pub has_moved_bytes: bool,
    /// [`Streams::shrink`] may have something to give back.
    pub is_loaded: bool,
    /// The provider's use of stderr is over, or cannot be seen.
    pub stderr_closed: bool,
}

/// No call blocks. A slow reader holds the provider back as a bare pipe would, in fixed memory.
/// The default value has no streams, for a run that has started nothing or has been taken over.
pub(crate) trait Streams: Default {
    fn open(plan: &Plan, tap: &impl OutputTap, poller: &Poller)
    -> io::Result<(Self, ProviderEnds)>;

    /// Does a bounded amount of relaying.
    fn pump(&mut self, tap: &mut impl OutputTap, poller: &mut Poller) -> StreamNews;

    /// Makes the next turn look at every stream, whose events may still be on their way.
    fn catch_up(&mut self);

    /// How soon it wants its next turn without any event. The pause lets a bulk flow gather.
    fn next_turn(&self) -> Option<Duration>;

    /// Closes the outputs that cannot be delivered, or with `discard` reads them into the void.
    /// Returns the failures, among which a reader that has left is none.
    fn end_broken_outputs(&mut self, discard: bool, poller: &Poller) -> Vec<String>;

    /// This output no longer holds the provider back: what its reader does not take is discarded.
    fn abandon(&mut self, output: usize);

    /// Lets the reader's pipes take all that waits for them, where they can. An owner that waits
    /// before it reads then still finds all the output that a limit allows.
    fn make_room(&mut self);

    /// Whether a reader has yet to make room for output.
    fn is_held_up(&self) -> bool;

    /// Gives back the memory of a bulk flow that has passed.
    fn shrink(&mut self);

    /// Ends the provider's input after what the owner has written so far.
    fn end_input(&mut self, poller: &Poller);

    /// The tree is gone: what it has written is all that there will be.
    fn begin_drain(&mut self, poller: &Poller);

    fn is_drained(&self) -> bool;

    /// Whether what was last delivered to stderr may have left a line unfinished.
    fn stderr_is_mid_line(&self) -> bool;

    /// Closes all. Returns how many bytes were not delivered, and whether a reader that is still
    /// there has lost any.
    fn close(&mut self, poller: &Poller) -> (u64, bool);
}
