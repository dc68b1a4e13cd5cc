//! The verdict, the last words and the exit status.

use std::process::ExitStatus;
use std::time::Duration;

use super::reporter::{Reporter, deadline_in};
use super::run::Run;
use crate::core::exit;
use crate::core::ladder::{Input, Ladder};
use crate::core::wheel::Timer;
use crate::model::error::StartError;
use crate::model::plan::Plan;
use crate::model::policy::Policy;
use crate::model::report::{Cause, Report, Verdict};
use crate::platform::unix::sys::signal;
use crate::protocol::message::Message;

/// The least time that the last words get, where the drain has used up all of its own.
const LAST_WORDS: Duration = Duration::from_millis(100);

/// Ends a run that has no loop and has started nothing.
pub(super) fn refuse(plan: &Plan, reporter: &mut Reporter, refusal: &StartError) -> ExitStatus {
    let mut report = Report { root: Verdict::NeverStarted, ..Report::unseen(refusal.cause()) };
    report.add_error(&refusal.to_error(plan).to_string());
    let deadline = deadline_in(plan.policy.drain_timeout.max(LAST_WORDS));
    reporter.peers.tell(&Message::Refused(refusal.clone()));
    reporter.finish(&report, deadline);
    reporter.notice(&refusal.to_message(plan));
    reporter.flush_stderr(deadline);
    exit::after_refusal(refusal)
}

impl Run {
    /// Goes straight to the end. The stop hook cleans up after a failed spawn too; but where the
    /// key is held, it would clean up what belongs to the holder.
    pub(super) fn start_nothing(&mut self, refusal: StartError) {
        let holds_key = self.entry.as_ref().is_some_and(|entry| entry.key.is_some());
        let was_its_turn =
            refusal.cause() == Cause::SpawnFailed && holds_key == self.setup.plan.key.is_some();
        let policy = self.setup.plan.policy;
        let policy = Policy { has_hook: policy.has_hook && was_its_turn, ..policy };
        self.ladder = Ladder::resume(policy, Some(refusal.cause()), None);
        self.report.add_error(&refusal.to_error(&self.setup.plan).to_string());
        self.refusal = Some(refusal);
        self.feed(Input::TreeGone);
    }

    pub(super) fn conclude(&mut self) {
        [Timer::Look, Timer::ReadyTimeout].into_iter().for_each(|timer| self.wheel.cancel(timer));
        self.report.cause = self.ladder.cause().unwrap_or(self.report.cause);
        match self.refusal {
            Some(_) => self.report.root = Verdict::NeverStarted,
            None => self.tree.judge(&mut self.report),
        }
        self.note_late_root();
        // A tree that has ended by itself has climbed no rung, and the hook or the drain may last.
        self.entry.iter_mut().for_each(|entry| entry.note_stopping(&self.setup));
        // What was spared must not be killed by our own exit.
        self.setup.backstop.iter().for_each(|backstop| backstop.disarm());
        self.streams.begin_drain(self.poller.poll.registry());
        if let Some(script) = self.setup.plan.on_stop.clone().filter(|_| self.ladder.awaits_hook())
        {
            self.start_hook(&script);
        }
    }

    /// A supervisor that is killed in the middle of the start leaves a child that may still get
    /// as far as the program.
    fn note_late_root(&mut self) {
        if self.report.root == Verdict::NeverStarted && self.setup.shared.root().is_some() {
            let is_gone = self.report.tree == Some(Verdict::Exited);
            self.report.root = if is_gone { Verdict::Exited } else { Verdict::Unverifiable };
        }
    }

    pub(super) fn finish(mut self) -> ExitStatus {
        signal::block_all();
        self.setup.backstop.iter().for_each(|backstop| backstop.disarm());
        self.report.cause = self.ladder.cause().unwrap_or(self.report.cause);
        (self.report.dropped_bytes, self.flags.lost) =
            self.streams.close(self.poller.poll.registry());
        if let Some(failure) = self.reporter.report_failure() {
            self.report.add_error(&failure);
        }
        // Whoever hears `finished` may start again at once, and has to find the key free.
        self.reporter.peers.stop_listening();
        if let Some(entry) = self.entry.take() {
            entry.leave(&self.setup, &self.report);
        }

        let drain_timeout = self.setup.plan.policy.drain_timeout;
        let left = self.cut_off.map_or(drain_timeout, |at| at.saturating_sub(self.reporter.now()));
        let deadline = deadline_in(left.max(LAST_WORDS));
        self.tell_tail();
        if let Some(refusal) = &self.refusal {
            self.reporter.peers.tell(&Message::Refused(refusal.clone()));
        }
        self.setup.shared.note_last_word_at(self.reporter.report_position().unwrap_or(0));
        self.reporter.finish(&self.report, deadline);
        let status = self.explain();
        self.reporter.flush_stderr(deadline);
        // After a stop there may be nobody left who would continue a guard that is stopped.
        let was_stopped = self.owner_is_gone || self.report.cause != Cause::ProviderExited;
        if self.guard.is_some() && (was_stopped || self.job.guard_may_be_stopped) {
            self.wake_guard();
        }
        // Closing each descriptor and restoring each handler would only delay the exit.
        std::mem::forget(self);
        status
    }

    /// Says on stderr why the exit status is not simply the root's, and returns that status.
    fn explain(&mut self) -> ExitStatus {
        let (report, plan) = (&mut self.report, &self.setup.plan);
        let tree = report.tree.map_or("not looked at".into(), |tree| tree.to_string());
        log::info!("finished ({}): root {}, tree {tree}", report.cause, report.root);
        if let Some(refusal) = &self.refusal {
            if !matches!(refusal, StartError::Interrupted { .. }) {
                self.reporter.notice(&refusal.to_message(plan));
            }
            return exit::after_refusal(refusal);
        }

        let mut lines = Vec::new();
        match report.cause {
            Cause::Timeout => lines
                .push(format!("stopped at the timeout of {:?}", plan.timeout.unwrap_or_default())),
            Cause::NotReady => lines.push(format!(
                "stopped at the ready timeout of {:?}: no line held {:?}{}",
                plan.ready_timeout.unwrap_or_default(),
                plan.ready_line.as_deref().unwrap_or_default(),
                if self.was_held_up { " before the output filled up unread" } else { "" }
            )),
            _ if self.flags.truncated => {
                lines.push(format!(
                    "stopped at the output limit of {} bytes",
                    plan.max_output.unwrap_or(0)
                ));
            }
            _ if self.flags.lost => {
                let timeout = plan.timeout.filter(|_| self.flags.timed_out);
                lines.push(format!(
                    "{} bytes of output were not read {}",
                    report.dropped_bytes,
                    timeout
                        .map_or("in time".into(), |limit| format!("by the timeout of {limit:?}"))
                ));
            }
            _ => {}
        }
        if let Some(failure) = self.reporter.report_failure() {
            report.add_error(&failure);
            self.flags.lost = true;
        }
        lines.extend(report.error.clone());
        if report.tree == Some(Verdict::Live) {
            let named = report.survivors.iter().take(5);
            let named: Vec<String> =
                named.map(|one| format!("{} {:?} ({})", one.pid, one.name, one.why)).collect();
            lines.push(format!(
                "could not stop the whole tree; still running: {}",
                named.join(", ")
            ));
        }
        if !lines.is_empty() && self.streams.stderr_is_mid_line() && !self.reporter.is_hosted() {
            self.reporter.pass_on(b"\n");
        }
        lines.iter().for_each(|line| self.reporter.notice(line));
        exit::after_run(report, self.flags)
    }
}
