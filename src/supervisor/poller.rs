//! What the loop waits with: the poll, and the self-pipe that brings signals into it.

use std::io;
use std::os::fd::AsRawFd;

use libc::SIGCHLD;
use mio::unix::SourceFd;
use mio::{Interest, Poll};
use signal_hook_mio::v1_0::Signals;

use super::setup::Setup;
use super::token;
use crate::platform::unix::owner::Owner;
use crate::platform::unix::sys::signal::SignalSet;
use crate::platform::unix::tree::Tree;

pub(super) struct Poller {
    pub poll: Poll,
    pub signals: Signals,
    /// The signals that the loop takes. All others stay blocked.
    pub open: SignalSet,
}

impl Poller {
    pub fn new(setup: &Setup, owner: &Owner, tree: &Tree) -> io::Result<Poller> {
        let numbers = setup.stop_signals().chain([SIGCHLD]);
        let (poll, mut signals) = (Poll::new()?, Signals::new(numbers.clone())?);
        poll.registry().register(&mut signals, token::SIGNALS, Interest::READABLE)?;
        for (fd, token) in [(owner.descriptor(), token::OWNER), (tree.events(), token::TREE)] {
            let Some(fd) = fd else { continue };
            poll.registry().register(&mut SourceFd(&fd.as_raw_fd()), token, Interest::READABLE)?;
        }
        Ok(Poller { poll, signals, open: numbers.collect() })
    }
}
