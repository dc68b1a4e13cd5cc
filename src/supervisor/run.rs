//! The one loop: it waits for anything to happen, and hands it to whoever deals with it.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use mio::Events;

use super::hook::Hook;
use super::poller::Poller;
use super::registration::Registration;
use super::reporter::Reporter;
use super::setup::Setup;
use super::signals::SignalState;
use super::streams::Streams;
use super::token;
use crate::core::Moment;
use crate::core::exit::ExitFlags;
use crate::core::ladder::{Input, Ladder, Phase};
use crate::core::wheel::{Timer, Wheel};
use crate::model::error::StartError;
use crate::model::report::{Cause, Report};
use crate::platform::unix::owner::Owner;
use crate::platform::unix::relay::GATHER;
use crate::platform::unix::sys::endpoint::Endpoint;
use crate::platform::unix::sys::signal;
use crate::platform::unix::tree::Tree;

/// After a call has failed that the loop cannot do without, so that it does not spin.
pub(super) const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(5);
/// macOS refuses a wait of more seconds than an `int` holds.
const LONGEST_WAIT: Duration = Duration::from_secs(i32::MAX as u64 / 2);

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
    pub reporter: Reporter,
    pub poller: Poller,
    pub wheel: Wheel,
    pub ladder: Ladder,
    pub tree: Tree,
    pub streams: Streams,
    pub owner: Owner,
    /// The link to the guard, in a supervisor whose guard lives.
    pub guard: Option<Endpoint>,
    pub entry: Option<Registration>,
    pub hook: Option<Hook>,
    pub job: SignalState,
    pub due: Due,
    /// Inputs that wait while a hang-up may still turn out to be the owner's death.
    pub deferred: Vec<Input>,
    pub owner_is_gone: bool,
    pub root_exited_at: Option<Moment>,
    pub refusal: Option<StartError>,
    pub report: Report,
    pub flags: ExitFlags,
    /// When the drain was to be cut off.
    pub cut_off: Option<Moment>,
    pub is_ready: bool,
    /// Whether a reader was keeping output from the search for the ready line, at its timeout.
    pub was_held_up: bool,
    pub may_release_stderr: bool,
    pub tails_asked: u64,
}

impl Run {
    pub fn new(
        setup: Setup,
        reporter: Reporter,
        owner: Owner,
        tree: Tree,
        ladder: Ladder,
        poller: Poller,
    ) -> Run {
        let plan = &setup.plan;
        let has_more_to_say = plan.timeout.is_some()
            || plan.max_output.is_some()
            || plan.ready_timeout.is_some()
            || plan.on_stop.is_some();
        Run {
            setup,
            reporter,
            poller,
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
            flags: ExitFlags::default(),
            cut_off: None,
            is_ready: false,
            was_held_up: false,
            may_release_stderr: !has_more_to_say,
            tails_asked: 0,
        }
    }

    pub fn until_finished(mut self) -> ExitStatus {
        signal::block_all_but(self.poller.open);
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
        self.reporter.tend(self.poller.poll.registry())?;
        if self.streams.is_gathering() && self.due == Due::default() {
            std::thread::sleep(GATHER);
        }
        let is_busy = self.due != Due::default()
            || self.streams.is_runnable()
            || self.entry.as_ref().is_some_and(Registration::is_sweeping);
        let limit = match is_busy {
            true => Some(Duration::ZERO),
            false => self.wheel.next_deadline().map(|at| at.saturating_sub(self.reporter.now())),
        };
        let limit = limit.map(|limit| limit.min(LONGEST_WAIT));
        match self.poller.poll.poll(events, limit) {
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
        self.streams.catch_up(self.poller.poll.registry());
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
        self.streams.pump(self.poller.poll.registry());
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
        while let Some(timer) = self.wheel.pop_due(|| self.reporter.now()) {
            self.on_timer(timer);
        }
        if matches!(self.ladder.phase(), Phase::Concluded { draining: true, .. }) {
            self.streams.pump(self.poller.poll.registry());
            self.follow_streams();
            if self.streams.is_drained() {
                self.feed(Input::Drained);
            }
        }
        self.entry.iter_mut().for_each(Registration::sweep_a_little);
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
            Timer::Timeout => {
                self.flags.timed_out = self.cut_off.is_none();
                self.feed(Input::Terminate(Cause::Timeout));
            }
            Timer::ReadyQuiet | Timer::ReadyTimeout => {
                (0..2).for_each(|output| self.streams.monitor.end_line(output));
                self.follow_streams();
                if timer == Timer::ReadyTimeout && !self.is_ready {
                    self.was_held_up = self.streams.is_output_held_up();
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
                self.reporter.release_stderr(Some(self.poller.poll.registry()));
            }
            Timer::StderrEnd => {}
        }
    }

    pub(super) fn arm_in(&mut self, timer: Timer, wait: Duration) {
        if !self.wheel.is_armed(timer) {
            self.wheel.arm(timer, self.reporter.now().saturating_add(wait));
        }
    }
}
