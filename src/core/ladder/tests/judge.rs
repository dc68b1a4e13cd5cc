//! The rules of a stop, checked from what goes into a ladder and what comes out of it.

use std::time::Duration;

use crate::core::ladder::{Action, Input, Ladder, Phase};
use crate::model::policy::{Close, HOOK_BOUND, Lifetime, Policy};
use crate::model::report::{Cause, Step};

pub const SECOND: Duration = Duration::from_secs(1);

type Ruling = Result<(), &'static str>;

fn rule(holds: bool, text: &'static str) -> Ruling {
    holds.then_some(()).ok_or(text)
}

/// Every time in it is a number of seconds that are left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Memory {
    cause: Option<Cause>,
    rung: Option<(Step, u64)>,
    concluded: bool,
    finished: bool,
    hook: Option<u64>,
    undelivered: bool,
    hurried: bool,
    drain: Option<u64>,
    tree_bound: Option<u64>,
    full_bound: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Judge {
    policy: Policy,
    pub memory: Memory,
}

impl Judge {
    pub fn new(policy: Policy) -> Judge {
        Judge { policy, memory: Memory::default() }
    }

    fn wait(&self) -> Option<u64> {
        self.memory.rung.map(|(_, left)| left).or(self.memory.drain)
    }

    /// The hook is bounded by a timer outside the ladder.
    pub fn is_due(&self) -> bool {
        self.wait() == Some(0) || self.memory.hook == Some(0)
    }

    pub fn let_a_second_pass(&mut self) -> Ruling {
        let Memory { rung, hook, drain, tree_bound, full_bound, .. } = &mut self.memory;
        rule(*tree_bound != Some(0), "the wait for the tree is within the sum of the graces")?;
        rule(*full_bound != Some(0), "a close is over within the full stop time")?;
        let clocks = [hook, drain, tree_bound, full_bound].into_iter().flatten();
        clocks.chain(rung.as_mut().map(|(_, left)| left)).for_each(|left| *left -= 1);
        Ok(())
    }

    /// The table of the lifetimes: the cause that an input names, and the rung that it calls for.
    fn meaning(&self, input: Input) -> (Option<Cause>, Option<Step>) {
        let Policy { lifetime, close, .. } = self.policy;
        let (cause, step) = match (input, lifetime, close) {
            (Input::StdinEnded, Lifetime::Session, _) => (Cause::StdinEnd, Step::StdinEnd),
            (Input::Close(cause), Lifetime::Session, Close::StdinEnd) => (cause, Step::StdinEnd),
            (Input::Close(cause) | Input::Terminate(cause), ..) => (cause, Step::Sigterm),
            (Input::Kill(cause), ..) => (cause, Step::Sigkill),
            (Input::RootExited, Lifetime::OneShot, _) => (Cause::ProviderExited, Step::Sigkill),
            (Input::RootExited, ..) => (Cause::ProviderExited, Step::Sigterm),
            (Input::TreeGone, ..) => return (Some(Cause::ProviderExited), None),
            (Input::Tick, ..) => match self.memory.rung {
                Some((Step::StdinEnd, 0)) => return (None, Some(Step::Sigterm)),
                Some((Step::Sigterm, 0)) => return (None, Some(Step::Sigkill)),
                _ => return (None, None),
            },
            (Input::StdinEnded | Input::HookOver | Input::Drained, ..) => return (None, None),
        };
        (Some(cause), Some(step))
    }

    pub fn hear(&mut self, input: Input, action: Option<Action>) -> Ruling {
        if self.memory.finished {
            return rule(action.is_none(), "nothing follows the one finish");
        }
        let (cause, step) = self.meaning(input);
        let (policy, memory) = (self.policy, &mut self.memory);
        memory.cause = match (memory.cause, cause) {
            (Some(Cause::ProviderExited), Some(Cause::OutputLimit)) | (None, _) => cause,
            (first, _) => first,
        };
        if matches!(input, Input::Close(_) | Input::Terminate(_) | Input::Kill(_)) {
            memory.hurried = true;
            memory.full_bound.get_or_insert(policy.full_stop_time().as_secs());
        }
        if memory.concluded {
            self.hear_ending(input, action)
        } else {
            self.hear_stop(input, step, action)
        }?;
        let memory = &mut self.memory;
        if memory.hurried && memory.undelivered {
            memory.drain.get_or_insert(policy.drain_timeout.as_secs());
        }
        Ok(())
    }

    fn hear_stop(&mut self, input: Input, called: Option<Step>, action: Option<Action>) -> Ruling {
        let (Policy { stdin_grace, term_grace, reap_timeout, has_hook, .. }, memory) =
            (self.policy, &mut self.memory);
        let rung = memory.rung.map(|(step, _)| step as u8);
        let called = called.filter(|&step| Some(step as u8) > rung);
        let is_over = input == Input::TreeGone
            || (input == Input::Tick && memory.rung == Some((Step::Sigkill, 0)));
        match action {
            Some(Action::Climb(step)) => {
                rule(Some(step as u8) > rung, "rungs come in order, and once each")?;
                rule(called == Some(step), "no rung comes unasked or early")?;
                let waits = [stdin_grace, term_grace, reap_timeout].map(|wait| wait.as_secs());
                memory.rung = Some((step, waits[step as usize]));
                memory.tree_bound.get_or_insert(waits[step as usize..].iter().sum());
            }
            Some(Action::Conclude) => {
                rule(
                    is_over,
                    "the verdict waits until the tree is seen gone, or SIGKILL has failed",
                )?;
                (memory.concluded, memory.undelivered) = (true, true);
                (memory.rung, memory.tree_bound) = (None, None);
                memory.hook = has_hook.then_some(HOOK_BOUND.as_secs());
            }
            Some(Action::Finish) => return Err("the verdict comes before the finish"),
            None => {
                rule(called.is_none(), "a rung that is called for comes at once")?;
                rule(!is_over, "each wait ends the moment that the tree is gone")?;
            }
        }
        Ok(())
    }

    fn hear_ending(&mut self, input: Input, action: Option<Action>) -> Ruling {
        let memory = &mut self.memory;
        if input == Input::HookOver {
            memory.hook = None;
        } else if input == Input::Drained || (input == Input::Tick && memory.drain == Some(0)) {
            (memory.undelivered, memory.drain) = (false, None);
        }
        memory.finished = memory.hook.is_none() && !memory.undelivered;
        if memory.finished {
            memory.full_bound = None;
        }
        let expected = memory.finished.then_some(Action::Finish);
        rule(
            action == expected,
            "after the verdict there is only the finish, once hook and drain are over",
        )
    }

    /// What the ladder tells the loop between two inputs.
    pub fn inspect(&self, ladder: &Ladder, now: Duration) -> Ruling {
        let deadline = self.wait().map(|left| now + Duration::from_secs(left));
        rule(ladder.deadline() == deadline, "deadlines never restart, and none is set needlessly")?;
        rule(ladder.cause() == self.memory.cause, "the cause is the first that applied")?;
        rule(
            ladder.awaits_hook() == self.memory.hook.is_some(),
            "the hook is awaited while it runs",
        )?;
        rule(
            (ladder.phase() == Phase::Finished) == self.memory.finished,
            "the loop ends at the finish",
        )
    }
}
