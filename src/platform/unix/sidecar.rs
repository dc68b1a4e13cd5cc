//! Joins the owner's exit and the close of stdin into one descriptor.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};

use super::connection::{Bell, wait_to_read};
use super::owner::Owner;
use super::sys::endpoint::{Endpoint, Wake};
use super::sys::fd::{self, STDIN};
use crate::model::identity::Pid;
use crate::platform::contract::owner::{WatchOwner as _, Who};
use crate::platform::contract::sidecar as contract;

#[derive(Debug)]
pub(crate) struct SidecarWatch {
    owner: Owner,
    stdin: Option<Endpoint>,
    poll: Mutex<Poll>,
    descriptor: OwnedFd,
    /// Keeps the descriptor readable once the owner is gone.
    gone: Waker,
}

impl contract::SidecarWatch for SidecarWatch {
    fn new(who: Who) -> io::Result<SidecarWatch> {
        let (owner, poll) = (Owner::find(who)?, Poll::new()?);
        if let Some(fd) = owner.descriptor() {
            poll.registry().register(
                &mut SourceFd(&fd.as_raw_fd()),
                Token(0),
                Interest::READABLE,
            )?;
        }
        let gone = Waker::new(poll.registry(), Token(1))?;
        let descriptor = fd::duplicate(poll.as_raw_fd())?;
        let watch = SidecarWatch { owner, stdin: None, poll: Mutex::new(poll), descriptor, gone };
        // An owner that is gone from the start has no descriptor to become readable. This call
        // wakes `gone` in that case.
        watch.is_gone();
        Ok(watch)
    }

    fn add_stdin(&mut self) -> io::Result<()> {
        let poll = self.poll.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let (None, Some(kind)) = (&self.stdin, fd::kind_to_watch(fd::standard(STDIN))?) {
            let mut stdin = Endpoint::shared(fd::duplicate(STDIN)?, kind);
            stdin.wake_on(poll.registry(), Token(2), Wake::HangUp)?;
            self.stdin = Some(stdin);
        }
        Ok(())
    }

    fn owner(&self) -> Option<Pid> {
        self.owner.pid()
    }

    fn is_gone(&self) -> bool {
        let look = || {
            self.owner.is_gone()
                || self.stdin.as_ref().is_some_and(|stdin| fd::has_hung_up(stdin.as_fd()))
        };
        // The poll's events are drained so that a false alarm does not leave the descriptor
        // readable. The second look catches a real exit whose event was drained with them.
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

    fn wait(&self, bell: Option<&Bell>, limit: Option<Duration>) -> io::Result<()> {
        wait_to_read(bell.map(AsFd::as_fd).into_iter().chain([self.as_fd()]), limit)
    }
}

impl AsFd for SidecarWatch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}
