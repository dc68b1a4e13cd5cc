//! Those who hear a run's news and may ask things of it: its host, and `orphanless stop`.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::time::Instant;

use mio::unix::SourceFd;
use mio::{Interest, Registry};

use super::outbox::Outbox;
use super::token;
use crate::model::event::{Decoder, News, REQUEST_LIMIT, Request, to_line};
use crate::sys::endpoint::Wake;
use crate::sys::fd::Kind;
use crate::sys::{os, process, uninterrupted};

/// Each takes a descriptor. A `stop` that is turned away falls back on SIGTERM.
const MOST_PEERS: usize = 64;
/// A peer that talks without end must not keep the loop from its deadlines.
const READS_A_TURN: usize = 8;

#[derive(Debug)]
struct Peer {
    outbox: Outbox,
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
pub(super) struct Heard {
    pub requests: Vec<Request>,
    /// Whether to come back without waiting for another event.
    pub more: bool,
    pub host_left: bool,
}

impl Peers {
    pub fn add(&mut self, socket: OwnedFd, is_host: bool) {
        let mut outbox = Outbox::new(socket, Kind::Socket);
        outbox.push(&self.stopping);
        self.connected.push(Peer { outbox, decoder: Decoder::new(REQUEST_LIMIT), is_host });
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

    pub fn hear(&mut self, registry: &Registry) -> Heard {
        let mut heard = Heard { more: self.accept(), ..Heard::default() };
        self.connected.retain_mut(|peer| {
            let is_open = peer.hear(&mut heard);
            if !is_open {
                heard.host_left |= peer.is_host;
                peer.outbox.endpoint.deregister(registry);
            }
            is_open
        });
        heard
    }

    pub fn tell(&mut self, news: &News) {
        let is_stopping = matches!(news, News::Stopping { .. });
        if self.connected.is_empty() && !is_stopping {
            return;
        }
        let line = to_line(news);
        for Peer { outbox, is_host, .. } in &mut self.connected {
            match news {
                News::Tail { .. } if !*is_host => {}
                News::Tail { .. } | News::Ready(_) | News::Registered => outbox.push(&line),
                // There is a fixed number of each of the others, and none may be lost.
                _ => outbox.push_last_word(&line),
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
        self.connected.iter_mut().try_for_each(|Peer { outbox, .. }| {
            outbox.flush();
            let wake = if outbox.is_waiting() { Wake::Either } else { Wake::Readable };
            outbox.endpoint.wake_on(registry, token::PEER, wake)
        })
    }

    pub fn flush_until(&mut self, deadline: Instant) {
        self.connected.iter_mut().for_each(|peer| peer.outbox.flush_until(deadline));
    }
}

impl Peer {
    /// Returns whether it is still connected.
    fn hear(&mut self, heard: &mut Heard) -> bool {
        let mut buffer = [0; 512];
        for _ in 0..READS_A_TURN {
            match self.outbox.endpoint.read(&mut buffer) {
                Ok(0) => return false,
                Ok(count) => heard.requests.extend(self.decoder.feed::<Request>(&buffer[..count])),
                Err(error) => return error.kind() != io::ErrorKind::ConnectionReset,
            }
        }
        heard.more = true;
        true
    }
}
