//! Who the owner is, and whether it is still there.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use super::ancestors;
use crate::model::identity::Pid;
use crate::model::stop::Fate;
use crate::platform::contract::owner::{WatchOwner, Who};
use crate::platform::unix::sys::fd::{self, STDERR, STDIN, STDOUT};
use crate::platform::unix::sys::watch::ExitWatch;
use crate::platform::unix::sys::{os, process};

#[derive(Debug)]
pub(crate) enum Owner {
    /// The launchers from the nearest on, and last the owner.
    Watched(ExitWatch),
    Gone,
    /// The parent is outside our pid namespace: this is a container's first process, or was
    /// started by `docker exec`.
    OutOfSight,
}

impl Owner {
    /// `line` has our ancestors, from the parent up to the owner, whose pid is 0 if it is outside
    /// our pid namespace. The first `unwatched` of them may exit without ending the run.
    fn of_ancestors(line: &[Pid], unwatched: usize) -> io::Result<Owner> {
        let owner = Owner::watch(&line[unwatched..])?;
        let children = std::iter::once(process::own_pid()).chain(line.iter().copied());
        let links = || children.clone().zip(line.iter().copied());
        // An ancestor may have died, and its pid been reused, before the watch was opened. That
        // shows in its child, which then has another parent.
        let has_moved = |(child, parent)| parent_of(child).is_some_and(|now| now != parent);
        let is_broken = links().skip(unwatched).any(has_moved)
            || links().any(|(child, parent)| is_adopter(parent, child));
        Ok(if is_broken { Owner::Gone } else { owner })
    }

    fn watch(pids: &[Pid]) -> io::Result<Owner> {
        let in_sight = pids.strip_suffix(&[0]).unwrap_or(pids);
        if in_sight.is_empty() {
            return Ok(Owner::OutOfSight);
        }
        let watch = ExitWatch::open(in_sight)?.filter(|watch| !watch.has_exited());
        Ok(watch.map_or(Owner::Gone, Owner::Watched))
    }

    pub fn after_fork(self) -> io::Result<Owner> {
        match self {
            Owner::Watched(watch) => watch.after_fork().map(Owner::Watched),
            other => Ok(other),
        }
    }

    fn pids(&self) -> &[Pid] {
        if let Owner::Watched(watch) = self { watch.pids() } else { &[] }
    }

    /// Readable when it is worth asking [`is_gone`](WatchOwner::is_gone).
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        if let Owner::Watched(watch) = self { Some(watch.as_fd()) } else { None }
    }
}

impl WatchOwner for Owner {
    fn find(who: Who) -> io::Result<Owner> {
        match who {
            Who::Named(pid) => Owner::watch(&[pid as Pid]),
            Who::Parent => Owner::of_ancestors(&[process::parent_pid()], 0),
            Who::Host(_) if process::parent_pid() == 0 => Ok(Owner::OutOfSight),
            Who::Host(host) => {
                let owner = Owner::watch(&[host])?;
                Ok(if process::parent_pid() == host { owner } else { Owner::Gone })
            }
            Who::BehindLaunchers { in_background } => {
                let line = ancestors::up_to_owner(in_background);
                Owner::of_ancestors(&line, if in_background { line.len() - 1 } else { 0 })
            }
        }
    }

    fn pid(&self) -> Option<Pid> {
        self.pids().last().copied()
    }

    fn is_gone(&self) -> bool {
        match self {
            Owner::Watched(watch) => watch.has_exited(),
            Owner::Gone => true,
            Owner::OutOfSight => false,
        }
    }

    fn fate(&self) -> Fate {
        let dying: Vec<_> = self.pids().iter().map(|&pid| os::is_dying(pid).ok()).collect();
        // `is_gone` comes after the table was read: if no process has exited by now, no pid can
        // have been reused then.
        if self.is_gone() || dying.contains(&Some(true)) {
            Fate::Gone
        } else if dying.contains(&None) {
            Fate::Unsure
        } else {
            Fate::Alive
        }
    }
}

fn parent_of(pid: Pid) -> Option<Pid> {
    match pid == process::own_pid() {
        true => Some(process::parent_pid()),
        false => Some(os::inspect(pid).ok()??.parent),
    }
}

/// Whether there is evidence that `parent` only inherited `child` from an owner that is dead.
fn is_adopter(parent: Pid, child: Pid) -> bool {
    let Some(session) = process::session_of(child).ok().filter(|_| parent > 0) else {
        return false;
    };
    if session == child {
        // A child that leads its own session was detached on purpose, so sessions are no evidence.
        // The owner then counts as dead if the other ends of all our streams have closed.
        return fd::has_hung_up(fd::standard(STDIN))
            && [STDOUT, STDERR].map(fd::standard).into_iter().all(fd::has_lost_its_reader);
    }
    // A child begins in its parent's session, and can leave it only by leading a new one.
    match process::session_of(parent) {
        Ok(parents) if parents != session => parents != parent || !came_from(session, parent),
        Ok(_) | Err(_) => false,
    }
}

/// Whether `leader` began in `session`, and so may have started a child there before it left for
/// a session of its own. A supervisor at a terminal does that.
fn came_from(session: Pid, leader: Pid) -> bool {
    let parent = parent_of(leader).filter(|&parent| parent > 0);
    parent.is_some_and(|parent| process::session_of(parent).is_ok_and(|its| its == session))
}
