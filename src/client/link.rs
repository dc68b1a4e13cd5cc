//! The connection to one supervisor: what it has said, and waiting for more from any number of
//! threads.

use std::process::ExitStatus;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use crate::model::policy::Policy;
use crate::model::report::{Cause, Ready, Report, Step};
use crate::model::start_error::StartError;
use crate::platform::contract::connection::{Bell as _, Connection as _};
use crate::platform::contract::processes::Processes as _;
use crate::platform::{Bell, Connection, Force, GuardProcess, Processes};
use crate::protocol::message::{Decoder, MESSAGE_LIMIT, Message, Request, RunProcesses, to_line};
use crate::registry::record::Record;
use crate::supervisor::polling::LOOK_EVERY;

/// How often a waiting thread looks for news if no bell could be made to wake it.
const NAP_WITHOUT_BELL: Duration = Duration::from_millis(50);
/// Extra time for the supervisor, beyond its stop time, to be scheduled and to send its report.
pub(super) const SLACK: Duration = Duration::from_millis(300);

/// All that a supervisor has said.
#[derive(Debug, Default)]
pub(crate) struct RemoteState {
    decoder: Option<Decoder>,
    pub hello: bool,
    pub processes: Option<RunProcesses>,
    pub refusal: Option<StartError>,
    pub ready: Option<Ready>,
    pub root_has_exited: bool,
    pub root_status: Option<ExitStatus>,
    pub stopping: Option<(Cause, Step)>,
    pub outlasted_grace: Option<String>,
    pub tail: Vec<u8>,
    pub tails_asked: u64,
    pub tails_answered: u64,
    pub report: Option<Report>,
    /// When the first caller learnt of `report`.
    pub reported_at: Option<Instant>,
    /// Whether the connection has ended.
    pub has_ended: bool,
    /// When a close that has been asked for is forced, if ever.
    pub force_at: Option<Instant>,
    /// The later deadline that the supervisor has announced, if its stop time is not enough.
    pub postponed_until: Option<Instant>,
    pub close_was_asked: bool,
    pub kill_was_asked: bool,
    /// Whether there was no supervisor left to ask, so that we have to send the tree SIGTERM
    /// ourselves.
    pub is_owed_sigterm: bool,
    /// Wakes the threads that wait for news. It exists only while a thread waits, so that a child
    /// which nobody waits for holds no descriptors for it.
    bell: Weak<Bell>,
}

impl RemoteState {
    /// Takes all that is there, and does not block.
    pub fn read_from(&mut self, connection: &Connection) {
        let mut buffer = [0; 4096];
        while !self.has_ended {
            let Ok(count) = connection.receive(&mut buffer) else { return };
            self.has_ended = count == 0;
            let decoder = self.decoder.get_or_insert_with(|| Decoder::new(MESSAGE_LIMIT));
            decoder.feed(&buffer[..count]).into_iter().for_each(|news| self.note(news));
            self.wake_sleepers();
        }
    }

    /// Whether a stop has been asked for, has begun or is over.
    pub fn is_ending(&self) -> bool {
        self.stopping.is_some() || self.report.is_some() || self.close_was_asked
    }

    /// Wakes the waiting threads for what the connection cannot: a message that this thread has
    /// read already, or a new deadline.
    pub fn wake_sleepers(&mut self) {
        if let Some(bell) = std::mem::take(&mut self.bell).upgrade() {
            bell.ring();
        }
    }

    fn bell(&mut self) -> Option<Arc<Bell>> {
        let bell = self.bell.upgrade().or_else(|| Bell::new().ok().map(Arc::new))?;
        self.bell = Arc::downgrade(&bell);
        Some(bell)
    }

    fn note(&mut self, news: Message) {
        match news {
            Message::Hello => self.hello = true,
            Message::Started(processes) => self.processes = Some(processes),
            Message::Refused(refusal) => self.refusal = Some(refusal),
            Message::Ready(ready) => self.ready = Some(ready),
            Message::RootExited(exit) => {
                (self.root_has_exited, self.root_status) = (true, exit.status)
            }
            Message::Stopping { cause, step } => self.stopping = Some((cause, step)),
            Message::OutlastedGrace(named) => self.outlasted_grace = Some(named),
            Message::StopTime(_)
            | Message::Registered
            | Message::Admitted(_)
            | Message::Denied(_)
            | Message::Up
            | Message::Released
            | Message::Exiting { .. } => {}
            Message::Postponed(_) if self.kill_was_asked => {}
            Message::Postponed(by) | Message::Removing(by) => {
                self.postponed_until = after(by.saturating_add(SLACK));
                if self.force_at.is_some() {
                    self.force_at = self.force_at.max(self.postponed_until);
                }
            }
            Message::Tail { asked, bytes } => (self.tails_answered, self.tail) = (asked, bytes.0),
            // The first report is kept. A guard that takes over at the very end sends another, and
            // knows less.
            Message::Finished(report) => drop(self.report.get_or_insert(report)),
        }
    }
}

/// What a run has come to, once anybody has waited for it.
#[derive(Debug)]
pub(super) struct Conclusion {
    pub report: Report,
    pub force: Option<Force>,
    /// When `report` was last brought up to date.
    pub at: Instant,
}

/// Whose supervisor it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kinship {
    /// Ours. The guard is our child, and holds the connection too.
    Child,
    /// Somebody else's, found in the registry.
    Listed,
    /// The same, but in another pid namespace, where our pids would name strangers.
    OutOfSight,
}

#[derive(Debug)]
pub(crate) struct Link {
    connection: Option<Connection>,
    pub processes: RunProcesses,
    pub kinship: Kinship,
    /// Whether the child only holds a share, so that the tree is not ours to force.
    pub is_share: bool,
    /// How long the supervisor may take over a close, and over a kill.
    pub stop_time: Duration,
    pub kill_time: Duration,
    /// How long the supervisor may go on after it has sent us `finished`, to deliver its report and
    /// its log.
    pub drain_time: Duration,
    /// Where the guard is our child.
    pub guard: Option<GuardProcess>,
    /// Where the run was found in the registry.
    pub record: Option<Record>,
    remote: Mutex<RemoteState>,
    pub(super) outcome: Mutex<Option<Conclusion>>,
}

impl Link {
    pub(super) fn to_child(
        connection: Connection,
        guard: GuardProcess,
        processes: RunProcesses,
        remote: RemoteState,
        policy: Policy,
    ) -> Link {
        let from_sigkill =
            Policy { stdin_grace: Duration::ZERO, term_grace: Duration::ZERO, ..policy };
        Link {
            kill_time: from_sigkill.full_stop_time(),
            drain_time: policy.drain_timeout,
            guard: Some(guard),
            remote: Mutex::new(remote),
            ..Link::new(Some(connection), processes, Kinship::Child, policy.full_stop_time())
        }
    }

    pub fn new(
        connection: Option<Connection>,
        processes: RunProcesses,
        kinship: Kinship,
        stop_time: Duration,
    ) -> Link {
        Link {
            remote: Mutex::new(RemoteState {
                has_ended: connection.is_none(),
                ..RemoteState::default()
            }),
            connection,
            processes,
            kinship,
            is_share: false,
            stop_time,
            kill_time: stop_time,
            drain_time: stop_time,
            guard: None,
            record: None,
            outcome: Mutex::new(None),
        }
    }

    pub fn connection(&self) -> Option<&Connection> {
        self.connection.as_ref()
    }

    /// Returns whether it was sent.
    pub fn ask(&self, request: Request) -> bool {
        self.connection().is_some_and(|to| to.send_line(&to_line(&request), Duration::ZERO))
    }

    /// Whether guard and supervisor have both gone, so that nothing more will be said.
    pub fn is_over(&self, remote: &RemoteState) -> bool {
        remote.has_ended
            && match self.kinship {
                Kinship::Child | Kinship::OutOfSight => true,
                Kinship::Listed => [self.processes.guard, self.processes.supervisor]
                    .into_iter()
                    .all(Processes::is_gone),
            }
    }

    /// What has been said so far.
    pub fn remote(&self) -> MutexGuard<'_, RemoteState> {
        self.wait_until(Some(Instant::now()), |_| false)
    }

    /// Waits until `is_enough`, or the deadline, or the time to force a close, or the end.
    pub fn wait_until(
        &self,
        deadline: Option<Instant>,
        is_enough: impl Fn(&RemoteState) -> bool,
    ) -> MutexGuard<'_, RemoteState> {
        loop {
            let mut remote = lock(&self.remote);
            if let Some(connection) = &self.connection {
                remote.read_from(connection);
            }
            let force_at = remote.force_at.filter(|_| remote.report.is_none());
            let left = deadline
                .into_iter()
                .chain(force_at)
                .min()
                .map(|at| at.saturating_duration_since(Instant::now()));
            if is_enough(&remote) || left == Some(Duration::ZERO) || self.is_over(&remote) {
                return remote;
            }
            self.sleep(remote, left);
        }
    }

    /// Takes the bell before it releases the lock, so that a change in between still wakes this
    /// thread.
    fn sleep(&self, mut remote: MutexGuard<'_, RemoteState>, limit: Option<Duration>) {
        let at_most = |nap: Duration| limit.map_or(nap, |limit| limit.min(nap));
        let connection = self.connection().filter(|_| !remote.has_ended);
        let bell = connection.and_then(|_| remote.bell());
        drop(remote);
        let nap = if bell.is_some() { limit } else { Some(at_most(NAP_WITHOUT_BELL)) };
        // Once the connection has ended, the exit of a process that is not our child can only be
        // found by polling.
        let has_waited =
            connection.is_some_and(|news| news.wait(&[], bell.as_deref(), nap).is_ok());
        if !has_waited {
            std::thread::sleep(at_most(LOOK_EVERY));
        }
    }
}

/// A panic in one caller must not keep the others from closing the tree.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `None` for a wait so long that it never ends.
pub(crate) fn after(wait: Duration) -> Option<Instant> {
    Instant::now().checked_add(wait)
}
