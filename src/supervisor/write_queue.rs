//! Lines of our own on their way to a reader that may be slow, stopped or gone.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use crate::platform::unix::sys::endpoint::Endpoint;
use crate::platform::unix::sys::fd::{self, Kind, Want};

/// Past this backlog only a last word is still taken.
const BACKLOG: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct WriteQueue {
    pub endpoint: Endpoint,
    queue: Vec<u8>,
    failure: Option<io::Error>,
}

impl WriteQueue {
    pub fn new(fd: OwnedFd, kind: Kind) -> WriteQueue {
        WriteQueue { endpoint: Endpoint::shared(fd, kind), queue: Vec::new(), failure: None }
    }

    pub fn open(fd: OwnedFd) -> io::Result<WriteQueue> {
        let kind = fd::target(fd.as_fd())?.kind;
        Ok(WriteQueue::new(fd, kind))
    }

    pub fn push(&mut self, lines: &[u8]) {
        if self.queue.len() < BACKLOG {
            self.push_last_word(lines);
        }
    }

    pub fn push_last_word(&mut self, lines: &[u8]) {
        if self.failure.is_none() {
            self.queue.extend_from_slice(lines);
            self.flush();
        }
    }

    pub fn is_waiting(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn failure(&self) -> Option<&io::Error> {
        self.failure.as_ref()
    }

    pub fn flush(&mut self) {
        while self.is_waiting() {
            match self.endpoint.write(&self.queue) {
                Ok(0) => self.fail(io::ErrorKind::WriteZero.into()),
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
            match fd::wait(&[(self.endpoint.as_fd(), Want::Write)], Some(left)) {
                Ok(_) => self.flush(),
                Err(error) => self.fail(error),
            }
        }
    }

    /// Nothing announces that a pipe has been emptied.
    pub fn wait_until_read(&self, deadline: Instant) {
        let is_unread = || fd::unread_bytes(self.endpoint.as_fd()).is_ok_and(|count| count > 0);
        while is_unread() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn fail(&mut self, error: io::Error) {
        (self.queue, self.failure) = (Vec::new(), Some(error));
    }
}
