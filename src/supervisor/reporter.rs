//! All that a run says: in its report, to its peers, and on stderr.

use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::logger;
use super::peers::{PeerKind, Peers};
use super::write_queue::{BACKLOG, WriteQueue};
use crate::model::identity::Pid;
use crate::model::plan::Plan;
use crate::model::report::{Ready, Report};
use crate::model::stop::Moment;
use crate::platform::contract::channel::Interest;
use crate::platform::contract::pair::Lines;
use crate::platform::poller::Source;
use crate::platform::prelude::*;
use crate::platform::{Channel, Poller};
use crate::protocol::control::Answer;
use crate::protocol::message::{Message, ReportEvent, RootExit, RunProcesses, event_line};
use crate::registry::record::start_of_command;

/// The least time that the final messages get, even if the drain has used up its whole timeout.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// A slow reader must not keep a stop hook from its clean-up, so this much of its output is held.
const HOOK_BACKLOG: usize = 8 << 20;
const HOOK_READS_A_TURN: usize = 256;

#[derive(Debug)]
pub(super) struct Reporter {
    epoch: Instant,
    report: Option<WriteQueue>,
    stderr: Option<WriteQueue>,
    pub peers: Peers,
    /// Both outputs of the stop hook. They pass through us, since a write to a dead owner's stderr
    /// would kill the hook.
    hook: Option<Channel>,
    hook_bytes: u64,
    /// A host gets our errors as values, so we write none to the stderr that the provider uses.
    is_hosted: bool,
    is_logging: bool,
    is_background: bool,
    /// What we would have written to stderr after a background run has let go of that. It goes to
    /// the run's log.
    diverted: Vec<u8>,
    may_release_stderr: bool,
    has_said_ready: bool,
    /// Whether what we last put on stderr has left a line unfinished, if we have put anything.
    is_mid_line: Option<bool>,
}

impl Reporter {
    pub fn new() -> Reporter {
        Reporter {
            epoch: Instant::now(),
            report: None,
            stderr: None,
            peers: Peers::default(),
            hook: None,
            hook_bytes: 0,
            is_hosted: false,
            is_logging: false,
            is_background: false,
            diverted: Vec::new(),
            may_release_stderr: false,
            has_said_ready: false,
            is_mid_line: None,
        }
    }

    /// For a supervisor that has been handed the [`lines`](Reporter::lines) of its guard.
    pub fn going_on(
        epoch: Instant,
        report: Option<Channel>,
        host: Option<Channel>,
        plan: &Plan,
    ) -> Reporter {
        let mut reporter =
            Reporter { epoch, report: report.map(WriteQueue::new), ..Reporter::new() };
        host.into_iter().for_each(|host| reporter.add_host(host, plan.is_controlled));
        reporter
    }

    pub fn lines(&self) -> Lines<'_> {
        let report = self.report.as_ref().map(|report| &report.channel);
        Lines { began: self.epoch, report, host: self.peers.host() }
    }

    /// A controller is a host that uses the public control channel in place of the library's
    /// protocol.
    pub fn add_host(&mut self, channel: Channel, is_controller: bool) {
        let controller = PeerKind::Controller { epoch: self.epoch };
        self.peers.add(channel, if is_controller { controller } else { PeerKind::Host });
        self.is_hosted = true;
    }

    pub fn is_hosted(&self) -> bool {
        self.is_hosted
    }

    /// The time since the run began.
    pub fn now(&self) -> Moment {
        self.epoch.elapsed()
    }

    pub fn open_report(&mut self, plan: &Plan) -> io::Result<()> {
        self.report = Channel::report(plan)?.map(WriteQueue::new);
        Ok(())
    }

    pub fn open_stderr(&mut self, plan: &Plan) {
        self.is_logging = logger::install(plan.label.as_deref());
        let stderr = Channel::stderr().ok().filter(|_| plan.first_share.is_none());
        self.stderr = stderr.map(WriteQueue::new);
        let limits = [plan.timeout, plan.idle_timeout, plan.ready_timeout];
        let has_more_to_say = limits.iter().any(Option::is_some)
            || plan.max_output.or(plan.max_memory).is_some()
            || plan.on_stop.is_some()
            || plan.background;
        self.is_background = plan.background;
        self.may_release_stderr = !has_more_to_say;
    }

    /// Whether we may close our copy of stderr when the provider closes its own, as we have nothing
    /// more to write there. It returns true only once.
    pub fn take_may_release(&mut self) -> bool {
        self.report_failure().is_none() && std::mem::take(&mut self.may_release_stderr)
    }

    /// Lets go of a stderr whose reader waits for its end. A run in the foreground keeps it if
    /// `ORPHANLESS_LOG` has asked for lines there.
    pub fn release_stderr(&mut self, poller: Option<&Poller>) {
        let is_needed = self.is_logging && !self.is_background;
        let is_awaited = |stderr: &mut WriteQueue| stderr.channel.is_awaited() && !is_needed;
        if let (Some(mut stderr), Some(poller)) = (self.stderr.take_if(is_awaited), poller) {
            let _cannot_fail = stderr.channel.wake_for(Interest::Nothing, Source::Room, poller);
        }
    }

    fn is_diverting(&self) -> bool {
        self.is_background && self.stderr.is_none()
    }

    pub fn take_diverted(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.diverted)
    }

    pub fn stderr_is_terminal(&self) -> bool {
        self.stderr.as_ref().is_some_and(|stderr| stderr.channel.is_terminal())
    }

    fn record(&mut self, event: &ReportEvent) {
        if self.report.is_some() || self.peers.is_controlled() {
            let line = event_line(event, self.now());
            self.report.iter_mut().for_each(|report| report.push(&line));
            self.peers.tell_controller(&line);
        }
    }

    pub fn announce_start(
        &mut self,
        plan: &Plan,
        processes: &RunProcesses,
        owner_pid: Option<Pid>,
        behind_proxy: Option<Pid>,
    ) {
        let root_pid = behind_proxy.or(processes.root.map(|root| root.pid)).unwrap_or(0);
        log::info!("started {:?} as process {root_pid}", start_of_command(plan.words()));
        let (id, label, supervisor_pid) =
            (&processes.id, plan.label.as_deref(), processes.guard.pid);
        self.record(&ReportEvent::Started { id, label, owner_pid, supervisor_pid, root_pid });
        self.peers.tell(&Message::Started(processes.clone()));
    }

    /// A provider may publish one port after another. The report has only the first.
    pub fn announce_ready(&mut self, ready: &Ready, has_line: bool) {
        log::info!("ready: {:?}", ready.line);
        self.peers.tell(&Message::Ready(ready.clone()));
        if !std::mem::replace(&mut self.has_said_ready, true) {
            let (line, url) = (has_line.then_some(&*ready.line), ready.url.as_deref());
            self.record(&ReportEvent::Ready { line, url, port: ready.port });
        }
    }

    /// To the peers, into the report and into the log.
    pub fn announce(&mut self, news: Message) {
        self.peers.tell(&news);
        match &news {
            Message::RootExited(exit) => {
                let status = exit.status.map(|status| format!(" ({status})"));
                log::info!("the root has exited{}", status.unwrap_or_default());
                self.record(&ReportEvent::RootExited(*exit));
            }
            &Message::Stopping { cause, step } => {
                log::info!("stopping ({cause}): {step}");
                self.record(&ReportEvent::Stopping { cause, step });
            }
            Message::Finished(report) => {
                let tree = || report.tree.map_or("not looked at".into(), |tree| tree.to_string());
                log::info!("finished ({}): root {}, tree {}", report.cause, report.root, tree());
                self.record(&ReportEvent::Finished(report));
            }
            _ => {}
        }
    }

    /// Sends the exit status and the last lines to controllers and joiners, which cannot see our
    /// own exit or stderr.
    pub fn announce_exit(&mut self, status: ExitStatus, messages: &[String]) {
        let (status, lines) = (Some(status), messages.to_vec());
        self.peers.tell_only_controller(&Answer::Exiting { status, messages });
        self.peers
            .tell_sharers(None, &Message::Exiting { exit: RootExit { status }, messages: lines });
    }

    /// Writes the end of a shared run's log to stderr, to show a person why it has failed. A host
    /// asks for the tail instead.
    pub fn pass_on_end_of_log(&mut self, bytes: &[u8]) {
        if !self.is_hosted {
            self.pass_on(HOOK_BACKLOG, bytes);
        }
    }

    /// Where the next line of the report will be, if that is a file.
    pub fn report_position(&self) -> Option<u64> {
        self.report.as_ref()?.channel.position()
    }

    /// For a guard that takes over: closes the report unless it is certain that the supervisor did
    /// not write `finished`. A second `finished` would be worse than none.
    pub fn go_on_from(&mut self, last_word_at: Option<u64>) {
        if last_word_at.is_some_and(|at| self.report_position() != Some(at)) {
            self.report = None;
        }
    }

    /// Why lines of the report were lost.
    pub fn report_failure(&self) -> Option<String> {
        let error = self.report.as_ref().filter(|report| report.is_broken())?.failure()?;
        Some(format!("the report cannot be written: {error}"))
    }

    pub fn pass_on_hook(&mut self, mut output: Channel, poller: &Poller) {
        if let Err(error) = output.wake_for(Interest::Read, Source::HookOutput, poller) {
            log::warn!("the stop hook's output is read only at its end: {error}");
        }
        self.stderr.iter_mut().for_each(|stderr| stderr.dropped = 0);
        self.hook = Some(output);
    }

    pub fn hear_hook(&mut self, poller: &Poller) {
        let mut buffer = [0; 4096];
        for _ in 0..HOOK_READS_A_TURN {
            let Some(Ok(count @ 1..)) = self.hook.as_mut().map(|hook| hook.read(&mut buffer))
            else {
                return;
            };
            self.hook_bytes += if self.is_diverting() { 0 } else { count as u64 };
            self.pass_on(HOOK_BACKLOG, &buffer[..count]);
        }
        poller.again(Source::HookOutput);
    }

    pub fn end_hook(&mut self, poller: &Poller) {
        self.hear_hook(poller);
        if let Some(mut hook) = self.hook.take() {
            let _cannot_fail = hook.wake_for(Interest::Nothing, Source::HookOutput, poller);
        }
    }

    /// Gives the reader `time` for the rest. Returns how many bytes were not delivered, and
    /// whether a reader that is still there has lost them.
    pub fn deliver_hook_output(&mut self, time: Duration) -> (u64, bool) {
        let Some(stderr) = self.stderr.as_mut().filter(|_| self.hook_bytes > 0) else {
            return (self.hook_bytes, false);
        };
        stderr.flush_until(deadline_in(time));
        let dropped = stderr.dropped.min(self.hook_bytes);
        (dropped, dropped > 0 && !stderr.reader_has_left())
    }

    /// Bytes for stderr that are not the provider's.
    fn pass_on(&mut self, backlog: usize, bytes: &[u8]) {
        if self.is_diverting() {
            self.diverted.extend(bytes);
        } else if let Some((stderr, &last)) = self.stderr.as_mut().zip(bytes.last()) {
            stderr.push_within(backlog, bytes);
            self.is_mid_line = Some(last != b'\n');
        }
    }

    fn pass_on_log(&mut self) {
        if self.is_logging {
            self.pass_on(BACKLOG, &logger::take_lines());
        }
    }

    /// Writes what can be written, and has the loop woken for the rest.
    pub fn tend(&mut self, poller: &Poller) -> io::Result<()> {
        self.pass_on_log();
        for queue in [&mut self.report, &mut self.stderr].into_iter().flatten() {
            queue.flush();
            let interest = if queue.is_waiting() { Interest::Write } else { Interest::Nothing };
            queue.channel.wake_for(interest, Source::Room, poller)?;
        }
        self.peers.tend(poller)
    }

    /// Says `finished`, and gives its readers about `time` to take it. Returns when that is up.
    pub fn finish(&mut self, report: &Report, time: Duration) -> Instant {
        self.announce(Message::Finished(report.clone()));
        self.flush(time)
    }

    /// Gives the readers about `time` for what has been said. Returns when that is up.
    pub fn flush(&mut self, time: Duration) -> Instant {
        let deadline = deadline_in(time);
        self.peers.flush_until(deadline);
        self.report.iter_mut().for_each(|report| report.flush_until(deadline));
        deadline
    }

    /// Writes our last lines to stderr. `is_mid_line` is whether the provider has left a line there
    /// unfinished.
    pub fn notice(&mut self, lines: &[String], is_mid_line: bool, deadline: Instant) {
        let lines = if self.is_hosted { &[] } else { lines };
        let mut text = to_text(lines);
        let is_own_line_open = self.is_mid_line == Some(true);
        if !text.is_empty() && (is_own_line_open || (is_mid_line && self.hook_bytes == 0)) {
            text.insert(0, '\n');
        } else if let Some(stderr) = self.stderr.as_mut().filter(|_| !text.is_empty()) {
            stderr.channel.end_line();
        }
        self.pass_on_log();
        match &mut self.stderr {
            Some(stderr) => {
                stderr.push(text.as_bytes());
                stderr.flush_until(deadline);
            }
            // There was no descriptor left for a copy of stderr, or it has been given up.
            None if !text.is_empty() => Channel::write_to_stderr(text.as_bytes()),
            None => {}
        }
    }
}

/// Lines of our own, as they stand among the provider's.
pub(super) fn to_text(lines: &[String]) -> String {
    lines.iter().map(|line| format!("orphanless: {}\n", printable(line))).collect()
}

/// A deadline for the last words, which no duration can make overflow.
fn deadline_in(time: Duration) -> Instant {
    Instant::now() + time.clamp(LAST_WORDS, Duration::from_secs(u32::MAX.into()))
}

/// A name or an error may hold anything, and a terminal would act on a control character.
fn printable(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}
