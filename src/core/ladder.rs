//! The kill ladder, from the first reason to stop to the last word of the report.

use super::Moment;
use crate::model::policy::{Close, Lifetime, Policy};
use crate::model::report::{Cause, Step};

/// Something that happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    /// The owner's end of stdin closed.
    StdinEnded,
    /// A close, as the policy has it: asked for, or on behalf of a dead owner or lost partner.
    Close(Cause),
    /// A stop from SIGTERM.
    Terminate(Cause),
    /// A stop from SIGKILL.
    Kill(Cause),
    /// The root is gone, and the rest of the tree is not known to be.
    RootExited,
    /// Nothing is left of the tree that could be waited for.
    TreeGone,
    /// The stop hook and all that it started have ended, or have been given up on.
    HookOver,
    /// All that the tree wrote has been delivered.
    Drained,
    /// [`Ladder::deadline`] may have passed.
    Tick,
}

/// Something to do, at once and in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Climb(Step),
    /// The tree is gone, or the wait for that is over. Take the verdict, start the stop hook if
    /// there is one, and deliver what is left of the output.
    Conclude,
    /// Say the last word and exit.
    Finish,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Phase {
    Running,
    Stopping {
        step: Step,
        until: Moment,
    },
    /// `draining` ends at `cut_off`, which stays `None` for as long as nobody is in a hurry.
    Concluded {
        hook: bool,
        draining: bool,
        cut_off: Option<Moment>,
    },
    Finished,
}

#[derive(Clone, Debug)]
pub(crate) struct Ladder {
    policy: Policy,
    phase: Phase,
    cause: Option<Cause>,
    /// Whether anything was asked that does not wait for a slow reader.
    hurried: bool,
}

impl Ladder {
    pub fn new(policy: Policy) -> Ladder {
        Ladder { policy, phase: Phase::Running, cause: None, hurried: false }
    }

    /// The ladder of a guard that takes over: it goes on from where the supervisor was.
    pub fn resume(policy: Policy, cause: Option<Cause>, rung: Option<(Step, Moment)>) -> Ladder {
        let phase = rung.map_or(Phase::Running, |(step, until)| Phase::Stopping { step, until });
        Ladder { phase, cause, ..Ladder::new(policy) }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn cause(&self) -> Option<Cause> {
        self.cause
    }

    pub fn awaits_hook(&self) -> bool {
        matches!(self.phase, Phase::Concluded { hook: true, .. })
    }

    /// When [`Input::Tick`] is next needed.
    pub fn deadline(&self) -> Option<Moment> {
        match self.phase {
            Phase::Stopping { until, .. } => Some(until),
            Phase::Concluded { draining: true, cut_off, .. } => cut_off,
            Phase::Running | Phase::Concluded { .. } | Phase::Finished => None,
        }
    }

    /// Decides one input. There is at most one action, and `Tick` is asked again for the next.
    pub fn handle(&mut self, input: Input, now: Moment) -> Option<Action> {
        if self.phase == Phase::Finished {
            return None;
        }
        match input {
            Input::StdinEnded if self.policy.lifetime == Lifetime::Session => {
                self.cause.get_or_insert(Cause::StdinEnd);
                self.climb_to(Step::StdinEnd, now)
            }
            Input::StdinEnded => None,
            Input::Close(cause) => self.stop(cause, self.first_step_of_a_close(), now),
            Input::Terminate(cause) => self.stop(cause, Step::Sigterm, now),
            Input::Kill(cause) => self.stop(cause, Step::Sigkill, now),
            Input::RootExited => {
                self.cause.get_or_insert(Cause::ProviderExited);
                match self.policy.lifetime {
                    Lifetime::OneShot => self.climb_to(Step::Sigkill, now),
                    Lifetime::Command | Lifetime::Session => self.climb_to(Step::Sigterm, now),
                }
            }
            Input::TreeGone => {
                self.cause.get_or_insert(Cause::ProviderExited);
                self.conclude(now)
            }
            Input::HookOver => self.wind_down(|hook, _| *hook = false),
            Input::Drained => self.wind_down(|_, draining| *draining = false),
            Input::Tick => self.tick(now),
        }
    }

    fn first_step_of_a_close(&self) -> Step {
        match (self.policy.lifetime, self.policy.close) {
            (Lifetime::Session, Close::StdinEnd) => Step::StdinEnd,
            (Lifetime::Session, Close::StdinEndAndSigterm)
            | (Lifetime::Command | Lifetime::OneShot, _) => Step::Sigterm,
        }
    }

    fn stop(&mut self, cause: Cause, step: Step, now: Moment) -> Option<Action> {
        // The bytes that pass the limit were written before the root exited, even where they are
        // read after it.
        let came_first = cause == Cause::OutputLimit && self.cause == Some(Cause::ProviderExited);
        if self.cause.is_none() || came_first {
            self.cause = Some(cause);
        }
        self.hurried = true;
        if let Phase::Concluded { cut_off, .. } = &mut self.phase {
            cut_off.get_or_insert(now.saturating_add(self.policy.drain_timeout));
        }
        self.climb_to(step, now)
    }

    /// Only ever moves up, so no rung comes twice and no deadline restarts.
    fn climb_to(&mut self, step: Step, now: Moment) -> Option<Action> {
        match self.phase {
            Phase::Running => {}
            Phase::Stopping { step: current, .. } if (current as u8) < step as u8 => {}
            Phase::Stopping { .. } | Phase::Concluded { .. } | Phase::Finished => return None,
        }
        let wait = match step {
            Step::StdinEnd => self.policy.stdin_grace,
            Step::Sigterm => self.policy.term_grace,
            Step::Sigkill => self.policy.reap_timeout,
        };
        self.phase = Phase::Stopping { step, until: now.saturating_add(wait) };
        Some(Action::Climb(step))
    }

    fn tick(&mut self, now: Moment) -> Option<Action> {
        self.deadline().filter(|&deadline| deadline <= now)?;
        match self.phase {
            Phase::Stopping { step: Step::StdinEnd, .. } => self.climb_to(Step::Sigterm, now),
            Phase::Stopping { step: Step::Sigterm, .. } => self.climb_to(Step::Sigkill, now),
            Phase::Stopping { step: Step::Sigkill, .. } => self.conclude(now),
            Phase::Concluded { .. } => self.wind_down(|_, draining| *draining = false),
            Phase::Running | Phase::Finished => None,
        }
    }

    fn conclude(&mut self, now: Moment) -> Option<Action> {
        match self.phase {
            Phase::Running | Phase::Stopping { .. } => {
                let cut_off = self.hurried.then(|| now.saturating_add(self.policy.drain_timeout));
                self.phase =
                    Phase::Concluded { hook: self.policy.has_hook, draining: true, cut_off };
                Some(Action::Conclude)
            }
            Phase::Concluded { .. } | Phase::Finished => None,
        }
    }

    fn wind_down(&mut self, end_one: impl FnOnce(&mut bool, &mut bool)) -> Option<Action> {
        let Phase::Concluded { hook, draining, .. } = &mut self.phase else { return None };
        end_one(hook, draining);
        if *hook || *draining {
            return None;
        }
        self.phase = Phase::Finished;
        Some(Action::Finish)
    }
}

#[cfg(test)]
mod tests;
