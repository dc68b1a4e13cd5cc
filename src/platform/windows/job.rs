//! Starts the provider and the stop hook, each into a Job Object, and keeps the guard's journal in
//! step with what becomes of them.

use std::io;
use std::os::windows::io::AsHandle;
use std::process::ExitStatus;
use std::rc::Rc;

use super::channel::Channel;
use super::context::Context;
use super::link::Link;
use super::names::identity_of;
use super::processes;
use super::program::{self, Program};
use super::streams::{ProviderEnds, open_null};
use super::sys::console;
use super::sys::inherited::Descriptors;
use super::sys::job::JobObject;
use super::sys::pipe::Pipe;
use super::sys::spawn::Console;
use super::tree::Tree;
use crate::model::identity::{Identity, Pid};
use crate::model::native;
use crate::model::plan::{Bytes, Plan};
use crate::model::report::Report;
use crate::model::start_error::StartError;
use crate::model::stop::{Ask, Kill, Moment, Round, TreeNews};
use crate::platform::contract::job::{self as contract, Containment, GuardNote, JobNews};
use crate::platform::poller::Poller;

pub(crate) struct Job {
    context: Rc<Context>,
    tree: Tree,
    link: Link,
}

impl Job {
    pub(super) fn new(context: Rc<Context>, tree: Tree, link: Link) -> Job {
        Job { context, tree, link }
    }
}

impl Containment for Job {
    fn look(&mut self) -> TreeNews {
        self.tree.look()
    }

    fn members(&mut self) -> Vec<Identity> {
        self.tree.members()
    }

    fn ask(&mut self, ask: Ask, now: Moment) -> Round {
        self.tree.ask(ask, now)
    }

    fn kill(&mut self, kill: Kill, now: Moment) -> Round {
        self.tree.kill(kill, now)
    }
}

impl contract::Job for Job {
    fn start(&mut self, plan: &Plan, ends: ProviderEnds) -> Result<Identity, StartError> {
        if self.link.guard_is_lost() {
            return Err(StartError::GuardLost);
        }
        let (program, descriptors) =
            (Program::provider(plan, &self.context.id)?, Descriptors::take());
        let console = if self.context.at_terminal { Console::Ours } else { own_console() };
        self.context.note(|journal| journal.is_starting = true);
        let started =
            program.start(self.tree.object(), console, ends.as_streams(), Some(&descriptors));
        let identity = started.as_ref().ok().map(identity_of);
        self.context.note(|journal| (journal.is_starting, journal.root) = (false, identity));
        let root = started.map_err(program::refusal)?;
        let identity = identity_of(&root);
        self.tree.set_root(root);
        if plan.on_stop.is_none() {
            processes::leave_working_folder();
        }
        Ok(identity)
    }

    fn start_hook(&mut self, script: &Bytes, variables: &[(Bytes, Bytes)]) -> io::Result<Channel> {
        let program = Program::hook(&script.to_os_string(), &self.context.id, variables)?;
        let (object, null) = (JobObject::unnamed()?, open_null()?);
        let (output, theirs) = Pipe::from_child()?;
        self.context.note(|journal| journal.hook_has_run = true);
        let streams = [&null, &theirs, &theirs].map(|handle| Some(handle.as_handle()));
        let root = program.start(&object, own_console(), streams, None)?;
        log::info!("the stop hook runs as process {}", root.pid());
        self.tree = self.tree.for_hook(object);
        self.tree.set_root(root);
        Ok(output.into())
    }

    fn hear(&mut self, _: &Poller) -> Vec<JobNews> {
        self.link.hear()
    }

    fn hear_keys(&mut self, _: &Poller) -> Vec<JobNews> {
        if self.link.await_keys() { self.link.hear() } else { Vec::new() }
    }

    fn tell_guard(&mut self, note: GuardNote, _: &Poller) {
        match note {
            GuardNote::Progress(progress) => self.context.note(|it| it.progress = progress),
            GuardNote::Detach(status) => self.link.detach(status),
            // No root is ever seen to be suspended here.
            GuardNote::Suspension(_) => {}
        }
    }

    fn pids(&mut self) -> io::Result<Vec<Pid>> {
        Ok(self.tree.object().pids()?.into_iter().map(|pid| pid as Pid).collect())
    }

    fn judge(&mut self, report: &mut Report, was_stopped: bool) {
        self.tree.judge(report);
        if was_stopped {
            self.context.restore_terminal();
        }
    }

    fn leave(self, position: u64, _: bool, last_words: impl FnOnce() -> ExitStatus) -> ExitStatus {
        self.context.note(|journal| journal.last_word_at = Some(position));
        let status = last_words();
        self.context.note(|journal| journal.exit_code = native::code_of(status));
        // Closing each handle would only delay the exit.
        std::mem::forget(self);
        status
    }
}

/// A hidden console for the tree, on which it can be sent Ctrl-C. If the owner has started us as a
/// new process group, Ctrl-C is ignored, so that is undone before the tree inherits it.
fn own_console() -> Console {
    if let Err(error) = console::set_ctrl_c_ignored(false) {
        log::warn!("the tree may ignore Ctrl-C: {error}");
    }
    Console::Hidden
}
