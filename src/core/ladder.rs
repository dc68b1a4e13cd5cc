//! The kill ladder: the end of input, the polite rung, and killing until the tree is gone.
//!
//! A ladder is told facts, and [`advance`](Ladder::advance) says what follows from them. So its
//! user can hold it still for a moment without losing anything. Every tree is stopped by one: the
//! provider's, the stop hook's, and those of a forced close and of `reclaim`.

use std::time::Duration;

use crate::model::policy::{Lifetime, Policy, StopOrder};
use crate::model::report::Step;
use crate::model::signal::Signal;
use crate::model::stop::{Ask, Kill, Moment, Progress, Reach, Round};

/// What a root has left gets this long to end by itself, even in a stop.
const MOMENT: Duration = Duration::from_millis(100);
/// However long inner runs take, the tree is gone this long after the first rung.
const LONGEST_STOP: Duration = Duration::from_secs(30);
/// The most of that which is kept for seeing the killed die, or a long reap timeout would leave
/// inner runs no time at all.
const LONGEST_LATE_REAPING: Duration = Duration::from_secs(10);
/// Not every exit is announced, and a process can be forked as the signals go out. So a tree that
/// is being stopped is looked at again this often.
const LOOK_AFTER_ASKING: Duration = Duration::from_millis(10);
const LOOK_AFTER_KILLING: Duration = Duration::from_millis(20);

/// What to do to the tree now. Each round is answered with [`Ladder::note_round`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Move {
    Ask(Ask),
    Kill(Kill),
    /// The tree is gone, or the wait for that is over.
    Conclude,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Phase {
    Running,
    Stopping { step: Step, until: Moment },
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum RoundDue {
    No,
    Quick,
    Thorough,
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Ladder {
    policy: Policy,
    phase: Phase,
    /// The highest rung that anything has called for.
    called_for: Option<Step>,
    /// Whether a stop has been asked for, which cuts the linger short.
    is_hurried: bool,
    root_signal: Option<Signal>,
    root_exited_at: Option<Moment>,
    reach: Reach,
    round_due: RoundDue,
    look_at: Option<Moment>,
    /// Whether the tree can end unannounced while it lingers.
    needs_looking_at: bool,
    patient_until: Option<Moment>,
    inner_runs_until: Option<Moment>,
    /// The wait after killing ends no sooner than this.
    reap_until: Moment,
    is_over: bool,
}

impl Ladder {
    pub fn new(policy: Policy, needs_looking_at: bool) -> Ladder {
        Ladder {
            policy,
            phase: Phase::Running,
            called_for: None,
            is_hurried: false,
            root_signal: None,
            root_exited_at: None,
            reach: match policy.stop_order {
                StopOrder::TopDown => Reach::Root,
                StopOrder::All => Reach::All,
            },
            round_due: RoundDue::No,
            look_at: None,
            needs_looking_at,
            patient_until: None,
            inner_runs_until: None,
            reap_until: Moment::ZERO,
            is_over: false,
        }
    }

    /// Goes on from where another ladder with the same policy was.
    pub fn resume(&mut self, progress: Progress) {
        if let Some((step, until)) = progress.rung {
            self.phase = Phase::Stopping { step, until };
            self.reach = self.reach.max(progress.reach);
            self.patient_until = progress.patient_until;
            self.round_due = RoundDue::Thorough;
        }
    }

    /// For a tree with a fixed end: inner runs get no extra time, and what time is left when the
    /// killing begins goes to seeing the killed die.
    pub fn end_by(&mut self, end: Moment) {
        (self.patient_until, self.reap_until) = (Some(Moment::ZERO), end);
    }

    /// All of [`Progress`] but the cause.
    pub fn progress(&self) -> Progress {
        let (reach, patient_until) = (self.reach, self.patient_until);
        // Whoever goes on from here may find the inner runs gone, and has yet to reap what they left.
        let reaped_by = self.inner_runs_deadline().map(|at| at + self.late_reaping());
        let rung = self.rung().map(|(step, until)| (step, until.max(reaped_by.unwrap_or(until))));
        Progress { cause: None, rung, reach, patient_until }
    }

    /// The rung that it stands on, and the end of that rung's wait.
    pub fn rung(&self) -> Option<(Step, Moment)> {
        match self.phase {
            Phase::Stopping { step, until } => Some((step, until)),
            Phase::Running | Phase::Over => None,
        }
    }

    pub fn step(&self) -> Option<Step> {
        self.rung().map(|(step, _)| step)
    }

    pub fn root_exited_at(&self) -> Option<Moment> {
        self.root_exited_at
    }

    /// The owner's end of a session's input has closed. Unlike a request, that is no hurry.
    pub fn note_end_of_input(&mut self) {
        self.call_for(Step::StdinEnd);
    }

    /// Somebody wants the tree stopped, from `step`. The root gets `signal` as itself, unless it
    /// has been asked already or the user has chosen a stop signal.
    pub fn request(&mut self, step: Step, signal: Option<Signal>) {
        if self.called_for.max(self.step()) < Some(Step::Sigterm) {
            self.root_signal = signal.filter(|_| self.policy.stop_signal.is_none());
        }
        if step == Step::Sigkill {
            self.patient_until = Some(Moment::ZERO);
        }
        self.is_hurried = true;
        self.call_for(step);
    }

    fn call_for(&mut self, step: Step) {
        self.called_for = self.called_for.max(Some(step));
    }

    pub fn note_root_exit(&mut self, now: Moment) {
        self.root_exited_at.get_or_insert(now);
        self.plan_look(now);
    }

    /// A process has exited. Its children may be next.
    pub fn note_exit(&mut self) {
        if self.step() == Some(Step::Sigkill) {
            self.round_due = self.round_due.max(RoundDue::Quick);
        }
    }

    pub fn note_tree_gone(&mut self) {
        self.is_over = true;
    }

    /// The next look counts from here, so that a slow round leaves the loop time for the streams.
    pub fn note_round(&mut self, round: Round, now: Moment) {
        let was_waiting = self.inner_runs_deadline().is_some();
        self.inner_runs_until = round.inner_runs_until;
        if was_waiting && self.inner_runs_deadline().is_none() {
            self.start_reaping(now);
        }
        self.plan_look(now);
    }

    /// Until when the last rung holds back from inner runs, if it does.
    pub fn inner_runs_deadline(&self) -> Option<Moment> {
        let until = self.inner_runs_until.filter(|_| self.step() == Some(Step::Sigkill))?;
        Some(until.min(self.patient_until?))
    }

    /// The wait after killing counts from the moment at which nothing is held back any more.
    fn start_reaping(&mut self, now: Moment) {
        let end = now + self.late_reaping();
        if let Phase::Stopping { until, .. } = &mut self.phase {
            *until = end.max(*until);
        }
    }

    fn late_reaping(&self) -> Duration {
        self.policy.reap_timeout.min(LONGEST_LATE_REAPING)
    }

    fn plan_look(&mut self, now: Moment) {
        let linger_end = self.root_exited_at.map(|at| at.saturating_add(self.policy.linger));
        let pause = match self.step() {
            Some(Step::Sigterm) => LOOK_AFTER_ASKING,
            Some(Step::Sigkill) => LOOK_AFTER_KILLING,
            _ if self.needs_looking_at && linger_end > Some(now) => LOOK_AFTER_ASKING,
            Some(Step::StdinEnd) | None => return,
        };
        self.look_at.get_or_insert(now.saturating_add(pause));
    }

    /// The rung that the root's exit calls for, and when.
    fn rung_for_leftovers(&self) -> Option<(Step, Moment)> {
        let Policy { lifetime, linger, stop_order, .. } = self.policy;
        let (step, wait) = match (lifetime, self.is_hurried, stop_order) {
            (Lifetime::Tree, ..) => return None,
            (Lifetime::Command | Lifetime::Session, false, _) => (Step::Sigterm, linger),
            (Lifetime::Command | Lifetime::Session, true, _) => (Step::Sigterm, Duration::ZERO),
            (Lifetime::OneShot, false, _) => (Step::Sigkill, linger),
            (Lifetime::OneShot, true, StopOrder::TopDown) => (Step::Sigkill, MOMENT),
            (Lifetime::OneShot, true, StopOrder::All) => (Step::Sigkill, Duration::ZERO),
        };
        let at = self.root_exited_at?.saturating_add(wait);
        (Some(step) > self.step()).then_some((step, at))
    }

    /// When the polite rung comes down to `reach`, unless it has already.
    fn time_of(&self, reach: Reach) -> Option<Moment> {
        let (Step::Sigterm, until) = self.rung().filter(|_| reach > self.reach)? else {
            return None;
        };
        match reach {
            Reach::Root => None,
            Reach::Orphans => Some(self.root_exited_at?.saturating_add(MOMENT)),
            Reach::All => Some(until.saturating_sub(self.policy.term_grace / 3)),
        }
    }

    /// When [`note_time`](Ladder::note_time) is next needed.
    pub fn deadline(&self) -> Option<Moment> {
        let end_of_wait = self.inner_runs_deadline().or(self.rung().map(|(_, until)| until));
        let leftovers = self.rung_for_leftovers().map(|(_, at)| at);
        let reaches = [Reach::Orphans, Reach::All].map(|reach| self.time_of(reach));
        let all = [end_of_wait, leftovers, self.look_at].into_iter().chain(reaches);
        all.flatten().min().filter(|_| self.phase != Phase::Over)
    }

    /// A wait runs out only here, and the caller has just looked at the tree. So no rung comes
    /// for a tree that has gone unheard, however late the caller is.
    pub fn note_time(&mut self, now: Moment) {
        let is_due = |at: Option<Moment>| at.is_some_and(|at| at <= now);
        if is_due(self.look_at) {
            (self.look_at, self.round_due) = (None, RoundDue::Thorough);
        }
        // Everybody is asked before the grace can end, even a grace of zero.
        if self.extend_reach(now) {
            return;
        }
        match self.rung() {
            _ if self.inner_runs_deadline().is_some() => {}
            Some((Step::StdinEnd, until)) if until <= now => self.call_for(Step::Sigterm),
            Some((Step::Sigterm, until)) if until <= now => self.call_for(Step::Sigkill),
            Some((Step::Sigkill, until)) if until <= now => self.is_over = true,
            Some(_) | None => {}
        }
    }

    fn extend_reach(&mut self, now: Moment) -> bool {
        let is_due = |&reach: &Reach| self.time_of(reach).is_some_and(|at| at <= now);
        let Some(reach) = [Reach::All, Reach::Orphans].into_iter().find(is_due) else {
            return false;
        };
        (self.reach, self.round_due) = (reach, RoundDue::Thorough);
        true
    }

    /// Acts on all that it has been told. It only ever moves up, so no rung comes twice.
    pub fn advance(&mut self, now: Moment) -> Option<Move> {
        if self.phase == Phase::Over {
            return None;
        }
        if self.is_over {
            self.phase = Phase::Over;
            return Some(Move::Conclude);
        }
        if let Some((step, _)) = self.rung_for_leftovers().filter(|&(_, at)| at <= now) {
            self.call_for(step);
        }
        if let Some(step) = self.called_for.filter(|&step| Some(step) > self.step()) {
            self.climb_to(step, now);
        }
        if self.inner_runs_deadline().is_some_and(|at| at <= now) {
            (self.patient_until, self.inner_runs_until) = (Some(Moment::ZERO), None);
            self.start_reaping(now);
            self.round_due = RoundDue::Thorough;
        }
        let due = std::mem::replace(&mut self.round_due, RoundDue::No);
        match self.step().filter(|_| due != RoundDue::No) {
            Some(Step::Sigterm) => {
                let (signal, for_root) = (self.policy.stop_signal, self.root_signal);
                Some(Move::Ask(Ask { reach: self.reach, signal, for_root }))
            }
            Some(Step::Sigkill) => Some(Move::Kill(Kill {
                thorough: due == RoundDue::Thorough,
                spares_inner_runs: self.patient_until > Some(now),
            })),
            Some(Step::StdinEnd) | None => {
                self.plan_look(now);
                None
            }
        }
    }

    fn climb_to(&mut self, step: Step, now: Moment) {
        let Policy { stdin_grace, term_grace, reap_timeout, .. } = self.policy;
        let until = match step {
            Step::StdinEnd => now.saturating_add(stdin_grace),
            Step::Sigterm => now.saturating_add(term_grace),
            Step::Sigkill => now.saturating_add(reap_timeout).max(self.reap_until),
        };
        self.phase = Phase::Stopping { step, until };
        self.patient_until = self.patient_until.or(Some(now + LONGEST_STOP - self.late_reaping()));
        (self.look_at, self.inner_runs_until) = (None, None);
        self.extend_reach(now);
        self.round_due = RoundDue::Quick;
    }
}
