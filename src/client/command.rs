//! The description of a child, and the ways to run it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::child::Child;
use super::output::{self, Output};
use super::stdio::Stdio;
use super::{init, spawn};
use crate::model::error::Error;
use crate::model::plan::{Bytes, PROTOCOL, Plan};
use crate::model::policy::{Close, Lifetime, StdioMode};
use crate::model::report::Report;
use crate::platform::contract::host::{Handles, Host as _, Stream};
use crate::platform::{Handle, Host};
use crate::supervisor;

const INHERITED: [&Stream; 3] = [&Stream::Inherit; 3];

/// Describes a child that ends, with all that it started, when this process does.
///
/// It is used as [`std::process::Command`] is, and can be spawned any number of times.
///
/// ```standalone_crate
/// # orphanless::init_before_main!();
/// # fn main() -> Result<(), orphanless::Error> {
/// use std::time::Duration;
///
/// let output = orphanless::Command::new("sh")
///     .args(["-c", "sleep 600 & echo started"])
///     .timeout(Duration::from_secs(60))
///     .output()?;
/// assert_eq!(output.stdout, b"started\n");
/// // The `sleep` outlived the shell, and was stopped.
/// assert_eq!(output.report.leftovers.count, 1);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Command {
    pub(super) plan: Plan,
    streams: [Option<Stdio>; 3],
    pub(super) report_to: Option<Arc<Handle>>,
    pub(super) passed: Vec<(i32, Arc<Handle>)>,
    supervisor: Option<PathBuf>,
}

impl Command {
    /// Describes a run of `program`. A name without a `/` is looked for on the child's `PATH`.
    pub fn new(program: impl AsRef<OsStr>) -> Command {
        let plan = Plan { protocol: PROTOCOL, program: Bytes::of(program), ..Plan::default() };
        Command {
            plan,
            streams: Default::default(),
            report_to: None,
            passed: Vec::new(),
            supervisor: None,
        }
    }

    fn with(&mut self, change: impl FnOnce(&mut Plan)) -> &mut Command {
        change(&mut self.plan);
        self
    }

    /// Adds an argument.
    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Command {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Command {
        self.with(|plan| plan.args.extend(args.into_iter().map(Bytes::of)))
    }

    /// Sets a variable for the child. It never applies to the supervisor.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Command {
        self.envs([(name, value)])
    }

    /// Sets several variables.
    pub fn envs(
        &mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> &mut Command {
        let changes =
            variables.into_iter().map(|(name, value)| (Bytes::of(name), Some(Bytes::of(value))));
        self.with(|plan| plan.env.extend(changes))
    }

    /// Keeps a variable from the child.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Command {
        self.with(|plan| plan.env.push((Bytes::of(name), None)))
    }

    /// Drops the inherited variables, and those set so far. The child still gets `ORPHANLESS_ID`.
    pub fn env_clear(&mut self) -> &mut Command {
        self.with(|plan| (plan.env_clear, plan.env) = (true, Vec::new()))
    }

    /// Sets the child's working folder. A relative program is found from there.
    pub fn current_dir(&mut self, folder: impl AsRef<Path>) -> &mut Command {
        self.with(|plan| plan.cwd = Some(Bytes::of(folder.as_ref())))
    }

    /// Sets stdin. The default is to inherit it, and for [`output`](Command::output) null.
    pub fn stdin(&mut self, stdin: impl Into<Stdio>) -> &mut Command {
        self.streams[0] = Some(stdin.into());
        self
    }

    /// Sets stdout. The default is to inherit it, and for [`output`](Command::output) a pipe.
    pub fn stdout(&mut self, stdout: impl Into<Stdio>) -> &mut Command {
        self.streams[1] = Some(stdout.into());
        self
    }

    /// Sets stderr. The default is to inherit it, and for [`output`](Command::output) a pipe.
    pub fn stderr(&mut self, stderr: impl Into<Stdio>) -> &mut Command {
        self.streams[2] = Some(stderr.into());
        self
    }

    /// Says what kind of program it is, which decides what ends it.
    pub fn lifetime(&mut self, lifetime: Lifetime) -> &mut Command {
        self.with(|plan| plan.policy.lifetime = lifetime)
    }

    /// Says how a session is asked to end.
    pub fn close(&mut self, close: Close) -> &mut Command {
        self.with(|plan| plan.policy.close = close)
    }

    /// How long a session has between the end of its input and SIGTERM. The default is 1 s.
    pub fn stdin_grace(&mut self, grace: Duration) -> &mut Command {
        self.with(|plan| plan.policy.stdin_grace = grace)
    }

    /// How long the tree has between SIGTERM and SIGKILL. The default is 3 s.
    pub fn term_grace(&mut self, grace: Duration) -> &mut Command {
        self.with(|plan| plan.policy.term_grace = grace)
    }

    /// How long the tree is waited for after SIGKILL. The default is 1.5 s.
    pub fn reap_timeout(&mut self, limit: Duration) -> &mut Command {
        self.with(|plan| plan.policy.reap_timeout = limit)
    }

    /// How long the last output waits for its reader after a close or a limit. The default is 1 s.
    pub fn drain_timeout(&mut self, limit: Duration) -> &mut Command {
        self.with(|plan| plan.policy.drain_timeout = limit)
    }

    /// Says whether the streams pass through the supervisor.
    pub fn stdio(&mut self, mode: StdioMode) -> &mut Command {
        self.with(|plan| plan.stdio = mode)
    }

    /// Makes another process the owner, whose end stops the tree. Dropping the [`Child`] still
    /// closes it.
    pub fn owner_pid(&mut self, pid: u32) -> &mut Command {
        self.with(|plan| plan.owner_pid = Some(pid))
    }

    /// Stops the tree, from SIGTERM, once it has run for this long.
    pub fn timeout(&mut self, limit: Duration) -> &mut Command {
        self.with(|plan| plan.timeout = Some(limit))
    }

    /// Stops the tree, from SIGTERM, once stdout and stderr together pass this many bytes.
    /// Exactly that many are delivered.
    pub fn max_output(&mut self, bytes: u64) -> &mut Command {
        self.with(|plan| plan.max_output = Some(bytes))
    }

    /// Says who started it, for the log, the report and [`Registry::list`](crate::Registry::list).
    pub fn label(&mut self, label: impl Into<String>) -> &mut Command {
        self.with(|plan| plan.label = Some(label.into()))
    }

    /// Writes the run's events to this file as JSON Lines. It is truncated first.
    pub fn report(&mut self, path: impl AsRef<Path>) -> &mut Command {
        self.report_to = None;
        self.with(|plan| plan.report = Some(Bytes::of(path.as_ref())))
    }

    /// The child is [ready](Child::wait_ready) once a line of either output, read without its
    /// colour codes, holds `text`.
    pub fn ready_line(&mut self, text: impl Into<String>) -> &mut Command {
        self.with(|plan| plan.ready_line = Some(text.into()))
    }

    /// Stops the tree, from SIGTERM, if the ready line has not come after this long.
    pub fn ready_timeout(&mut self, limit: Duration) -> &mut Command {
        self.with(|plan| plan.ready_timeout = Some(limit))
    }

    /// Allows one tree at a time for this key and [project](Command::project). A start fails with
    /// [`Error::KeyHeld`] until the last one is proven gone.
    pub fn key(&mut self, key: impl Into<String>) -> &mut Command {
        self.with(|plan| plan.key = Some(key.into()))
    }

    /// Waits this long for the key.
    pub fn key_wait(&mut self, limit: Duration) -> &mut Command {
        self.with(|plan| plan.key_wait = limit)
    }

    /// Leaves running the descendants whose process name, executable or first argument has this
    /// base name, and theirs. Each call adds a name.
    pub fn spare(&mut self, name: impl AsRef<OsStr>) -> &mut Command {
        self.with(|plan| plan.spare.push(Bytes::of(name)))
    }

    /// Runs this shell command once the tree is gone, for any cause, with `ORPHANLESS_CAUSE` set.
    /// It is supervised too, and has 5 s.
    pub fn on_stop(&mut self, shell_command: impl AsRef<OsStr>) -> &mut Command {
        self.with(|plan| {
            (plan.on_stop, plan.policy.has_hook) = (Some(Bytes::of(shell_command)), true)
        })
    }

    /// Sets the folder that the key belongs to. The default is this process's working folder.
    pub fn project(&mut self, folder: impl AsRef<Path>) -> &mut Command {
        self.with(|plan| plan.project = Some(Bytes::of(folder.as_ref())))
    }

    /// Keeps the run's record in this folder, as `ORPHANLESS_STATE_DIR` would.
    pub fn state_dir(&mut self, folder: impl AsRef<Path>) -> &mut Command {
        self.with(|plan| plan.state_dir = Some(Bytes::of(folder.as_ref())))
    }

    /// Keeps the run out of the registry.
    pub fn no_register(&mut self) -> &mut Command {
        self.with(|plan| plan.unregistered = true)
    }

    /// Names an `orphanless` binary as the supervisor, for a program that cannot call
    /// [`init`](crate::init). A name without a `/` is looked for on this process's `PATH`.
    pub fn supervisor(&mut self, path: impl AsRef<Path>) -> &mut Command {
        self.supervisor = Some(path.as_ref().to_owned());
        self
    }

    /// Starts the child, and returns once it runs the program.
    ///
    /// # Errors
    ///
    /// Whatever keeps the program from starting is an error here, and leaves no process.
    pub fn spawn(&mut self) -> Result<Child, Error> {
        self.spawn_with(INHERITED)
    }

    /// Runs the child to the end of its whole tree.
    pub fn status(&mut self) -> Result<Report, Error> {
        let mut child = self.spawn()?;
        // Nobody could write to it or read them.
        child.stdin = None;
        child.abandon_unread_outputs();
        child.wait()
    }

    /// Runs the child to the end of its whole tree, and collects both outputs.
    pub fn output(&mut self) -> Result<Output, Error> {
        let mut child = self.spawn_with([&Stream::Null, &Stream::Piped, &Stream::Piped])?;
        child.stdin = None;
        output::collect(&mut child)
    }

    fn spawn_with(&self, defaults: [&Stream; 3]) -> Result<Child, Error> {
        self.plan.check()?;
        spawn::spawn(self.plan.clone(), &self.handles(defaults), &self.supervisor_path()?)
    }

    pub(super) fn supervisor_path(&self) -> Result<PathBuf, Error> {
        self.supervisor.as_deref().map_or_else(init::own_supervisor, spawn::search_path)
    }

    fn handles<'a>(&'a self, defaults: [&'a Stream; 3]) -> Handles<'a> {
        let stream =
            |number: usize| self.streams[number].as_ref().map_or(defaults[number], |set| &set.0);
        Handles {
            streams: [0, 1, 2].map(stream),
            report: self.report_to.as_deref(),
            passed: &self.passed,
        }
    }

    /// Turns this process into the supervisor of the child, as the `orphanless` binary does: its
    /// parent is the owner, and it exits as the child does. Nothing of this program runs again,
    /// not even a destructor. It needs no [`init`](crate::init).
    ///
    /// It returns only if an option is bad, a stream is piped, or this process has other threads or
    /// cannot tell. Any later failure is a line on stderr and the exit status 125, 126 or 127.
    pub fn exec(&mut self) -> Error {
        let (mut plan, handles) = (self.plan.clone(), self.handles(INHERITED));
        let mut named = handles.streams.into_iter().zip(["stdin", "stdout", "stderr"]);
        if let Some((_, option)) = named.find(|(stream, _)| matches!(stream, Stream::Piped)) {
            let problem = "after `exec` nobody would hold the pipe".into();
            return Error::InvalidOption { option, problem };
        }
        match plan.check().and_then(|()| Host::take_over(&handles, &mut plan)) {
            Ok(()) => supervisor::exec(plan),
            Err(error) => error,
        }
    }
}
