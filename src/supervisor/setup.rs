//! What guard and supervisor both know of a run. It is settled before the fork.

use std::path::PathBuf;

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM};

use super::shared_state::SharedState;
use crate::model::error::StartError;
use crate::model::identity::{Identity, Pid};
use crate::model::plan::{Bytes, Plan};
use crate::platform::unix::sys::backend::{self, Backstop};
use crate::platform::unix::sys::fd::{self, STDERR, STDIN};
use crate::platform::unix::sys::signal::{self, SignalSet};
use crate::platform::unix::sys::{os, process, startup, table};
use crate::protocol::message::RunProcesses;
use crate::protocol::run_id::{RunId, name_mark};
use crate::registry::state::{self, State};

/// The signals whose disposition the supervisor or the Rust runtime changes.
pub(super) const CHANGED_SIGNALS: [i32; 5] = [SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGCHLD];

#[derive(Debug)]
pub(super) struct Setup {
    pub plan: Plan,
    pub id: RunId,
    pub state: State,
    pub project: PathBuf,
    pub shared: SharedState,
    pub backstop: Option<Backstop>,
    /// Those of [`CHANGED_SIGNALS`] that were inherited as ignored.
    pub ignored: SignalSet,
    /// Where a stream is the controlling terminal: the session of the shell's job.
    pub job_session: Option<Pid>,
    /// Whether the library has started it, in the process group of its host.
    pub is_hosted: bool,
    pub guard_adopts: bool,
    /// Whether the guard had children before it became one. They are no part of the tree.
    pub guard_has_own_children: bool,
}

impl Setup {
    pub fn new(plan: &Plan, is_hosted: bool) -> Result<Setup, StartError> {
        os::pin_executable();
        let shared = SharedState::new().map_err(StartError::while_trying("map memory"))?;
        let was_ignored = |&number: &i32| match number {
            SIGPIPE => startup::inherited().ignores_sigpipe,
            _ => signal::is_ignored(number),
        };
        let ignored: SignalSet = CHANGED_SIGNALS.into_iter().filter(was_ignored).collect();
        if ignored.contains(SIGCHLD) {
            // The kernel would reap our children itself, and their statuses would be lost.
            signal::set_ignored(SIGCHLD, false);
        }

        let state = State::locate(plan.state_dir.as_ref().map(Bytes::to_path).as_deref());
        let project = state::project(plan.project.as_ref().map(Bytes::to_path).as_deref());
        let id = RunId {
            guard: table::identify(process::own_pid()),
            scope: state.scope(),
            key: plan.key.as_ref().map(|key| state.key_mark(&project, key)),
            spare: plan.spare.iter().map(|name| name_mark(&name.0)).collect(),
        };
        let at_terminal = (STDIN..=STDERR).map(fd::standard).any(os::is_controlling_terminal);
        let backstop = match Backstop::new() {
            Err(error) if error.raw_os_error() == Some(libc::ENOSYS) => None,
            made => Some(made.map_err(StartError::while_trying("make a pipe"))?),
        };
        Ok(Setup {
            plan: plan.clone(),
            id,
            state,
            project,
            shared,
            backstop,
            ignored,
            job_session: at_terminal.then(|| process::session_of(0).unwrap_or(0)),
            is_hosted,
            guard_has_own_children: process::has_children(),
            guard_adopts: backend::adopt_orphans(),
        })
    }

    /// Those that ask for a stop. One that was inherited as ignored does not.
    pub fn stop_signals(&self) -> impl Iterator<Item = i32> + Clone {
        [SIGTERM, SIGINT, SIGHUP].into_iter().filter(|&number| !self.ignored.contains(number))
    }

    pub fn at_terminal(&self) -> bool {
        self.job_session.is_some()
    }

    pub fn run_processes(&self, supervisor: Identity, root: Option<Identity>) -> RunProcesses {
        RunProcesses {
            id: self.id.to_string(),
            guard: self.id.guard,
            supervisor,
            root,
            // A walk from the guard would take its own children for the tree.
            adopts_orphans: self.guard_adopts && !self.guard_has_own_children,
            job_session: self.job_session,
        }
    }
}
