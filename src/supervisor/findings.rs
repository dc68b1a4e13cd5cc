//! Acts on what relaying has brought to light: the ready line, the output limit, ends and failures.

use std::time::Duration;

use super::run::Run;
use crate::core::ladder::{Input, Phase};
use crate::core::wheel::Timer;
use crate::model::report::{Cause, Ready};
use crate::protocol::message::Message;

/// How long a line that holds the ready text may stay without an end before it counts as whole.
const READY_QUIET: Duration = Duration::from_secs(2);
/// How often a loaded relay is asked whether the load has passed.
const SHRINK_AFTER: Duration = Duration::from_millis(250);
/// A provider's stderr ends just before its exit is announced, and there may be things to say then.
const STDERR_LINGER: Duration = Duration::from_millis(20);

impl Run {
    pub(super) fn follow_streams(&mut self) {
        if let Some(ready) = self.streams.monitor.take_ready() {
            self.on_ready(ready);
        }
        match self.streams.monitor.is_promising() {
            true => self.arm_in(Timer::ReadyQuiet, READY_QUIET),
            false => self.wheel.cancel(Timer::ReadyQuiet),
        }
        if self.streams.monitor.is_over_limit() && !self.flags.truncated {
            self.flags.truncated = true;
            self.streams.make_room_for_the_backlog();
            self.feed(Input::Terminate(Cause::OutputLimit));
        }
        if let Some(failure) = self.streams.take_input_failure() {
            self.report.add_error(&failure);
            self.flags.failed = true;
        }
        self.follow_hang_ups();
        if self.streams.is_loaded() {
            self.arm_in(Timer::Shrink, SHRINK_AFTER);
        }
        if self.may_release_stderr && self.streams.is_done_with_stderr() {
            self.may_release_stderr = false;
            self.arm_in(Timer::StderrEnd, STDERR_LINGER);
        }
    }

    pub(super) fn on_ready(&mut self, ready: Ready) {
        log::info!("ready: {:?}", ready.line);
        self.wheel.cancel(Timer::ReadyTimeout);
        self.streams.monitor.stop_scanning();
        if let Some(entry) = self.entry.as_mut().filter(|_| self.ladder.phase() == Phase::Running) {
            entry.note_ready(&self.setup, &ready);
        }
        match std::mem::replace(&mut self.is_ready, true) {
            false => self.reporter.announce(Message::Ready(ready)),
            true => self.reporter.peers.tell(&Message::Ready(ready)),
        }
    }
}
