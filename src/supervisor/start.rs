//! The supervisor's way from its fork to a running provider.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::time::Duration;

use super::poller::Poller;
use super::program::Program;
use super::registration::Registration;
use super::reporter::Reporter;
use super::run::Run;
use super::setup::Setup;
use super::streams::Streams;
use super::{ending, signals, token};
use crate::core::ladder::Ladder;
use crate::core::wheel::Timer;
use crate::model::error::StartError;
use crate::model::identity::{Identity, Pid};
use crate::platform::unix::owner::Owner;
use crate::platform::unix::sys::endpoint::{Endpoint, Wake};
use crate::platform::unix::sys::fd::{self, Kind, STDERR, STDIN, STDOUT, Want};
use crate::platform::unix::sys::{backend, os, process, table};
use crate::platform::unix::tree::Tree;
use crate::platform::unix::tree::tracked::Tracker;
use crate::protocol::message::{Event, Message, RunProcesses};
use crate::registry::key::{self, Claim};
use crate::registry::record::start_of_command;

/// Nothing announces that a key has come free, so it is tried again, less and less often.
const FIRST_KEY_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_KEY_PAUSE: Duration = Duration::from_millis(50);
/// How long a start waits to learn whether another that came at the same moment keeps the key.
const KEY_CONTENTION: Duration = Duration::from_secs(2);

/// The whole life of the supervisor.
pub(super) fn supervise(
    setup: Setup,
    mut reporter: Reporter,
    owner: Owner,
    link: UnixStream,
) -> ExitStatus {
    let shared = setup.shared;
    let itself = table::identify(process::own_pid());
    shared.note_supervisor(itself);
    let processes = setup.run_processes(itself, None);
    let status = match equip(&setup, &processes, owner, link) {
        Ok((owner, link, tree, poller)) => {
            let ladder = Ladder::new(setup.plan.policy);
            let mut run = Run::new(setup, reporter, owner, tree, ladder, poller);
            run.guard = Some(link);
            if let Err(refusal) = run.start(processes) {
                run.start_nothing(refusal);
            }
            run.until_finished()
        }
        Err(error) => {
            let refusal = StartError::while_trying("set up the supervisor")(error);
            ending::refuse(&setup.plan, &mut reporter, &refusal)
        }
    };
    shared.note_exit(status);
    // The guard exits as the shared state says. Dying by the root's signal here as well would only
    // show up twice in the system's crash logs.
    ExitStatus::default()
}

fn equip(
    setup: &Setup,
    processes: &RunProcesses,
    owner: Owner,
    link: UnixStream,
) -> io::Result<(Owner, Endpoint, Tree, Poller)> {
    // A supervisor that is stopped relies on its guard to wake it, and the guard may be killed.
    backend::wake_at_parents_death();
    let owner = owner.after_fork()?;
    // Out of the owner's process group, which may be killed as a whole. At a terminal this has
    // to wait until the provider has been forked into that group.
    if !setup.at_terminal() {
        process::start_session()?;
    }
    let tracker = match backend::adopt_orphans() {
        true => None,
        false if setup.guard_adopts => return Err(io::Error::last_os_error()),
        false => Some(Tracker::new(processes).with_events()?),
    };
    let tree = Tree::new(tracker, &setup.id.spare);
    let poller = Poller::new(setup, &owner, &tree)?;
    let mut link = Endpoint::shared(link.into(), Kind::Socket);
    link.wake_on(poller.poll.registry(), token::GUARD, Wake::Readable)?;
    Ok((owner, link, tree, poller))
}

impl Run {
    fn start(&mut self, processes: RunProcesses) -> Result<(), StartError> {
        self.entry = Registration::new(&self.setup, processes.clone(), self.owner.pid());
        if let Some(key) = self.setup.plan.key.clone() {
            self.claim_key(&key)?;
        }
        let root = self.launch()?;
        self.setup.shared.note_root(root);
        self.tree.set_root(root.pid);
        let (now, plan) = (self.reporter.now(), &self.setup.plan);
        self.wheel.set(Timer::Timeout, plan.timeout.map(|limit| now.saturating_add(limit)));
        self.wheel
            .set(Timer::ReadyTimeout, plan.ready_timeout.map(|limit| now.saturating_add(limit)));

        fd::give_up(&[STDIN, STDOUT, STDERR]);
        drop(fd::take_extras());
        if plan.on_stop.is_none() {
            process::leave_working_folder();
        }
        self.announce_start(RunProcesses { root: Some(root), ..processes }, root.pid);
        Ok(())
    }

    fn launch(&mut self) -> Result<Identity, StartError> {
        let (streams, ends) = Streams::new(&self.setup.plan, self.poller.poll.registry())
            .map_err(StartError::while_trying("set up the streams"))?;
        let program = Program::provider(&self.setup);
        self.check_still_wanted()?;
        let launch = program.launch(&self.setup, ends.as_streams());
        let is_gated = self.setup.at_terminal() || self.tree.is_tracked();
        let mut before_exec = |root: Pid| {
            self.setup.shared.note_root(table::identify(root));
            self.tree.expect_root(root);
            if let Some(Err(error)) = self.setup.at_terminal().then(process::start_session) {
                log::warn!("the supervisor stays in the job's process group: {error}");
            }
        };
        let started = launch.start(is_gated.then_some(&mut before_exec as &mut dyn FnMut(Pid)));
        let root = started.map_err(|error| program.refusal(error))?;
        self.streams = streams;
        Ok(table::identify(root))
    }

    fn check_still_wanted(&self) -> Result<(), StartError> {
        if self.owner.is_gone() {
            return Err(StartError::OwnerGone);
        }
        match self.guard.as_ref().is_some_and(|link| fd::has_hung_up(link.as_fd())) {
            true => Err(StartError::GuardLost),
            false => Ok(()),
        }
    }

    /// The record comes first, so that whoever hears of the start can also find it.
    fn announce_start(&mut self, processes: RunProcesses, root_pid: Pid) {
        self.open_control_socket();
        if let Some(entry) = &mut self.entry {
            entry.note_start(&self.setup, processes.clone());
        }
        let plan = &self.setup.plan;
        let words = std::iter::once(&plan.program).chain(&plan.args).map(|word| &word.0[..]);
        log::info!("started {:?} as process {root_pid}", start_of_command(words));
        self.reporter.record(&Event::Started {
            id: &processes.id,
            label: plan.label.as_deref(),
            owner_pid: self.owner.pid(),
            supervisor_pid: processes.guard.pid,
            root_pid,
        });
        self.reporter.peers.tell(&Message::Started(processes));
    }

    pub(super) fn open_control_socket(&mut self) {
        if self.entry.is_none() {
            return;
        }
        let listener = os::listen(&self.setup.state.path, &self.setup.id.socket_name());
        let registry = self.poller.poll.registry();
        if let Err(error) =
            listener.and_then(|listener| self.reporter.peers.listen(listener, registry))
        {
            log::warn!("there is no control socket, so `stop` will use SIGTERM: {error}");
        }
    }

    fn claim_key(&mut self, key: &str) -> Result<(), StartError> {
        let in_registry = format!("use the registry at {:?} for the key", self.setup.state.path);
        let (began, mut pause) = (self.reporter.now(), FIRST_KEY_PAUSE);
        let folder = self.setup.state.folder_of(&self.setup.project);
        let lock = loop {
            let claim = key::claim(&self.setup.state, &folder, key, &self.setup.id);
            let (reason, patience) = match claim.map_err(StartError::while_trying(&in_registry))? {
                Claim::Granted(lock) => break lock,
                Claim::Held(reason) => (reason, self.setup.plan.key_wait),
                Claim::Contended => {
                    (key::CONTENDED.into(), self.setup.plan.key_wait.max(KEY_CONTENTION))
                }
            };
            let left = began.saturating_add(patience).saturating_sub(self.reporter.now());
            if left.is_zero() {
                return Err(StartError::KeyHeld { reason });
            }
            if pause == FIRST_KEY_PAUSE {
                log::info!("waiting for the key {key:?}: {reason}");
            }
            self.pause_for_key(pause.min(left))?;
            pause = (pause * 2).min(LONGEST_KEY_PAUSE);
        };
        // Written before the provider starts: should we be killed, the guard then holds the key.
        let Some(entry) = &mut self.entry else { return Ok(()) };
        entry.key = Some(lock);
        entry.write(&self.setup).map_err(StartError::while_trying(&in_registry))
    }

    fn pause_for_key(&mut self, pause: Duration) -> Result<(), StartError> {
        let _said_later_if_not_now = self.reporter.tend(self.poller.poll.registry());
        let watched =
            self.guard.as_ref().map(AsFd::as_fd).into_iter().chain(self.owner.descriptor());
        let watched: Vec<_> = watched.map(|fd| (fd, Want::Read)).collect();
        fd::wait(&watched, Some(pause)).map_err(StartError::while_trying("wait for the key"))?;
        let mut bytes = [0; 64];
        let count = self.guard.as_mut().and_then(|link| link.read(&mut bytes).ok()).unwrap_or(0);
        // There is no provider yet that the terminal could have given a Ctrl-C to.
        let mut numbers = bytes[..count].iter().map(|&byte| signals::from_byte(byte).number);
        match numbers.find(|&number| signals::is_stop_signal(&self.setup, number)) {
            Some(signal) => Err(StartError::Interrupted { signal }),
            None => self.check_still_wanted(),
        }
    }
}
