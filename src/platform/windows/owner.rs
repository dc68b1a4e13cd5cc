//! Who the owner is, and whether it is still there. A handle stands for each process, and keeps
//! its pid from being reused.

use std::io;
use std::os::windows::io::{AsHandle, BorrowedHandle};

use super::ancestors;
use super::processes::{Parent, parent_of};
use super::sys::process::Process;
use crate::model::identity::Pid;
use crate::model::stop::Fate;
use crate::platform::contract::owner::{WatchOwner, Who};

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

    /// One of these handles is signalled once the owner [is gone](WatchOwner::is_gone).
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
    fn find(who: Who) -> io::Result<Owner> {
        match who {
            Who::Named(pid) => {
                Ok(Owner::of(Vec::new(), Process::open(pid)?.map_or(Parent::Gone, Parent::Known)))
            }
            Who::Parent => Ok(Owner::of(Vec::new(), parent_of(&Process::own()?)?)),
            Who::Host(host) => match Owner::find(Who::Parent)? {
                // Windows never gives a process another parent, so a different pid does not mean
                // that the host has died. It has started us through a shim.
                parent if parent.pid().is_some_and(|pid| pid != host) => {
                    Owner::find(Who::Named(host as u32))
                }
                parent => Ok(parent),
            },
            Who::BehindLaunchers { in_background } => {
                let (launchers, top) = ancestors::up_to_owner(in_background)?;
                Ok(Owner::of(if in_background { Vec::new() } else { launchers }, top))
            }
        }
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
