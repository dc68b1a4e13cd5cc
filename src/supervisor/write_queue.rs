//! Bytes of our own on their way to a reader that may be slow, stopped or gone.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use crate::platform::Channel;
use crate::platform::contract::channel::Interest;
use crate::platform::prelude::*;

/// With this many bytes queued, messages that are not essential are dropped.
pub(super) const BACKLOG: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct WriteQueue {
    pub channel: Channel,
    queue: VecDeque<u8>,
    failure: Option<io::Error>,
    is_connection: bool,
    /// How many bytes it has been given that will never be written.
    pub dropped: u64,
}

impl WriteQueue {
    pub fn new(channel: Channel) -> WriteQueue {
        let queue = VecDeque::new();
        WriteQueue { channel, queue, failure: None, is_connection: false, dropped: 0 }
    }

    /// For a channel whose other end waits for what we say. It is hung up if a write fails, so that
    /// the other end does not wait for ever.
    pub fn for_connection(channel: Channel) -> WriteQueue {
        WriteQueue { is_connection: true, ..WriteQueue::new(channel) }
    }

    /// For what must not be lost, and of which there is a fixed amount.
    pub fn push(&mut self, bytes: &[u8]) {
        self.push_within(usize::MAX, bytes);
    }

    pub fn push_within(&mut self, backlog: usize, bytes: &[u8]) {
        if self.failure.is_some() || self.queue.len() >= backlog {
            self.dropped += bytes.len() as u64;
            return;
        }
        self.queue.extend(bytes);
        self.flush();
    }

    pub fn is_waiting(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn failure(&self) -> Option<&io::Error> {
        self.failure.as_ref()
    }

    /// Whether bytes were lost that the reader still wanted.
    pub fn is_broken(&self) -> bool {
        self.failure.is_some() && !self.reader_has_left()
    }

    /// Whether the reader has closed its end. That is no loss, since it wanted nothing more.
    pub fn reader_has_left(&self) -> bool {
        use io::ErrorKind::{BrokenPipe, ConnectionReset};
        self.failure().is_some_and(|error| matches!(error.kind(), BrokenPipe | ConnectionReset))
    }

    pub fn flush(&mut self) {
        while self.is_waiting() {
            match self.channel.write(self.queue.as_slices().0) {
                Ok(0) => self.fail(io::ErrorKind::WriteZero.into()),
                Ok(count) if count == self.queue.len() => self.queue.clear(),
                Ok(count) => drop(self.queue.drain(..count)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(error) => self.fail(error),
            }
        }
    }

    /// For the very end, when there is nothing else to wait for.
    pub fn flush_until(&mut self, deadline: Instant) {
        self.flush();
        while self.is_waiting() {
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return self.fail(io::ErrorKind::TimedOut.into());
            }
            match self.channel.wait(Interest::Write, Some(left)) {
                Ok(()) => self.flush(),
                Err(error) => self.fail(error),
            }
        }
        // The channel may still hold bytes that our exit would lose. No event says when they have
        // been taken, so this polls.
        while self.channel.has_undelivered() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn fail(&mut self, error: io::Error) {
        self.dropped += std::mem::take(&mut self.queue).len() as u64;
        self.failure = Some(error);
        if self.is_connection && self.is_broken() {
            self.channel.hang_up();
        }
    }
}
