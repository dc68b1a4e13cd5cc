//! Those who hear a run's news and may ask things of it: its host or controller,
//! `orphanless stop`, and the supervisor of a run that this one is inside.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use super::write_queue::{BACKLOG, WriteQueue};
use crate::model::plan::Bytes;
use crate::model::policy::Policy;
use crate::model::share::{MOST_SHARES, Share};
use crate::platform::contract::channel::Interest;
use crate::platform::poller::Source;
use crate::platform::prelude::*;
use crate::platform::{Channel, Listener, Poller};
use crate::protocol::control::{self, Answer, Ticket};
use crate::protocol::message::{
    Decoder, Message, REQUEST_LIMIT, Request, RunProcesses, event_line, to_line,
};
use crate::protocol::proxy::{NEWS_LIMIT, ProxyNews};

/// Each peer takes a descriptor. A `stop` that is turned away falls back on SIGTERM.
const MOST_PEERS: usize = 64;
const ACCEPTS_A_TURN: usize = 64;
/// A peer that talks without end must not keep the loop from its deadlines.
const READS_A_TURN: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PeerKind {
    /// The program that has started the run through the library.
    Host,
    /// The holder of the control channel. Its lines carry the time since `epoch`.
    Controller { epoch: Instant },
    /// One that has connected by the run's name.
    Caller,
}

#[derive(Debug)]
struct Peer {
    queue: WriteQueue,
    decoder: Decoder,
    kind: PeerKind,
    /// The share that this peer has last asked for.
    share: Option<Share>,
}

#[derive(Debug, Default)]
pub(super) struct Peers {
    connected: Vec<Peer>,
    listener: Option<Listener>,
    stop_time: Duration,
    /// The last news of a stop, for a peer that comes in the middle of it.
    stopping: Vec<u8>,
    postponed_until: Option<Instant>,
    tails_asked: u64,
    /// In a shared run the limit on peers is higher, so that each share can have one.
    is_shared: bool,
}

/// What the peers have sent.
#[derive(Debug, Default)]
pub(super) struct Incoming {
    pub requests: Vec<Request>,
    pub from_proxy: Vec<ProxyNews>,
    pub host_left: bool,
}

impl Peers {
    pub fn add(&mut self, channel: Channel, kind: PeerKind) {
        let mut queue = WriteQueue::for_connection(channel);
        if kind == PeerKind::Caller {
            let left = |until: Instant| until.saturating_duration_since(Instant::now());
            let postponed = self.postponed_until.map(left).map(Message::Postponed);
            let news = [Message::StopTime(self.stop_time)].into_iter().chain(postponed);
            queue.push(&news.flat_map(|news| to_line(&news)).collect::<Vec<u8>>());
        }
        queue.push(&self.stopping);
        let limit = if kind == PeerKind::Caller { NEWS_LIMIT } else { REQUEST_LIMIT };
        self.connected.push(Peer { queue, decoder: Decoder::new(limit), kind, share: None });
    }

    /// Marks the run as shared. The only peer so far is its host, the joiner that asked for
    /// `first`.
    pub fn share_with_host(&mut self, first: Share) {
        self.is_shared = true;
        self.connected.iter_mut().for_each(|host| host.share = Some(first));
    }

    /// Sends `news` to the peers that have asked for `share`, or with `None` to all that have asked
    /// for one.
    pub fn tell_sharers(&mut self, share: Option<Share>, news: &Message) {
        let is_meant =
            |peer: &&mut Peer| peer.share.is_some_and(|its| share.is_none_or(|it| it == its));
        self.connected
            .iter_mut()
            .filter(is_meant)
            .for_each(|peer| peer.queue.push_within(BACKLOG, &to_line(news)));
    }

    pub fn is_listening(&self) -> bool {
        self.listener.is_some()
    }

    pub fn is_controlled(&self) -> bool {
        self.connected.iter().any(Peer::is_controller)
    }

    /// Sends a line of the report.
    pub fn tell_controller(&mut self, line: &[u8]) {
        let controllers = self.connected.iter_mut().filter(|peer| peer.is_controller());
        controllers.for_each(|controller| controller.queue.push(line));
    }

    /// Sends an event that the report does not have. Unlike an answer, it is never dropped.
    pub fn tell_only_controller(&mut self, event: &Answer) {
        for Peer { queue, kind, .. } in &mut self.connected {
            if let PeerKind::Controller { epoch } = kind {
                queue.push(&event_line(event, epoch.elapsed()));
            }
        }
    }

    pub fn give_ticket(&mut self, processes: &RunProcesses, policy: Policy, state: &Path) {
        if self.is_controlled() {
            let ticket =
                Ticket { processes: processes.clone(), policy, state_dir: Bytes::of(state) };
            self.tell_only_controller(&Answer::Ticket { text: &ticket.to_text() });
        }
    }

    /// Tells the controller why no run begins.
    pub fn refuse(&mut self, option: Option<&str>, error: &str) {
        self.connected.iter_mut().for_each(|peer| peer.answer(&Answer::Refused { option, error }));
    }

    pub fn host(&self) -> Option<&Channel> {
        self.connected
            .iter()
            .find(|peer| peer.kind != PeerKind::Caller)
            .map(|host| &host.queue.channel)
    }

    pub fn listen(&mut self, state: &Path, name: &str, stop_time: Duration, poller: &Poller) {
        let without = |error: &io::Error| log::warn!("there is no control socket: {error}");
        self.listener = Listener::listen(state, name, poller).inspect_err(without).ok();
        self.stop_time = stop_time;
    }

    /// Returns whether more may be waiting.
    fn accept(&mut self) -> bool {
        let most = MOST_PEERS + if self.is_shared { MOST_SHARES } else { 0 };
        for _ in 0..ACCEPTS_A_TURN {
            let Some(Ok(peer)) = self.listener.as_mut().map(Listener::accept) else { return false };
            if let Some(peer) = peer.filter(|_| self.connected.len() < most) {
                self.add(peer, PeerKind::Caller);
            }
        }
        true
    }

    pub fn hear(&mut self, poller: &Poller) -> Incoming {
        if self.accept() {
            poller.again(Source::Peers);
        }
        let mut incoming = Incoming::default();
        self.connected.retain_mut(|peer| {
            let is_open = peer.hear(&mut incoming, poller);
            if !is_open {
                incoming.host_left |= peer.kind != PeerKind::Caller;
                let _cannot_fail = peer.wake_for(Interest::Nothing, poller);
            }
            is_open
        });
        incoming
    }

    pub fn tell(&mut self, news: &Message) {
        match news {
            Message::Stopping { .. } => self.stopping = to_line(news),
            Message::Postponed(by) => self.postponed_until = Instant::now().checked_add(*by),
            _ => {}
        }
        if self.connected.iter().all(Peer::is_controller) {
            return;
        }
        let line = to_line(news);
        for Peer { queue, kind, .. } in self.connected.iter_mut().filter(|it| !it.is_controller()) {
            match news {
                Message::Tail { .. } if *kind != PeerKind::Host => {}
                Message::Tail { .. }
                | Message::Ready(_)
                | Message::Registered
                | Message::Postponed(_)
                | Message::Removing(_) => queue.push_within(BACKLOG, &line),
                // A run sends only a fixed number of the other messages, so they need no limit, and
                // none may be lost.
                _ => queue.push(&line),
            }
        }
    }

    /// Sends the end of stderr, if that is kept.
    pub fn tell_tail(&mut self, tail: Option<Vec<u8>>, was_asked: bool) {
        self.tails_asked += u64::from(was_asked);
        if self.is_controlled() && (was_asked || tail.is_some()) {
            let text = tail.as_deref().map(String::from_utf8_lossy);
            let answer = Answer::StderrTail { text: text.as_deref() };
            self.connected.iter_mut().for_each(|peer| peer.answer(&answer));
        }
        // A host starts out with an empty tail, and is not woken just to be told that.
        if let Some(tail) = tail.filter(|tail| was_asked || !tail.is_empty()) {
            self.tell(&Message::Tail { asked: self.tails_asked, bytes: Bytes(tail) });
        }
    }

    /// For work outside the loop. Those who have connected meanwhile are told too.
    pub fn tell_of_removal(&mut self, patience: Duration) {
        self.accept();
        self.tell(&Message::Removing(patience));
    }

    /// Accepts the waiting peers and closes the socket. Call it before `finished` is sent, so that
    /// a peer that has only just connected still gets that.
    pub fn stop_listening(&mut self) {
        self.accept();
        self.listener = None;
    }

    pub fn tend(&mut self, poller: &Poller) -> io::Result<()> {
        self.connected.iter_mut().try_for_each(|peer| {
            peer.queue.flush();
            let interest = if peer.queue.is_waiting() { Interest::Both } else { Interest::Read };
            peer.wake_for(interest, poller)
        })
    }

    pub fn flush_until(&mut self, deadline: Instant) {
        self.connected.iter_mut().for_each(|peer| peer.queue.flush_until(deadline));
    }
}

impl Peer {
    fn is_controller(&self) -> bool {
        matches!(self.kind, PeerKind::Controller { .. })
    }

    /// Only a controller gets answers. One that asks without reading loses answers, but never
    /// events.
    fn answer(&mut self, answer: &Answer) {
        if let PeerKind::Controller { epoch } = self.kind {
            self.queue.push_within(BACKLOG, &event_line(answer, epoch.elapsed()));
        }
    }

    fn hear_controller(&mut self, bytes: &[u8], incoming: &mut Incoming) {
        for line in self.decoder.lines(bytes) {
            match control::read_request(line.as_deref()) {
                Ok(request) => incoming.requests.push(request),
                Err(error) => self.answer(&Answer::Refused { option: None, error: &error }),
            }
        }
    }

    fn wake_for(&mut self, interest: Interest, poller: &Poller) -> io::Result<()> {
        self.queue.channel.wake_for(interest, Source::Peers, poller)
    }

    /// Returns whether it is still connected.
    fn hear(&mut self, incoming: &mut Incoming, poller: &Poller) -> bool {
        let mut buffer = [0; 512];
        for _ in 0..READS_A_TURN {
            match self.queue.channel.read(&mut buffer) {
                Ok(0) => return false,
                Ok(count) if self.is_controller() => {
                    self.hear_controller(&buffer[..count], incoming)
                }
                Ok(count) => {
                    for line in self.decoder.lines(&buffer[..count]).into_iter().flatten() {
                        let request = serde_json::from_slice::<Request>(&line).ok();
                        if let Some(Request::Join(share)) = request {
                            self.share = Some(share);
                        }
                        incoming.requests.extend(request);
                        incoming.from_proxy.extend(serde_json::from_slice::<ProxyNews>(&line));
                    }
                }
                // The bytes are still there, and no further event will say so.
                Err(error) if error.kind() == io::ErrorKind::OutOfMemory => break,
                Err(_) => return true,
            }
        }
        poller.again(Source::Peers);
        true
    }
}
