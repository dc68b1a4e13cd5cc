//! Those who hear a run's news and may ask things of it: its host, and `orphanless stop`.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::time::Instant;

use mio::unix::SourceFd;
use mio::{Interest, Registry};

use super::token;
use super::write_queue::WriteQueue;
use crate::platform::unix::sys::endpoint::Wake;
use crate::platform::unix::sys::fd::Kind;
use crate::platform::unix::sys::{os, process, uninterrupted};
use crate::protocol::message::{Decoder, Message, REQUEST_LIMIT, Request, to_line};

/// Each takes a descriptor. A `stop` that is turned away falls back on SIGTERM.
const MOST_PEERS: usize = 64;
/// A peer that talks without end must not keep the loop from its deadlines.
const READS_A_TURN: usize = 8;

#[derive(Debug)]
struct Peer {
    queue: WriteQueue,
    decoder: Decoder,
    is_host: bool,
}

#[derive(Debug, Default)]
pub(super) struct Peers {
    connected: Vec<Peer>,
    listener: Option<UnixListener>,
    /// The last news of a stop, for a peer that comes in the middle of it.
    stopping: Vec<u8>,
}

/// What the peers have sent.
#[derive(Debug, Default)]
pub(super) struct Incoming {
    pub requests: Vec<Request>,
    /// Whether to come back without waiting for another event.
    pub more: bool,
    pub host_left: bool,
}

impl Peers {
    pub fn add(&mut self, socket: OwnedFd, is_host: bool) {
        let mut queue = WriteQueue::new(socket, Kind::Socket);
        queue.push(&self.stopping);
        self.connected.push(Peer { queue, decoder: Decoder::new(REQUEST_LIMIT), is_host });
    }

    pub fn listen(&mut self, listener: UnixListener, registry: &Registry) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        registry.register(
            &mut SourceFd(&listener.as_raw_fd()),
            token::LISTENER,
            Interest::READABLE,
        )?;
        self.listener = Some(listener);
        Ok(())
    }

    /// Returns whether more may be waiting.
    fn accept(&mut self) -> bool {
        for _ in 0..MOST_PEERS {
            let Some(listener) = &self.listener else { return false };
            let Ok((socket, _)) = uninterrupted(|| listener.accept()) else { return false };
            let is_own_user = os::peer_user(&socket).is_ok_and(|user| user == process::own_user());
            if is_own_user && self.connected.len() < MOST_PEERS {
                self.add(socket.into(), false);
            }
        }
        true
    }

    pub fn hear(&mut self, registry: &Registry) -> Incoming {
        let mut incoming = Incoming { more: self.accept(), ..Incoming::default() };
        self.connected.retain_mut(|peer| {
            let is_open = peer.hear(&mut incoming);
            if !is_open {
                incoming.host_left |= peer.is_host;
                peer.queue.endpoint.deregister(registry);
            }
            is_open
        });
        incoming
    }

    pub fn tell(&mut self, news: &Message) {
        let is_stopping = matches!(news, Message::Stopping { .. });
        if self.connected.is_empty() && !is_stopping {
            return;
        }
        let line = to_line(news);
        for Peer { queue, is_host, .. } in &mut self.connected {
            match news {
                Message::Tail { .. } if !*is_host => {}
                Message::Tail { .. } | Message::Ready(_) | Message::Registered => queue.push(&line),
                // There is a fixed number of each of the others, and none may be lost.
                _ => queue.push_last_word(&line),
            }
        }
        if is_stopping {
            self.stopping = line;
        }
    }

    /// Before the last word, so that a peer that has connected just now still gets it.
    pub fn stop_listening(&mut self) {
        self.accept();
        self.listener = None;
    }

    pub fn tend(&mut self, registry: &Registry) -> io::Result<()> {
        self.connected.iter_mut().try_for_each(|Peer { queue, .. }| {
            queue.flush();
            let wake = if queue.is_waiting() { Wake::Either } else { Wake::Readable };
            queue.endpoint.wake_on(registry, token::PEER, wake)
        })
    }

    pub fn flush_until(&mut self, deadline: Instant) {
        self.connected.iter_mut().for_each(|peer| peer.queue.flush_until(deadline));
    }
}

impl Peer {
    /// Returns whether it is still connected.
    fn hear(&mut self, incoming: &mut Incoming) -> bool {
        let mut buffer = [0; 512];
        for _ in 0..READS_A_TURN {
            match self.queue.endpoint.read(&mut buffer) {
                Ok(0) => return false,
                Ok(count) => {
                    incoming.requests.extend(self.decoder.feed::<Request>(&buffer[..count]))
                }
                Err(error) => return error.kind() != io::ErrorKind::ConnectionReset,
            }
        }
        incoming.more = true;
        true
    }
}
