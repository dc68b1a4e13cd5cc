//! Starts the provider and the stop hook into the supervisor's tree, and keeps the guard and the
//! backstop in step with what becomes of that tree.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitStatus;
use std::rc::Rc;

use super::channel::Channel;
use super::context::Context;
use super::link::Link;
use super::program::Program;
use super::streams::ProviderEnds;
use super::sys::endpoint::Endpoint;
use super::sys::fd::{self, STDERR, STDIN, STDOUT};
use super::sys::launch::{Launch, LaunchError, Stream};
use super::sys::{process, signal, table};
use super::tree::OwnTree;
use crate::model::identity::{Identity, Pid};
use crate::model::plan::{Bytes, Plan};
use crate::model::report::{Report, Verdict};
use crate::model::signal::Signal;
use crate::model::start_error::StartError;
use crate::model::stop::{Ask, Kill, Moment, RootChange, Round, TreeNews};
use crate::platform::contract::job::{self as contract, Containment, GuardNote, JobNews};
use crate::platform::poller::{Poller, Source};

pub(crate) struct Job {
    context: Rc<Context>,
    own: OwnTree,
    link: Link,
    /// What the provider inherits beside its streams. They are closed once it has started.
    extras: Vec<OwnedFd>,
    is_hooks: bool,
    has_noted_ctrl_c: bool,
}

impl Job {
    pub(super) fn new(context: Rc<Context>, own: OwnTree, link: Link, extras: Vec<OwnedFd>) -> Job {
        Job { context, own, link, extras, is_hooks: false, has_noted_ctrl_c: false }
    }

    /// Has the job's news wake `poller`.
    pub(super) fn wake(&mut self, poller: &Poller) -> io::Result<()> {
        self.own.events().map_or(Ok(()), |events| poller.watch(events, Source::Tree))?;
        self.link.wake(poller)
    }

    pub(super) fn needs_looking_at(&self) -> bool {
        self.own.needs_looking_at()
    }
}

impl Containment for Job {
    fn look(&mut self) -> TreeNews {
        let shared = self.context.shared;
        let is_providers = !self.is_hooks;
        // The root's status goes into the shared state at once. It has been reaped, so if we were
        // killed now the guard could not get it any other way.
        self.own.look(|change| match change {
            RootChange::Exited(status) if is_providers => shared.note_root_status(status),
            _ => {}
        })
    }

    fn members(&mut self) -> Vec<Identity> {
        self.own.members()
    }

    fn ask(&mut self, ask: Ask, now: Moment) -> Round {
        if ask.follows_ctrl_c && !std::mem::replace(&mut self.has_noted_ctrl_c, true) {
            // The Ctrl-C has reached the job's group from the terminal, or the root's own group
            // from us.
            let roots_own = self.context.shared.root().map(|root| root.pid);
            self.own.assume_interrupted([self.context.job_group, roots_own]);
        }
        self.own.ask(ask, now)
    }

    fn kill(&mut self, kill: Kill, now: Moment) -> Round {
        self.own.kill(kill, self.context.backstop.as_ref(), now)
    }
}

impl contract::Job for Job {
    fn start(&mut self, plan: &Plan, ends: ProviderEnds) -> Result<Identity, StartError> {
        if self.link.guard_is_lost() {
            return Err(StartError::GuardLost);
        }
        let Job { context, own, .. } = self;
        let program = Program::provider(plan, context);
        let launch = program.launch(context, ends.as_streams());
        let is_gated = context.at_terminal() || !own.adopts_orphans();
        let mut before_exec = |root: Pid| {
            context.shared.note_root(table::identify(root));
            own.expect_root(root);
            if let Some(Err(error)) = context.at_terminal().then(process::start_session) {
                log::warn!("the supervisor stays in the job's process group: {error}");
            }
        };
        let started = launch.start(is_gated.then_some(&mut before_exec as &mut dyn FnMut(Pid)));
        signal::block_all_but(context.open_signals().collect());
        let root = table::identify(started.map_err(|error| program.refusal(error))?);
        context.shared.note_root(root);
        own.set_root(root.pid);

        fd::give_up(&[STDIN, STDOUT, STDERR]);
        self.extras.clear();
        if plan.on_stop.is_none() {
            process::leave_working_folder();
        }
        Ok(root)
    }

    fn start_hook(&mut self, script: &Bytes, variables: &[(Bytes, Bytes)]) -> io::Result<Channel> {
        let Job { context, own, is_hooks, .. } = self;
        let program = Program::hook(context, script, variables);
        let (null, (read, write)) = (fd::open_null()?, fd::pipe()?);
        let output = Endpoint::own_pipe(read)?;
        let streams = [null.as_fd(), write.as_fd(), write.as_fd()].map(Stream::To);
        let pid_slot = context.shared.hook_slot();
        let launch = Launch { own_group: true, pid_slot, ..program.launch(context, streams) };
        let is_gated = !own.adopts_orphans();
        let mut before_exec = |root| own.expect_root(root);
        signal::block_all();
        let started = launch.start(is_gated.then_some(&mut before_exec as &mut dyn FnMut(Pid)));
        signal::block_all_but(context.open_signals().collect());
        let root = started.map_err(|error| match error {
            LaunchError::System(error) => error,
            LaunchError::Folder(errno) | LaunchError::Exec(errno) => {
                io::Error::from_raw_os_error(errno)
            }
        })?;
        log::info!("the stop hook runs as process {root}");
        own.set_root(root);
        *is_hooks = true;
        Ok(output.into())
    }

    fn hear(&mut self, poller: &Poller) -> Vec<JobNews> {
        self.link.hear(poller)
    }

    fn hear_keys(&mut self, poller: &Poller) -> Vec<JobNews> {
        if self.link.await_keys() { self.link.hear(poller) } else { Vec::new() }
    }

    fn signal_root(&self, signal: Signal, whole_group: bool) {
        self.own.signal_root(signal.number(), whole_group);
    }

    fn tell_guard(&mut self, note: GuardNote, poller: &Poller) {
        match note {
            GuardNote::Progress(progress) => self.context.shared.note_progress(progress),
            GuardNote::Suspension(signal) => self.link.mirror_suspension(signal),
            GuardNote::Detach(status) => self.link.detach(status, poller),
        }
    }

    fn pids(&mut self) -> io::Result<Vec<Pid>> {
        self.own.pids()
    }

    fn judge(&mut self, report: &mut Report, was_stopped: bool) {
        self.own.judge(report);
        report.usage = process::usage_of_reaped().ok();
        // A supervisor that was killed in the middle of the start may have left a child that went
        // on to run the program, so "never started" cannot be claimed.
        if report.root == Verdict::NeverStarted && self.context.shared.root().is_some() {
            let is_gone = report.tree == Some(Verdict::Exited);
            report.root = if is_gone { Verdict::Exited } else { Verdict::Unverifiable };
        }
        // Otherwise our own exit would fire the backstop, and kill spared processes in the root's
        // group.
        self.context.backstop.iter().for_each(|backstop| backstop.disarm());
        if let Some(modes) = self.context.terminal_modes.as_ref().filter(|_| was_stopped) {
            modes.restore(self.context.id.guard.pid);
        }
    }

    fn leave(
        self,
        position: u64,
        was_stopped: bool,
        last_words: impl FnOnce() -> ExitStatus,
    ) -> ExitStatus {
        signal::block_all();
        self.context.shared.note_last_word_at(position);
        let status = last_words();
        self.context.shared.note_exit(status);
        self.link.rouse_guard(was_stopped);
        // Only the guard dies by the root's signal. If both did, the crash would be logged twice.
        let own = if self.link.is_in_guard() { status } else { ExitStatus::default() };
        // Closing each descriptor and restoring each handler would only delay the exit.
        std::mem::forget(self);
        own
    }
}
