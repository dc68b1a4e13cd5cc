//! The one loop: it waits for anything to happen, and hands it to whoever deals with it.

use std::io;
use std::os::fd::AsRawFd;
use std::process::ExitStatus;
use std::time::Duration;

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll};
use signal_hook_mio::v1_0::Signals;

use super::entry::Entry;
use super::hook::Hook;
use super::setup::Setup;
use super::signals::{self, Route, SignalState};
use super::streams::Streams;
use super::token;
use super::voice::Voice;
use crate::decide::Moment;
use crate::decide::exit::Mishaps;
use crate::decide::ladder::{Input, Ladder, Phase};
use crate::decide::wheel::{Timer, Wheel};
use crate::model::error::Refusal;
use crate::model::event::{News, Request};
use crate::model::plan::Bytes;
use crate::model::report::{Cause, Ready, Report};
use crate::owner::Owner;
use crate::relay::GATHER;
use crate::sys::endpoint::Endpoint;
use crate::sys::signal::{self, Caught, SignalSet};
use crate::tree::Tree;

/// After a call has failed that the loop cannot do without, so that it does not spin.
pub(super) const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(5);
/// How long a line that holds the ready text may stay without an end before it counts as whole.
const READY_QUIET: Duration = Duration::from_secs(2);
/// How often a loaded relay is asked whether the load has passed.
const SHRINK_AFTER: Duration = Duration::from_millis(250);
/// A provider's stderr ends just before its exit is announced, and there may be things to say then.
const STDERR_LINGER: Duration = Duration::from_millis(20);

/// What the loop waits with.
pub(super) struct Machinery {
    pub poll: Poll,
    signals: Signals,
    /// The signals that the loop takes. All others stay blocked.
    pub open: SignalSet,
}

impl Machinery {
    pub fn new(setup: &Setup, owner: &Owner, tree: &Tree) -> io::Result<Machinery> {
        let stops =
            [SIGTERM, SIGINT, SIGHUP].into_iter().filter(|&number| !setup.ignored.contains(number));
        let numbers = stops.chain([SIGCHLD]);
        let (poll, mut signals) = (Poll::new()?, Signals::new(numbers.clone())?);
        poll.registry().register(&mut signals, token::SIGNALS, Interest::READABLE)?;
        for (fd, token) in [(owner.descriptor(), token::OWNER), (tree.events(), token::TREE)] {
            let Some(fd) = fd else { continue };
            poll.registry().register(&mut SourceFd(&fd.as_raw_fd()), token, Interest::READABLE)?;
        }
        Ok(Machinery { poll, signals, open: numbers.collect() })
    }
}

/// What has to be looked at in this turn.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Due {
    pub owner: bool,
    pub guard: bool,
    pub signals: bool,
    pub peers: bool,
    pub children: bool,
    pub tree: bool,
    pub hook_output: bool,
}

pub(super) struct Run {
    pub setup: Setup,
    pub voice: Voice,
    pub machinery: Machinery,
    pub wheel: Wheel,
    pub ladder: Ladder,
    pub tree: Tree,
    pub streams: Streams,
    pub owner: Owner,
    /// The link to the guard, in a supervisor whose guard lives.
    pub guard: Option<Endpoint>,
    pub entry: Option<Entry>,
    pub hook: Option<Hook>,
    pub job: SignalState,
    pub due: Due,
    /// Inputs that wait while a hang-up may still turn out to be the owner's death.
    pub deferred: Vec<Input>,
    pub owner_is_gone: bool,
    pub root_exited_at: Option<Moment>,
    pub refusal: Option<Refusal>,
    pub report: Report,
    pub mishaps: Mishaps,
    /// When the drain was to be cut off.
    pub cut_off: Option<Moment>,
    is_ready: bool,
    holds_stderr: bool,
    tails_asked: u64,
}

impl Run {
    pub fn new(
        setup: Setup,
        voice: Voice,
        owner: Owner,
        tree: Tree,
        ladder: Ladder,
        machinery: Machinery,
    ) -> Run {
        let plan = &setup.plan;
        let has_more_to_say = plan.timeout.is_some()
            || plan.max_output.is_some()
            || plan.ready_timeout.is_some()
            || plan.on_stop.is_some();
        Run {
            setup,
            voice,
            machinery,
            wheel: Wheel::default(),
            ladder,
            tree,
            streams: Streams::default(),
            owner,
            guard: None,
            entry: None,
            hook: None,
            job: SignalState::default(),
            due: Due::default(),
            deferred: Vec::new(),
            owner_is_gone: false,
            root_exited_at: None,
            refusal: None,
            report: Report::unseen(Cause::ProviderExited),
            mishaps: Mishaps::default(),
            cut_off: None,
            is_ready: false,
            holds_stderr: !has_more_to_say,
            tails_asked: 0,
        }
    }

    pub fn until_finished(mut self) -> ExitStatus {
        signal::block_all_but(self.machinery.open);
        let mut events = Events::with_capacity(16);
        loop {
            self.turn();
            if self.ladder.phase() == Phase::Finished {
                return self.finish();
            }
            if let Err(error) = self.wait(&mut events) {
                self.go_blind(&error);
            }
        }
    }

    fn wait(&mut self, events: &mut Events) -> io::Result<()> {
        self.voice.tend(self.machinery.poll.registry())?;
        if self.streams.is_gathering() && self.due == Due::default() {
            std::thread::sleep(GATHER);
        }
        let is_busy = self.due != Due::default()
            || self.streams.is_runnable()
            || self.entry.as_ref().is_some_and(Entry::is_sweeping);
        let limit = match is_busy {
            true => Some(Duration::ZERO),
            false => self.wheel.next_deadline().map(|at| at.saturating_sub(self.voice.now())),
        };
        match self.machinery.poll.poll(events, limit) {
            // Our own handler has run, and its byte is in the self-pipe.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            result => result?,
        }
        for event in events.iter() {
            match event.token() {
                token::OWNER => self.due.owner = true,
                token::GUARD => self.due.guard = true,
                token::SIGNALS => self.due.signals = true,
                token::TREE => self.due.tree = true,
                token::LISTENER | token::PEER => self.due.peers = true,
                token::HOOK_OUTPUT => self.due.hook_output = true,
                other => token::to_stream(other)
                    .into_iter()
                    .for_each(|(number, end)| self.streams.note(number, end, event)),
            }
        }
        Ok(())
    }

    /// Without events, everything is looked at in each turn. The tree is still looked after.
    fn go_blind(&mut self, error: &io::Error) {
        log::warn!("the event loop has failed: {error}");
        std::thread::sleep(PAUSE_AFTER_FAILURE);
        self.streams.catch_up(self.machinery.poll.registry());
        self.due = Due {
            owner: true,
            guard: true,
            signals: true,
            peers: true,
            children: true,
            tree: true,
            hook_output: true,
        };
    }

    /// The order decides the cause, where several things have happened at once: a death explains
    /// a hang-up, a close explains the end of input, and each of them explains the root's exit.
    fn turn(&mut self) {
        use std::mem::take;
        if take(&mut self.due.owner) && self.owner.is_gone() {
            self.on_owner_gone();
        }
        self.streams.pump(self.machinery.poll.registry());
        if take(&mut self.due.peers) {
            self.hear_peers();
        }
        if take(&mut self.due.guard) {
            self.hear_guard();
        }
        if take(&mut self.due.signals) {
            self.hear_signals();
        }
        self.follow_streams();
        if take(&mut self.due.hook_output) {
            self.pass_on_hook_output();
        }
        if take(&mut self.due.tree) {
            self.tree.follow();
            self.due.children = true;
        }
        if take(&mut self.due.children) {
            self.on_children();
        }
        while let Some(timer) = self.wheel.pop_due(|| self.voice.now()) {
            self.on_timer(timer);
        }
        if matches!(self.ladder.phase(), Phase::Concluded { draining: true, .. }) {
            self.streams.pump(self.machinery.poll.registry());
            self.follow_streams();
            if self.streams.is_drained() {
                self.feed(Input::Drained);
            }
        }
        self.entry.iter_mut().for_each(Entry::sweep_a_little);
    }

    fn on_timer(&mut self, timer: Timer) {
        match timer {
            Timer::Ladder => {
                // A rung can take longer than its wait, and exits in that time have not been heard.
                self.on_children();
                self.feed(Input::Tick);
            }
            Timer::HookLadder => self.feed_hook(Input::Tick),
            Timer::HookLimit => self.feed_hook(Input::Terminate(Cause::Timeout)),
            Timer::Timeout => self.feed(Input::Terminate(Cause::Timeout)),
            Timer::ReadyQuiet | Timer::ReadyTimeout => {
                (0..2).for_each(|output| self.streams.inspector.end_line(output));
                self.follow_streams();
                if timer == Timer::ReadyTimeout && !self.is_ready {
                    self.feed(Input::Terminate(Cause::NotReady));
                }
            }
            Timer::Settle => self.settle(),
            Timer::Look => self.look(),
            Timer::Shrink => {
                self.streams.rest();
                self.follow_streams();
            }
            Timer::StderrEnd if self.ladder.phase() == Phase::Running => {
                self.voice.release_stderr(Some(self.machinery.poll.registry()));
            }
            Timer::StderrEnd => {}
        }
    }

    pub(super) fn arm_in(&mut self, timer: Timer, wait: Duration) {
        if !self.wheel.is_armed(timer) {
            self.wheel.arm(timer, self.voice.now().saturating_add(wait));
        }
    }

    /// Acts on what relaying has brought to light.
    pub(super) fn follow_streams(&mut self) {
        if let Some(ready) = self.streams.inspector.take_ready() {
            self.on_ready(ready);
        }
        match self.streams.inspector.is_promising() {
            true => self.arm_in(Timer::ReadyQuiet, READY_QUIET),
            false => self.wheel.cancel(Timer::ReadyQuiet),
        }
        if self.streams.inspector.is_over_limit() && !self.mishaps.truncated {
            self.mishaps.truncated = true;
            self.feed(Input::Terminate(Cause::OutputLimit));
        }
        if let Some(failure) = self.streams.take_input_failure() {
            self.report.add_error(&failure);
            self.mishaps.failed = true;
        }
        self.follow_hang_ups();
        if self.streams.is_loaded() {
            self.arm_in(Timer::Shrink, SHRINK_AFTER);
        }
        if self.holds_stderr && self.streams.is_done_with_stderr() {
            self.holds_stderr = false;
            self.arm_in(Timer::StderrEnd, STDERR_LINGER);
        }
    }

    fn on_ready(&mut self, ready: Ready) {
        log::info!("ready: {:?}", ready.line);
        self.wheel.cancel(Timer::ReadyTimeout);
        self.streams.inspector.stop_scanning();
        if let Some(entry) = self.entry.as_mut().filter(|_| self.ladder.phase() == Phase::Running) {
            entry.note_ready(&self.setup, &ready);
        }
        match std::mem::replace(&mut self.is_ready, true) {
            false => self.voice.announce(News::Ready(ready)),
            true => self.voice.peers.tell(&News::Ready(ready)),
        }
    }

    fn hear_peers(&mut self) {
        let heard = self.voice.peers.hear(self.machinery.poll.registry());
        self.due.peers |= heard.more;
        for request in heard.requests {
            match request {
                Request::Close => self.feed(Input::Close(Cause::Close)),
                Request::Terminate => self.feed(Input::Terminate(Cause::Close)),
                Request::Kill => self.feed(Input::Kill(Cause::Close)),
                Request::Signal(number) if self.hook.is_none() => {
                    self.tree.signal_root(number, false)
                }
                Request::Signal(_) => {}
                Request::Tail => {
                    self.tails_asked += 1;
                    self.streams.catch_up(self.machinery.poll.registry());
                    self.tell_tail();
                }
                Request::Abandon(number) => {
                    self.streams.stop_waiting_for_reader((number as usize).wrapping_sub(1))
                }
                Request::Publish(port) => {
                    self.on_ready(Ready { line: String::new(), url: None, port: Some(port) })
                }
            }
        }
        if heard.host_left && matches!(self.owner, Owner::OutOfSight) {
            self.on_owner_gone();
        }
    }

    pub(super) fn tell_tail(&mut self) {
        if let Some(tail) = self.streams.inspector.tail() {
            self.voice.peers.tell(&News::Tail { asked: self.tails_asked, bytes: Bytes(tail) });
        }
    }

    fn hear_guard(&mut self) {
        let mut bytes = [0; 64];
        match self.guard.as_mut().map(|link| link.read(&mut bytes)) {
            Some(Ok(0)) => self.on_guard_lost(),
            Some(Ok(count)) => {
                self.due.guard = true;
                for &byte in &bytes[..count] {
                    self.on_signal(signals::from_byte(byte), Route::ThroughGuard);
                }
            }
            Some(Err(error)) if error.kind() == io::ErrorKind::ConnectionReset => {
                self.on_guard_lost()
            }
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
            Some(Err(_)) => {
                std::thread::sleep(PAUSE_AFTER_FAILURE);
                self.due.guard = true;
            }
            None => {}
        }
    }

    fn hear_signals(&mut self) {
        for number in self.machinery.signals.pending() {
            match number {
                SIGCHLD => self.due.children = true,
                _ => self.on_signal(Caught { number, by_terminal: false }, Route::Direct),
            }
        }
    }
}
