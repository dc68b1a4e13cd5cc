//! What a run comes to: its report, its last lines on stderr, and its exit status.

use std::process::ExitStatus;
use std::time::Duration;

use super::proxied::Proxied;
use super::reporter::{self, Reporter};
use crate::core::exit::{self, ExitFlags};
use crate::core::lifecycle::Lifecycle;
use crate::model::plan::Plan;
use crate::model::policy::Lifetime;
use crate::model::report::{Cause, Leftovers, Report, Verdict};
use crate::model::start_error::StartError;
use crate::model::stop::Cut;
use crate::platform::Job;
use crate::platform::prelude::*;
use crate::protocol::message::Message;
use crate::registry::record::start_of_command;

#[derive(Debug)]
pub(super) struct Outcome {
    report: Report,
    flags: ExitFlags,
    refusal: Option<StartError>,
    /// What was seen when the ready timeout passed, or when the provider ended unready.
    why_not_ready: String,
    /// Whether a condition of readiness was still awaited at the end.
    is_unready: bool,
    /// Who still ran when the default grace was over.
    outlasted_grace: Option<String>,
    /// What the tree held when it passed the memory limit.
    memory_held: u64,
    root_status: Option<ExitStatus>,
    /// Whether the command has returned, and left the run in the background.
    is_detached: bool,
    /// The root's status, if it has failed after the command returned.
    late_failure: Option<ExitStatus>,
}

impl Default for Outcome {
    fn default() -> Outcome {
        let report = Report::unseen(Cause::ProviderExited);
        Outcome {
            report,
            flags: ExitFlags::default(),
            refusal: None,
            why_not_ready: String::new(),
            is_unready: false,
            outlasted_grace: None,
            memory_held: 0,
            root_status: None,
            is_detached: false,
            late_failure: None,
        }
    }
}

impl Outcome {
    /// Ends a run that has no loop and has started nothing.
    pub fn refuse(plan: &Plan, reporter: &mut Reporter, refusal: StartError) -> ExitStatus {
        let mut outcome = Outcome::default();
        outcome.note_refusal(refusal, plan);
        outcome.say(plan, reporter, plan.policy.drain_timeout, false)
    }

    pub fn report(&self) -> &Report {
        &self.report
    }

    pub fn note_refusal(&mut self, refusal: StartError, plan: &Plan) {
        (self.report.cause, self.report.root) = (refusal.cause(), Verdict::NeverStarted);
        refusal.add_to(&mut self.report, plan);
        self.refusal = Some(refusal);
    }

    pub fn note_proxied(&mut self, proxied: Proxied, plan: &Plan) {
        self.flags.lost |= proxied.amend(&mut self.report);
        self.outlasted_grace = proxied.outlasted_grace().or(self.outlasted_grace.take());
        proxied.refusal.into_iter().for_each(|refusal| self.note_refusal(refusal, plan));
    }

    pub fn outlasted_grace(&self) -> Option<String> {
        self.outlasted_grace.clone()
    }

    pub fn note_lost_supervisor(&mut self, death: Option<ExitStatus>) {
        let death = death.map(|status| format!(" ({status})")).unwrap_or_default();
        log::info!("the supervisor is gone{death}");
        self.note_failure(&format!(
            "the supervisor was lost{death}, and the guard stopped the tree"
        ));
    }

    /// For the report, with no effect on the exit status.
    pub fn note_error(&mut self, error: &str) {
        self.report.add_error(error);
    }

    pub fn note_failure(&mut self, failure: &str) {
        self.report.add_error(failure);
        self.flags.failed = true;
    }

    /// Bytes that were not delivered, and whether a reader that is still there has lost any.
    pub fn note_loss(&mut self, (dropped, lost): (u64, bool)) {
        self.report.dropped_bytes += dropped;
        self.flags.lost |= lost;
    }

    pub fn note_why_not_ready(&mut self, why: String) {
        self.why_not_ready = why;
    }

    pub fn note_memory(&mut self, bytes: u64) {
        self.memory_held = bytes;
    }

    pub fn note_cut(&mut self, cut: Cut, names: &[String]) {
        let named = list_of(names, names.len());
        match cut {
            Cut::Grace => self.outlasted_grace = Some(named),
            Cut::Linger => self.report.add_error(&format!(
                "stopped what the program left running while it still worked: {named}; to wait \
                 for it, use a longer --linger or --lifetime tree"
            )),
        }
    }

    /// `cause` is that of the run so far. A root that has been asked to stop has not failed.
    pub fn note_root_exit(&mut self, status: Option<ExitStatus>, cause: Option<Cause>) {
        self.root_status = status;
        if self.is_detached && cause.is_none_or(|cause| cause == Cause::ProviderExited) {
            self.late_failure = status.filter(|status| !status.success());
        }
    }

    pub fn has_root_exited(&self) -> bool {
        self.root_status.is_some()
    }

    /// Returns the status of a command that leaves its run in the background: success, unless it
    /// has waited for a root that failed.
    pub fn detach(&mut self) -> ExitStatus {
        self.is_detached = true;
        self.root_status.unwrap_or_default()
    }

    /// The last lines of a background run, whose stderr may have no reader by now. Those who wait
    /// for the start of a shared run are told directly.
    pub fn lines_for_the_log(&self, plan: &Plan) -> String {
        if plan.background && (self.is_detached || !plan.share) {
            reporter::to_text(&self.last_words(plan, false).0)
        } else {
            String::new()
        }
    }

    pub fn note_run(&mut self, run: &Lifecycle) {
        self.report.cause = run.cause().unwrap_or(self.report.cause);
        self.report.forced = run.was_forced();
        self.is_unready = run.awaited().is_some();
        self.flags = ExitFlags { failed: self.flags.failed, lost: self.flags.lost, ..run.flags() };
    }

    /// Explains a provider that ended before it was ready, if another process has its port. Such a
    /// server exits long before any ready timeout, and a daemon says why only in its own log.
    pub fn note_stranger(&mut self, look: impl FnOnce() -> Option<String>) {
        let Report { cause, tree, spared, .. } = &self.report;
        let is_all_gone = *tree != Some(Verdict::Live) && spared.is_empty();
        if self.is_unready && *cause == Cause::ProviderExited && is_all_gone {
            self.why_not_ready = look().unwrap_or_default();
        }
    }

    pub fn judge_provider(&mut self, job: &mut Job, was_stopped: bool) {
        if self.refusal.is_none() {
            job.judge(&mut self.report, was_stopped);
        }
    }

    pub fn judge_hook(&mut self, job: &mut Job, timed_out: bool) {
        let mut seen = Report::unseen(self.report.cause);
        job.judge(&mut seen, false);
        if timed_out {
            self.report.add_error("the stop hook did not end within 5 s, and was stopped");
        } else if let Some(status) = seen.status.filter(|status| !status.success()) {
            log::warn!("the stop hook has failed ({status})");
        }
        if seen.tree == Some(Verdict::Live) {
            self.report.tree = seen.tree;
            self.report.add_survivors(seen.survivors);
        }
    }

    /// Says the last words within about `time`, and returns the exit status. `is_mid_line` is
    /// whether the provider has left a line on stderr unfinished.
    pub fn say(
        mut self,
        plan: &Plan,
        reporter: &mut Reporter,
        time: Duration,
        is_mid_line: bool,
    ) -> ExitStatus {
        if let Some(refusal) = &self.refusal {
            reporter.peers.tell(&Message::Refused(refusal.clone()));
        }
        reporter.report_failure().into_iter().for_each(|failure| self.note_error(&failure));
        let (mut messages, status) = self.last_words(plan, reporter.stderr_is_terminal());
        // A controller also waits for readiness, so it is told why that never came. A background
        // run has that in its last lines already.
        let has_ended_unready = self.report.cause == Cause::ProviderExited && !plan.background;
        if has_ended_unready && !self.why_not_ready.is_empty() {
            messages.push(self.why_not_ready.clone());
        }
        reporter.announce_exit(status, &messages);
        let deadline = reporter.finish(&self.report, time);
        if let Some(failure) = reporter.report_failure() {
            self.note_error(&failure);
            self.flags.lost = true;
        }
        let (lines, status) = self.last_words(plan, reporter.stderr_is_terminal());
        reporter.notice(&lines, is_mid_line, deadline);
        status
    }

    /// The lines for stderr, and the exit status.
    fn last_words(&self, plan: &Plan, at_terminal: bool) -> (Vec<String>, ExitStatus) {
        match &self.refusal {
            Some(refusal @ StartError::Interrupted { .. }) => {
                (vec![], exit::after_refusal(refusal))
            }
            Some(refusal) => (vec![refusal.to_message(plan)], exit::after_refusal(refusal)),
            None => (self.explain(plan, at_terminal), exit::after_run(&self.report, self.flags)),
        }
    }

    /// Why the exit status is not simply the root's, and what else the user would not guess.
    fn explain(&self, plan: &Plan, at_terminal: bool) -> Vec<String> {
        let report = &self.report;
        // A shared run's log already ends with the program's own error, so a line is added only if
        // a signal killed it.
        let late_failure =
            self.late_failure.filter(|status| !plan.share || status.code().is_none());
        let mut lines = Vec::from_iter(late_failure.map(|status| {
            format!("the background run {:?} has failed ({status})", start_of_command(plan.words()))
        }));
        lines.extend(self.limit(plan));
        lines.extend(report.error.clone());
        if let Some(named) = self.outlasted_grace.as_ref().filter(|_| report.forced) {
            lines.push(format!(
                "killed what had not ended in its time: {named}; to give it longer, use --term-grace"
            ));
        }
        if report.tree == Some(Verdict::Live) {
            let named = report.survivors.iter().take(5);
            let named: Vec<String> =
                named.map(|one| format!("{} {:?} ({})", one.pid, one.name, one.why)).collect();
            lines.push(format!(
                "could not stop the whole tree; still running: {}",
                named.join(", ")
            ));
        }
        let has_ended_by_itself = report.cause == Cause::ProviderExited;
        if self.flags.never_ready && has_ended_by_itself {
            let colon = if self.why_not_ready.is_empty() { "" } else { ": " };
            let why = &self.why_not_ready;
            lines.push(format!("the provider ended before it was ready{colon}{why}"));
        }
        let is_unasked = has_ended_by_itself && plan.policy.lifetime != Lifetime::Tree;
        if is_unasked && !self.flags.cut_work && (at_terminal || plan.background) {
            lines.extend(name_leftovers(&report.leftovers));
        }
        lines
    }

    fn limit(&self, plan: &Plan) -> Option<String> {
        let timeout = plan.timeout.unwrap_or_default();
        Some(match self.report.cause {
            Cause::Timeout => format!("stopped at the timeout of {timeout:?}"),
            Cause::IdleTimeout => {
                let limit = plan.idle_timeout.unwrap_or_default();
                format!("stopped at the idle timeout: no byte has passed for {limit:?}")
            }
            Cause::MemoryLimit => {
                let (limit, held) = (plan.max_memory.unwrap_or(0), self.memory_held);
                format!("stopped at the memory limit of {limit} bytes: the tree held {held}")
            }
            Cause::NotReady => {
                let limit = plan.ready_timeout.unwrap_or_default();
                format!("stopped at the ready timeout of {limit:?}: {}", self.why_not_ready)
            }
            _ if self.flags.truncated => {
                format!("stopped at the output limit of {} bytes", plan.max_output.unwrap_or(0))
            }
            _ if self.report.dropped_bytes == 0 || !self.flags.lost => return None,
            _ => {
                let by = format!("by the timeout of {timeout:?}");
                let when = if self.flags.timed_out { &by } else { "in time" };
                format!("{} bytes of output were not read {when}", self.report.dropped_bytes)
            }
        })
    }
}

fn name_leftovers(Leftovers { count, names }: &Leftovers) -> Option<String> {
    (*count > 0).then(|| {
        format!(
            "stopped what the program left running: {}; to keep that, use --lifetime tree",
            list_of(names, *count)
        )
    })
}

/// The first few `names` of `count` processes.
fn list_of(names: &[String], count: usize) -> String {
    let mut named: Vec<String> = names.iter().take(5).map(|name| format!("{name:?}")).collect();
    let others = count.saturating_sub(named.len());
    named.extend((others > 0).then(|| format!("{others} more")));
    if named.is_empty() { "processes that could not be seen".into() } else { named.join(", ") }
}
