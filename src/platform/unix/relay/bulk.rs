//! When a relay changes from small copies to large pipes and `splice`, and back.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use crate::platform::unix::sys::backend::{self, SocketSplicer};
use crate::platform::unix::sys::endpoint::Endpoint;
use crate::platform::unix::sys::fd::{self, Kind};

const PAGE: usize = 4 << 10;
const USUAL_PIPE: usize = 64 << 10;
/// The most that a pipe may hold without privileges, unless the system is set otherwise.
pub(crate) const LARGE_PIPE: usize = 1 << 20;
const LARGE_BUFFER: usize = 256 << 10;
/// A read of this much means that the writer is ahead of us.
const HEAVY_READ: usize = 16 << 10;
/// A stream that moves less than this between two rests no longer counts as loaded.
const BUSY: u64 = 1 << 20;
/// A pipe cannot shrink while it is full, and nothing says when its reader has made room.
const SHRINK_TRIES: u8 = 8;

/// The ends that we have grown.
#[derive(Debug)]
struct Growth {
    /// The former sizes of source and sink.
    sizes: [Option<usize>; 2],
    _right: OwnedFd,
}

#[derive(Debug)]
pub(super) struct Bulk {
    can_splice: bool,
    splicing: bool,
    to_socket: Option<SocketSplicer>,
    buffer_size: usize,
    moved: u64,
    moved_at_last_rest: u64,
    /// How many more times [`Bulk::rest`] wants to be called.
    rests_wanted: u8,
    growth: Option<Growth>,
    /// Whether growing has been tried since the last rest.
    tried_growing: bool,
}

impl Bulk {
    pub fn new(can_splice: bool) -> Bulk {
        Bulk {
            can_splice,
            splicing: false,
            to_socket: None,
            buffer_size: PAGE,
            moved: 0,
            moved_at_last_rest: 0,
            rests_wanted: 0,
            growth: None,
            tried_growing: false,
        }
    }

    pub fn buffer_size(&self) -> usize {
        self.buffer_size
    }

    pub fn can_splice(&self) -> bool {
        self.can_splice
    }

    pub fn is_splicing(&self) -> bool {
        self.splicing
    }

    pub fn is_loaded(&self) -> bool {
        self.rests_wanted > 0
    }

    /// A pipe that has been grown can hold more than one copy takes, which would end in mid-line.
    pub fn splice_a_backlog(&mut self, source: &Endpoint) {
        if !self.splicing && self.can_splice && self.growth.is_some() {
            self.splicing = fd::unread_bytes(source.as_fd()).is_ok_and(|count| count >= HEAVY_READ);
        }
    }

    pub fn stop_splicing(&mut self) {
        (self.can_splice, self.splicing) = (false, false);
    }

    /// `None` where this piece is to be copied after all. If there is more to it than a refusal
    /// to splice, the copy meets the same error.
    pub fn splice(
        &mut self,
        source: &Endpoint,
        sink: &Endpoint,
        most: usize,
    ) -> Option<io::Result<usize>> {
        let (from, to, most) = (source.as_fd(), sink.as_fd(), most.min(LARGE_PIPE));
        let moved = match &mut self.to_socket {
            _ if sink.kind() == Kind::Pipe => backend::splice(from, to, most),
            Some(splicer) => splicer.splice(from, to, most),
            none => SocketSplicer::new(to).and_then(|new| none.insert(new).splice(from, to, most)),
        };
        match moved.as_ref().map_err(io::Error::kind) {
            Ok(&count) => {
                self.moved += count as u64;
                // A spliced piece takes a slot of the sink however small it is, where a copied one
                // is packed in with the last. So small pieces go back to being copied.
                self.splicing = count >= PAGE;
                self.rests_wanted = SHRINK_TRIES;
                return Some(moved);
            }
            Err(io::ErrorKind::WouldBlock) => return Some(moved),
            Err(io::ErrorKind::Interrupted) => self.splicing = false,
            Err(_) => self.stop_splicing(),
        }
        None
    }

    /// Whether the pipes hold so much that a pause lets neither side run dry.
    pub fn is_worth_a_pause(&self) -> bool {
        self.splicing && self.growth.as_ref().is_some_and(|growth| growth.sizes[0].is_some())
    }

    pub fn note_copy(&mut self, count: usize, source: &Endpoint, sink: Option<&Endpoint>) {
        self.moved += count as u64;
        if count >= self.buffer_size || self.growth.is_some() {
            self.rests_wanted = SHRINK_TRIES;
        }
        if count >= self.buffer_size {
            self.buffer_size =
                if count < USUAL_PIPE || self.can_splice { USUAL_PIPE } else { LARGE_BUFFER };
        }
        // What fits into a bare pipe is always copied, so that it fits into this one too.
        if count < HEAVY_READ || self.moved <= 2 * USUAL_PIPE as u64 || sink.is_none() {
            return;
        }
        self.splicing = self.can_splice;
        if self.growth.is_none() && !std::mem::replace(&mut self.tried_growing, true) {
            // What a socket receives is held in the buffer of its peer, which is out of reach.
            let ends = [Some(source).filter(|source| source.kind() == Kind::Pipe), sink];
            let sizes = |_right| Growth { sizes: ends.map(|end| grow(end?)), _right };
            self.growth = backend::claim_pipe_pages().map(sizes);
        }
    }

    /// Returns whether the load has passed.
    pub fn rest(&mut self, source: Option<&Endpoint>, sink: Option<&Endpoint>) -> bool {
        self.tried_growing = false;
        if self.moved - std::mem::replace(&mut self.moved_at_last_rest, self.moved) >= BUSY {
            return false;
        }
        (self.splicing, self.buffer_size) = (false, PAGE);
        self.shrink(source, sink);
        self.rests_wanted =
            if self.growth.is_some() { self.rests_wanted.saturating_sub(1) } else { 0 };
        true
    }

    pub fn shrink(&mut self, source: Option<&Endpoint>, sink: Option<&Endpoint>) {
        let Some(growth) = &mut self.growth else { return };
        for (size, end) in growth.sizes.iter_mut().zip([source, sink]) {
            let shrinks = |&mut size: &mut usize| end.is_none_or(|end| resize(end, size).is_ok());
            size.take_if(shrinks);
        }
        self.growth.take_if(|growth| growth.sizes == [None, None]);
    }

    /// An owner that waits before it reads relies on its pipe to hold the whole output. Our writes
    /// pack it less tightly than the provider's might have, so it gets the room that this costs.
    pub fn make_room_for_the_rest(&mut self, sink: &Endpoint) -> bool {
        let size = backend::pipe_size(sink.as_fd()).unwrap_or(0);
        self.moved <= size as u64
            && !std::mem::replace(&mut self.tried_growing, true)
            && add_room(sink, size)
    }
}

/// Returns whether the pipe has grown.
pub(super) fn add_room(pipe: &Endpoint, bytes: usize) -> bool {
    let size = backend::pipe_size(pipe.as_fd());
    size.and_then(|size| backend::set_pipe_size(pipe.as_fd(), size + bytes)).is_ok()
}

/// Returns the former size if it grew.
fn grow(end: &Endpoint) -> Option<usize> {
    let size = match end.kind() {
        Kind::Pipe => backend::pipe_size(end.as_fd()).ok()?,
        Kind::Socket => backend::send_buffer(end.as_fd()).ok()?,
        Kind::Terminal | Kind::Other => return None,
    };
    (size < LARGE_PIPE && resize(end, LARGE_PIPE).is_ok()).then_some(size)
}

fn resize(end: &Endpoint, bytes: usize) -> io::Result<()> {
    match end.kind() {
        Kind::Socket => backend::set_send_buffer(end.as_fd(), bytes),
        Kind::Pipe | Kind::Terminal | Kind::Other => backend::set_pipe_size(end.as_fd(), bytes),
    }
}
