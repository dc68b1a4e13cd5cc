//! Memory straight from the kernel. Only what is touched counts as used, and all of it goes back
//! when it is dropped, which no allocator promises.

use std::io;
use std::ops::{Deref, DerefMut, Range};

use super::backend;

/// The size of a huge page where the small ones have 4 KiB.
const HUGE_PAGE: usize = 2 << 20;

#[derive(Debug)]
pub(crate) struct Pages {
    mapping: *mut u8,
    mapped: usize,
    /// The part of the mapping that is handed out.
    used: Range<usize>,
}

// SAFETY: the mapping has no other owner, as the memory of a `Vec` has none.
unsafe impl Send for Pages {}

impl Pages {
    pub fn new(length: usize) -> io::Result<Pages> {
        let mut pages = Pages::map(length)?;
        backend::keep_pages_small(&mut pages);
        Ok(pages)
    }

    /// One huge page. Fails where the system has none to give.
    pub fn huge() -> io::Result<Pages> {
        let mut pages = Pages::map(2 * HUGE_PAGE)?;
        let start = pages.mapping.addr().next_multiple_of(HUGE_PAGE) - pages.mapping.addr();
        pages.used = start..start + HUGE_PAGE;
        backend::make_page_huge(&mut pages)?;
        Ok(pages)
    }

    fn map(length: usize) -> io::Result<Pages> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping touches no existing memory.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), length, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Pages { mapping: start.cast(), mapped: length, used: 0..length })
    }
}

impl Deref for Pages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the range lies in the mapping, which starts out zeroed and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.mapping.add(self.used.start), self.used.len()) }
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [u8] {
        let Range { start, end } = self.used;
        // SAFETY: as for reading, and nothing else refers to it while `self` is borrowed.
        unsafe { std::slice::from_raw_parts_mut(self.mapping.add(start), end - start) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: it is our own mapping, and no borrow of it outlives `self`. A pipe that still
        // holds some of its pages keeps those alive by itself.
        unsafe { libc::munmap(self.mapping.cast(), self.mapped) };
    }
}
