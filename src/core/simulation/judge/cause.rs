//! The cause is the first that applied, and an owner's death is `owner-gone` though its pipes close
//! first.

use super::rules::{Duties, Ruling, ms, rule};
use crate::model::report::Cause;
use crate::model::stop::{Fate, Moment};

/// Something that an owner's death would explain.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Sign {
    Exit,
    HangUp,
    GuardLost,
}

#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Causes {
    pub first: Option<Cause>,
    /// Whether the owner's death could still turn out to have come before `first`.
    pub is_open: bool,
    pub owner_is_gone: bool,
    /// Whether a look at the owner has been asked for, and is not answered yet.
    pub is_looking: bool,
    unchecked: Option<Sign>,
    second_look_at: Option<Moment>,
}

impl Causes {
    pub fn settled(&self) -> Option<Cause> {
        if self.is_open { None } else { self.first }
    }

    pub fn is_in_doubt(&self) -> bool {
        self.unchecked.is_some() || self.second_look_at.is_some()
    }

    pub fn owes_a_look(&self) -> bool {
        self.unchecked.is_some() && !self.is_looking
    }

    pub fn apply(&mut self, cause: Cause) {
        let was_written_first =
            (self.first, cause) == (Some(Cause::ProviderExited), Cause::OutputLimit);
        if self.first.is_none() || was_written_first {
            self.first = Some(cause);
        }
    }

    pub fn note_sign(&mut self, sign: Sign) {
        self.is_open |= self.first.is_none();
        if !self.owner_is_gone && !self.is_in_doubt() {
            self.unchecked = Some(sign);
        }
    }

    /// For a cause that is itself a sign.
    pub fn apply_unless_explained(&mut self, cause: Cause, sign: Sign) {
        if self.settled().is_none() {
            self.note_sign(sign);
            self.apply(cause);
        }
    }

    pub fn note_death(&mut self) {
        let first = self.settled().or(Some(Cause::OwnerGone));
        *self = Causes { first, owner_is_gone: true, ..Causes::default() };
    }

    /// A look that has not shown a death.
    pub fn note_look(&mut self, fate: Fate, now: Moment) -> Ruling {
        rule(self.second_look_at <= Some(now), "a dying owner has 50 ms to show it")?;
        let needs_another = match self.unchecked.take() {
            Some(Sign::GuardLost) => true,
            Some(Sign::HangUp) => fate == Fate::Unsure,
            Some(Sign::Exit) | None => false,
        };
        self.second_look_at = needs_another.then(|| now + ms(50));
        self.is_open &= needs_another;
        self.is_looking = false;
        Ok(())
    }

    /// A guard knows only what was settled.
    pub fn take_over(&mut self) {
        *self = Causes { first: self.settled(), ..Causes::default() };
        self.note_sign(Sign::Exit);
    }

    pub fn inspect(&self, said: Option<Cause>, duties: &mut Duties) -> Ruling {
        rule(self.unchecked.is_none(), "what the owner's death would explain is checked")?;
        rule(said == self.settled(), "the cause is the first that applied")?;
        duties.by(self.second_look_at, "a doubt is settled after 50 ms")
    }
}
