//! The supervisor's side of the pair: the signals that reach it, and what it tells the guard.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::{Duration, Instant};

use libc::{SIGCHLD, SIGCONT};
use mio::Interest;
use signal_hook_mio::v1_0::Signals;

use super::signals;
use crate::model::signal::Signal;
use crate::model::stop::Origin;
use crate::platform::contract::job::JobNews;
use crate::platform::poller::Poller;
use crate::platform::poller::Source;
use crate::platform::unix::context::Context;
use crate::platform::unix::sys::endpoint::{Endpoint, Wake};
use crate::platform::unix::sys::fd::{self, Kind, Want};
use crate::platform::unix::sys::signal::Caught;
use crate::platform::unix::sys::{PAUSE_AFTER_FAILURE, process, table};

/// How long `await_keys` waits for the answer of a guard that has not been scheduled.
const KEYS_PATIENCE: Duration = Duration::from_millis(250);

pub(super) struct Link {
    context: Rc<Context>,
    /// The self-pipe, for the signals that are sent to this process. `None` until
    /// [`wake`](Link::wake) has succeeded.
    signals: Option<Signals>,
    /// The socket to the guard. It sends us signals, and we tell it when the root is suspended.
    guard: Option<Endpoint>,
    /// The socket to the process that the owner started, in a background run that has not detached
    /// yet.
    front: Option<Endpoint>,
    /// Signals that `await_keys` has read from the guard, and that `hear` has yet to return.
    early: Vec<u8>,
    is_guard: bool,
    guard_may_be_suspended: bool,
}

impl Link {
    /// Without a `guard`, this process is the guard itself.
    pub fn new(context: Rc<Context>, guard: Option<UnixStream>, front: Option<UnixStream>) -> Link {
        let endpoint = |socket: UnixStream| Endpoint::shared(socket.into(), Kind::Socket);
        Link {
            context,
            signals: None,
            early: Vec::new(),
            is_guard: guard.is_none(),
            guard: guard.map(endpoint),
            front: front.map(endpoint),
            guard_may_be_suspended: false,
        }
    }

    /// Begins to catch signals, and has them and the guard wake `poller`.
    pub fn wake(&mut self, poller: &Poller) -> io::Result<()> {
        let (registry, token) = (poller.registry(), Source::Pair.token());
        let mut signals = Signals::new(self.context.open_signals())?;
        registry.register(&mut signals, token, Interest::READABLE)?;
        self.signals = Some(signals);
        let mut sockets = self.guard.iter_mut().chain(&mut self.front);
        sockets.try_for_each(|socket| socket.wake_on(registry, token, Wake::Readable))
    }

    pub fn is_in_guard(&self) -> bool {
        self.is_guard
    }

    /// The signals that the guard has passed on, or `None` once it is gone.
    fn read_link(link: &mut Endpoint, poller: &Poller) -> Option<Vec<u8>> {
        let mut bytes = [0; 256];
        let count = match link.read(&mut bytes) {
            Ok(0) => return None,
            Ok(count) => count,
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => return None,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Some(Vec::new()),
            Err(_) => {
                std::thread::sleep(PAUSE_AFTER_FAILURE);
                0
            }
        };
        poller.again(Source::Pair);
        Some(bytes[..count].to_vec())
    }

    fn wake_guard(&self) {
        let guard = self.context.id.guard;
        // If a guard is killed right after its start, another process can get its pid within the
        // same clock tick, and so has the same start time. Only being our parent tells them apart.
        let is_our_parent = |_: &_| process::parent_pid() == guard.pid;
        let _may_be_gone = table::signal_if(guard, &[SIGCONT], is_our_parent);
    }

    pub fn hear(&mut self, poller: &Poller) -> Vec<JobNews> {
        let mut news = Vec::new();
        let interpret = |caught: Caught, route| {
            log::debug!("got signal {}", caught.number);
            signals::interpret(&self.context, caught, route).into_iter().map(JobNews::Signal)
        };
        let passed_on = |bytes: Vec<u8>| {
            let caught = bytes.into_iter().filter(|&byte| byte != signals::ALL_SENT);
            caught.flat_map(|byte| interpret(signals::from_byte(byte), Origin::Guard))
        };
        news.extend(passed_on(std::mem::take(&mut self.early)));
        for slot in [&mut self.guard, &mut self.front] {
            match slot.as_mut().map(|link| Link::read_link(link, poller)) {
                Some(Some(bytes)) => news.extend(passed_on(bytes)),
                Some(None) => {
                    slot.take().into_iter().for_each(|link| link.close(poller.registry()));
                    news.push(JobNews::GuardLost);
                }
                None => {}
            }
        }
        for number in self.signals.iter_mut().flat_map(Signals::pending) {
            match number {
                SIGCHLD => poller.again(Source::Tree),
                _ => news.extend(interpret(Caught { number, by_terminal: false }, Origin::Direct)),
            }
        }
        news
    }

    /// A Ctrl-C reaches guard and owner together, but the owner may exit before the guard has
    /// passed the signal on. So the guard is asked to send what it has, and its answer is awaited.
    ///
    /// Returns whether a terminal can send the guard a Ctrl-C at all.
    pub fn await_keys(&mut self) -> bool {
        // A shell takes the terminal back as soon as the owner is dead, so the guard need not be in
        // the foreground any more.
        let hears_keys = |guard: table::Process| guard.terminal_group.is_some() && !guard.stopped;
        let guard = table::find(self.context.id.guard).ok().flatten();
        let Some(link) = self.guard.as_mut().filter(|_| guard.is_some_and(hears_keys)) else {
            return false;
        };
        let (began, mut bytes) = (Instant::now(), [0; 256]);
        let mut is_open = link.write(&[signals::SEND_ALL]).is_ok();
        while is_open && !self.early.contains(&signals::ALL_SENT) {
            let Some(left) = KEYS_PATIENCE.checked_sub(began.elapsed()) else { break };
            let _read_anyway = fd::wait(&[(link.as_fd(), Want::Read)], Some(left));
            match link.read(&mut bytes) {
                Ok(count @ 1..) => self.early.extend(&bytes[..count]),
                Ok(_) => is_open = false,
                Err(error) => is_open = error.kind() == io::ErrorKind::WouldBlock,
            }
        }
        true
    }

    /// Unlike [`hear`](Link::hear), this consumes no signals.
    pub fn guard_is_lost(&self) -> bool {
        self.guard.iter().chain(&self.front).any(|link| fd::has_hung_up(link.as_fd()))
    }

    pub fn mirror_suspension(&mut self, signal: Option<Signal>) {
        let was_mirrored = self.context.shared.root_stop().is_some();
        self.context.shared.note_root_stop(signal.map(Signal::number));
        match (&mut self.guard, signal) {
            (Some(link), Some(_)) => {
                self.guard_may_be_suspended |= link.write(&[signals::ROOT_IS_SUSPENDED]).is_ok();
            }
            (Some(_), None) if was_mirrored => self.wake_guard(),
            (Some(_) | None, _) => {}
        }
    }

    pub fn detach(&mut self, status: ExitStatus, poller: &Poller) {
        let Some(front) = &mut self.front else { return };
        // If the write fails, the front process was killed before it could report success. The
        // socket is then kept, so that its close stops the run.
        if front.write(&status.into_raw().to_ne_bytes()).is_ok() {
            self.front.take().into_iter().for_each(|front| front.close(poller.registry()));
        }
    }

    /// Continues a guard that we may have suspended, or with `in_any_case` one that anybody has.
    pub fn rouse_guard(&self, in_any_case: bool) {
        if self.guard.is_some() && (in_any_case || self.guard_may_be_suspended) {
            self.wake_guard();
        }
    }
}
