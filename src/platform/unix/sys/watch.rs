//! Waiting for the exit of a process that need not be our child.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use super::fd::{self, Want};
use super::{backend, os, table};
use crate::model::identity::{Identity, Pid};

/// Readable when the process has exited, and on some systems also when it only may have.
#[derive(Debug)]
pub(crate) struct ExitWatch {
    pid: Pid,
    means: Means,
}

#[derive(Debug)]
enum Means {
    Descriptor(OwnedFd),
    Events { events: os::ProcessEvents, identity: Identity },
}

impl ExitWatch {
    /// Watches whichever process has `pid` now. `None` if there is none.
    pub fn open(pid: Pid) -> io::Result<Option<ExitWatch>> {
        let means = match backend::open_process(pid) {
            Ok(handle) => Means::Descriptor(handle),
            Err(_) if !super::process::pid_is_taken(pid) => return Ok(None),
            Err(_) => Means::of_events(table::identify(pid))?,
        };
        Ok(Some(ExitWatch { pid, means }))
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// The same watch, for use in a fork of the process that opened it. It must come before the
    /// fork opens anything else.
    pub fn after_fork(self) -> io::Result<ExitWatch> {
        match self.means {
            Means::Descriptor(_) => Ok(self),
            Means::Events { events, identity } => {
                events.abandon_after_fork();
                Ok(ExitWatch { pid: self.pid, means: Means::of_events(identity)? })
            }
        }
    }

    pub fn has_exited(&self) -> bool {
        match &self.means {
            Means::Descriptor(handle) => {
                // An exit is announced only once, so a call that fails must not hide it.
                let ready = || fd::is_ready(handle.as_fd(), Want::Read);
                let is_gone = |_| table::is_gone(Identity::unverified(self.pid));
                ready().or_else(|_| ready()).unwrap_or_else(is_gone)
            }
            // Once it is gone the news stays unread, so that the descriptor stays readable.
            Means::Events { identity, .. } if table::is_gone(*identity) => true,
            Means::Events { events, identity } => {
                events.take().exited.contains(&identity.pid) || table::is_gone(*identity)
            }
        }
    }
}

impl Means {
    fn of_events(identity: Identity) -> io::Result<Means> {
        let events = os::ProcessEvents::new()?;
        events.watch_exit(identity.pid)?;
        Ok(Means::Events { events, identity })
    }
}

impl AsFd for ExitWatch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match &self.means {
            Means::Descriptor(handle) => handle.as_fd(),
            Means::Events { events, .. } => events.as_fd(),
        }
    }
}

/// What [`os::ProcessEvents`] has seen since it was last asked.
#[derive(Debug, Default)]
pub(crate) struct ProcessNews {
    /// Whether a watched process forked, or may have.
    pub forked: bool,
    pub exited: Vec<Pid>,
}
