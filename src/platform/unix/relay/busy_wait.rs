//! Keeps the loop awake between the messages of a rapid exchange.
//!
//! Waking a sleeping processor can take ten times as long as relaying a message, above all in a
//! virtual machine. So while requests and answers follow each other within microseconds, the loop
//! polls for the next one for a moment before it sleeps.

use std::time::{Duration, Instant};

/// The longest that it polls for one message.
const WINDOW: Duration = Duration::from_micros(100);
/// A message that comes this soon while the loop sleeps may come within the window if it does not.
const RAPID: Duration = Duration::from_micros(200);
/// So many rapid messages in a row start the polling.
const FEWEST_NEEDED: u32 = 16;
/// Polling that fails costs a window, or on a busy machine our turn on the processor. So each
/// failure doubles the messages that the next try needs, up to so many.
const MOST_NEEDED: u32 = 1 << 14;
/// Polling that has caught so many messages has repaid the failure that ends it.
const SUCCESS: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Direction {
    In,
    Out,
}

#[derive(Debug)]
pub(crate) struct BusyWait {
    /// The latest change of direction.
    last: Option<(Direction, Instant)>,
    rapid_messages: u32,
    needed: u32,
}

impl Default for BusyWait {
    fn default() -> BusyWait {
        BusyWait { last: None, rapid_messages: 0, needed: FEWEST_NEEDED }
    }
}

impl BusyWait {
    pub fn is_on(&self) -> bool {
        self.rapid_messages >= self.needed
    }

    /// Only an answer counts as a message, so a stream in one direction never keeps the loop awake.
    pub fn note_turn(&mut self, passed: Option<Direction>, now: impl FnOnce() -> Instant) {
        let answer = passed.filter(|&new| self.last.is_none_or(|(old, _)| old != new));
        if answer.is_none() && !self.is_on() {
            return;
        }
        let (now, limit) = (now(), if self.is_on() { WINDOW } else { RAPID });
        if self.last.is_none_or(|(_, then)| now - then > limit) {
            self.start_again();
        } else if answer.is_some() {
            self.rapid_messages = self.rapid_messages.saturating_add(1);
        }
        self.last = answer.map(|direction| (direction, now)).or(self.last);
    }

    fn start_again(&mut self) {
        match std::mem::take(&mut self.rapid_messages).checked_sub(self.needed) {
            Some(SUCCESS..) => self.needed = FEWEST_NEEDED,
            Some(_) => self.needed = (2 * self.needed).min(MOST_NEEDED),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Direction::{In, Out};
    use super::*;

    struct Clocked(BusyWait, Instant);

    impl Clocked {
        fn new() -> Clocked {
            Clocked(BusyWait::default(), Instant::now())
        }

        /// Returns whether it then polls.
        fn turn(&mut self, micros: u64, passed: Option<Direction>) -> bool {
            self.1 += Duration::from_micros(micros);
            self.0.note_turn(passed, || self.1);
            self.0.is_on()
        }

        /// Returns after how many of these round trips it polled.
        fn converse(&mut self, trips: usize, micros: u64) -> usize {
            (0..trips)
                .filter(|_| self.turn(micros, Some(In)) | self.turn(micros, Some(Out)))
                .count()
        }
    }

    #[test]
    fn it_polls_during_a_rapid_exchange_and_one_window_longer() {
        let mut wait = Clocked::new();
        assert_eq!(wait.converse(100, 50), 92);
        assert!(wait.turn(90, None));
        assert!(!wait.turn(20, None));
    }

    #[test]
    fn a_slow_exchange_and_a_stream_in_one_direction_are_not_polled_for() {
        let mut wait = Clocked::new();
        assert_eq!(wait.converse(100, 300), 0);
        assert!((0..100).all(|_| !wait.turn(10, Some(Out))));
        assert!(wait.converse(100, 50) > 0);
        assert_eq!((0..100).filter(|_| wait.turn(10, Some(Out))).count(), 10);
    }

    #[test]
    fn polling_that_fails_is_tried_ever_more_rarely_until_it_succeeds() {
        let mut wait = Clocked::new();
        assert!((10..20).contains(&wait.converse(50_000, 150)));
        assert!(wait.converse(10_000, 50) > 0);
        assert!(!wait.turn(1000, None));
        assert!(wait.converse(10, 50) > 0);
    }
}
