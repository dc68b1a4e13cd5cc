//! Keeps the packets of a pipe in packet mode (Linux's `O_DIRECT`) as they were written.
//!
//! A read takes one packet, and throws away what it has no room for. So a reader loses bytes if two
//! packets are joined, or if plain bytes arrive as a packet. The mode belongs to the writer's
//! descriptor and does not show on the reader's, but each piece in the pipe carries it along.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use super::growth::PAGE;
use crate::platform::unix::sys::endpoint::Endpoint;
use crate::platform::unix::sys::fd::{self, Kind, Want};
use crate::platform::unix::sys::os;

#[derive(Debug)]
pub(super) enum Framing {
    /// Nothing has been written yet.
    Unknown,
    Stream,
    /// The stream began with a packet, or the sink makes packets. So each piece is looked at.
    Packets(Packets),
}

impl Framing {
    pub fn new(source: Kind, sink: Kind) -> Framing {
        let can_have_packets = os::packets::EXIST && [source, sink] == [Kind::Pipe; 2];
        if can_have_packets { Framing::Unknown } else { Framing::Stream }
    }

    pub fn has_packets(&self) -> bool {
        matches!(self, Framing::Packets(_))
    }

    /// How much the next read may take, so that it is one packet or only plain bytes. `None` while
    /// there is nothing to read.
    pub fn next_read(&mut self, source: &Endpoint, sink: Option<&Endpoint>) -> Option<usize> {
        let sink = sink.filter(|_| !matches!(self, Framing::Stream));
        // Without the means to look, a read and a write still carry all the bytes.
        match sink.map(|sink| self.look(source.as_fd(), sink.as_fd())) {
            Some(Ok(most)) => most,
            Some(Err(_)) | None => {
                *self = Framing::Stream;
                Some(usize::MAX)
            }
        }
    }

    fn look(&mut self, source: BorrowedFd, sink: BorrowedFd) -> io::Result<Option<usize>> {
        if !fd::is_ready(source, Want::Read)? {
            return Ok(None);
        }
        match self {
            Framing::Packets(packets) => return packets.next_read(source).map(Some),
            Framing::Unknown if fd::unread_bytes(source)? > 0 => {
                let mut packets = Packets::new(os::packets::makes_packets(sink))?;
                if packets.sink_makes_packets || packets.plain_bytes(source, 1)?.is_none() {
                    let most = packets.next_read(source)?;
                    *self = Framing::Packets(packets);
                    return Ok(Some(most));
                }
                *self = Framing::Stream;
            }
            Framing::Unknown | Framing::Stream => {}
        }
        Ok(Some(usize::MAX))
    }

    /// Writes what was last read. `None` where an ordinary write does it right.
    pub fn write(&mut self, bytes: &[u8], sink: &Endpoint) -> Option<io::Result<usize>> {
        let Framing::Packets(packets) = self else { return None };
        if packets.read_a_packet == packets.sink_makes_packets {
            return None;
        }
        match packets.write_in_the_other_mode(bytes, sink.as_fd()) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                // If there is more to it than a refusal, the ordinary write meets the same error.
                *self = Framing::Stream;
                None
            }
            result => Some(result),
        }
    }
}

#[derive(Debug)]
pub(super) struct Packets {
    /// The ends of a pipe of our own, in the mode that the sink does not have.
    reader: File,
    writer: File,
    /// What waits in it for room in the sink.
    waiting: usize,
    sink_makes_packets: bool,
    read_a_packet: bool,
}

impl Packets {
    fn new(sink_makes_packets: bool) -> io::Result<Packets> {
        let (reader, writer) = os::packets::nonblocking_pipe(!sink_makes_packets)?;
        let (reader, writer) = (reader.into(), writer.into());
        Ok(Packets { reader, writer, waiting: 0, sink_makes_packets, read_a_packet: false })
    }

    fn next_read(&mut self, source: BorrowedFd) -> io::Result<usize> {
        self.read_a_packet = self.plain_bytes(source, 1)?.is_none();
        if self.read_a_packet {
            return Ok(usize::MAX);
        }
        let mut most = PAGE;
        while most > 1 {
            match self.plain_bytes(source, most)? {
                Some(count) => return Ok(count.max(1)),
                None => most /= 2,
            }
        }
        Ok(1)
    }

    /// How many bytes `source` has, up to `most`, if all of those are plain. They stay where they are:
    /// a read of their duplicate reaches a mark behind it only if no packet ends the read first.
    fn plain_bytes(&mut self, source: BorrowedFd, most: usize) -> io::Result<Option<usize>> {
        let count = os::packets::duplicate_pieces(source, self.writer.as_fd(), most)?;
        let marks = self.writer.write(&[0]).unwrap_or(0);
        let mut scrap = vec![0; count + 1];
        let first = self.reader.read(&mut scrap)?;
        self.reader.read_exact(&mut scrap[first..count + marks])?;
        Ok((first > count).then_some(count))
    }

    fn write_in_the_other_mode(&mut self, bytes: &[u8], sink: BorrowedFd) -> io::Result<usize> {
        if self.waiting == 0 {
            self.waiting = self.writer.write(bytes)?;
        }
        let count = os::packets::move_pieces(self.reader.as_fd(), sink, self.waiting)?;
        self.waiting -= count;
        Ok(count)
    }
}
