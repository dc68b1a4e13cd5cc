//! The supervisor's side of the pair: what reaches it from a console, and what it tells the guard.

use std::io;
use std::os::windows::io::AsHandle;
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::Duration;

use crate::model::native;
use crate::model::signal::Signal;
use crate::model::stop::{Caught, Origin, SignalKind};
use crate::platform::contract::job::JobNews;
use crate::platform::poller::Poller;
use crate::platform::poller::Source;
use crate::platform::windows::context::Context;
use crate::platform::windows::owner::Owner;
use crate::platform::windows::sys::console::{self, ConsoleEvent};
use crate::platform::windows::sys::event::{Wake, Watch};
use crate::platform::windows::sys::process::Process;

/// How long to wait for a Ctrl-C to arrive. The console starts a thread for it in each process, and
/// ours may be the last to run.
const KEYS_PATIENCE: Duration = Duration::from_millis(20);

/// How the guard passes a console's event on.
pub(super) fn to_byte(event: ConsoleEvent) -> u8 {
    u8::from(event == ConsoleEvent::Close)
}

fn from_byte(byte: u8) -> ConsoleEvent {
    if byte == 0 { ConsoleEvent::Key } else { ConsoleEvent::Close }
}

pub(super) struct Link {
    context: Rc<Context>,
    /// `None` once the guard has exited, or the run has detached from it.
    guard: Option<Process>,
    is_guard: bool,
    /// Events that the guard had passed on before there was a loop.
    early: Vec<u8>,
    /// For the guard, the owner and its launchers.
    watches: Vec<Watch>,
}

impl Link {
    /// Without a `guard`, this process is the guard itself.
    pub fn new(context: Rc<Context>, guard: Option<Process>, early: Vec<u8>) -> Link {
        Link { context, is_guard: guard.is_none(), guard, early, watches: Vec::new() }
    }

    /// Begins to catch the console's events, and has them, the guard and `owner` wake `poller`.
    pub fn wake(&mut self, poller: &Poller, owner: &Owner) -> io::Result<()> {
        let [for_pair, for_owner] =
            [Source::Pair, Source::Owner].map(|it| Wake::new(poller.waker(it)));
        console::catch_events(&for_pair)?;
        let guard = self.guard.iter().map(|guard| Watch::new(guard.as_handle(), &for_pair));
        let owners = owner.handles().map(|handle| Watch::new(handle, &for_owner));
        self.watches = guard.chain(owners).collect::<io::Result<_>>()?;
        Ok(())
    }

    /// What an event at this process's own console means, if anything.
    fn interpret(&self, event: ConsoleEvent) -> Option<Caught> {
        let origin = match event {
            ConsoleEvent::Close => Origin::Direct,
            ConsoleEvent::Key if self.context.at_terminal && self.context.is_own_ctrl_c() => {
                return None;
            }
            ConsoleEvent::Key if self.context.at_terminal => Origin::Terminal,
            ConsoleEvent::Key if self.is_guard => Origin::Guard,
            // A run in the background only writes to the console, whose keys are for the shell.
            ConsoleEvent::Key => return None,
        };
        Some(as_signal(event, origin))
    }

    pub fn hear(&mut self) -> Vec<JobNews> {
        let is_lost = self.guard.take_if(|guard| guard.has_exited()).is_some();
        let (mut passed_on, mut buffer) = (std::mem::take(&mut self.early), [0; 64]);
        while let Ok(count @ 1..) = self.context.hear(&mut buffer) {
            passed_on.extend_from_slice(&buffer[..count]);
        }
        let passed_on = passed_on.into_iter().map(|byte| as_signal(from_byte(byte), Origin::Guard));
        let own = console::take_events().into_iter().filter_map(|event| self.interpret(event));
        let signals = passed_on.chain(own).map(JobNews::Signal);
        signals.chain(is_lost.then_some(JobNews::GuardLost)).collect()
    }

    /// Returns whether a terminal can send us a Ctrl-C at all.
    pub fn await_keys(&mut self) -> bool {
        if self.context.at_terminal {
            std::thread::sleep(KEYS_PATIENCE);
        }
        self.context.at_terminal
    }

    pub fn guard_is_lost(&self) -> bool {
        self.guard.as_ref().is_some_and(Process::is_dying)
    }

    /// The run needs no other guard: should the supervisor be killed, the kernel ends the tree.
    pub fn detach(&mut self, status: ExitStatus) {
        // A guard that has been killed cannot report success. It is then kept, so that its exit
        // stops the run.
        if !self.guard_is_lost() && self.guard.take().is_some() {
            self.context.note(|journal| journal.detached_with = native::code_of(status));
        }
    }
}

fn as_signal(event: ConsoleEvent, origin: Origin) -> Caught {
    let (signal, kind) = match event {
        ConsoleEvent::Key => (Signal::INT, SignalKind::Interrupt),
        ConsoleEvent::Close => (Signal::HUP, SignalKind::HangUp),
    };
    Caught { signal, kind, origin, root_takes_it: false }
}
