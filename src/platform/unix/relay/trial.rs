//! Finds out whether giving pages away is faster than copying them, by timing both.
//!
//! That depends on the machine. A gift saves a copy, but each of its pages is a fresh one, which a
//! virtual machine may first have to get from its host.

use std::time::{Duration, Instant};

/// How much is timed at once.
const LAP: usize = 4 << 20;
/// Gifts need more memory, and lose by more where they lose. So they win a round only if they take
/// less than this share of the time that copies take, and they must win most rounds.
const CLEAR_LEAD: f32 = 0.85;
const WINS_NEEDED: u8 = 5;
const LOSSES_ALLOWED: u8 = 2;

/// The start of a stream's bulk data goes in rounds: a lap of gifts, and then a lap of copies. The
/// winner gets the rest of the stream.
#[derive(Debug, Default)]
pub(super) struct Trial {
    lap_began: Option<Instant>,
    moved_in_lap: usize,
    /// Known during the second lap of a round.
    time_of_gifts: Option<Duration>,
    wins: u8,
    losses: u8,
}

impl Trial {
    pub fn wants_gifts(&self) -> bool {
        self.losses <= LOSSES_ALLOWED && self.time_of_gifts.is_none()
    }

    pub fn note_moved(&mut self, count: usize, now: impl Fn() -> Instant) {
        if self.wins == WINS_NEEDED || self.losses > LOSSES_ALLOWED {
            return;
        }
        let began = *self.lap_began.get_or_insert_with(&now);
        self.moved_in_lap += count;
        if self.moved_in_lap < LAP {
            return;
        }
        let time = now() - began;
        (self.lap_began, self.moved_in_lap) = (None, 0);
        match self.time_of_gifts.take() {
            None => self.time_of_gifts = Some(time),
            Some(gifts) if gifts < time.mul_f32(CLEAR_LEAD) => self.wins += 1,
            Some(_) => self.losses += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it settles on gifts, given the milliseconds that each lap of each way would take.
    fn gifts_win(gifts: [u64; 7], copies: [u64; 7]) -> bool {
        let (mut trial, mut now) = (Trial::default(), Instant::now());
        for (gifts, copies) in gifts.into_iter().zip(copies) {
            for _ in 0..2 {
                let millis = if trial.wants_gifts() { gifts } else { copies };
                trial.note_moved(LAP / 2, || now);
                now += Duration::from_millis(millis);
                trial.note_moved(LAP / 2, || now);
            }
        }
        trial.note_moved(LAP, || unreachable!("the clock is not read once it is settled"));
        trial.wants_gifts()
    }

    #[test]
    fn the_faster_way_wins_and_copies_win_a_tie() {
        assert!(gifts_win([2; 7], [4; 7]));
        assert!(!gifts_win([4; 7], [2; 7]));
        assert!(!gifts_win([98; 7], [100; 7]));
    }

    #[test]
    fn a_cold_start_or_a_pause_of_the_stream_decides_nothing() {
        assert!(gifts_win([20, 2, 60_000, 2, 2, 2, 2], [4; 7]));
        assert!(!gifts_win([4; 7], [60_000, 2, 60_000, 2, 2, 2, 2]));
    }
}
