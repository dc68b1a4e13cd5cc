//! When a relay changes from small copies to a faster way for bulk data, and back.
//!
//! A pipe holds references to pages. After `sendfile` or `vmsplice` those are the writer's own, and
//! it may change them once they have left the pipe, which it tells by asking, or by having written
//! as much again as the pipe holds. So the exact way copies as it reads, and leaves the size of the
//! source alone. Where that is faster, it saves the second copy by reading into fresh pages and
//! giving those away.

use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use super::buffer::Buffer;
use super::growth::{self, Ends, Growth, LARGE_PIPE, PAGE};
use super::trial::Trial;
use crate::model::policy::StdioMode;
use crate::platform::unix::sys::backend::{self, SocketSplicer};
use crate::platform::unix::sys::endpoint::Endpoint;
use crate::platform::unix::sys::fd::{self, Kind};

const USUAL_PIPE: usize = 64 << 10;
/// A read of this much means that the writer is ahead of us.
const HEAVY_READ: usize = 16 << 10;
/// A stream that moves less than this between two rests no longer counts as loaded.
const BUSY: u64 = 1 << 20;
/// A pipe cannot shrink while it is full, and nothing says when its reader has made room.
const SHRINK_TRIES: u8 = 8;

#[derive(Debug)]
pub(super) struct Bulk {
    is_exact: bool,
    /// Cleared for good once the system has refused.
    can_hand_over: bool,
    /// Whether pages are being handed over: our own if it is exact, else the writer's.
    handing_over: bool,
    trial: Trial,
    to_socket: Option<SocketSplicer>,
    /// Whether there has been a heavy read since the load last passed.
    flowing: bool,
    source_size: Option<usize>,
    moved: u64,
    moved_at_last_rest: u64,
    /// How many more times [`Bulk::rest`] wants to be called.
    rests_wanted: u8,
    growth: Option<Growth>,
    /// Whether growing has been tried since the last rest.
    tried_growing: bool,
    made_room: bool,
}

impl Bulk {
    pub fn new(mode: StdioMode, source: Kind, sink: Kind) -> Bulk {
        let is_exact = mode != StdioMode::Splice || source != Kind::Pipe;
        Bulk {
            is_exact,
            // Our own pages reach a socket only through one more pipe, which is slower than a copy.
            can_hand_over: if is_exact { sink == Kind::Pipe } else { sink.can_hang_up() },
            handing_over: false,
            trial: Trial::default(),
            to_socket: None,
            flowing: false,
            source_size: None,
            moved: 0,
            moved_at_last_rest: 0,
            rests_wanted: 0,
            growth: None,
            tried_growing: false,
            made_room: false,
        }
    }

    pub fn is_loaded(&self) -> bool {
        self.rests_wanted > 0
    }

    pub fn is_flowing(&self) -> bool {
        self.flowing
    }

    /// Known while it is flowing, for a pipe, where the system tells.
    pub fn source_size(&self) -> Option<usize> {
        self.source_size
    }

    /// From now on everything is copied.
    pub fn stop_handing_over(&mut self) {
        self.can_hand_over = false;
        self.pause_handing_over();
    }

    fn pause_handing_over(&mut self) {
        (self.handing_over, self.to_socket) = (false, None);
    }

    /// `None` where this piece is to be copied after all. If there is more to it than a refusal,
    /// the copy meets the same error.
    fn settle(&mut self, moved: io::Result<usize>) -> Option<io::Result<usize>> {
        match moved.as_ref().map_err(io::Error::kind) {
            Ok(_) | Err(io::ErrorKind::WouldBlock) => return Some(moved),
            Err(io::ErrorKind::Interrupted) => {}
            Err(_) => self.stop_handing_over(),
        }
        None
    }

    /// Passes on the writer's own pages, where that is allowed and pays.
    pub fn splice(
        &mut self,
        source: &Endpoint,
        sink: &Endpoint,
        most: usize,
    ) -> Option<io::Result<usize>> {
        // A source that has been grown can fill up with a great deal between two small reads.
        let has_backlog = || fd::unread_bytes(source.as_fd()).is_ok_and(|all| all >= HEAVY_READ);
        let pays = || self.handing_over || (self.growth.is_some() && has_backlog());
        if self.is_exact || !self.can_hand_over || !pays() {
            return None;
        }
        let (from, to, most) = (source.as_fd(), sink.as_fd(), most.min(LARGE_PIPE));
        let moved = match &mut self.to_socket {
            _ if sink.kind() == Kind::Pipe => backend::splice(from, to, most),
            Some(splicer) => splicer.splice(from, to, most),
            none => SocketSplicer::new(to).and_then(|new| none.insert(new).splice(from, to, most)),
        };
        if let Ok(count) = moved {
            self.moved += count as u64;
            // A spliced piece takes a slot of the sink however small it is, where a copied one
            // is packed in with the last. So small pieces go back to being copied.
            self.handing_over = count >= PAGE;
            self.rests_wanted = SHRINK_TRIES;
        }
        self.settle(moved)
    }

    /// Whether the pipes hold so much that a pause after a splice lets neither side run dry.
    pub fn is_worth_a_pause(&self) -> bool {
        self.handing_over && self.growth.as_ref().is_some_and(Growth::has_grown_the_source)
    }

    fn is_giving(&self) -> bool {
        self.is_exact && self.handing_over && self.trial.wants_gifts()
    }

    /// Gives an empty buffer the pages that suit the next read.
    pub fn prepare(&mut self, buffer: &mut Buffer) -> io::Result<()> {
        // Fresh small pages would cost a fault each, which is more than the copy that they save.
        if self.is_giving() && buffer.use_huge_page(self.largest_read()).is_err() {
            self.pause_handing_over();
        }
        if self.is_giving() { Ok(()) } else { buffer.use_small_pages() }
    }

    fn largest_read(&self) -> usize {
        self.source_size.unwrap_or(USUAL_PIPE).min(LARGE_PIPE)
    }

    /// Gives away the pages of the buffer's next piece, where that pays.
    pub fn give(&mut self, buffer: &mut Buffer, sink: &Endpoint) -> Option<io::Result<usize>> {
        if !self.is_giving() || buffer.len() < HEAVY_READ {
            return None;
        }
        let moved = backend::give_pages(sink.as_fd(), buffer.next_gift()?);
        self.settle(moved)
    }

    pub fn note_copy(&mut self, count: usize, source: &Endpoint, sink: Option<&Endpoint>) {
        self.moved += count as u64;
        if self.is_exact && self.handing_over {
            self.trial.note_moved(count, Instant::now);
        }
        // What fits into a bare pipe is always copied, so that it fits into this one too.
        let is_heavy = count >= HEAVY_READ && self.moved > 2 * USUAL_PIPE as u64;
        if is_heavy || self.growth.is_some() {
            self.rests_wanted = SHRINK_TRIES;
        }
        let Some(sink) = sink.filter(|_| is_heavy) else { return };
        self.flowing = true;
        if !std::mem::replace(&mut self.tried_growing, true) {
            self.grow(source, sink);
        }
        self.handing_over |= self.can_hand_over && !self.is_exact;
    }

    fn grow(&mut self, source: &Endpoint, sink: &Endpoint) {
        if self.growth.is_none() {
            // The sink that is ours alone is the provider's stdin, whose size stays as it is too.
            self.growth = Growth::new(match self.is_exact {
                true => [None, Some(sink).filter(|sink| sink.is_shared())],
                false => [Some(source), Some(sink)],
            });
        }
        self.source_size = backend::pipe_size(source.as_fd()).ok();
        self.handing_over |= self.can_hand_over;
    }

    /// Returns whether the load has passed.
    pub fn rest(&mut self, ends: Ends) -> bool {
        self.tried_growing = false;
        if self.moved - std::mem::replace(&mut self.moved_at_last_rest, self.moved) >= BUSY {
            return false;
        }
        self.flowing = false;
        self.pause_handing_over();
        self.shrink(ends);
        self.rests_wanted =
            if self.growth.is_some() { self.rests_wanted.saturating_sub(1) } else { 0 };
        true
    }

    pub fn shrink(&mut self, ends: Ends) {
        self.growth.take_if(|growth| growth.shrink(ends));
    }

    /// Lets go of everything, once the stream is over.
    pub fn release(&mut self) {
        (self.growth, self.rests_wanted) = (None, 0);
    }

    /// An owner that waits before it reads relies on its pipe to hold the whole output. Our writes
    /// pack it less tightly than the provider's might have, so it gets the room that this costs.
    pub fn make_room_for_the_rest(&mut self, sink: &Endpoint) -> bool {
        let size = backend::pipe_size(sink.as_fd()).unwrap_or(0);
        self.moved <= size as u64
            && !std::mem::replace(&mut self.made_room, true)
            && growth::add_room(sink, size)
    }
}
