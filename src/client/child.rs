//! A running child.

use std::process::{ChildStderr, ChildStdin, ChildStdout, ExitStatus};
use std::time::{Duration, Instant};

use super::closer::Closer;
use super::link::{Link, RemoteState, after};
use crate::model::error::Error;
use crate::model::plan::Plan;
use crate::model::policy::Lifetime;
use crate::model::report::{Cause, Ready, Report, Verdict};
use crate::platform::Handle;
use crate::protocol::message::Request;

/// The outputs, as [`Request::Abandon`] names them.
const STDOUT: i32 = 1;
const STDERR: i32 = 2;
/// How long a supervisor gets for an answer that takes it no time. It may have been stopped.
const ANSWER_LIMIT: Duration = Duration::from_secs(1);
/// How long a run that can no longer get ready has to give its whole report.
const REPORT_LIMIT: Duration = Duration::from_millis(100);

/// A supervised child and its whole tree. **Dropping it closes it**, and waits for that. In a
/// forked copy of the process that spawned it, dropping it does nothing.
///
/// No method consumes it, and each that gives a [`Report`] can be called again.
///
/// On Unix it is `AsFd`: the descriptor is readable when there is news, and for good once the run has
/// ended. Call [`try_wait`](Child::try_wait) then, which takes all the news that there is. Never
/// read from the descriptor. [`spawn`](crate::Command::spawn) and the other methods take news too,
/// so ask for what you are waiting for before you sleep.
///
/// ```standalone_crate
/// # orphanless::init_before_main!();
/// # fn main() -> Result<(), orphanless::Error> {
/// use orphanless::{Command, Stdio, Verdict};
///
/// let mut server = Command::new("sh")
///     .args(["-c", "echo listening on 127.0.0.1:4096; sleep 600"])
///     .ready_line("listening")
///     .stdout(Stdio::null())
///     .spawn()?;
/// assert_eq!(server.wait_ready()?.port, Some(4096));
/// assert_ne!(server.close()?.tree, Some(Verdict::Live));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Child {
    /// The other end of its stdin, if that is piped.
    pub stdin: Option<ChildStdin>,
    /// The other end of its stdout, if that is piped.
    pub stdout: Option<ChildStdout>,
    /// The other end of its stderr, if that is piped.
    pub stderr: Option<ChildStderr>,
    closer: Closer,
    lifetime: Lifetime,
    has_tail: bool,
    /// The process that closes it when it is dropped. A fork of that one has a copy of this value.
    closed_by: Option<u32>,
}

impl Child {
    pub(super) fn new(
        link: Link,
        [stdin, stdout, stderr]: [Option<Handle>; 3],
        plan: &Plan,
    ) -> Child {
        Child {
            stdin: stdin.map(Into::into),
            stdout: stdout.map(Into::into),
            stderr: stderr.map(Into::into),
            closer: Closer::new(link),
            lifetime: plan.policy.lifetime,
            has_tail: plan.keep_tail,
            closed_by: Some(std::process::id()),
        }
    }

    pub(super) fn link(&self) -> &Link {
        &self.closer.link
    }

    /// The process id of the root, which is the program that was started.
    pub fn id(&self) -> u32 {
        self.link().processes.root.map_or(0, |root| root.pid as u32)
    }

    /// The run's id, as the registry and the child's `ORPHANLESS_ID` have it.
    pub fn run_id(&self) -> &str {
        &self.link().processes.id
    }

    /// The report, if the whole tree has ended and its output has been delivered.
    ///
    /// It blocks only to see a failed supervisor off, or to [force](Child::close) a close that is
    /// overdue: for 1.5 s at most.
    pub fn try_wait(&mut self) -> Result<Option<Report>, Error> {
        self.wait_timeout(Duration::ZERO)
    }

    /// Waits until the whole tree has ended and its output has been delivered.
    ///
    /// As in the standard library it closes stdin first, though never a session's; and a child
    /// that fills a stdout which nobody reads is waited for without end. A stderr that is still
    /// in [`stderr`](Child::stderr) never holds the child back: what does not fit into the pipe
    /// is dropped, and the [tail](Child::stderr_tail) has the end.
    pub fn wait(&mut self) -> Result<Report, Error> {
        if self.lifetime != Lifetime::Session {
            self.stdin = None;
        }
        if self.stderr.is_some() {
            self.link().ask(Request::Abandon(STDERR));
        }
        Ok(self.closer.outcome())
    }

    /// Waits as [`wait`](Child::wait) does, for at most `limit`, and leaves the streams alone.
    pub fn wait_timeout(&mut self, limit: Duration) -> Result<Option<Report>, Error> {
        self.closer.wait_timeout(limit)
    }

    /// Waits for the [ready line](crate::Command::ready_line), or for the child to
    /// [publish its port](crate::publish_port).
    ///
    /// A piped output that nobody reads holds the child back once it is full. One that is null
    /// never does, and is searched all the same.
    ///
    /// # Errors
    ///
    /// [`Error::NotReady`], with the end of stderr, as soon as the root exits or a stop begins.
    pub fn wait_ready(&mut self) -> Result<Ready, Error> {
        loop {
            if let Some(ready) = self.ready_by(None)? {
                return Ok(ready);
            }
        }
    }

    /// Waits as [`wait_ready`](Child::wait_ready) does, for at most `limit`, which may be zero.
    /// The child is left running when that has passed.
    pub fn wait_ready_timeout(&mut self, limit: Duration) -> Result<Option<Ready>, Error> {
        self.ready_by(after(limit))
    }

    fn ready_by(&mut self, deadline: Option<Instant>) -> Result<Option<Ready>, Error> {
        let is_hopeless = |remote: &RemoteState| {
            remote.root_has_exited
                || remote.stopping.is_some()
                || remote.report.is_some()
                || remote.close_was_asked
        };
        let remote = self
            .link()
            .wait_until(deadline, |remote| remote.ready.is_some() || is_hopeless(remote));
        if remote.ready.is_some() || !(is_hopeless(&remote) || remote.has_ended) {
            return Ok(remote.ready.clone());
        }
        let asked = if remote.close_was_asked { Cause::Close } else { Cause::ProviderExited };
        let so_far = Report {
            root: if remote.root_has_exited { Verdict::Exited } else { Verdict::Unverifiable },
            status: remote.root_status,
            ..Report::unseen(remote.stopping.map_or(asked, |(cause, _)| cause))
        };
        drop(remote);
        let report = Box::new(self.closer.outcome_by(after(REPORT_LIMIT)).unwrap_or(so_far));
        Err(Error::NotReady { report, stderr_tail: self.stderr_tail() })
    }

    /// The root's exit status, which is known before the rest of the tree is gone.
    pub fn root_status(&self) -> Option<ExitStatus> {
        let remote = self.link().remote();
        remote.root_status.or(remote.report.as_ref().and_then(|report| report.status))
    }

    /// Starts the close and closes stdin, and does not wait. Any of the waits sees it through.
    ///
    /// A supervisor that is stuck sends no news, so an event loop also calls
    /// [`try_wait`](Child::try_wait) now and then while a close is under way.
    pub fn begin_close(&mut self) {
        self.closer.begin_close();
        self.stdin = None;
    }

    /// Stops the tree as its [`Lifetime`] says, and waits until that is done.
    ///
    /// The supervisor gets its full stop time: the sum of the graces, the reap and drain timeouts
    /// and any stop hook's 5 s. Only then is the tree killed from here, each process checked by
    /// its identity, and the supervisor last. If the report's [`tree`](Report::tree) is not
    /// [`Verdict::Exited`], another call kills and looks again.
    ///
    /// An output that is still in this value cannot be read during the call, so what does not
    /// fit into its pipe is dropped. Take it out first to read all of it.
    pub fn close(&mut self) -> Result<Report, Error> {
        Ok(self.stop(Request::Close))
    }

    /// As [`close`](Child::close), but from SIGTERM: for a session that is wedged.
    pub fn terminate(&mut self) -> Result<Report, Error> {
        Ok(self.stop(Request::Terminate))
    }

    /// As [`close`](Child::close), but from SIGKILL.
    pub fn kill(&mut self) -> Result<Report, Error> {
        Ok(self.stop(Request::Kill))
    }

    fn stop(&mut self, request: Request) -> Report {
        self.abandon_unread_outputs();
        let (link, stdin) = (&self.closer.link, self.stdin.take());
        self.closer.stop(request, || {
            // Closed second, so that it is the request that ends the child, and not a race.
            if stdin.is_some() {
                drop(link.wait_until(after(REPORT_LIMIT), |remote| {
                    remote.stopping.is_some() || remote.report.is_some()
                }));
            }
            drop(stdin);
        })
    }

    pub(super) fn abandon_unread_outputs(&self) {
        for (is_unread, number) in
            [(self.stdout.is_some(), STDOUT), (self.stderr.is_some(), STDERR)]
        {
            if is_unread {
                self.link().ask(Request::Abandon(number));
            }
        }
    }

    /// A handle that closes the child from another thread.
    pub fn closer(&self) -> Closer {
        self.closer.clone()
    }

    /// The last 8 KiB of stderr, where that is piped or null and is relayed. Otherwise empty.
    pub fn stderr_tail(&self) -> Vec<u8> {
        let link = self.link();
        let mut remote = link.remote();
        if self.has_tail && remote.report.is_none() && link.ask(Request::Tail) {
            remote.tails_asked += 1;
            let asked = remote.tails_asked;
            drop(remote);
            remote = link.wait_until(after(ANSWER_LIMIT), |remote| {
                remote.tails_answered >= asked || remote.report.is_some()
            });
        }
        remote.tail.clone()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let is_ours = self.closed_by == Some(std::process::id());
        if is_ours && self.closer.outcome_by(Some(Instant::now())).is_none() {
            self.stop(Request::Close);
        }
    }
}
