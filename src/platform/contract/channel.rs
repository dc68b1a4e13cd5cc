//! The supervisor's own lines to others: its report, its stderr, and its control connections.

use std::fmt::Debug;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::poller::Source;
use crate::model::plan::Plan;
use crate::platform::{self, Handle, Poller};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interest {
    Nothing,
    Read,
    Write,
    Both,
}

/// A stream of bytes that never blocks, whatever it leads to and whoever else shares it.
pub(crate) trait Channel: Debug + Sized {
    fn new(handle: Handle) -> io::Result<Self>;

    /// As [`new`](Channel::new), for what a user has named as the control channel. It is refused
    /// unless it can be both read and written without blocking.
    fn control(handle: Handle) -> io::Result<Self>;

    /// The report that `plan` names, emptied. The provider does not inherit it.
    fn report(plan: &Plan) -> io::Result<Option<Self>>;

    /// A copy of this process's stderr.
    fn stderr() -> io::Result<Self>;

    /// A short line for stderr, where no copy of it could be had.
    fn write_to_stderr(line: &[u8]);

    /// Fails with `WouldBlock` where nothing has come. Zero is the end.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize>;

    /// Fails with `WouldBlock` where there is no room, and with `BrokenPipe` or `ConnectionReset`
    /// once the reader has gone.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize>;

    /// Sets what makes `source` due. Set it to nothing before a channel is dropped.
    fn wake_for(&mut self, interest: Interest, source: Source, poller: &Poller) -> io::Result<()>;

    /// For the very start and the very end, when there is no loop. It may return early.
    fn wait(&self, interest: Interest, limit: Option<Duration>) -> io::Result<()>;

    /// Whether bytes that it has taken would be lost if this process ended now.
    fn has_undelivered(&self) -> bool;

    /// Whether a reader may be waiting for its end, as that of a pipe does.
    fn is_awaited(&self) -> bool;

    fn is_terminal(&self) -> bool;

    /// Ends a line that another writer has left unfinished, where that can be seen.
    fn end_line(&mut self);

    /// Where the next byte goes, if it is a file.
    fn position(&self) -> Option<u64>;
}

/// Where peers connect, with [`Connection`](super::connection::Connection). Dropping it frees the
/// name.
pub(crate) trait Listener: Debug + Sized {
    /// A peer that connects makes [`Source::Peers`] due.
    fn listen(state: &Path, name: &str, poller: &Poller) -> io::Result<Self>;

    /// The next peer, or `None` for one of another user. Fails with `WouldBlock` if none waits.
    fn accept(&mut self) -> io::Result<Option<platform::Channel>>;
}
