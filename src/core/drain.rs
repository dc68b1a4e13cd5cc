//! The wait for the reader of what a tree has written, once that tree is gone.
//!
//! It has no end of its own, as a bare pipe has none. Only a request to stop, a limit or the
//! owner's death cuts it off, at the drain timeout.

use std::time::Duration;

use super::agenda::Agenda;
use super::wheel::Timer;
use crate::model::stop::Moment;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Phase {
    NotYet,
    Draining,
    Done,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Drain {
    timeout: Duration,
    phase: Phase,
    is_hurried: bool,
    cut_off: Option<Moment>,
}

impl Drain {
    pub fn new(timeout: Duration) -> Drain {
        Drain { timeout, phase: Phase::NotYet, is_hurried: false, cut_off: None }
    }

    pub fn is_under_way(&self) -> bool {
        self.phase == Phase::Draining
    }

    pub fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }

    pub fn has_a_cut_off(&self) -> bool {
        self.cut_off.is_some()
    }

    pub fn time_left(&self, now: Moment) -> Duration {
        self.cut_off.map_or(self.timeout, |at| at.saturating_sub(now))
    }

    pub fn begin(&mut self, agenda: &mut Agenda, now: Moment) {
        self.phase = Phase::Draining;
        if self.is_hurried {
            self.hurry(agenda, now);
        }
    }

    pub fn hurry(&mut self, agenda: &mut Agenda, now: Moment) {
        self.is_hurried = true;
        if self.phase != Phase::NotYet && self.cut_off.is_none() {
            self.cut_off = Some(now.saturating_add(self.timeout));
            agenda.timers.set(Timer::Drain, self.cut_off.filter(|_| self.is_under_way()));
        }
    }

    /// All is delivered, or the time is up.
    pub fn end(&mut self, agenda: &mut Agenda) {
        if self.is_under_way() {
            self.phase = Phase::Done;
            agenda.cancel([Timer::Drain]);
        }
    }
}

#[cfg(test)]
mod tests;
