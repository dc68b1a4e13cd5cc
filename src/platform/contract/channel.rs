//! The supervisor's own streams: its report, its stderr, and its control connections.

use std::fmt::Debug;
use std::io;
use std::path::Path;
use std::time::Duration;

use crate::model::plan::Plan;
use crate::platform::poller::Source;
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

    /// Opens the report that `plan` names, and truncates it if it is given by path. The provider
    /// does not inherit it.
    fn report(plan: &Plan) -> io::Result<Option<Self>>;

    /// A copy of this process's stderr.
    fn stderr() -> io::Result<Self>;

    /// Writes a short line to stderr directly, for when no copy of stderr could be opened.
    fn write_to_stderr(line: &[u8]);

    /// Fails with `WouldBlock` if there is nothing to read yet, and returns zero at the end of the
    /// stream.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize>;

    /// Fails with `WouldBlock` where there is no room, and with `BrokenPipe` or `ConnectionReset`
    /// once the reader has gone.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize>;

    /// For a connection whose write has failed though its other end is there: lets that end see
    /// the end of the stream, whoever else holds this one. On Windows no write fails like that.
    fn hang_up(&mut self) {}

    /// Has the poller mark `source` as due when the channel is ready for `interest`. Set the
    /// interest to `Nothing` before a channel is dropped.
    fn wake_for(&mut self, interest: Interest, source: Source, poller: &Poller) -> io::Result<()>;

    /// Blocks until the channel is ready for `interest`, or `limit` has passed. It is for the start
    /// and the end of a run, when there is no loop, and it may return early.
    fn wait(&self, interest: Interest, limit: Option<Duration>) -> io::Result<()>;

    /// Whether bytes that `write` has accepted would be lost if this process ended now.
    fn has_undelivered(&self) -> bool;

    /// Whether a reader may be waiting for the end of this stream, as the reader of a pipe does.
    fn is_awaited(&self) -> bool;

    fn is_terminal(&self) -> bool;

    /// Writes a newline if another writer is seen to have left the last line unfinished.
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
