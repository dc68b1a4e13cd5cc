//! Pipes in packet mode, which `O_DIRECT` turns on.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use nix::fcntl::{FcntlArg, OFlag, SpliceFFlags, fcntl, splice, tee};

use crate::platform::unix::sys::uninterrupted;

pub(crate) const EXIST: bool = true;

/// Whether each write to this end of a pipe is a packet of its own.
pub(crate) fn makes_packets(pipe: BorrowedFd) -> bool {
    let flags = uninterrupted(|| fcntl(pipe, FcntlArg::F_GETFL));
    flags.is_ok_and(|flags| flags & libc::O_DIRECT != 0)
}

/// Only for a descriptor that nobody else shares yet.
pub(crate) fn make_packets(pipe: BorrowedFd) -> io::Result<()> {
    let flags = OFlag::from_bits_retain(fcntl(pipe, FcntlArg::F_GETFL)?);
    Ok(fcntl(pipe, FcntlArg::F_SETFL(flags | OFlag::O_DIRECT)).map(drop)?)
}

/// The read end and the write end, both closed on exec.
pub(crate) fn nonblocking_pipe(makes_packets: bool) -> io::Result<(OwnedFd, OwnedFd)> {
    let mode = if makes_packets { OFlag::O_DIRECT } else { OFlag::empty() };
    Ok(nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK | mode)?)
}

/// From one pipe to another, without blocking. A packet stays a packet.
pub(crate) fn move_pieces(from: BorrowedFd, to: BorrowedFd, most: usize) -> io::Result<usize> {
    let flags = SpliceFFlags::SPLICE_F_NONBLOCK;
    uninterrupted(|| splice(from, None, to, None, most, flags))
}

/// As [`move_pieces`], but they stay in the first pipe too.
pub(crate) fn duplicate_pieces(from: BorrowedFd, to: BorrowedFd, most: usize) -> io::Result<usize> {
    uninterrupted(|| tee(from, to, most, SpliceFFlags::SPLICE_F_NONBLOCK))
}
