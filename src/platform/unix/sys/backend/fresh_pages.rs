//! Huge pages of our own, and handing them to a pipe without a copy.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use crate::platform::unix::sys::{check, uninterrupted, unsupported};

/// Where huge pages are the default, one byte of a buffer could otherwise cost 2 MiB.
pub(crate) fn keep_pages_small(mapping: &mut [u8]) {
    let _kernel_may_have_no_others = advise(mapping, libc::MADV_NOHUGEPAGE);
}

/// For a new mapping with the size and alignment of a huge page.
pub(crate) fn make_page_huge(mapping: &mut [u8]) -> io::Result<()> {
    advise(mapping, libc::MADV_HUGEPAGE)?;
    // The advice is accepted even where it is not followed. If it was, one fault maps both ends.
    touch(mapping.first_mut());
    let before = page_faults()?;
    touch(mapping.last_mut());
    if page_faults()? == before { Ok(()) } else { unsupported() }
}

/// The pipe then holds these very pages, so the bytes must never be changed again.
pub(crate) fn give_pages(pipe: BorrowedFd, bytes: &[u8]) -> io::Result<usize> {
    let piece = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    // SAFETY: the pointer is to one `iovec`. Towards the end of a pipe that is open for writing,
    // as a relay's sink is, the call only reads the bytes.
    let give = || check(unsafe { libc::vmsplice(pipe.as_raw_fd(), &piece, 1, NO_WAIT) });
    Ok(uninterrupted(give)? as usize)
}

const NO_WAIT: libc::c_uint = libc::SPLICE_F_NONBLOCK;

fn advise(mapping: &mut [u8], advice: libc::c_int) -> io::Result<()> {
    // SAFETY: the memory is ours, and advice on the size of its pages leaves its contents alone.
    check(unsafe { libc::madvise(mapping.as_mut_ptr().cast(), mapping.len(), advice) }).map(drop)
}

fn touch(byte: Option<&mut u8>) {
    // SAFETY: the pointer comes from a reference.
    byte.into_iter().for_each(|byte| unsafe { std::ptr::write_volatile(byte, 0) });
}

fn page_faults() -> io::Result<libc::c_long> {
    // SAFETY: a `rusage` is all integers, and the call writes one through the pointer.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        check(libc::getrusage(libc::RUSAGE_THREAD, &mut usage))?;
        Ok(usage.ru_minflt)
    }
}
