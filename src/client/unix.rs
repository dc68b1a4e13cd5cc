//! What the library offers on Linux and macOS only.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;

use super::child::Child;
use super::command::Command;
use super::sidecar::watch::OwnerWatch;
use crate::model::error::Error;
use crate::model::plan::Bytes;
use crate::model::signal::Signal;
use crate::platform::unix::sys::fd::{self, STDERR};
use crate::platform::unix::sys::{os, table, threads};
use crate::protocol::message::Request;

/// Only on Unix.
impl Command {
    /// Runs the child as this user, with no supplementary groups. The supervisor and the
    /// [stop hook](Command::on_stop) stay who they are.
    pub fn uid(&mut self, id: u32) -> &mut Command {
        self.plan.unix.uid = Some(id);
        self
    }

    /// Runs the child with this group.
    pub fn gid(&mut self, id: u32) -> &mut Command {
        self.plan.unix.gid = Some(id);
        self
    }

    /// Lets the child keep this process's supplementary groups, though it gets another
    /// [`uid`](Command::uid).
    pub fn keep_groups(&mut self) -> &mut Command {
        self.plan.unix.keeps_groups = true;
        self
    }

    /// Makes the child the leader of a new session, as `setsid` does. It still ends with its owner.
    pub fn new_session(&mut self) -> &mut Command {
        self.plan.unix.leads_session = true;
        self
    }

    /// Makes the child the leader of a new process group, as it is anyway away from a terminal.
    pub fn new_group(&mut self) -> &mut Command {
        self.plan.unix.leads_group = true;
        self
    }

    /// Sets the child's `argv[0]`, which is otherwise the program.
    pub fn arg0(&mut self, name: impl AsRef<OsStr>) -> &mut Command {
        self.plan.unix.arg0 = Some(Bytes::of(name));
        self
    }

    /// Starts the child in a session of its own, with its [`stdin`](Command::stdin) as the
    /// controlling terminal. A shell then has job control, `/dev/tty` opens, and a Ctrl-C that is
    /// written to the terminal reaches the job in its foreground.
    ///
    /// Stdin has to be the slave side of a pseudo-terminal that no other session has. As the
    /// command holds its streams open, drop it before you wait for the end of the master side.
    ///
    /// ```no_run
    /// # fn start(slave: std::os::fd::OwnedFd) -> std::io::Result<()> {
    /// let shell = orphanless::Command::new("bash")
    ///     .stdout(slave.try_clone()?)
    ///     .stderr(slave.try_clone()?)
    ///     .stdin(slave)
    ///     .controlling_terminal()
    ///     // An interactive shell ignores SIGTERM.
    ///     .stop_signal(orphanless::Signal::HUP)
    ///     .spawn()?;
    /// # Ok(()) }
    /// ```
    pub fn controlling_terminal(&mut self) -> &mut Command {
        self.plan.unix.takes_terminal = true;
        self
    }

    /// Writes the run's events to this file, pipe or socket as JSON Lines. As with a
    /// [`Stdio`](crate::Stdio), the command holds it open until it is dropped.
    pub fn report_fd(&mut self, descriptor: impl Into<OwnedFd>) -> &mut Command {
        (self.plan.report, self.report_to) = (None, Some(Arc::new(descriptor.into())));
        self
    }

    /// Gives the child `descriptor` under this `number`, which is above 2. As with a
    /// [`Stdio`](crate::Stdio), the command holds it open until it is dropped. The supervisor
    /// keeps no copy, so the other end sees the child's close.
    ///
    /// ```standalone_crate
    /// # orphanless::init_before_main!();
    /// # fn main() -> std::io::Result<()> {
    /// let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    /// orphanless::Command::new("sh").args(["-c", "echo hi >&3"]).pass_fd(3, theirs).status()?;
    /// assert_eq!(std::io::read_to_string(ours)?, "hi\n");
    /// # Ok(()) }
    /// ```
    pub fn pass_fd(&mut self, number: RawFd, descriptor: impl Into<OwnedFd>) -> &mut Command {
        self.passed.retain(|(earlier, _)| *earlier != number);
        self.passed.push((number, Arc::new(descriptor.into())));
        self
    }
}

/// Only on Unix.
impl Child {
    /// Sends a [`Signal`], or one by its number, to the root. It cannot reach another process that
    /// has reused the pid.
    ///
    /// # Errors
    ///
    /// [`Error::RootExited`] if the root is gone.
    pub fn signal(&self, signal: impl Into<Signal>) -> Result<(), Error> {
        let signal = signal.into();
        if !(1..=os::LAST_SIGNAL).contains(&signal.number()) {
            return Err(Error::InvalidOption {
                option: "signal",
                problem: format!("there is no signal {}", signal.number()),
            });
        }
        let link = self.link();
        let root = link
            .processes
            .root
            .filter(|_| !link.remote().root_has_exited)
            .ok_or(Error::RootExited)?;
        match table::signal(root, &[signal.number()]) {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::RootExited),
            // The process table cannot be read. The supervisor is the root's parent, and can signal
            // it without the table.
            Err(error)
                if error.raw_os_error() != Some(libc::EPERM)
                    && link.ask(Request::Signal(signal.number())) =>
            {
                Ok(())
            }
            Err(error) => Err(Error::while_trying(format!("send {signal}"))(error)),
        }
    }
}

impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // The fallback is never used: a child's link always has its socket.
        self.link().connection().map_or(fd::standard(STDERR), AsFd::as_fd)
    }
}

impl AsFd for OwnerWatch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// For the `orphanless` binary, which starts no thread before `Command::exec`. Any that is there
/// belongs to a preloaded library or an emulator, and is no reason to refuse.
#[doc(hidden)]
pub fn __starts_no_thread() {
    threads::vouch_for_none(true);
}
