//! What a signal to the guard or the supervisor leads to.

use std::io;
use std::time::Duration;

use libc::{
    SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH,
};

use super::run::{PAUSE_AFTER_FAILURE, Run};
use super::setup::Setup;
use crate::core::ladder::{Input, Phase};
use crate::model::report::Cause;
use crate::platform::unix::sys::signal::Caught;
use crate::platform::unix::sys::{process, table};

const BY_TERMINAL: u8 = 0x80;
/// Word of the Ctrl-C that ended the root can reach us this much later than the root's exit.
const SAME_KEYSTROKE: Duration = Duration::from_millis(100);

/// A signal as the guard sends it down the link.
pub(super) fn to_byte(caught: Caught) -> u8 {
    caught.number as u8 | if caught.by_terminal { BY_TERMINAL } else { 0 }
}

pub(super) fn from_byte(byte: u8) -> Caught {
    Caught { number: i32::from(byte & !BY_TERMINAL), by_terminal: byte & BY_TERMINAL != 0 }
}

/// Whether the terminal has given it to the provider too.
fn was_delivered(setup: &Setup, caught: Caught) -> bool {
    let from_keys = [SIGINT, SIGQUIT, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT];
    setup.at_terminal() && caught.by_terminal && from_keys.contains(&caught.number)
}

/// Whether it is a Ctrl-C at the host's terminal that has missed the provider. A host may well
/// live on after it, and has not asked for a stop.
fn is_hosts_ctrl_c(setup: &Setup, caught: Caught) -> bool {
    setup.is_hosted && !setup.at_terminal() && caught.by_terminal && caught.number == SIGINT
}

pub(super) fn is_stop_signal(setup: &Setup, number: i32) -> bool {
    setup.stop_signals().any(|stop| stop == number)
}

pub(super) fn is_stop_request(setup: &Setup, caught: Caught) -> bool {
    is_stop_signal(setup, caught.number)
        && !was_delivered(setup, caught)
        && !is_hosts_ctrl_c(setup, caught)
}

/// How a signal came. `pkill` sends one each way, which is still one interrupt.
#[derive(Clone, Copy, Debug)]
enum Route {
    ThroughGuard,
    Direct,
}

#[derive(Debug, Default)]
pub(super) struct SignalState {
    interrupted: [bool; 2],
    root_is_stopped: bool,
    /// Whether the root has been passed a signal that stops a job.
    suspension_asked: bool,
    pub guard_may_be_stopped: bool,
}

impl Run {
    pub(super) fn hear_guard(&mut self) {
        let mut bytes = [0; 64];
        match self.guard.as_mut().map(|link| link.read(&mut bytes)) {
            Some(Ok(0)) => self.on_guard_lost(),
            Some(Ok(count)) => {
                self.due.guard = true;
                for &byte in &bytes[..count] {
                    self.on_signal(from_byte(byte), Route::ThroughGuard);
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

    pub(super) fn hear_signals(&mut self) {
        for number in self.poller.signals.pending() {
            match number {
                SIGCHLD => self.due.children = true,
                _ => self.on_signal(Caught { number, by_terminal: false }, Route::Direct),
            }
        }
    }

    fn on_signal(&mut self, caught: Caught, route: Route) {
        let number = caught.number;
        log::debug!("got signal {number}");
        let is_job_alone = !self.setup.at_terminal();
        match number {
            SIGINT | SIGQUIT | SIGWINCH
                if was_delivered(&self.setup, caught) && self.root_has_left_the_job() =>
            {
                self.tree.signal_root(number, true);
            }
            SIGINT if was_delivered(&self.setup, caught) => self.on_ctrl_c(),
            _ if was_delivered(&self.setup, caught) => {}
            SIGINT if is_hosts_ctrl_c(&self.setup, caught) => {
                if self.hook.is_none() {
                    self.tree.signal_root(number, true);
                }
            }
            SIGTERM | SIGINT | SIGHUP if self.setup.ignored.contains(number) => {}
            SIGINT if std::mem::replace(&mut self.job.interrupted[route as usize], true) => {
                self.feed(Input::Kill(Cause::Signal));
            }
            SIGTERM | SIGINT | SIGHUP => self.feed(Input::Terminate(Cause::Signal)),
            // The stop hook is not the provider, and gets none of its signals.
            _ if self.hook.is_some() => {}
            SIGTSTP | SIGTTIN | SIGTTOU => {
                self.job.suspension_asked = true;
                self.tree.signal_root(number, is_job_alone);
            }
            SIGCONT => {
                // `fg` continues the whole job, the root included, which is not to hear it twice.
                self.on_children();
                let is_echo = self.setup.at_terminal() || self.job.guard_may_be_stopped;
                let was_asked = std::mem::take(&mut self.job.suspension_asked);
                if self.job.root_is_stopped || was_asked || !is_echo {
                    self.tree.signal_root(number, is_job_alone && was_asked);
                }
            }
            _ => self.tree.signal_root(number, false),
        }
    }

    /// A program such as `timeout` starts a process group, which changes nothing where it leads
    /// the job already. Here the guard leads it, so the terminal's signals miss the program.
    fn root_has_left_the_job(&self) -> bool {
        let root = self.setup.shared.root().filter(|_| self.root_exited_at.is_none());
        root.is_some_and(|root| process::leads_its_group(root.pid))
            && process::leads_its_group(self.setup.id.guard.pid)
    }

    /// While the root lives, Ctrl-C is its business alone. After that it means "do not wait".
    fn on_ctrl_c(&mut self) {
        let now = self.reporter.now();
        let is_later =
            self.root_exited_at.is_some_and(|at| now.saturating_sub(at) > SAME_KEYSTROKE);
        match self.ladder.phase() {
            _ if !is_later || self.setup.ignored.contains(SIGINT) => {}
            Phase::Stopping { .. } | Phase::Concluded { .. } => {
                self.feed(Input::Kill(Cause::Signal))
            }
            Phase::Running | Phase::Finished => {}
        }
    }

    /// A shell waits for the guard, so the guard has to stop and go on with the root. Elsewhere
    /// it stays awake, or it would be deaf to SIGTERM.
    pub(super) fn mirror_root_stop(&mut self, stopped_by: Option<i32>) {
        self.job.root_is_stopped = stopped_by.is_some();
        let is_job = self.setup.at_terminal() || self.job.suspension_asked;
        let mirrored = stopped_by.filter(|_| is_job && !self.reporter.is_hosted());
        let was_mirrored = self.setup.shared.root_stop().is_some();
        self.setup.shared.note_root_stop(mirrored);
        match (&mut self.guard, mirrored) {
            (Some(link), Some(_)) => self.job.guard_may_be_stopped |= link.write(&[0]).is_ok(),
            (Some(_), None) if was_mirrored => self.wake_guard(),
            (Some(_) | None, _) => {}
        }
    }

    pub(super) fn wake_guard(&self) {
        let _may_be_gone = table::signal(self.setup.id.guard, &[SIGCONT]);
    }
}
