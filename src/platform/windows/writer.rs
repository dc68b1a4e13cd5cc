//! Writes to a stream that we have inherited. Any write to one may block, so a thread does it.

use std::io;
use std::os::windows::io::OwnedHandle;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::monitor::{self, Monitor};
use super::sys::event::Wake;
use super::sys::stream::Blocking;
use crate::model::native;

/// A write tells of no progress until it is over, so a loss is counted in steps of this size.
const LONGEST_WRITE: usize = 32 << 10;
const RETRY_AFTER: Duration = Duration::from_millis(2);

#[derive(Debug, Default)]
struct State {
    queue: Vec<u8>,
    /// Those in the queue, and those that the thread has taken but not yet written.
    unwritten: usize,
    failure: Option<i32>,
    is_awaited: bool,
    is_dropped: bool,
}

/// Dropping it closes the stream once all that was pushed has been written.
#[derive(Debug)]
pub(crate) struct Writer {
    state: Arc<Monitor<State>>,
    /// The thread is started by the first byte, since many a stream never gets one.
    unstarted: Option<(OwnedHandle, Wake)>,
}

impl Writer {
    pub fn new(stream: OwnedHandle, wake: &Wake) -> Writer {
        Writer { state: Arc::default(), unstarted: Some((stream, wake.clone())) }
    }

    /// It takes any amount: holding back is up to the caller.
    pub fn push(&mut self, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        self.state.change(|state| {
            state.unwritten += bytes.len();
            if state.failure.is_none() {
                state.queue.extend_from_slice(bytes);
            }
        });
        let Some((stream, wake)) = self.unstarted.take() else { return };
        let state = self.state.clone();
        let started = monitor::spawn(move || {
            if let Err(error) = Blocking::new(stream).and_then(|it| carry(&it, &state, &wake)) {
                state.change(|state| state.failure = Some(native::errno_of(&error)));
                wake.wake();
            }
        });
        if let Err(error) = started {
            self.state.lock().failure = Some(native::errno_of(&error));
        }
    }

    pub fn unwritten(&self) -> usize {
        self.state.lock().unwritten
    }

    /// Whether at most `bytes` are unwritten. If more are, the next progress is followed by a wake.
    pub fn is_down_to(&self, bytes: usize) -> bool {
        let mut state = self.state.lock();
        state.is_awaited |= state.unwritten > bytes;
        state.unwritten <= bytes
    }

    pub fn failure(&self) -> Option<io::Error> {
        self.state.lock().failure.map(io::Error::from_raw_os_error)
    }

    /// For the very end, when there is nothing else to wait for.
    pub fn flush_until(&self, deadline: Instant) {
        let mut state = self.state.lock();
        while state.unwritten > 0 && state.failure.is_none() && Instant::now() < deadline {
            state =
                self.state.wait(state, Some(deadline.saturating_duration_since(Instant::now())));
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.state.change(|state| state.is_dropped = true);
    }
}

fn carry(stream: &Blocking, shared: &Monitor<State>, wake: &Wake) -> io::Result<()> {
    let mut taken = Vec::new();
    loop {
        let mut state = shared.lock();
        while state.queue.is_empty() {
            if state.is_dropped {
                return Ok(());
            }
            state = shared.wait(state, None);
        }
        taken.clear();
        std::mem::swap(&mut taken, &mut state.queue);
        drop(state);

        let mut rest = &taken[..];
        while !rest.is_empty() {
            let count = stream.write(&rest[..rest.len().min(LONGEST_WRITE)])?;
            if count == 0 {
                // The pipe is full, and has been set not to wait.
                std::thread::sleep(RETRY_AFTER);
            }
            rest = &rest[count..];
            let is_awaited = shared.change(|state| {
                state.unwritten -= count;
                std::mem::take(&mut state.is_awaited)
            });
            if is_awaited {
                wake.wake();
            }
        }
    }
}
