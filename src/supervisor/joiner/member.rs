//! A joiner that has a share: it passes on what the run says, until its part is over.

use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::run_line::RunLine;
use super::{Heard, Joiner, UNJOINABLE, is_stop, refusal_for};
use crate::core::exit;
use crate::model::identity::Identity;
use crate::model::native;
use crate::model::report::{Cause, Ready, Report, Verdict};
use crate::model::share::Share;
use crate::platform::Processes;
use crate::platform::contract::processes::Processes as _;
use crate::platform::prelude::*;
use crate::protocol::message::{Admission, Message, Request, RootExit, RunProcesses, TAIL_LIMIT};
use crate::protocol::run_id::RunId;
use crate::registry::log::LogFolder;

/// Nothing announces that a guard which has taken over has begun to listen.
const RECONNECT_EVERY: Duration = Duration::from_millis(5);

pub(super) struct Member {
    joiner: Joiner,
    line: RunLine,
    processes: RunProcesses,
    /// The exit status and the lines for stderr that the run has sent in `Exiting`.
    last_words: (ExitStatus, Vec<String>),
    has_said_ready: bool,
    has_said_root_exit: bool,
}

impl Member {
    /// Returns how this process is to end.
    pub fn take_part(mut joiner: Joiner, line: RunLine, admission: Admission) -> ExitStatus {
        let processes = admission.processes.clone();
        // The host is told that this process is its guard and supervisor, since this process is all
        // that the host may stop.
        let own = RunProcesses {
            guard: Processes::own(),
            supervisor: Processes::own(),
            ..processes.clone()
        };
        joiner.reporter.announce_start(&joiner.setup.plan, &own, joiner.owner.pid(), None);
        let last_words = (exit::failure(), Vec::new());
        let mut member = Member {
            joiner,
            line,
            processes,
            last_words,
            has_said_ready: false,
            has_said_root_exit: false,
        };
        let mut next = io::Result::Ok(Heard::FromRun(Box::new(Message::Admitted(admission))));
        loop {
            let status = match next {
                Ok(Heard::FromRun(message)) => member.follow_run(*message),
                Ok(Heard::FromHost(request)) => member.follow_host(request),
                Ok(Heard::Silence) => member.reconnect(),
                Err(error) => Some(member.lose_run(&error.to_string())),
            };
            if let Some(status) = status {
                return status;
            }
            next = member.joiner.hear(&mut member.line);
        }
    }

    /// Returns this process's exit status, once its part is over.
    fn follow_run(&mut self, message: Message) -> Option<ExitStatus> {
        match message {
            Message::Admitted(Admission { up: Some(exit), ready, is_for_good: true, .. }) => {
                self.say_up(ready, exit);
                self.joiner.reporter.flush(self.joiner.setup.plan.policy.drain_timeout);
                return Some(exit.status.unwrap_or(native::exited_with(0)));
            }
            Message::Admitted(Admission { up: Some(exit), ready, .. })
                if self.joiner.reporter.is_hosted() =>
            {
                self.say_up(ready, exit);
            }
            // The run is up, so join again. A command now leaves out the holder, which hands the
            // share to the owner. The answer also shows that the run has not begun to stop
            // meanwhile.
            Message::Admitted(Admission { up: Some(_), .. }) | Message::Up => {
                let holder = self.joiner.share.holder.filter(|_| self.joiner.reporter.is_hosted());
                self.line.ask(Request::Join(Share { holder, ..self.joiner.share }));
            }
            // A provider may publish its port after its start has succeeded.
            Message::Ready(ready) if self.joiner.reporter.is_hosted() => {
                self.has_said_ready = true;
                self.joiner.reporter.announce_ready(&ready, !ready.line.is_empty());
            }
            Message::RootExited(exit) => self.say_root_exit(exit),
            Message::Stopping { .. } | Message::Postponed(_) | Message::Removing(_) => {
                self.joiner.reporter.announce(message)
            }
            Message::Exiting { exit, messages } => {
                self.last_words = (exit.status.unwrap_or_else(exit::failure), messages);
            }
            Message::Finished(report) => return Some(self.end_with_run(&report)),
            // A command's 0 would say that the run is ready.
            Message::Released if !self.joiner.reporter.is_hosted() => {
                let why = "the owner has ended before the shared run was ready";
                let report = Report::unseen(Cause::OwnerGone);
                return Some(self.say_last(&report, exit::failure(), &[why.into()]));
            }
            Message::Released => return Some(self.give_up(Cause::OwnerGone)),
            Message::Denied(denial) => {
                let why = refusal_for(denial)?.to_error(&self.joiner.setup.plan).to_string();
                return Some(self.lose_run(&why));
            }
            _ => {}
        }
        None
    }

    fn say_up(&mut self, ready: Option<Ready>, exit: RootExit) {
        if let Some(ready) = ready.filter(|_| !std::mem::replace(&mut self.has_said_ready, true)) {
            self.joiner.reporter.announce_ready(&ready, !ready.line.is_empty());
        }
        if exit.status.is_some() {
            self.say_root_exit(exit);
        }
    }

    fn say_root_exit(&mut self, exit: RootExit) {
        if !std::mem::replace(&mut self.has_said_root_exit, true) {
            self.joiner.reporter.announce(Message::RootExited(exit));
        }
    }

    fn follow_host(&mut self, request: Request) -> Option<ExitStatus> {
        match request {
            _ if is_stop(request) => return Some(self.give_up(Cause::Close)),
            Request::Signal(_) => self.line.ask(request),
            Request::Tail => {
                let end_of_log = self.end_of_log();
                self.joiner.reporter.peers.tell_tail(Some(end_of_log), true);
            }
            _ => {}
        }
        None
    }

    /// Joins again after the connection has ended. The supervisor has probably been killed, and its
    /// guard may be carrying on in its place.
    fn reconnect(&mut self) -> Option<ExitStatus> {
        let (run, began) = (self.processes.clone(), Instant::now());
        while began.elapsed() < UNJOINABLE
            && ![run.guard, run.supervisor].into_iter().all(Processes::is_gone)
        {
            std::thread::sleep(RECONNECT_EVERY);
            if let Ok(line) = RunLine::join(&self.joiner.setup.state.path, &run, self.joiner.share)
            {
                self.line = line;
                return None;
            }
        }
        Some(self.lose_run("the shared run has ended without a report"))
    }

    fn end_with_run(&mut self, report: &Report) -> ExitStatus {
        let (mut status, mut messages) = self.last_words.clone();
        // A command must not exit with 0 here, since that would mean that the run is ready.
        if status.success()
            && self.joiner.setup.plan.awaits_readiness()
            && !self.joiner.reporter.is_hosted()
        {
            messages.push("the shared run has ended before it could be joined".into());
            status = exit::failure();
        }
        let end_of_log = self.end_of_log();
        self.joiner.reporter.pass_on_end_of_log(&end_of_log);
        self.joiner.reporter.peers.tell_tail(Some(end_of_log), false);
        self.say_last(report, status, &messages)
    }

    /// Ends this process's share. The run goes on, so the report has no verdict on the tree.
    fn give_up(&mut self, cause: Cause) -> ExitStatus {
        let root = verdict_on(self.processes.root);
        self.say_last(&Report { root, ..Report::unseen(cause) }, native::exited_with(0), &[])
    }

    fn lose_run(&mut self, why: &str) -> ExitStatus {
        let root = verdict_on(self.processes.root);
        let mut report = Report { root, ..Report::unseen(Cause::SupervisorLost) };
        report.add_error(why);
        self.say_last(&report, exit::failure(), &[why.into()])
    }

    fn say_last(&mut self, report: &Report, status: ExitStatus, messages: &[String]) -> ExitStatus {
        self.joiner.reporter.announce_exit(status, messages);
        let deadline =
            self.joiner.reporter.finish(report, self.joiner.setup.plan.policy.drain_timeout);
        self.joiner.reporter.notice(messages, false, deadline);
        status
    }

    fn end_of_log(&self) -> Vec<u8> {
        let log = RunId::known_parts(&self.processes.id)
            .map(|id| LogFolder::new(&self.joiner.setup.state, id));
        let read = |log: LogFolder| log.read_from(log.end()?.saturating_sub(TAIL_LIMIT as u64));
        log.and_then(|log| read(log).ok()).unwrap_or_default().1
    }
}

fn verdict_on(root: Option<Identity>) -> Verdict {
    match root.map(Processes::is_running) {
        Some(Ok(true)) => Verdict::Live,
        Some(Ok(false)) => Verdict::Exited,
        Some(Err(_)) | None => Verdict::Unverifiable,
    }
}
