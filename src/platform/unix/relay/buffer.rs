//! What has been read and is not yet written.

use std::io;
use std::ops::Range;

use super::growth::{LARGE_PIPE, PAGE};
use super::lines;
use crate::platform::unix::sys::pages::Pages;

/// A read always has room for all that the source holds. One that stopped short could end inside
/// a line, or inside a packet, whose rest the kernel then throws away.
#[derive(Debug, Default)]
pub(super) struct Buffer {
    pages: Option<Pages>,
    is_huge: bool,
    unwritten: Range<usize>,
    /// Whether it is written in whole lines.
    as_lines: bool,
    /// The reader may hold the pages before this, so they are never written to again.
    given_until: usize,
    /// How much of it costs memory.
    touched: usize,
}

impl Buffer {
    pub fn len(&self) -> usize {
        self.unwritten.len()
    }

    pub fn is_empty(&self) -> bool {
        self.unwritten.is_empty()
    }

    /// Whether it is empty, and has more memory than a quiet stream needs.
    pub fn has_memory_to_spare(&self) -> bool {
        self.is_empty() && self.touched > PAGE
    }

    fn room_left(&self) -> usize {
        self.bytes().len().saturating_sub(self.start())
    }

    /// Where the next read goes.
    fn start(&self) -> usize {
        self.given_until.next_multiple_of(PAGE)
    }

    /// Changes an empty buffer to a huge page with this much room, unless it has one.
    pub fn use_huge_page(&mut self, room: usize) -> io::Result<()> {
        if !self.is_huge || self.room_left() < room {
            // The old page goes first, so that there are never two.
            *self = Buffer::default();
            let pages = Pages::huge()?;
            (self.touched, self.is_huge, self.pages) = (pages.len(), true, Some(pages));
        }
        Ok(())
    }

    /// Changes an empty buffer to small pages, which are used again and again.
    pub fn use_small_pages(&mut self) -> io::Result<()> {
        if self.is_huge || self.pages.is_none() {
            *self = Buffer { pages: Some(Pages::new(LARGE_PIPE)?), ..Buffer::default() };
        }
        Ok(())
    }

    /// Returns what `read` has put into an empty buffer. It is not held until it is [kept](Buffer::keep).
    pub fn fill(
        &mut self,
        most: usize,
        read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<&[u8]> {
        let (start, length) = (self.start(), self.room_left().min(most));
        let pages = self.pages.as_deref_mut().unwrap_or_default();
        let count = read(&mut pages[start..start + length])?;
        self.touched = self.touched.max(start + count);
        Ok(&pages[start..start + count])
    }

    /// Holds the first `count` bytes of the last fill.
    pub fn keep(&mut self, count: usize, as_lines: bool) {
        (self.unwritten, self.as_lines) = (self.start()..self.start() + count, as_lines);
    }

    /// What the next write is to take.
    pub fn next_piece(&self) -> &[u8] {
        let bytes = &self.bytes()[self.unwritten.clone()];
        if self.as_lines { lines::next_piece(bytes) } else { bytes }
    }

    /// The next piece, if its pages may be given away. They then count as given.
    pub fn next_gift(&mut self) -> Option<&[u8]> {
        let is_gift = self.is_huge && !self.as_lines;
        if is_gift {
            self.given_until = self.unwritten.end;
        }
        is_gift.then(|| self.next_piece())
    }

    /// Drops what has been written, and returns the last byte of that.
    pub fn consume(&mut self, count: usize) -> Option<u8> {
        let start = self.unwritten.start;
        self.unwritten.start += count;
        self.bytes()[start..start + count].last().copied()
    }

    fn bytes(&self) -> &[u8] {
        self.pages.as_deref().unwrap_or_default()
    }
}
