#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;

/// Whether the reader has yet to take something that was written to this pipe or socket.
pub fn has_unread_bytes(output: &File) -> io::Result<bool> {
    let is_pipe = output.metadata()?.file_type().is_fifo();
    let request = if is_pipe { libc::FIONREAD } else { libc::TIOCOUTQ };
    let mut count: libc::c_int = 0;
    // SAFETY: either request writes one int, and gets a pointer to one.
    nix::errno::Errno::result(unsafe { libc::ioctl(output.as_raw_fd(), request, &mut count) })?;
    Ok(count > 0)
}

/// Puts the very pages of `bytes` into the pipe, and returns how many bytes it took.
pub fn lend(pipe: &File, bytes: &[u8]) -> io::Result<usize> {
    let flags = nix::fcntl::SpliceFFlags::empty();
    // SAFETY: towards a pipe's write end the call only reads the bytes.
    Ok(unsafe { nix::fcntl::vmsplice(pipe, &[io::IoSlice::new(bytes)], flags) }?)
}
