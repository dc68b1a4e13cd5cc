//! Who the owner is, and whether it is still there. A handle stands for each process, and keeps
//! its pid from being reused.

use std::ffi::OsString;
use std::io;
use std::os::windows::io::{AsHandle, BorrowedHandle};

use super::command_line;
use super::processes::{Parent, parent_of};
use super::sys::process::Process;
use crate::model::identity::Pid;
use crate::model::launcher::Invocation;
use crate::model::stop::Fate;
use crate::platform::contract::owner::WatchOwner;

/// One wait takes 64 handles, and others are waited for beside these.
const MOST_LAUNCHERS: usize = 32;

#[derive(Debug)]
pub(crate) enum Owner {
    /// The launchers from the nearest on, and last the owner.
    Watched(Vec<Process>),
    Gone,
    OutOfSight,
}

impl Owner {
    pub fn processes(&self) -> &[Process] {
        if let Owner::Watched(line) = self { line } else { &[] }
    }

    /// One of them is signalled when it [is gone](WatchOwner::is_gone).
    pub fn handles(&self) -> impl Iterator<Item = BorrowedHandle<'_>> {
        self.processes().iter().map(AsHandle::as_handle)
    }

    /// `line` holds the launchers, and `top` is what has started the last of them.
    fn of(mut line: Vec<Process>, top: Parent) -> Owner {
        match top {
            Parent::Known(owner) => line.push(owner),
            Parent::Gone => return Owner::Gone,
            Parent::OutOfSight => {}
        }
        match line.iter().any(Process::has_exited) {
            true => Owner::Gone,
            false if line.is_empty() => Owner::OutOfSight,
            false => Owner::Watched(line),
        }
    }
}

impl WatchOwner for Owner {
    fn find(named: Option<u32>) -> io::Result<Owner> {
        let owner = match named {
            Some(pid) => Process::open(pid)?.map_or(Parent::Gone, Parent::Known),
            None => parent_of(&Process::own()?)?,
        };
        Ok(Owner::of(Vec::new(), owner))
    }

    /// A process is never given to another parent here.
    fn parent_if(expected: Pid) -> io::Result<Owner> {
        let owner = Owner::find(None)?;
        match owner.pid() {
            // A shim stands in between.
            Some(pid) if pid != expected => Owner::find(Some(expected as u32)),
            _ => Ok(owner),
        }
    }

    fn behind_launchers(provider: &[impl AsRef<[u8]>], in_background: bool) -> io::Result<Owner> {
        let as_bytes = OsString::into_encoded_bytes;
        let arguments: Vec<_> = std::env::args_os().skip(1).map(as_bytes).collect();
        let invocation = Invocation::new(&arguments, provider);
        let words_of_launcher = |process: &Process| {
            let words = command_line::split(&process.command_line().ok()?);
            Some(words.into_iter().map(as_bytes).collect::<Vec<_>>())
                .filter(|words| invocation.is_launched_by(words))
        };
        let (mut line, mut above) = (Vec::new(), parent_of(&Process::own()?)?);
        for _ in 0..MOST_LAUNCHERS {
            let Parent::Known(process) = &above else { break };
            let Some(words) = words_of_launcher(process) else { break };
            let exits_with_us =
                in_background && line.is_empty() && !invocation.is_followed_by_work(&words);
            let next = parent_of(process)?;
            if let Parent::Known(launcher) = std::mem::replace(&mut above, next) {
                line.extend((!exits_with_us).then_some(launcher));
            }
        }
        Ok(Owner::of(line, above))
    }

    fn pid(&self) -> Option<Pid> {
        self.processes().last().map(|owner| owner.pid() as Pid)
    }

    fn is_gone(&self) -> bool {
        matches!(self, Owner::Gone) || self.processes().iter().any(Process::has_exited)
    }

    fn fate(&self) -> Fate {
        match self.is_gone() || self.processes().iter().any(Process::is_dying) {
            true => Fate::Gone,
            false => Fate::Alive,
        }
    }
}
