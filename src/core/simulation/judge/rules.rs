//! The two kinds of rule: what may be done now, and what has to be done by some time.

use std::time::Duration;

use crate::model::stop::Moment;

/// The error is the rule that has been broken.
pub type Ruling = Result<(), &'static str>;

pub fn rule(holds: bool, text: &'static str) -> Ruling {
    if holds { Ok(()) } else { Err(text) }
}

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Holds the deadline that a run gives its loop against all that the run still has to do.
pub struct Duties {
    pub now: Moment,
    pub deadline: Option<Moment>,
    pub has_any: bool,
}

impl Duties {
    pub fn by(&mut self, due: Option<Moment>, text: &'static str) -> Ruling {
        let Some(due) = due else { return Ok(()) };
        self.has_any = true;
        // Deadlines are rounded up to a millisecond, and end after half a billion years.
        let is_in_time = |at: Moment| at < due.max(self.now).saturating_add(ms(1));
        rule(self.deadline.is_some_and(is_in_time), text)
    }
}
