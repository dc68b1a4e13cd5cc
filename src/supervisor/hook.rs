//! The stop hook: a second tree, with a ladder of its own, once the provider's is gone.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use super::program::Program;
use super::run::Run;
use super::token;
use crate::core::Moment;
use crate::core::ladder::{Action, Input, Ladder, Phase};
use crate::core::wheel::Timer;
use crate::model::identity::Pid;
use crate::model::plan::Bytes;
use crate::model::policy::{HOOK_BOUND, Policy};
use crate::model::report::{Cause, Report, Step, Verdict};
use crate::platform::unix::sys::endpoint::{Endpoint, Wake};
use crate::platform::unix::sys::launch::{Launch, LaunchError, Stream};
use crate::platform::unix::sys::{fd, signal};

/// The end of the hook's time is spent on stopping it.
const TERM_GRACE: Duration = Duration::from_millis(200);
const REAP_TIMEOUT: Duration = Duration::from_millis(100);
const READS_A_TURN: usize = 16;

#[derive(Debug)]
pub(super) struct Hook {
    pub ladder: Ladder,
    /// When it gets SIGTERM at the latest.
    time_up: Moment,
    /// Both of its outputs. They pass through us, since a dead owner's stderr would kill it.
    output: Endpoint,
}

/// What a hook has left of its time goes to the wait after SIGKILL. On a loaded machine the killed
/// may need more than the least to get their turn.
fn ladder_with(time_left: Duration) -> Ladder {
    let reap_timeout = REAP_TIMEOUT + time_left;
    Ladder::new(Policy { term_grace: TERM_GRACE, reap_timeout, ..Policy::default() })
}

impl Run {
    pub(super) fn start_hook(&mut self, script: &Bytes) {
        let program = Program::hook(&self.setup, script, self.report.cause);
        let time_up = self.reporter.now() + (HOOK_BOUND - TERM_GRACE - REAP_TIMEOUT);
        // A guard that takes over lets the hook have the rest of its time.
        self.setup.shared.note_rung(Step::Sigterm, time_up);
        signal::block_all();
        let launched = self.launch_hook(&program);
        signal::block_all_but(self.poller.open);
        match launched {
            Ok((root, output)) => {
                log::info!("the stop hook runs as process {root}");
                self.tree.set_root(root);
                self.hook = Some(Hook { ladder: ladder_with(Duration::ZERO), time_up, output });
                self.wheel.arm(Timer::HookLimit, time_up);
            }
            Err(error) => {
                self.report.add_error(&format!("the stop hook cannot be started: {error}"));
                self.feed(Input::HookOver);
            }
        }
    }

    fn launch_hook(&mut self, program: &Program) -> io::Result<(Pid, Endpoint)> {
        let (null, (read, write)) = (fd::open_null()?, fd::pipe()?);
        let mut output = Endpoint::own_pipe(read)?;
        output.wake_on(self.poller.poll.registry(), token::HOOK_OUTPUT, Wake::Readable)?;
        let streams = [null.as_fd(), write.as_fd(), write.as_fd()].map(Stream::To);
        let pid_slot = self.setup.shared.hook_slot();
        let launch = Launch { own_group: true, pid_slot, ..program.launch(&self.setup, streams) };
        let is_tracked = self.tree.is_tracked();
        let mut expect = |root| self.tree.expect_root(root);
        match launch.start(is_tracked.then_some(&mut expect as &mut dyn FnMut(Pid))) {
            Ok(root) => Ok((root, output)),
            Err(LaunchError::System(error)) => Err(error),
            Err(LaunchError::Folder(errno) | LaunchError::Exec(errno)) => {
                Err(io::Error::from_raw_os_error(errno))
            }
        }
    }

    pub(super) fn feed_hook(&mut self, input: Input) {
        let Some(hook) = &mut self.hook else { return };
        let now = self.reporter.now();
        if hook.ladder.phase() == Phase::Running {
            hook.ladder = ladder_with(hook.time_up.saturating_sub(now));
        }
        let action = hook.ladder.handle(input, now);
        self.wheel.set(Timer::HookLadder, hook.ladder.deadline());
        match action {
            Some(Action::Climb(step)) => self.apply_rung(step),
            Some(Action::Conclude) => self.end_hook(),
            Some(Action::Finish) | None => {}
        }
    }

    pub(super) fn pass_on_hook_output(&mut self) {
        let Some(hook) = &mut self.hook else { return };
        let mut buffer = [0; 4096];
        for _ in 0..READS_A_TURN {
            match hook.output.read(&mut buffer) {
                Ok(0) | Err(_) => return,
                Ok(count) => self.reporter.pass_on(&buffer[..count]),
            }
        }
        self.due.hook_output = true;
    }

    fn end_hook(&mut self) {
        self.pass_on_hook_output();
        let Some(hook) = self.hook.take() else { return };
        hook.output.close(self.poller.poll.registry());
        [Timer::HookLimit, Timer::HookLadder, Timer::Look]
            .into_iter()
            .for_each(|timer| self.wheel.cancel(timer));
        let mut seen = Report::unseen(self.report.cause);
        self.tree.judge(&mut seen);
        if hook.ladder.cause() == Some(Cause::Timeout) {
            self.report.add_error("the stop hook did not end within 5 s, and was stopped");
        } else if let Some(status) = seen.status.filter(|status| !status.success()) {
            log::warn!("the stop hook has failed ({status})");
        }
        if seen.tree == Some(Verdict::Live) {
            self.report.tree = seen.tree;
            self.report.add_survivors(seen.survivors);
        }
        self.feed(Input::HookOver);
    }
}
