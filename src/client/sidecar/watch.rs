//! Watching one's own owner.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};

use crate::model::error::Error;
use crate::platform::unix::owner::Owner;
use crate::platform::unix::sys::endpoint::{Endpoint, Wake};
use crate::platform::unix::sys::fd::{self, STDIN, Want};

/// Tells a program that its owner has gone, with no supervisor and no thread.
///
/// It is [`AsFd`]: the descriptor is readable when it is worth asking
/// [`is_gone`](OwnerWatch::is_gone), and stays so once the answer is yes. Or hand the watch to
/// [`exit_when_gone`](OwnerWatch::exit_when_gone) and forget it.
///
/// It ends nothing but this process. What the program starts in turn is best started with
/// [`Command`](crate::Command).
///
/// ```no_run
/// # fn main() -> Result<(), orphanless::Error> {
/// let watch = orphanless::OwnerWatch::parent()?.with_stdin()?;
/// while !watch.wait_timeout(std::time::Duration::from_secs(1))? {
///     // Do a second's work.
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct OwnerWatch {
    owner: Owner,
    stdin: Option<Endpoint>,
    /// Joins the two into one descriptor.
    poll: Mutex<Poll>,
    descriptor: OwnedFd,
    /// Keeps the descriptor readable once the owner is gone.
    gone: Waker,
}

impl OwnerWatch {
    /// Watches the parent process. It is gone from the start where there is evidence that the
    /// real parent has died and another process has adopted this one.
    pub fn parent() -> Result<OwnerWatch, Error> {
        OwnerWatch::new(None)
    }

    /// Watches the process that has this id now. If there is none, it is gone from the start.
    pub fn pid(pid: u32) -> Result<OwnerWatch, Error> {
        if pid == 0 || pid > i32::MAX as u32 {
            return Err(Error::InvalidOption {
                option: "pid",
                problem: "expected a process id, such as 4242".into(),
            });
        }
        OwnerWatch::new(Some(pid))
    }

    fn new(named: Option<u32>) -> Result<OwnerWatch, Error> {
        let open = || {
            let (owner, poll) = (Owner::find(named)?, Poll::new()?);
            if let Some(fd) = owner.descriptor() {
                poll.registry().register(
                    &mut SourceFd(&fd.as_raw_fd()),
                    Token(0),
                    Interest::READABLE,
                )?;
            }
            let gone = Waker::new(poll.registry(), Token(1))?;
            let descriptor = fd::duplicate(poll.as_raw_fd())?;
            Ok(OwnerWatch { owner, stdin: None, poll: Mutex::new(poll), descriptor, gone })
        };
        let watch = open().map_err(Error::while_trying("watch the owner"))?;
        watch.is_gone();
        Ok(watch)
    }

    /// The owner also counts as gone once its end of stdin has closed, which catches one that
    /// died before this program started. Stdin is never read. Where it is no pipe or socket,
    /// nothing changes.
    pub fn with_stdin(mut self) -> Result<OwnerWatch, Error> {
        let poll = self.poll.get_mut().unwrap_or_else(PoisonError::into_inner);
        let open = || -> io::Result<Option<Endpoint>> {
            let Some(kind) = fd::kind_to_watch(fd::standard(STDIN))? else { return Ok(None) };
            let mut stdin = Endpoint::shared(fd::duplicate(STDIN)?, kind);
            stdin.wake_on(poll.registry(), Token(2), Wake::HangUp)?;
            Ok(Some(stdin))
        };
        if self.stdin.is_none() {
            self.stdin = open().map_err(Error::while_trying("watch stdin"))?;
        }
        Ok(self)
    }

    /// Whether the owner is gone. It does not block.
    pub fn is_gone(&self) -> bool {
        let look = || {
            self.owner.is_gone()
                || self.stdin.as_ref().is_some_and(|stdin| fd::has_hung_up(stdin.as_fd()))
        };
        // A false alarm is cleared before the second look, so that a true one cannot be lost.
        let is_gone = look() || {
            let mut poll = self.poll.lock().unwrap_or_else(PoisonError::into_inner);
            let _cleared_next_time = poll.poll(&mut Events::with_capacity(4), Some(Duration::ZERO));
            look()
        };
        if is_gone {
            let _readable_anyway_or_hopeless = self.gone.wake();
        }
        is_gone
    }

    /// Blocks until the owner is gone.
    pub fn wait(&self) -> Result<(), Error> {
        self.wait_timeout(Duration::MAX).map(drop)
    }

    /// Blocks until the owner is gone, for at most `limit`, and returns whether it is.
    pub fn wait_timeout(&self, limit: Duration) -> Result<bool, Error> {
        let began = Instant::now();
        while !self.is_gone() {
            let Some(left) = limit.checked_sub(began.elapsed()).filter(|left| !left.is_zero())
            else {
                return Ok(false);
            };
            fd::wait(&[(self.as_fd(), Want::Read)], Some(left))
                .map_err(Error::while_trying("wait for the owner"))?;
        }
        Ok(true)
    }
}

impl AsFd for OwnerWatch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}
