//! Processes by identity, and their parents.

use std::io;

use super::members::Members;
use super::names::{KILLED, identity_of, name_of, object_name};
use super::sys;
use super::sys::job::JobObject;
use super::sys::process::Process;
use super::sys::table::start_in_table;
use crate::model::identity::{Identity, Pid, PidScope};
use crate::model::signal::Signal;
use crate::model::usage::Reading;
use crate::platform::contract::processes as contract;
use crate::protocol::message::RunProcesses;

pub(crate) struct Processes;

impl contract::Processes for Processes {
    fn identify(pid: Pid) -> Identity {
        let process = Process::open(pid as u32).ok().flatten();
        process.map_or(Identity::unverified(pid), |process| identity_of(&process))
    }

    /// A start time is a date on Windows, so no identity repeats after a reboot and one scope is
    /// enough.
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

    fn read(process: Identity) -> Option<Reading> {
        let process = find(process).ok()??;
        let (activity, (resident_bytes, _)) =
            (sys::usage::activity(&process), sys::usage::memory(&process));
        Some(Reading { name: name_of(&process), activity, resident_bytes })
    }

    fn share_of_memory(process: Identity) -> Option<u64> {
        Some(sys::usage::memory(&find(process).ok()??).0)
    }

    fn members_of(runs: &[&RunProcesses]) -> Vec<Option<Vec<Identity>>> {
        let of_one = |run: &&RunProcesses| {
            let mut members = Members::of(JobObject::open(&object_name(run.supervisor)).ok()?);
            members.look().ok()?;
            let closed = members.closed().map(|pid| Identity::unverified(pid as Pid));
            Some(members.identities().into_iter().chain(closed).collect())
        };
        runs.iter().map(of_one).collect()
    }
}

/// `None` if it has exited.
pub(crate) fn find(identity: Identity) -> io::Result<Option<Process>> {
    let process = match Process::open(identity.pid as u32) {
        // After a reboot the pid in an old record often belongs to a service, which we may not
        // open. The table's start time then shows that it is another process.
        Err(_)
            if identity.start != 0
                && start_in_table(identity.pid as u32)? != Some(identity.start) =>
        {
            None
        }
        opened => opened?,
    };
    let Some(process) = process.filter(|process| !process.has_exited()) else { return Ok(None) };
    if identity.start == 0 {
        return Err(io::Error::other("only its pid is known"));
    }
    Ok((process.start()? == identity.start).then_some(process))
}

/// A folder cannot be removed or renamed while any process works in it.
pub(crate) fn leave_working_folder() {
    let _only_a_courtesy = sys::fs::system_folder().and_then(std::env::set_current_dir);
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

/// A process keeps its parent's pid even after that pid has been reused, so a "parent" that is
/// younger than `child` means that the real one is gone.
pub(crate) fn parent_of(child: &Process) -> io::Result<Parent> {
    let pid = child.parent_pid()?;
    match Process::open(pid) {
        _ if pid == 0 => Ok(Parent::OutOfSight),
        Ok(Some(parent)) if !parent.is_younger_than(child)? => Ok(Parent::Known(parent)),
        Ok(_) => Ok(Parent::Gone),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let born = child.start()?;
            let is_reused = start_in_table(pid).is_ok_and(|start| start > Some(born));
            Ok(if is_reused { Parent::Gone } else { Parent::OutOfSight })
        }
        Err(error) => Err(error),
    }
}
