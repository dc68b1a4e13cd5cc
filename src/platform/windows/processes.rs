//! Processes by identity, and their parents.

use std::collections::HashMap;
use std::io;

use super::sys;
use super::sys::process::{self, Process};
use crate::model::identity::{Identity, Pid, PidScope};
use crate::model::signal::Signal;
use crate::platform::contract::processes as contract;

/// The exit code of a process that we terminate. It is what a shell shows after SIGKILL.
pub(crate) const KILLED: u32 = 137;

pub(crate) struct Processes;

impl contract::Processes for Processes {
    fn own() -> Identity {
        let unread = |_| Identity::unverified(std::process::id() as Pid);
        Process::own().map_or_else(unread, |own| identity_of(&own))
    }

    /// A start is a date here, so an identity is not repeated after a restart of the system.
    fn scope() -> PidScope {
        PidScope::default()
    }

    fn is_running(process: Identity) -> io::Result<bool> {
        find(process).map(|found| found.is_some())
    }

    fn signal(process: Identity, signals: &[Signal]) -> io::Result<bool> {
        if signals.iter().any(|&signal| signal != Signal::KILL) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let Some(process) = find(process)? else { return Ok(false) };
        signals.iter().try_for_each(|_| process.terminate(KILLED)).map(|()| true)
    }

    /// Only a debugger suspends a process here, and then on purpose.
    fn resume(_: Identity) {}

    fn parents() -> io::Result<Vec<(Pid, Pid)>> {
        let table = process::table()?;
        let open = |row: &process::Listed| Some((row.pid, Process::open(row.pid).ok()??));
        let opened: HashMap<u32, Process> = table.iter().filter_map(open).collect();
        let is_its_parent = |row: &process::Listed| {
            let is_younger = opened.get(&row.parent)?.is_younger_than(opened.get(&row.pid)?);
            is_younger.is_ok_and(|is_younger| !is_younger).then_some(row.parent as Pid)
        };
        Ok(table.iter().map(|row| (row.pid as Pid, is_its_parent(row).unwrap_or(0))).collect())
    }
}

pub(crate) fn identity_of(process: &Process) -> Identity {
    Identity { pid: process.pid() as Pid, start: process.start().unwrap_or(0) }
}

/// `None` if it has exited.
pub(crate) fn find(identity: Identity) -> io::Result<Option<Process>> {
    let process = Process::open(identity.pid as u32)?;
    let Some(process) = process.filter(|process| !process.has_exited()) else { return Ok(None) };
    if identity.start == 0 {
        return Err(io::Error::other("only its pid is known"));
    }
    Ok((process.start()? == identity.start).then_some(process))
}

/// What a supervisor's job and one of its pipes are called, so that it can be found by its process.
pub(crate) fn object_name(supervisor: Identity) -> String {
    format!("{}.{}", supervisor.pid, supervisor.start)
}

/// A folder cannot be removed or renamed while any process works in it.
pub(crate) fn leave_working_folder() {
    let _only_a_courtesy = sys::fs::system_folder().and_then(std::env::set_current_dir);
}

/// The name of its executable's file.
pub(crate) fn name_of(process: &Process) -> String {
    let path = process.executable().unwrap_or_default();
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Who has started a process.
#[derive(Debug)]
pub(crate) enum Parent {
    /// It may have exited.
    Known(Process),
    Gone,
    /// It had none, or one that we may not look at, such as a service.
    OutOfSight,
}

/// A process keeps its parent's pid for ever, also once that is another's.
pub(crate) fn parent_of(child: &Process) -> io::Result<Parent> {
    let pid = child.parent_pid()?;
    match Process::open(pid) {
        _ if pid == 0 => Ok(Parent::OutOfSight),
        Ok(Some(parent)) if !parent.is_younger_than(child)? => Ok(Parent::Known(parent)),
        Ok(_) => Ok(Parent::Gone),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(Parent::OutOfSight),
        Err(error) => Err(error),
    }
}
