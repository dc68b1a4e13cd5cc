//! The polite rung: Ctrl-C on a console that only the tree shares, and `WM_CLOSE` to its windows.
//!
//! A process can send Ctrl-C only to its own console, and gets it too. Joining a console can also
//! hang. So a process of its own does it, the *messenger*: this executable once more, started by
//! the first stop. It reads numbers from its stdin: its handle to the job, the pids of guard and
//! supervisor, and then lists of pids to ask, each ended by a zero.

use std::collections::HashSet;
use std::io::{self, Read};
use std::os::windows::io::AsHandle;
use std::time::{Duration, SystemTime};

use crate::platform::windows::role::Role;
use crate::platform::windows::sys::desktop::Desktop;
use crate::platform::windows::sys::job::JobObject;
use crate::platform::windows::sys::pipe::Pipe;
use crate::platform::windows::sys::process::Process;
use crate::platform::windows::sys::spawn::{Console, Lineage, Spawn};
use crate::platform::windows::sys::{console, inherited};
use crate::platform::windows::writer::Writer;

/// A process attaches to its console only during its own start-up, so one that is younger than this
/// and has no console is tried again.
const YOUNG: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(20);
/// How often the console is checked for strangers. A member that exits between the reading of the
/// console's list and that of the job's looks like one.
const READINGS: usize = 3;

/// Dropping it ends the messenger, as does the end of this process.
#[derive(Debug)]
pub(crate) struct Messenger {
    orders: Writer,
    _job: JobObject,
}

impl Messenger {
    /// `ours` are guard and supervisor, which may be at the tree's console and ignore Ctrl-C there.
    pub fn start(tree: &JobObject, ours: [u32; 2]) -> io::Result<Messenger> {
        let (job, (pipe, stdin)) = (JobObject::for_one_process()?, Pipe::to_child()?);
        let process = Spawn {
            executable: &std::env::current_exe()?,
            command_line: "orphanless --ask-to-stop".as_ref(),
            environment: &Role::Messenger.environment("").to_block(),
            folder: None,
            streams: [Some(stdin.as_handle()), None, None],
            descriptors: None,
            console: Console::None,
            may_hide_windows: true,
            lineage: Lineage::Ours,
            jobs: &[&job],
        }
        .start()?;
        let orders = Writer::new(pipe.as_handle().try_clone_to_owned()?);
        let mut messenger = Messenger { orders, _job: job };
        messenger.send([process.give(tree.as_handle())? as u32].into_iter().chain(ours));
        Ok(messenger)
    }

    /// No console and no window is asked twice.
    pub fn ask_to_stop(&mut self, pids: impl IntoIterator<Item = u32>) {
        self.send(pids.into_iter().chain([0]));
    }

    fn send(&mut self, numbers: impl Iterator<Item = u32>) {
        self.orders.push(&numbers.flat_map(u32::to_ne_bytes).collect::<Vec<u8>>());
    }
}

/// What the messenger does, until its stdin ends.
pub(crate) fn serve() -> io::Result<()> {
    let next = || {
        let mut bytes = [0; 4];
        io::stdin().read_exact(&mut bytes).map(|()| u32::from_ne_bytes(bytes))
    };
    let job = JobObject::from(inherited::take(next()? as i32)?);
    let ours = [next()?, next()?, std::process::id()];
    let mut round = Round { job, ours, interrupted: HashSet::new(), closed: HashSet::new() };
    let mut members = Vec::new();
    loop {
        match next()? {
            0 => round.ask(std::mem::take(&mut members)),
            pid => members.extend(Process::open(pid).ok().flatten()),
        }
    }
}

struct Round {
    job: JobObject,
    ours: [u32; 3],
    /// Those that have had Ctrl-C, and those whose windows have been asked.
    interrupted: HashSet<u32>,
    closed: HashSet<u32>,
}

impl Round {
    fn ask(&mut self, mut members: Vec<Process>) {
        if self.job.keep_members(&mut members).is_err() {
            return;
        }
        let mut unattached: Vec<&Process> =
            members.iter().filter(|one| !self.interrupt(one)).collect();
        self.close_windows(&members);
        while !unattached.is_empty() {
            std::thread::sleep(RETRY_AFTER);
            unattached.retain(|one| is_young(one) && !one.has_exited() && !self.interrupt(one));
        }
    }

    /// Sends Ctrl-C to the console of `member`, if only the tree uses that. Returns whether
    /// `member` has a console.
    fn interrupt(&mut self, member: &Process) -> bool {
        if self.interrupted.contains(&member.pid()) {
            return true;
        }
        if console::attach(member.pid()).is_err() {
            return false;
        }
        let is_new = |pids: &Vec<u32>| pids.iter().all(|pid| !self.interrupted.contains(pid));
        if let Some(pids) = (0..READINGS).find_map(|_| self.private_console()).filter(is_new) {
            if console::set_ctrl_c_ignored(true).and_then(|()| console::send_ctrl_c()).is_ok() {
                self.interrupted.extend(pids);
            }
        }
        console::detach();
        true
    }

    /// The tree's processes at our present console. `None` if anybody else is there too.
    fn private_console(&self) -> Option<Vec<u32>> {
        let mut attached = console::attached_pids().ok()?;
        attached.retain(|pid| !self.ours.contains(pid));
        let members = self.job.pids().ok()?;
        attached.iter().all(|pid| members.contains(pid)).then_some(attached)
    }

    /// Asks each member's visible windows to close, or its hidden ones if it has no others, as with
    /// a program in the tray.
    fn close_windows(&mut self, members: &[Process]) {
        let Ok(desktop) = Desktop::open() else { return };
        let windows = desktop.windows();
        for pid in members.iter().map(Process::pid).filter(|&pid| self.closed.insert(pid)) {
            let its = || windows.iter().filter(|window| window.pid == pid);
            let shows_one = its().any(|window| window.is_visible);
            for window in its().filter(|window| window.is_visible == shows_one) {
                let _killed_later_if_not = desktop.ask_to_close(window);
            }
        }
    }
}

fn is_young(process: &Process) -> bool {
    let start = SystemTime::UNIX_EPOCH + Duration::from_micros(process.start().unwrap_or(0));
    start.elapsed().is_ok_and(|age| age < YOUNG)
}
