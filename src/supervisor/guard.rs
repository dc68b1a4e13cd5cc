//! The process that the owner started. It passes signals on, mirrors stops and the exit, and
//! takes over if the supervisor is killed.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::{SIGCHLD, SIGCONT, SIGKILL, SIGSTOP};

use super::reporter::Reporter;
use super::setup::Setup;
use super::shared_state::SharedState;
use super::takeover::Loss;
use super::{ending, signals, start, takeover};
use crate::model::error::StartError;
use crate::model::identity::Pid;
use crate::model::plan::Plan;
use crate::platform::unix::owner::Owner;
use crate::platform::unix::sys::endpoint::{self, Endpoint};
use crate::platform::unix::sys::fd::{self, Kind, STDERR, STDIN, STDOUT};
use crate::platform::unix::sys::process::{self, Waited};
use crate::platform::unix::sys::signal::{self, Catcher, Caught};
use crate::platform::unix::sys::table;

const SUSPENSIONS: [i32; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// Runs `plan` with this process as its guard, and returns how the process is to end.
pub(super) fn run_guard(
    plan: Plan,
    mut reporter: Reporter,
    owner: io::Result<Owner>,
) -> ExitStatus {
    // A signal that comes during the start waits until there is somebody to give it to.
    signal::block_all();
    reporter.open_stderr(&plan);
    let prepare = || {
        let owner = match owner.map_err(StartError::while_trying("watch the owner"))? {
            Owner::Gone => return Err(StartError::OwnerGone),
            owner => owner,
        };
        let link = fd::socket_pair().map_err(StartError::while_trying("make a socket"))?;
        Ok((Setup::new(&plan, reporter.is_hosted())?, owner, link))
    };
    let (setup, owner, link) = match prepare() {
        Ok(prepared) => prepared,
        Err(refusal) => return ending::refuse(&plan, &mut reporter, &refusal),
    };
    drop(plan);

    let (forked, (setup, mut reporter, owner, (link, other_end))) = process::fork(
        (setup, reporter, owner, link),
        |(setup, reporter, owner, (other_end, link))| {
            drop(other_end);
            start::supervise(setup, reporter, owner, link)
        },
    );
    drop(other_end);
    let supervisor = match forked.map_err(StartError::while_trying("start the supervisor")) {
        Ok(pid) => pid,
        Err(refusal) => return ending::refuse(&setup.plan, &mut reporter, &refusal),
    };

    fd::give_up(&[STDIN, STDOUT, STDERR]);
    drop(fd::take_extras());
    reporter.release_stderr(None);
    if setup.plan.on_stop.is_none() {
        process::leave_working_folder();
    }
    let mut guard = Guard::new(&setup, &owner, supervisor, link);
    let loss = Loss {
        death: guard.outlive_supervisor(),
        supervisor,
        stop_was_asked: guard.stop_was_asked,
    };
    drop(guard);
    match setup.shared.exit() {
        Some(status) => status,
        None => takeover::take_over(setup, reporter, owner, loss),
    }
}

struct Guard<'a> {
    setup: &'a Setup,
    owner: &'a Owner,
    supervisor: Pid,
    /// Signals go down it, and word that the root has stopped comes up.
    link: Option<Endpoint>,
    catcher: Catcher,
    supervisor_is_stopped: bool,
    stop_was_asked: bool,
    /// Whether we have passed on a signal that stops a job, and no SIGCONT since.
    has_suspended: bool,
}

impl<'a> Guard<'a> {
    fn new(setup: &'a Setup, owner: &'a Owner, supervisor: Pid, link: UnixStream) -> Guard<'a> {
        let catchable = signal::all().filter(|number| ![SIGKILL, SIGSTOP].contains(number));
        Guard {
            setup,
            owner,
            supervisor,
            link: Some(Endpoint::shared(link.into(), Kind::Socket)),
            catcher: Catcher::new(catchable.collect()),
            supervisor_is_stopped: false,
            stop_was_asked: false,
            has_suspended: false,
        }
    }

    /// Returns the supervisor's exit status, where it could be had.
    fn outlive_supervisor(&mut self) -> Option<ExitStatus> {
        loop {
            match self.catcher.wait(self.awaited()) {
                Ok(Some(Caught { number: SIGCHLD, .. })) => {}
                // Passed on, it would undo the root's next stop.
                Ok(Some(Caught { number: SIGCONT, .. }))
                    if self.catcher.last_sender() == self.supervisor
                        || self.root_has_had_sigcont() => {}
                Ok(Some(caught)) => self.pass_on(caught),
                Ok(None) => self.hear(),
                Err(_) => std::thread::sleep(super::run::PAUSE_AFTER_FAILURE),
            }
            // The supervisor is our oldest child of this run, so its death is reported before
            // the exit of any orphan that it has left us, and the root's status is not used up.
            loop {
                match process::next_change() {
                    Ok(Waited::Changed(pid, _)) if pid != self.supervisor => {}
                    Ok(Waited::Changed(_, status)) if status.continued() => {
                        self.supervisor_is_stopped = false
                    }
                    Ok(Waited::Changed(_, status)) if status.stopped_signal().is_some() => {
                        self.supervisor_is_stopped = true;
                    }
                    Ok(Waited::Changed(_, status)) => return Some(status),
                    Ok(Waited::NoChildren) => return None,
                    Ok(Waited::Quiet) => break,
                    Err(_) => std::thread::sleep(super::run::PAUSE_AFTER_FAILURE),
                }
            }
            if self.supervisor_is_stopped && (self.stop_was_asked || self.owner.is_gone()) {
                self.supervisor_is_stopped =
                    process::signal_child(self.supervisor, SIGCONT).is_err();
            }
        }
    }

    /// A supervisor that is stopped cannot watch the owner.
    fn awaited(&self) -> Option<BorrowedFd<'_>> {
        match self.supervisor_is_stopped {
            true => self.owner.descriptor(),
            false => self.link.as_ref().map(AsFd::as_fd),
        }
    }

    /// `fg` continues the whole job. If the root is stopped all the same, either the signal was
    /// for us alone, or the next Ctrl-Z has come, which is then pending here.
    fn root_has_had_sigcont(&self) -> bool {
        self.setup.at_terminal()
            && !self.has_suspended
            && (!root_is_stopped(self.setup.shared)
                || SUSPENSIONS.into_iter().any(signal::is_pending))
    }

    fn pass_on(&mut self, caught: Caught) {
        self.has_suspended &= caught.number != SIGCONT;
        self.has_suspended |= SUSPENSIONS.contains(&caught.number) && !caught.by_terminal;
        self.stop_was_asked |= signals::is_stop_request(self.setup, caught);
        let Some(link) = &self.link else { return };
        let sent = endpoint::send(link.as_fd(), &[signals::to_byte(caught)]);
        if sent.is_err() && self.stop_was_asked {
            // The link is full or broken, and a stop must not be lost.
            let _ = process::signal_child(self.supervisor, libc::SIGTERM);
        }
    }

    fn hear(&mut self) {
        match self.link.as_mut().map(|link| link.read(&mut [0; 64])) {
            Some(Ok(0)) => self.link = None,
            Some(Ok(_)) => {
                let shared = self.setup.shared;
                if let Some(number) = shared.root_stop() {
                    // SIGSTOP cannot be held back while the shared state is asked again.
                    let number = if number == SIGSTOP { libc::SIGTSTP } else { number };
                    self.catcher.stop_if(number, || root_is_stopped(shared));
                }
            }
            Some(Err(error)) if error.kind() == io::ErrorKind::ConnectionReset => self.link = None,
            Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => {
                std::thread::sleep(super::run::PAUSE_AFTER_FAILURE)
            }
            Some(Err(_)) | None => {}
        }
    }
}

/// The shared state lags behind `fg`, and a shell that sees us stop again takes its terminal back.
fn root_is_stopped(shared: SharedState) -> bool {
    // One whose main thread has ended shows neither its state nor any memory.
    let may_be =
        |root: table::Process| root.stopped || (root.threads > 1 && root.resident_bytes == 0);
    let seen = || Some(table::find(shared.root()?).ok()?.is_some_and(may_be));
    shared.root_stop().is_some() && seen().unwrap_or(true)
}
