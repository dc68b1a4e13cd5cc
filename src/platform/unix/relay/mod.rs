//! Carries one stream from a source to a sink, in fixed memory and without ever blocking.
//!
//! Nothing more is read until the last read has been written, so a slow reader holds the writer
//! back as a bare pipe would.

mod buffer;
mod bulk;
mod busy_wait;
mod conversation;
mod growth;
mod lines;
mod packets;
mod trial;

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use mio::{Registry, Token};

use crate::model::policy::StdioMode;
use crate::platform::unix::sys::endpoint::{Endpoint, Wake};
use crate::platform::unix::sys::fd::{self, Kind};
use buffer::Buffer;
use bulk::Bulk;
pub(crate) use busy_wait::{BusyWait, Direction};
use conversation::Conversation;
pub(crate) use growth::LARGE_PIPE;
use packets::Framing;

/// Bounds the work of one turn, so that a flood cannot starve a deadline or another stream.
const STEPS_A_TURN: usize = 32;

/// The pause between two batches of a spliced flow. A relay that is woken for each write takes the
/// processor from the writer or the reader each time, and the pipe's lock too.
pub(crate) const GATHER: Duration = Duration::from_micros(110);

/// Sees each piece that is read, and says how much of its start is to be delivered.
pub(crate) type Tap<'a> = Option<&'a mut dyn FnMut(&[u8]) -> usize>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Patience {
    Endless,
    /// The first write that would block is the last.
    WhileItFlows,
}

#[derive(Debug)]
pub(crate) struct Relay {
    source: Option<Endpoint>,
    /// Without one, what is read is discarded.
    sink: Option<Endpoint>,
    sink_token: Token,
    buffer: Buffer,
    framing: Framing,
    /// How much more is to be read before the stream counts as ended.
    remaining: Option<usize>,
    patience: Patience,
    bulk: Bulk,
    conversation: Conversation,
    /// Readiness comes as edges, so this stays set until a call would block.
    runnable: bool,
    gathering: bool,
    /// Why nothing more can be delivered. The relay stands still until it is told what to do.
    broken: Option<io::Error>,
    moved: u64,
    mid_line: bool,
    dropped: u64,
    failed_its_reader: bool,
}

enum Progress {
    Moved,
    /// It has moved a batch, and the next is the larger for a pause.
    Gathering,
    /// All is written, and the source will wake the loop when it has more.
    Idle,
    Waiting,
}

impl Relay {
    pub fn new(
        mut source: Endpoint,
        mut sink: Endpoint,
        mode: StdioMode,
        registry: &Registry,
        [source_token, sink_token]: [Token; 2],
    ) -> io::Result<Relay> {
        source.wake_on(registry, source_token, Wake::Readable)?;
        sink.wake_on(registry, sink_token, Wake::HangUp)?;
        Ok(Relay {
            bulk: Bulk::new(mode, source.kind(), sink.kind()),
            conversation: Conversation::new(source_token),
            framing: Framing::new(source.kind(), sink.kind()),
            source: Some(source),
            sink: Some(sink),
            sink_token,
            buffer: Buffer::default(),
            remaining: None,
            patience: Patience::Endless,
            runnable: false,
            gathering: false,
            broken: None,
            moved: 0,
            mid_line: false,
            dropped: 0,
            failed_its_reader: false,
        })
    }

    /// One of its ends has had an event.
    pub fn wake(&mut self) {
        self.runnable = true;
    }

    pub fn note_closed_reader(&mut self) {
        if self.sink.is_some() {
            self.broken.get_or_insert_with(closed_pipe);
        }
    }

    pub fn is_runnable(&self) -> bool {
        self.runnable
    }

    /// Whether its next turn is best taken after [`GATHER`].
    pub fn is_gathering(&self) -> bool {
        self.runnable && self.gathering
    }

    pub fn has_ended(&self) -> bool {
        self.source.is_none()
    }

    pub fn source_has_hung_up(&self) -> bool {
        self.source.as_ref().is_none_or(|source| fd::has_hung_up(source.as_fd()))
    }

    /// `BrokenPipe` where the reader has gone; anything else is a failure.
    pub fn breakage(&self) -> Option<&io::Error> {
        self.broken.as_ref()
    }

    /// How much has been read so far, whether it was delivered or not.
    pub fn moved(&self) -> u64 {
        self.moved
    }

    /// Whether the last byte that was delivered was no newline, or was spliced and so not seen.
    pub fn is_mid_line(&self) -> bool {
        self.mid_line
    }

    /// How much was read, or left unread, and will never be delivered.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// Whether any of that was for a reader that was still there.
    pub fn has_failed_its_reader(&self) -> bool {
        self.failed_its_reader
    }

    /// Whether the reader has yet to make room for what was last read.
    pub fn is_held_up(&self) -> bool {
        !self.runnable && !self.buffer.is_empty()
    }

    /// What the writer has written that no tap has seen, because of a slow reader.
    pub fn backlog(&self) -> usize {
        let Some(source) = self.source.as_ref().filter(|_| self.is_held_up()) else { return 0 };
        // Past the stream's end there is only what a spared process has written.
        self.remaining.unwrap_or_else(|| fd::unread_bytes(source.as_fd()).unwrap_or(0))
    }

    /// Enlarges the reader's pipe, where that can be done, to take all that is waiting for it.
    pub fn make_room_for_the_backlog(&mut self) {
        if let Some(sink) = self.sink.as_ref().filter(|_| self.is_held_up()) {
            self.runnable = growth::add_room(sink, self.buffer.len() + self.backlog());
        }
    }

    /// From now on the writer is never held back: what the reader does not take is discarded.
    pub fn stop_waiting_for_reader(&mut self) {
        self.patience = Patience::WhileItFlows;
        self.bulk.stop_handing_over();
        self.runnable = true;
    }

    /// Closes the sink, and goes on reading so that the writer notices nothing.
    pub fn discard(&mut self, registry: &Registry) {
        self.dropped += std::mem::take(&mut self.buffer).len() as u64;
        self.broken = None;
        self.runnable = true;
        self.bulk.stop_handing_over();
        if let Some(sink) = self.sink.take() {
            self.bulk.shrink([self.source.as_ref(), Some(&sink)]);
            sink.close(registry);
        }
    }

    /// Closes both ends. The writer finds a closed pipe.
    pub fn close(&mut self, registry: &Registry) {
        self.discard(registry);
        self.runnable = false;
        if let Some(source) = self.source.take() {
            self.dropped += self.remaining.unwrap_or_else(|| queued(&source)) as u64;
            source.close(registry);
        }
        self.framing = Framing::Stream;
        self.bulk.release();
    }

    /// As `close`, for when the time for delivering is over.
    pub fn give_up(&mut self, registry: &Registry) {
        let (had_reader, before) = (self.sink.is_some() && self.broken.is_none(), self.dropped);
        self.close(registry);
        self.failed_its_reader |= had_reader && self.dropped > before;
    }

    /// Ends the stream after what has been written to it so far. Waiting for its real end would
    /// wait for every process that still holds it.
    pub fn end_after_queued(&mut self) {
        if let (Some(source), None) = (&self.source, self.remaining) {
            self.remaining = Some(queued(source));
            self.runnable = true;
        }
    }

    /// Whether [`rest`](Relay::rest) has anything to give back.
    pub fn is_loaded(&self) -> bool {
        self.bulk.is_loaded() || self.buffer.has_memory_to_spare()
    }

    /// Gives back memory and pipe pages if the load has passed.
    pub fn rest(&mut self) {
        if self.bulk.rest([self.source.as_ref(), self.sink.as_ref()]) && self.buffer.is_empty() {
            self.buffer = Buffer::default();
        }
    }

    pub fn pump(&mut self, registry: &Registry, mut tap: Tap) {
        let (before, mut is_idle) = (self.moved, false);
        if !self.runnable {
            return;
        }
        for _ in 0..STEPS_A_TURN {
            let progress = match (&self.broken, self.buffer.is_empty()) {
                (Some(_), _) => Ok(Progress::Waiting),
                (None, false) => self.write(registry),
                (None, true) if self.moved > before && self.may_leave_the_rest(&tap) => {
                    Ok(Progress::Idle)
                }
                (None, true) => self.read(registry, &mut tap),
            };
            is_idle = matches!(progress, Ok(Progress::Idle));
            self.gathering = matches!(progress, Ok(Progress::Gathering));
            self.runnable = self.gathering || matches!(progress, Ok(Progress::Moved));
            match progress {
                Ok(Progress::Moved) => continue,
                Ok(Progress::Gathering | Progress::Idle | Progress::Waiting) => {}
                Err(error) => self.broken = Some(error),
            }
            break;
        }
        let passed_a_message = is_idle && self.moved > before && !self.bulk.is_flowing();
        let Some(source) = &self.source else { return };
        if let Err(error) = self.conversation.note_turn(passed_a_message, source, registry) {
            self.broken.get_or_insert(error);
        }
    }

    /// Whether whatever else the source has can wait for the loop's next turn. A tap must not lag,
    /// since a deadline is judged by what it has seen.
    fn may_leave_the_rest(&self, tap: &Tap) -> bool {
        self.conversation.is_on()
            && tap.is_none()
            && self.remaining.is_none()
            && !self.bulk.is_flowing()
    }

    fn read(&mut self, registry: &Registry, tap: &mut Tap) -> io::Result<Progress> {
        let most = self.remaining.unwrap_or(usize::MAX);
        let Some(source) = self.source.as_ref().filter(|_| most > 0) else {
            return Ok(self.end(registry));
        };
        if let Some(sink) = self.sink.as_mut().filter(|_| tap.is_none()) {
            match self.bulk.splice(source, sink, most) {
                Some(Ok(0)) => return Ok(self.end(registry)),
                Some(Ok(count)) => {
                    self.note_read(count);
                    self.mid_line = true;
                    let gathers = self.remaining.is_none() && self.bulk.is_worth_a_pause();
                    return Ok(if gathers { Progress::Gathering } else { Progress::Moved });
                }
                // It does not say whether the source is empty or the sink is full.
                Some(Err(_would_block)) => {
                    sink.wake_on(registry, self.sink_token, Wake::Writable)?;
                    return Ok(Progress::Waiting);
                }
                None => {}
            }
        }

        let copied = match self.framing.next_read(source, self.sink.as_ref()) {
            Some(piece) => self.copy_in(piece.min(most), tap),
            None => Err(io::ErrorKind::WouldBlock.into()),
        };
        match copied {
            Ok(0) => Ok(self.end(registry)),
            Ok(_) => Ok(Progress::Moved),
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => Ok(self.end(registry)),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            // Somebody else who holds the source has read what was counted.
            Err(_) if self.remaining.is_some() => Ok(self.end(registry)),
            Err(_) => Ok(Progress::Idle),
        }
    }

    /// One read into the buffer.
    fn copy_in(&mut self, most: usize, tap: &mut Tap) -> io::Result<usize> {
        let Some(source) = &mut self.source else { return Ok(0) };
        self.bulk.prepare(&mut self.buffer)?;
        let bytes = self.buffer.fill(most, |room| source.read(room))?;
        let count = bytes.len();
        if count == 0 {
            return Ok(0);
        }
        let admitted = tap.as_mut().map_or(count, |tap| tap(bytes).min(count));
        let kept = if self.sink.is_some() { admitted } else { 0 };
        let is_stream = !self.framing.has_packets();
        self.bulk.note_copy(count, source, self.sink.as_ref().filter(|_| is_stream));
        let is_shared_pipe = |sink: &Endpoint| sink.kind() == Kind::Pipe && sink.is_shared();
        let as_lines = is_stream
            && tap.is_none()
            && self.sink.as_ref().is_some_and(is_shared_pipe)
            && (!self.bulk.is_flowing() || lines::are_at_risk(bytes, self.bulk.source_size()));
        self.buffer.keep(kept, as_lines);
        self.dropped += (count - kept) as u64;
        self.note_read(count);
        Ok(count)
    }

    fn note_read(&mut self, count: usize) {
        self.moved += count as u64;
        self.remaining = self.remaining.map(|remaining| remaining - count);
    }

    fn write(&mut self, registry: &Registry) -> io::Result<Progress> {
        let Some(sink) = &mut self.sink else { return Ok(Progress::Waiting) };
        let is_the_rest = self.remaining.is_some() || self.patience == Patience::WhileItFlows;
        let written = self.bulk.give(&mut self.buffer, sink).unwrap_or_else(|| {
            let piece = self.buffer.next_piece();
            self.framing.write(piece, sink).unwrap_or_else(|| sink.write(piece))
        });
        match written {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(count) => {
                self.mid_line = self.buffer.consume(count) != Some(b'\n');
                // A socket says that it is writable after each message that its peer reads.
                if self.buffer.is_empty() && !self.bulk.is_loaded() {
                    sink.wake_on(registry, self.sink_token, Wake::HangUp)?;
                }
            }
            Err(error) if is_closed_reader(&error, sink.kind()) => return Err(closed_pipe()),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            Err(_) if is_the_rest && self.bulk.make_room_for_the_rest(sink) => {}
            Err(_) if self.patience == Patience::WhileItFlows => {
                self.failed_its_reader = true;
                self.discard(registry);
            }
            Err(_) => {
                sink.wake_on(registry, self.sink_token, Wake::Writable)?;
                return Ok(Progress::Waiting);
            }
        }
        Ok(Progress::Moved)
    }

    fn end(&mut self, registry: &Registry) -> Progress {
        self.remaining = Some(0);
        self.close(registry);
        Progress::Waiting
    }
}

/// If that cannot be learned: as much as a pipe can hold, with the end at the first empty read.
fn queued(source: &Endpoint) -> usize {
    fd::unread_bytes(source.as_fd()).unwrap_or(LARGE_PIPE)
}

fn closed_pipe() -> io::Error {
    io::ErrorKind::BrokenPipe.into()
}

fn is_closed_reader(error: &io::Error, kind: Kind) -> bool {
    match error.raw_os_error() {
        Some(libc::EPIPE | libc::ECONNRESET | libc::ENOTCONN) => true,
        Some(libc::EIO) => kind == Kind::Terminal,
        _ => false,
    }
}

#[cfg(test)]
mod tests;
