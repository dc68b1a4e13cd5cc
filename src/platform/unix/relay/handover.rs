//! Puts pages into a pipe or a socket without copying them.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use super::growth::LARGE_PIPE;
use crate::platform::unix::sys::backend::{self, SocketSplicer};
use crate::platform::unix::sys::endpoint::Endpoint;
use crate::platform::unix::sys::fd::{self, Kind};

/// After any error but `WouldBlock` it is to be dropped, and what it has not reported as moved can
/// be copied in its place. `Interrupted` means that a new one may well work.
#[derive(Debug, Default)]
pub(super) struct Handover {
    to_socket: Option<SocketSplicer>,
    /// A socket takes pages from a pipe only, so ours go through this one.
    passage: Option<(OwnedFd, OwnedFd)>,
    in_passage: usize,
}

impl Handover {
    /// Passes on the pages that are in a pipe, whoever's they are.
    pub fn splice(&mut self, pipe: BorrowedFd, sink: &Endpoint, most: usize) -> io::Result<usize> {
        splice(&mut self.to_socket, pipe, sink, most)
    }

    /// Whether it has taken bytes that it has not yet delivered.
    pub fn is_under_way(&self) -> bool {
        self.in_passage > 0
    }

    /// Gives away the pages of `bytes`. As with a write, the next call must begin with those that
    /// this one has not moved.
    pub fn give(&mut self, bytes: &[u8], sink: &Endpoint) -> io::Result<usize> {
        if sink.kind() == Kind::Pipe {
            return backend::give_pages(sink.as_fd(), bytes);
        }
        let (read, write) = match &mut self.passage {
            Some(passage) => passage,
            none => {
                let (read, write) = fd::pipe()?;
                let _only_slower_if_small = backend::set_pipe_size(write.as_fd(), LARGE_PIPE);
                none.insert((read, write))
            }
        };
        if self.in_passage == 0 {
            self.in_passage = backend::give_pages(write.as_fd(), bytes)?;
        }
        let count = splice(&mut self.to_socket, read.as_fd(), sink, self.in_passage)?;
        self.in_passage -= count;
        Ok(count)
    }
}

fn splice(
    to_socket: &mut Option<SocketSplicer>,
    from: BorrowedFd,
    sink: &Endpoint,
    most: usize,
) -> io::Result<usize> {
    let to = sink.as_fd();
    match to_socket {
        _ if sink.kind() == Kind::Pipe => backend::splice(from, to, most),
        Some(splicer) => splicer.splice(from, to, most),
        none => none.insert(SocketSplicer::new(to)?).splice(from, to, most),
    }
}
