//! Carries out the ladder: what starts it, and what each of its rungs does to the tree.

use std::process::ExitStatus;
use std::time::Duration;

use super::run::Run;
use crate::core::ladder::{Action, Input, Phase};
use crate::core::wheel::Timer;
use crate::model::report::{Cause, Step};
use crate::platform::unix::owner::Fate;
use crate::platform::unix::tree::RootChange;
use crate::protocol::message::{Message, RootExit};

/// How long an owner's death may take to show, where the process table does not say at once.
const SETTLE: Duration = Duration::from_millis(50);
/// How long what a root has left gets to take on a spared name. In `sh -c 'daemon &'` the shell
/// exits while its child is still a shell.
const TIME_TO_EXEC: Duration = Duration::from_millis(100);
/// How soon a tree is looked at again after SIGTERM, and after a round of SIGKILL.
const LOOK_AFTER_SIGTERM: Duration = Duration::from_millis(10);
const LOOK_AFTER_SIGKILL: Duration = Duration::from_millis(20);

impl Run {
    /// Gives the provider's ladder an input, and does what it says.
    pub(super) fn feed(&mut self, input: Input) {
        if self.wheel.is_armed(Timer::Settle) && self.ladder.cause().is_none() {
            return self.deferred.push(input);
        }
        let action = self.ladder.handle(input, self.reporter.now());
        if let Phase::Concluded { cut_off, .. } = self.ladder.phase() {
            self.cut_off = cut_off;
        }
        self.setup.shared.note_cause(self.ladder.cause());
        self.wheel.set(Timer::Ladder, self.ladder.deadline());
        match action {
            Some(Action::Climb(step)) => self.climb(step),
            Some(Action::Conclude) => self.conclude(),
            Some(Action::Finish) | None => {}
        }
    }

    fn is_concluded(&self) -> bool {
        matches!(self.ladder.phase(), Phase::Concluded { .. } | Phase::Finished)
    }

    fn climb(&mut self, step: Step) {
        let (Some(cause), Some(until)) = (self.ladder.cause(), self.ladder.deadline()) else {
            return;
        };
        self.report.forced |= step == Step::Sigkill;
        self.apply_rung(step);
        // After the signal. An interpreter that the end of input has just woken can take the
        // signal on its way into its next wait, and then not run the handler until that is over.
        self.streams.end_input(self.poller.poll.registry());
        // Noted second: should we be killed in between, the guard repeats the rung.
        self.setup.shared.note_rung(step, until);
        log::info!("stopping ({cause}): {step}");
        self.entry.iter_mut().for_each(|entry| entry.note_stopping(&self.setup));
        self.reporter.announce(Message::Stopping { cause, step });
    }

    /// For the provider's tree and the stop hook's alike.
    pub(super) fn apply_rung(&mut self, step: Step) {
        self.wheel.cancel(Timer::Look);
        match step {
            Step::StdinEnd => {}
            Step::Sigterm => self.tree.terminate(),
            Step::Sigkill => {
                if let Some(backstop) =
                    self.setup.backstop.as_ref().filter(|_| !self.tree.spares_any())
                {
                    backstop.fire();
                }
                self.tree.kill(false);
            }
        }
        self.plan_look(true);
    }

    /// The rung that the tree is on, be it the provider's or the stop hook's.
    fn rung(&self) -> Option<Step> {
        match self.hook.as_ref().map_or(&self.ladder, |hook| &hook.ladder).phase() {
            Phase::Stopping { step, .. } => Some(step),
            Phase::Running | Phase::Concluded { .. } | Phase::Finished => None,
        }
    }

    fn plan_look(&mut self, has_changed: bool) {
        match self.rung() {
            Some(Step::Sigkill) => self.arm_in(Timer::Look, LOOK_AFTER_SIGKILL),
            Some(Step::Sigterm) if has_changed || self.tree.needs_looking_at() => {
                self.arm_in(Timer::Look, LOOK_AFTER_SIGTERM);
            }
            Some(Step::StdinEnd | Step::Sigterm) | None => {}
        }
    }

    /// Finds what the rung has missed: a process that was being forked as the signals went out.
    pub(super) fn look(&mut self) {
        match self.rung() {
            Some(Step::Sigterm) => self.tree.terminate_new_orphans(),
            Some(Step::Sigkill) => self.tree.kill(true),
            Some(Step::StdinEnd) | None => return,
        }
        self.due.children |= self.tree.is_tracked() || self.tree.spares_any();
        self.plan_look(false);
    }

    pub(super) fn on_children(&mut self) {
        let reaped = self.tree.reap();
        self.due.children |= reaped.more;
        let is_provider = self.hook.is_none();
        match reaped.root {
            Some(RootChange::Stopped(signal)) if is_provider => self.mirror_root_stop(Some(signal)),
            Some(RootChange::Continued) if is_provider => self.mirror_root_stop(None),
            Some(RootChange::Exited(status)) if is_provider => self.on_root_exit(status),
            Some(_) | None => {}
        }
        if is_provider && self.is_concluded() {
            return;
        }
        let input = match self.tree.is_gone() {
            true => Some(Input::TreeGone),
            false => self.tree.root_has_exited().then_some(Input::RootExited),
        };
        let has_just_exited = matches!(reaped.root, Some(RootChange::Exited(_)));
        if is_provider && has_just_exited && input == Some(Input::RootExited) {
            self.tree.note_leftovers();
            if self.tree.spares_any() && self.ladder.cause().is_none() {
                self.arm_in(Timer::Settle, TIME_TO_EXEC);
            }
        }
        match input {
            Some(input) if is_provider => self.feed(input),
            Some(input) => self.feed_hook(input),
            None => {}
        }
        if self.rung() == Some(Step::Sigkill) {
            self.tree.kill(false);
        }
        self.plan_look(reaped.any);
    }

    fn on_root_exit(&mut self, status: Option<ExitStatus>) {
        self.setup.shared.note_root_status(status);
        self.root_exited_at = Some(self.reporter.now());
        self.mirror_root_stop(None);
        // Its last words come first: they may be the ready line. And what it has exited for, the
        // owner's death or the end of its input, may not have reached us yet.
        self.streams.catch_up(self.poller.poll.registry());
        if self.ladder.cause().is_none() && !self.owner_is_gone && self.owner.fate() == Fate::Gone {
            self.on_owner_gone();
        }
        self.follow_streams();
        match status {
            Some(status) => log::info!("the root has exited ({status})"),
            None => log::info!("the root has exited"),
        }
        self.reporter.announce(Message::RootExited(RootExit { status }));
    }

    pub(super) fn on_owner_gone(&mut self) {
        if std::mem::replace(&mut self.owner_is_gone, true) {
            return;
        }
        self.wheel.cancel(Timer::Settle);
        self.feed(Input::Close(Cause::OwnerGone));
        (0..2).for_each(|output| self.streams.stop_waiting_for_reader(output));
        self.settle();
    }

    /// A kill of the owner's whole process group reaches the guard a moment before the owner.
    pub(super) fn on_guard_lost(&mut self) {
        self.guard.take().into_iter().for_each(|link| link.close(self.poller.poll.registry()));
        log::info!("the guard is gone");
        self.suspect_owner(true);
        self.feed(Input::Close(Cause::SupervisorLost));
    }

    /// A dying owner's pipes close before its exit is announced.
    pub(super) fn follow_hang_ups(&mut self) {
        let input_ended = self.streams.take_input_end();
        let names_the_cause = input_ended && self.ladder.cause().is_none();
        if (names_the_cause || self.streams.has_broken_output())
            && !self.wheel.is_armed(Timer::Settle)
        {
            self.suspect_owner(false);
            if !self.wheel.is_armed(Timer::Settle) {
                self.settle();
            }
        }
        if input_ended {
            self.feed(Input::StdinEnded);
        }
    }

    pub(super) fn suspect_owner(&mut self, doubt_life: bool) {
        match if self.owner_is_gone { Fate::Gone } else { self.owner.fate() } {
            Fate::Gone => self.on_owner_gone(),
            Fate::Alive if !doubt_life => {}
            Fate::Alive | Fate::Unsure => self.arm_in(Timer::Settle, SETTLE),
        }
    }

    /// It is known now whether the owner has died.
    pub(super) fn settle(&mut self) {
        if !self.deferred.is_empty() && !self.owner_is_gone && self.owner.fate() == Fate::Gone {
            return self.on_owner_gone();
        }
        let registry = self.poller.poll.registry();
        for failure in self.streams.settle_broken_outputs(registry, self.owner_is_gone) {
            self.report.add_error(&failure);
            self.flags.failed = true;
        }
        for input in std::mem::take(&mut self.deferred) {
            // What is left of the tree may have changed in the meantime.
            let input = match input {
                Input::RootExited | Input::TreeGone if self.tree.is_gone() => Input::TreeGone,
                Input::TreeGone => Input::RootExited,
                other => other,
            };
            self.feed(input);
        }
    }
}
