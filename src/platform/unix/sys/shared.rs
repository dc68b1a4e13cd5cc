//! Memory that a process shares with its forks.

use std::io;
use std::sync::atomic::AtomicU64;

/// `N` words, zero at first, that stay shared across a fork and last as long as the process.
pub(crate) fn shared_words<const N: usize>() -> io::Result<&'static [AtomicU64; N]> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
    // SAFETY: a new anonymous mapping touches no existing memory.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), N * 8, access, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the mapping is large enough, aligned to a page, zeroed and never unmapped, and all
    // access to it is atomic.
    Ok(unsafe { &*start.cast() })
}
