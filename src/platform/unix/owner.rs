//! Who the owner is, and whether it is still there.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use crate::model::identity::Pid;
use crate::platform::unix::sys::fd::{self, STDERR, STDIN, STDOUT};
use crate::platform::unix::sys::watch::ExitWatch;
use crate::platform::unix::sys::{os, process};

#[derive(Debug)]
pub(crate) enum Owner {
    Watched(ExitWatch),
    Gone,
    /// The parent is outside our pid namespace: this is a container's first process, or was
    /// started by `docker exec`.
    OutOfSight,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Alive,
    /// Dead, or past the point of no return.
    Gone,
    Unsure,
}

impl Owner {
    /// The process `named`, or else the parent.
    pub fn find(named: Option<u32>) -> io::Result<Owner> {
        let pid = named.map_or_else(process::parent_pid, |pid| pid as Pid);
        if pid == 0 {
            return Ok(Owner::OutOfSight);
        }
        let Some(watch) = ExitWatch::open(pid)? else { return Ok(Owner::Gone) };
        // The parent may have died, and its pid have been reused, before the watch was opened.
        let was_replaced = named.is_none() && (process::parent_pid() != pid || is_adopter(pid));
        Ok(if was_replaced || watch.has_exited() { Owner::Gone } else { Owner::Watched(watch) })
    }

    /// The parent, if that is still the process `expected`.
    pub fn parent_if(expected: Pid) -> io::Result<Owner> {
        if process::parent_pid() == 0 {
            return Ok(Owner::OutOfSight);
        }
        let owner = Owner::find(Some(expected as u32))?;
        Ok(if process::parent_pid() == expected { owner } else { Owner::Gone })
    }

    pub fn after_fork(self) -> io::Result<Owner> {
        match self {
            Owner::Watched(watch) => watch.after_fork().map(Owner::Watched),
            other => Ok(other),
        }
    }

    pub fn pid(&self) -> Option<Pid> {
        if let Owner::Watched(watch) = self { Some(watch.pid()) } else { None }
    }

    /// Readable when it is worth asking [`is_gone`](Owner::is_gone).
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        if let Owner::Watched(watch) = self { Some(watch.as_fd()) } else { None }
    }

    pub fn is_gone(&self) -> bool {
        match self {
            Owner::Watched(watch) => watch.has_exited(),
            Owner::Gone => true,
            Owner::OutOfSight => false,
        }
    }

    /// For when one of its pipes has closed, which at a death comes before the exit is announced.
    pub fn fate(&self) -> Fate {
        let dying = self.pid().map_or(Ok(false), os::is_dying);
        // Asked second: if it is still not gone, the pid was its own when the table was read.
        match (dying, self.is_gone()) {
            (_, true) | (Ok(true), _) => Fate::Gone,
            (Ok(false), false) => Fate::Alive,
            (Err(_), false) => Fate::Unsure,
        }
    }
}

/// Whether there is evidence that `parent` only inherited us from an owner that is dead.
fn is_adopter(parent: Pid) -> bool {
    let Ok(session) = process::session_of(0) else { return false };
    if session == process::own_pid() {
        // We were detached on purpose, so the session says nothing; but our streams do.
        return fd::has_hung_up(fd::standard(STDIN))
            && [STDOUT, STDERR].map(fd::standard).into_iter().all(fd::has_lost_its_reader);
    }
    // A child begins in its parent's session, and can leave it only by leading a new one.
    match process::session_of(parent) {
        Ok(parents) if parents != session => parents != parent || !came_from(session, parent),
        Ok(_) | Err(_) => false,
    }
}

/// Whether `leader` began in `session`, and so may have started us there before it left for a
/// session of its own. A supervisor at a terminal does that.
fn came_from(session: Pid, leader: Pid) -> bool {
    let Ok(Some(leader)) = os::inspect(leader) else { return false };
    leader.parent > 0 && process::session_of(leader.parent).is_ok_and(|its| its == session)
}
