//! The client's end of the control channel, and what a client waits for beside it.

use std::fmt::Debug;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::platform::{self, Channel};

/// A stream of bytes to one supervisor and back. Several threads use it at once, and only the
/// waits block. A wait may return early, so its caller looks again.
pub(crate) trait Connection: Debug + Send + Sync + Sized {
    /// Connects to the supervisor that listens under `name`, if that is this user's. It fails with
    /// `ConnectionRefused` or `NotFound` only where nobody listens.
    fn connect(state: &Path, name: &str) -> io::Result<Self>;

    /// The names under which anybody may be listening.
    fn listening() -> Vec<String>;

    /// Fails with `WouldBlock` where there is no room, and with `BrokenPipe` or `ConnectionReset`
    /// once the other end has closed.
    fn send(&self, bytes: &[u8]) -> io::Result<usize>;

    /// Returns whether all of `line` has gone out. Where there is no room, it waits for up to
    /// `patience`.
    fn send_line(&self, mut line: &[u8], patience: Duration) -> bool {
        let began = Instant::now();
        while !line.is_empty() {
            match (self.send(line), patience.checked_sub(began.elapsed())) {
                (Ok(count @ 1..), _) => line = &line[count..],
                (Err(error), Some(left)) if error.kind() == io::ErrorKind::WouldBlock => {
                    let _tried_again_anyway = self.wait_for_room(Some(left));
                }
                _ => return false,
            }
        }
        true
    }

    /// Fails with `WouldBlock` if there is nothing to read yet. Zero is the end of the stream, and
    /// comes only after all that the other end has sent.
    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize>;

    /// Waits until there is something to receive here or to read in one of `pipes`, or `bell` has
    /// rung, or `limit` has passed.
    fn wait(
        &self,
        pipes: &[&Channel],
        bell: Option<&platform::Bell>,
        limit: Option<Duration>,
    ) -> io::Result<()>;

    /// Waits until there is something to receive or room to send, or `limit` has passed.
    fn wait_for_room(&self, limit: Option<Duration>) -> io::Result<()>;
}

/// Wakes the threads that wait on it. Once it has rung, every later wait on it returns at once.
pub(crate) trait Bell: Debug + Send + Sync + Sized {
    fn new() -> io::Result<Self>;

    /// Safe to call in a signal handler.
    fn ring(&self);

    fn has_rung(&self) -> bool;
}
