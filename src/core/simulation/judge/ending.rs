//! The rules for what follows the verdict, and for the time to the last word.

use std::time::Duration;

use super::rules::{Duties, Ruling, ms, rule};
use crate::model::policy::{Lifetime, Policy};
use crate::model::stop::Moment;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Hook {
    None,
    Owed,
    Runs { end: Moment, is_late: Option<bool> },
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct Ending {
    policy: Policy,
    pub hook: Hook,
    pub has_verdict: bool,
    pub is_drained: bool,
    is_hurried: bool,
    cut_off: Option<Moment>,
    /// What a peer that has asked for a close waits for, and what inner runs have added.
    full_stop_at: Option<Moment>,
    postponed_until: Option<Moment>,
    pub is_finished: bool,
}

impl Ending {
    pub fn new(policy: Policy) -> Ending {
        Ending {
            policy,
            hook: if policy.has_hook { Hook::Owed } else { Hook::None },
            has_verdict: false,
            is_drained: false,
            is_hurried: false,
            cut_off: None,
            full_stop_at: None,
            postponed_until: None,
            is_finished: false,
        }
    }

    fn full_stop_time(&self) -> Duration {
        let Policy { stdin_grace, term_grace, reap_timeout, drain_timeout, .. } = self.policy;
        let first = if self.policy.lifetime == Lifetime::Session { stdin_grace } else { ms(0) };
        let hook = ms(if self.policy.has_hook { 5000 } else { 0 });
        let waits = [first, term_grace, reap_timeout, drain_timeout];
        waits.into_iter().fold(hook, Duration::saturating_add)
    }

    /// A signal, a limit, a close or the owner's death.
    pub fn hurry(&mut self) {
        self.is_hurried = true;
    }

    /// Starts the clocks that can run now. None does while the cause is in doubt.
    pub fn start_clocks(&mut self, is_in_doubt: bool, now: Moment) {
        // After the verdict it would say no more than the bounds of the stop hook and the drain.
        if self.is_hurried && !is_in_doubt && !self.has_verdict {
            self.full_stop_at.get_or_insert(now.saturating_add(self.full_stop_time()));
        }
        if self.is_hurried && self.has_verdict {
            self.cut_off.get_or_insert(now.saturating_add(self.policy.drain_timeout));
        }
    }

    pub fn see_postponement(&mut self, by: Duration, now: Moment) {
        self.postponed_until = self.postponed_until.max(Some(now.saturating_add(by)));
    }

    pub fn take_over(&mut self) {
        (self.has_verdict, self.is_drained, self.cut_off) = (false, false, None);
        if self.hook != Hook::Owed {
            self.hook = Hook::None;
        }
    }

    pub fn see_finish(&mut self, now: Moment) -> Ruling {
        rule(self.has_verdict, "the verdict comes before the finish")?;
        rule(self.hook == Hook::None, "the stop hook is waited for")?;
        let is_cut_off = self.cut_off.is_some_and(|at| at <= now);
        self.is_finished = true;
        rule(self.is_drained || is_cut_off, "output is delivered, however slow the reader")
    }

    pub fn check_bound(&self, now: Moment) -> Ruling {
        let bound = self.full_stop_at.map(|at| at.max(self.postponed_until.unwrap_or_default()));
        rule(bound.is_none_or(|at| now <= at), "a close takes no longer than peers have been told")
    }

    pub fn inspect(&self, is_draining: bool, duties: &mut Duties) -> Ruling {
        rule(
            self.policy.full_stop_time() == self.full_stop_time(),
            "the full stop time is the sum",
        )?;
        rule(!self.has_verdict || self.hook != Hook::Owed, "the stop hook runs for any cause")?;
        if let Hook::Runs { end, is_late: None } = self.hook {
            duties.by(Some(end - ms(300)), "the stop hook is bounded")?;
        }
        let is_cut_off = self.cut_off.is_some_and(|at| at <= duties.now);
        let has_output = self.has_verdict && !self.is_drained;
        rule(is_draining == has_output || (has_output && is_cut_off), "the reader is waited for")?;
        let is_done = self.has_verdict && !is_draining && self.hook == Hook::None;
        rule(!is_done, "the finish comes once the stop hook and the output are done")?;
        duties.by(self.cut_off.filter(|_| is_draining), "the drain timeout never restarts")
    }
}
