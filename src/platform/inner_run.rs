//! A run inside this one. It is asked to stop through its own supervisor and by nothing else, so
//! that its graces, its stop hook and its report hold. Each system finds such runs in its own way.

use std::time::Duration;

use super::contract::channel::Channel as _;
use super::contract::processes::Processes as _;
use super::{Channel, Processes};
use crate::model::identity::Identity;
use crate::model::stop::Moment;
use crate::protocol::message::{Decoder, MESSAGE_LIMIT, Message, Request, to_line};

/// Extra time for an inner supervisor, beyond its stop time, to be scheduled and to write its
/// report.
const SLACK: Duration = Duration::from_millis(300);
/// How long an inner supervisor is waited for until it has told us its real stop time.
const FIRST_WORD: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct InnerRun {
    /// Whoever answers on `line`: its supervisor, or the guard once that has taken over.
    pub listener: Identity,
    pub guard: Option<Identity>,
    line: Channel,
    decoder: Decoder,
    stop_time: Duration,
    asked_at: Option<Moment>,
    /// The later deadline that the inner supervisor has announced, because its tree is still
    /// working, it waits for inner runs of its own, or it removes a large folder.
    postponed_until: Moment,
}

impl InnerRun {
    pub fn new(listener: Identity, guard: Option<Identity>, line: Channel) -> InnerRun {
        InnerRun {
            listener,
            guard,
            line,
            decoder: Decoder::new(MESSAGE_LIMIT),
            stop_time: FIRST_WORD,
            asked_at: None,
            postponed_until: Moment::ZERO,
        }
    }

    pub fn processes(&self) -> impl Iterator<Item = Identity> + use<> {
        [self.listener].into_iter().chain(self.guard)
    }

    pub fn is_over(&self) -> bool {
        self.processes().all(Processes::is_gone)
    }

    /// Notes that the run has been asked to stop at `now`. Returns false if it was asked before.
    pub fn begin_wait(&mut self, now: Moment) -> bool {
        let is_first = self.asked_at.is_none();
        self.asked_at.get_or_insert(now);
        is_first
    }

    /// Returns whether the request has gone out.
    pub fn close(&mut self) -> bool {
        self.line.write(&to_line(&Request::Close)).is_ok()
    }

    /// When it will have used up its time, if it has been asked and still runs.
    pub fn until(&mut self, now: Moment) -> Option<Moment> {
        let asked_at = self.asked_at.filter(|_| !self.is_over())?;
        // Only one read in each round, so that a peer which never stops sending cannot hold up the
        // loop.
        let mut buffer = [0; 4096];
        let count = self.line.read(&mut buffer).unwrap_or(0);
        for message in self.decoder.feed(&buffer[..count]) {
            match message {
                Message::StopTime(time) => self.stop_time = time,
                Message::Postponed(by) | Message::Removing(by) => {
                    self.postponed_until = now.saturating_add(by)
                }
                _ => {}
            }
        }
        let end = asked_at.saturating_add(self.stop_time).max(self.postponed_until);
        Some(end.saturating_add(SLACK))
    }
}
