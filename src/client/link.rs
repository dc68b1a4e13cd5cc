//! The line to one supervisor: what it has said, and waiting for more from any number of threads.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use crate::model::error::StartError;
use crate::model::identity::Pid;
use crate::model::policy::Policy;
use crate::model::report::{Cause, Ready, Report, Step, Survivor};
use crate::platform::unix::sys::fd::{self, Want};
use crate::platform::unix::sys::{endpoint, table};
use crate::platform::unix::tree::force::{Force, LOOK_EVERY};
use crate::protocol::message::{Decoder, MESSAGE_LIMIT, Message, Request, RunProcesses, to_line};

/// How long a thread sleeps that has no descriptor left for a bell.
const NAP_WITHOUT_BELL: Duration = Duration::from_millis(50);

/// Wakes the threads that sleep on the socket. It lasts only as long as one does, so that a child
/// which nobody waits for costs no descriptors for it.
type Bell = (UnixStream, UnixStream);

/// All that a supervisor has said.
#[derive(Debug)]
pub(crate) struct RemoteState {
    decoder: Decoder,
    pub hello: bool,
    pub registered: bool,
    pub processes: Option<RunProcesses>,
    pub refusal: Option<StartError>,
    pub ready: Option<Ready>,
    pub root_has_exited: bool,
    pub root_status: Option<ExitStatus>,
    pub stopping: Option<(Cause, Step)>,
    pub tail: Vec<u8>,
    pub tails_asked: u64,
    pub tails_answered: u64,
    pub report: Option<Report>,
    /// Whether the socket has ended.
    pub has_ended: bool,
    /// When a close that has been asked for is forced, if ever.
    pub force_at: Option<Instant>,
    pub close_was_asked: bool,
    /// Whether there was no supervisor left to ask, so that the polite part falls to us.
    pub is_owed_sigterm: bool,
    bell: Weak<Bell>,
}

impl Default for RemoteState {
    fn default() -> RemoteState {
        RemoteState {
            decoder: Decoder::new(MESSAGE_LIMIT),
            hello: false,
            registered: false,
            processes: None,
            refusal: None,
            ready: None,
            root_has_exited: false,
            root_status: None,
            stopping: None,
            tail: Vec::new(),
            tails_asked: 0,
            tails_answered: 0,
            report: None,
            has_ended: false,
            force_at: None,
            close_was_asked: false,
            is_owed_sigterm: false,
            bell: Weak::new(),
        }
    }
}

impl RemoteState {
    /// Takes all that is there, and does not block.
    pub fn read_from(&mut self, socket: &UnixStream) {
        let mut buffer = [0; 4096];
        while !self.has_ended {
            match endpoint::receive(socket.as_fd(), &mut buffer) {
                Ok(0) => self.has_ended = true,
                Ok(count) => {
                    let news = self.decoder.feed(&buffer[..count]);
                    news.into_iter().for_each(|news| self.note(news));
                    self.wake_sleepers();
                }
                // It is reported once, and what was sent before it can still be read.
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {}
                Err(_) => return,
            }
        }
    }

    /// For what the socket will not tell them: news that this thread has taken, or a new deadline.
    pub fn wake_sleepers(&mut self) {
        if let Some(bell) = std::mem::take(&mut self.bell).upgrade() {
            let _the_first_byte_always_fits = endpoint::send(bell.0.as_fd(), &[0]);
        }
    }

    fn bell(&mut self) -> Option<Arc<Bell>> {
        let bell = self.bell.upgrade().or_else(|| fd::socket_pair().ok().map(Arc::new))?;
        self.bell = Arc::downgrade(&bell);
        Some(bell)
    }

    fn note(&mut self, news: Message) {
        match news {
            Message::Hello => self.hello = true,
            Message::Registered => self.registered = true,
            Message::Started(processes) => self.processes = Some(processes),
            Message::Refused(refusal) => self.refusal = Some(refusal),
            Message::Ready(ready) => self.ready = Some(ready),
            Message::RootExited(exit) => {
                (self.root_has_exited, self.root_status) = (true, exit.status)
            }
            Message::Stopping { cause, step } => self.stopping = Some((cause, step)),
            Message::Tail { asked, bytes } => (self.tails_answered, self.tail) = (asked, bytes.0),
            // A guard that takes over at the very end says it again, and knows less.
            Message::Finished(report) => drop(self.report.get_or_insert(report)),
        }
    }
}

/// What a run has come to, once anybody has waited for it.
#[derive(Debug)]
pub(super) struct Outcome {
    pub report: Report,
    pub force: Option<Force>,
    /// When `report` was last brought up to date.
    pub at: Instant,
}

/// Whose supervisor it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kinship {
    /// Ours. The guard is our child, and holds the socket too.
    Child(Pid),
    /// Somebody else's, found in the registry.
    Listed,
    /// The same, but in another pid namespace, where our pids would name strangers.
    OutOfSight,
}

#[derive(Debug)]
pub(crate) struct Link {
    socket: Option<UnixStream>,
    pub processes: RunProcesses,
    pub kinship: Kinship,
    /// How long the supervisor may take over a close, and over a kill.
    pub stop_time: Duration,
    pub kill_time: Duration,
    /// Those that the record names, of a run whose supervisor has given up.
    pub survivors: Vec<Survivor>,
    remote: Mutex<RemoteState>,
    pub(super) outcome: Mutex<Option<Outcome>>,
}

impl Link {
    pub(super) fn to_child(
        socket: UnixStream,
        guard: Pid,
        processes: RunProcesses,
        remote: RemoteState,
        policy: Policy,
    ) -> Link {
        let from_sigkill =
            Policy { stdin_grace: Duration::ZERO, term_grace: Duration::ZERO, ..policy };
        Link {
            kill_time: from_sigkill.full_stop_time(),
            remote: Mutex::new(remote),
            ..Link::new(Some(socket), processes, Kinship::Child(guard), policy.full_stop_time())
        }
    }

    pub fn new(
        socket: Option<UnixStream>,
        processes: RunProcesses,
        kinship: Kinship,
        stop_time: Duration,
    ) -> Link {
        Link {
            remote: Mutex::new(RemoteState {
                has_ended: socket.is_none(),
                ..RemoteState::default()
            }),
            socket,
            processes,
            kinship,
            stop_time,
            kill_time: stop_time,
            survivors: Vec::new(),
            outcome: Mutex::new(None),
        }
    }

    pub fn socket(&self) -> Option<BorrowedFd<'_>> {
        self.socket.as_ref().map(AsFd::as_fd)
    }

    /// Returns whether it was sent.
    pub fn ask(&self, request: Request) -> bool {
        let line = to_line(&request);
        self.socket().is_some_and(|socket| {
            endpoint::send(socket, &line).is_ok_and(|sent| sent == line.len())
        })
    }

    /// Whether guard and supervisor have both gone, so that nothing more will be said.
    pub fn is_over(&self, remote: &RemoteState) -> bool {
        remote.has_ended
            && match self.kinship {
                Kinship::Child(_) | Kinship::OutOfSight => true,
                Kinship::Listed => [self.processes.guard, self.processes.supervisor]
                    .into_iter()
                    .all(table::is_gone),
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
            if let Some(socket) = &self.socket {
                remote.read_from(socket);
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

    /// The bell is taken before the lock is let go, so no change can slip in between.
    fn sleep(&self, mut remote: MutexGuard<'_, RemoteState>, limit: Option<Duration>) {
        let at_most = |nap: Duration| limit.map_or(nap, |limit| limit.min(nap));
        let socket = self.socket().filter(|_| !remote.has_ended);
        let bell = socket.and_then(|_| remote.bell());
        drop(remote);
        let has_waited = match (socket, &bell) {
            (Some(socket), Some(bell)) => {
                fd::wait(&[(socket, Want::Read), (bell.1.as_fd(), Want::Read)], limit).is_ok()
            }
            (Some(socket), None) => {
                fd::wait(&[(socket, Want::Read)], Some(at_most(NAP_WITHOUT_BELL))).is_ok()
            }
            // With the socket gone, only looking shows the end of somebody else's process.
            (None, _) => false,
        };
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
