//! macOS has no pipes in packet mode.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use crate::platform::unix::sys::unsupported;

pub(crate) const EXIST: bool = false;

pub(crate) fn makes_packets(_: BorrowedFd) -> bool {
    false
}

pub(crate) fn make_packets(_: BorrowedFd) -> io::Result<()> {
    unsupported()
}

pub(crate) fn nonblocking_pipe(_makes_packets: bool) -> io::Result<(OwnedFd, OwnedFd)> {
    unsupported()
}

pub(crate) fn move_pieces(_: BorrowedFd, _: BorrowedFd, _most: usize) -> io::Result<usize> {
    unsupported()
}

pub(crate) fn duplicate_pieces(_: BorrowedFd, _: BorrowedFd, _most: usize) -> io::Result<usize> {
    unsupported()
}
