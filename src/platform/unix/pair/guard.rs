//! The process that the owner started. It passes signals on, mirrors suspensions and the exit, and
//! takes over if the supervisor is killed.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::Duration;

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGSTOP, SIGTERM};

use super::{equip, front};
use crate::model::identity::{Identity, Pid};
use crate::model::plan::Plan;
use crate::model::start_error::StartError;
use crate::model::stop::Origin;
use crate::platform::contract::owner::WatchOwner as _;
use crate::platform::contract::pair::{self as contract, Lines, Role, SharedPipes, Succession};
use crate::platform::unix::context::{self, Context};
use crate::platform::unix::owner::Owner;
use crate::platform::unix::shared_state::SharedState;
use crate::platform::unix::signals::{self, SUSPENSIONS};
use crate::platform::unix::streams::{self, ProviderEnds};
use crate::platform::unix::sys::endpoint::{self, Endpoint};
use crate::platform::unix::sys::fd::{self, Kind, STDERR, STDIN, STDOUT, Want};
use crate::platform::unix::sys::process::{self, Waited};
use crate::platform::unix::sys::signal::{self, Catcher, Caught};
use crate::platform::unix::sys::{PAUSE_AFTER_FAILURE, os, table};
use crate::protocol::run_id::RunId;

/// How long a signal waits for room on the link, before the supervisor counts as stuck.
const LINK_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Guard {
    context: Rc<Context>,
    owner: Owner,
    supervisor: Pid,
    pipes: Option<SharedPipes>,
    /// The socket to the supervisor. We send signals on it, and hear when the root is suspended.
    link: Option<Endpoint>,
    link_is_stuck: bool,
    catcher: Catcher,
    supervisor_is_stopped: bool,
    stop_was_asked: bool,
    /// Whether we have passed on a signal that stops a job, and no SIGCONT since.
    has_suspended: bool,
    /// Whether the supervisor waits for [`signals::ALL_SENT`].
    owes_answer: bool,
}

impl contract::Guard for Guard {
    fn stand_aside(is_hosted: bool) {
        fd::give_up(&[STDIN, STDOUT, STDERR]);
        drop(fd::take_extras());
        os::set_name(c"orphanless");
        let is_open = |number: &i32| !is_hosted || [SIGTERM, SIGHUP].contains(number);
        signal::block_all_but(signal::all().filter(is_open).collect());
    }

    fn split(
        plan: &Plan,
        mut owner: Owner,
        lines: Lines,
        id: impl FnOnce(Identity) -> RunId,
    ) -> Result<Role, StartError> {
        os::pin_executable();
        if lines.host.is_some() {
            os::set_name(c"orphanless");
        }
        let (ignored, mut front) = (context::take_ignored_signals(), None);
        let pipes = plan.share.then(|| leave_parent().and_then(|()| streams::shared_pipes()));
        let pipes = pipes.transpose().map_err(StartError::while_trying("set up the shared run"))?;
        if plan.background && !plan.share {
            let forked = front::fork_guard().and_then(|front| Ok((front, owner.after_fork()?)));
            let forked = forked.map_err(StartError::while_trying("go into the background"))?;
            (front, owner) = (Some(forked.0), forked.1);
        }
        // Found once for both processes, and while there are few descriptors of our own to ask.
        let mut extras = fd::take_extras();
        let (link, other_end) =
            fd::socket_pair().map_err(StartError::while_trying("make a socket"))?;
        let id = id(table::identify(process::own_pid()));
        let context = Rc::new(Context::new(plan, id, ignored, lines.host.is_some())?);
        let forked = process::fork_here().map_err(StartError::while_trying("start the supervisor"));
        let Some(supervisor) = forked? else {
            drop(link);
            return Ok(equip::supervisor(context, owner, other_end, front, extras, pipes));
        };

        drop((other_end, front));
        fd::give_up(&[STDIN, STDOUT, STDERR]);
        // An `fcntl` lock is not inherited across a fork, and ends when its process closes any copy
        // of the file. So the guard keeps locked files open.
        extras.retain(|file| fd::has_record_lock(file.as_fd()));
        std::mem::forget(extras);
        if plan.on_stop.is_none() {
            process::leave_working_folder();
        }
        let catchable = signal::all().filter(|number| ![SIGKILL, SIGSTOP].contains(number));
        Ok(Role::Guard(Box::new(Guard {
            context,
            owner,
            supervisor,
            pipes: pipes.map(|pipes| SharedPipes { ends: ProviderEnds::default(), ..pipes }),
            link: Some(Endpoint::shared(link.into(), Kind::Socket)),
            link_is_stuck: false,
            catcher: Catcher::new(catchable.collect()),
            supervisor_is_stopped: false,
            stop_was_asked: false,
            has_suspended: false,
            owes_answer: false,
        })))
    }

    fn outlive_supervisor(mut self) -> Succession {
        let death = self.watch();
        let Guard { context, owner, supervisor, pipes, link, stop_was_asked, .. } = self;
        drop(link);
        match context.shared.exit() {
            Some(status) => Succession::Exit(status),
            None => equip::successor(context, owner, supervisor, death, stop_was_asked, pipes),
        }
    }
}

impl Guard {
    /// Returns the supervisor's exit status, where it could be had.
    fn watch(&mut self) -> Option<ExitStatus> {
        loop {
            self.answer();
            match self.catcher.wait(self.awaited()) {
                Ok(Some(Caught { number: SIGCHLD, .. })) => {}
                // This SIGCONT was only meant to wake the guard, or the root has had it too.
                // Passing it on could undo the root's next suspension.
                Ok(Some(Caught { number: SIGCONT, .. }))
                    if self.catcher.last_sender() == self.supervisor
                        || self.root_has_had_sigcont() => {}
                Ok(Some(caught)) => self.pass_on(caught),
                Ok(None) => self.hear(),
                Err(_) => std::thread::sleep(PAUSE_AFTER_FAILURE),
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
                    Err(_) => std::thread::sleep(PAUSE_AFTER_FAILURE),
                }
            }
            if self.supervisor_is_stopped && (self.stop_was_asked || self.owner.is_gone()) {
                self.supervisor_is_stopped =
                    process::signal_child(self.supervisor, SIGCONT).is_err();
            }
        }
    }

    /// What to wait on beside signals. While the supervisor is suspended it cannot watch the owner,
    /// so the guard does.
    fn awaited(&self) -> Option<BorrowedFd<'_>> {
        match self.supervisor_is_stopped {
            true => self.owner.descriptor(),
            false => self.link.as_ref().map(AsFd::as_fd),
        }
    }

    /// Whether a SIGCONT that we got has also reached the root, as one from `fg` reaches the whole
    /// job. If the root is suspended all the same, either the signal was for us alone, or another
    /// Ctrl-Z has come since, which is then pending here too.
    fn root_has_had_sigcont(&self) -> bool {
        self.context.at_terminal()
            && !self.has_suspended
            && (!root_is_stopped(self.context.shared)
                || SUSPENSIONS.into_iter().any(signal::is_pending))
    }

    fn pass_on(&mut self, caught: Caught) {
        self.has_suspended &= caught.number != SIGCONT;
        self.has_suspended |= SUSPENSIONS.contains(&caught.number) && !caught.by_terminal;
        self.stop_was_asked |= signals::interpret(&self.context, caught, Origin::Guard)
            .into_iter()
            .filter(|caught| !caught.is_message(self.context.policy.lifetime))
            .any(|caught| caught.kind.is_stop() && caught.origin == Origin::Guard);
        let Some(link) = &self.link else { return };
        let send = || endpoint::send(link.as_fd(), &[signals::to_byte(caught)]);
        let mut sent = send();
        // The link holds only a few hundred signals, so wait for room. Meanwhile the kernel queues
        // the rest of a burst.
        if sent.is_err() && !self.supervisor_is_stopped && !self.link_is_stuck {
            let _tried_anyway = fd::wait(&[(link.as_fd(), Want::Write)], Some(LINK_PATIENCE));
            sent = send();
        }
        self.link_is_stuck = sent.is_err();
        if sent.is_err() && self.stop_was_asked {
            // The link is full or broken, and a stop must not be lost.
            let _ = process::signal_child(self.supervisor, SIGTERM);
        }
    }

    /// Sends `ALL_SENT`, unless a Ctrl-C is pending. That Ctrl-C ends the next wait at once, and so
    /// is passed on before the answer.
    fn answer(&mut self) {
        if self.owes_answer && !signal::is_pending(SIGINT) {
            self.owes_answer = false;
            let answer = |link: &Endpoint| endpoint::send(link.as_fd(), &[signals::ALL_SENT]);
            let _it_waits_only_a_moment = self.link.as_ref().map(answer);
        }
    }

    fn suspend_with_root(&self) {
        let shared = self.context.shared;
        if let Some(number) = shared.root_stop() {
            // `stop_if` needs a signal that can stay pending while the root's state is checked
            // again, and SIGSTOP cannot be blocked.
            let number = if number == SIGSTOP { libc::SIGTSTP } else { number };
            self.catcher.stop_if(number, || root_is_stopped(shared));
        }
    }

    fn hear(&mut self) {
        let mut bytes = [0; 64];
        match self.link.as_mut().map(|link| link.read(&mut bytes)) {
            Some(Ok(0)) => self.link = None,
            Some(Ok(count)) => {
                self.owes_answer |= bytes[..count].contains(&signals::SEND_ALL);
                if bytes[..count].contains(&signals::ROOT_IS_SUSPENDED) {
                    self.suspend_with_root();
                }
            }
            Some(Err(error)) if error.kind() == io::ErrorKind::ConnectionReset => self.link = None,
            Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => {
                std::thread::sleep(PAUSE_AFTER_FAILURE)
            }
            Some(Err(_)) | None => {}
        }
    }
}

/// Forks, lets the parent exit, and starts a session. A shared run is then out of reach of whoever
/// kills its first owner's process group or descendants.
fn leave_parent() -> io::Result<()> {
    if process::fork_here()?.is_some() {
        process::exit_as(ExitStatus::default());
    }
    process::start_session()
}

/// Also asks the process table, because the shared state lags behind `fg`. If the guard suspended
/// itself on that old news, the shell would take the terminal back from a running root.
fn root_is_stopped(shared: SharedState) -> bool {
    // A root whose main thread has ended shows neither its state nor any memory, and so is assumed
    // to be suspended.
    let may_be =
        |root: table::Process| root.stopped || (root.threads > 1 && root.resident_bytes == 0);
    let seen = || Some(table::find(shared.root()?).ok()?.is_some_and(may_be));
    shared.root_stop().is_some() && seen().unwrap_or(true)
}
