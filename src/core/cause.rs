//! Why a run ends: the first reason that applied, unless the owner's death explains that reason.
//!
//! A dying owner's pipes close before its exit is announced, a provider may exit because of that,
//! and a kill of the owner's process group reaches the guard first. So each of these makes us look
//! at the owner, and the cause is provisional until the answer is in.

use super::agenda::Agenda;
use super::event::Action;
use crate::model::report::Cause;
use crate::model::stop::Fate;

/// How likely something is to come from the owner's death, the least likely first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Suspicion {
    /// One look settles it.
    Slight,
    /// It is worth a second look if the first shows nothing for sure.
    HangUp,
    /// It is worth a second look even if the owner seems alive.
    GuardLost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Doubt {
    None,
    FirstLook(Suspicion),
    SecondLook,
    /// There is no doubt left: the owner is dead.
    Gone,
}

/// What follows from a look at the owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Finding {
    OwnerIsGone,
    LookAgain,
    OwnerLives,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct FirstCause {
    cause: Option<Cause>,
    doubt: Doubt,
    /// Whether the doubt is older than the cause.
    is_provisional: bool,
}

impl FirstCause {
    pub fn new(cause: Option<Cause>) -> FirstCause {
        FirstCause { cause, doubt: Doubt::None, is_provisional: false }
    }

    /// The cause, once it is final.
    pub fn get(&self) -> Option<Cause> {
        self.cause.filter(|_| !self.is_provisional)
    }

    /// Whether the run has begun to end.
    pub fn is_named(&self) -> bool {
        self.cause.is_some()
    }

    pub fn owner_is_gone(&self) -> bool {
        self.doubt == Doubt::Gone
    }

    pub fn doubts_the_owner(&self) -> bool {
        matches!(self.doubt, Doubt::FirstLook(_) | Doubt::SecondLook)
    }

    pub fn is_provisional(&self) -> bool {
        self.is_provisional
    }

    pub fn name(&mut self, cause: Cause) {
        let comes_first = match (self.cause, cause) {
            (None, _) => true,
            (Some(_), Cause::OwnerGone) => self.is_provisional,
            // The bytes that pass the limit were written before the root exited, even where they
            // are read after it.
            (Some(Cause::ProviderExited), Cause::OutputLimit) => true,
            (Some(_), _) => false,
        };
        if comes_first {
            self.cause = Some(cause);
        }
        if cause == Cause::OwnerGone {
            (self.doubt, self.is_provisional) = (Doubt::Gone, false);
        }
    }

    pub fn name_unless_the_owner_died(
        &mut self,
        cause: Cause,
        how: Suspicion,
        agenda: &mut Agenda,
    ) {
        if self.get().is_none() {
            self.suspect_owner(how, agenda);
            self.name(cause);
        }
    }

    pub fn suspect_owner(&mut self, suspicion: Suspicion, agenda: &mut Agenda) {
        self.is_provisional |= self.cause.is_none();
        match &mut self.doubt {
            Doubt::None => {
                self.doubt = Doubt::FirstLook(suspicion);
                agenda.act(Action::CheckOwner);
            }
            Doubt::FirstLook(earlier) => *earlier = suspicion.max(*earlier),
            Doubt::SecondLook | Doubt::Gone => {}
        }
    }

    pub fn note_look(&mut self, fate: Fate) -> Finding {
        match (fate, self.doubt) {
            (Fate::Gone, _) | (_, Doubt::Gone) => Finding::OwnerIsGone,
            (Fate::Unsure, Doubt::FirstLook(Suspicion::HangUp))
            | (_, Doubt::FirstLook(Suspicion::GuardLost)) => {
                self.doubt = Doubt::SecondLook;
                Finding::LookAgain
            }
            (Fate::Alive | Fate::Unsure, _) => {
                (self.doubt, self.is_provisional) = (Doubt::None, false);
                Finding::OwnerLives
            }
        }
    }
}
