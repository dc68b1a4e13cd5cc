//! Starts the guard of a shared run so that nothing ties it to its first owner.
//!
//! A *go-between* process starts that guard and exits, so `taskkill /T`, which follows parents,
//! does not find the guard. The go-between inherits no handle, and leaves each job that allows it.
//! No process can leave the job of an outer run, so inside one the go-between is created as a child
//! of that run's supervisor, which is outside the job.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::io::AsHandle;
use std::path::Path;
use std::time::Duration;

use super::environment::Environment;
use super::names::object_name;
use super::role::{ROLE_VARIABLE, Role};
use super::streams::open_null;
use super::sys::job::JobObject;
use super::sys::process::Process;
use super::sys::spawn::{Console, Lineage, Spawn};
use super::sys::{event, table, this};
use super::{command_line, processes};
use crate::model::identity::{Identity, Pid};
use crate::platform::contract::host::HOST_VARIABLE;
use crate::protocol::run_id::ID_VARIABLE;

/// Returns the go-between, once it has started a guard with this `summons` and exited.
pub(super) fn start_guard(
    program: &Path,
    args: &[OsString],
    summons: &OsStr,
    limit: Duration,
) -> io::Result<Process> {
    let mut environment = Role::GoBetween.environment("");
    environment.set(HOST_VARIABLE, summons);
    environment.remove(ID_VARIABLE);
    let (job, outer) = (JobObject::for_one_process()?, outermost_supervisor());
    let start = |lineage| {
        let spawn = Spawn {
            executable: program,
            command_line: &command_line::for_program(program.as_os_str(), args),
            environment: &environment.to_block(),
            folder: None,
            streams: [None; 3],
            descriptors: None,
            console: Console::None,
            may_hide_windows: false,
            lineage,
            jobs: &[&job],
        };
        spawn.start()
    };
    // A sandbox inside the outer run may refuse to let us name another parent. The shared run then
    // ends with the outer run.
    let adopted = outer.as_ref().and_then(|outer| start(Lineage::ChildOf(outer)).ok());
    let go_between = adopted.map_or_else(|| start(Lineage::OutsideOurJobs), Ok)?;
    event::wait_any(&[go_between.as_handle()], Some(limit))?;
    match go_between.exit_code() {
        Some(0) => Ok(go_between),
        Some(code) => Err(io::Error::from_raw_os_error(code as i32)),
        None => Err(io::ErrorKind::TimedOut.into()),
    }
}

/// The supervisor of the outermost run that this process is in. That run's job holds the processes
/// of all the others, and so is the largest.
fn outermost_supervisor() -> Option<Process> {
    let around_us = table::rows().ok()?.into_iter().filter_map(|row| {
        let supervisor = Identity { pid: row.pid as Pid, start: row.start };
        let members = JobObject::open(&object_name(supervisor)).ok()?.pids().ok()?;
        members.contains(&std::process::id()).then_some((members.len(), supervisor))
    });
    processes::find(around_us.max()?.1).ok()??.as_parent().ok()
}

/// The work of the go-between. Returns its exit code.
pub(super) fn serve() -> u32 {
    let start = || {
        let mut environment = Environment::inherited();
        environment.remove(ROLE_VARIABLE);
        // Windows creates a process suspended and then resumes it. If we were killed in between it
        // would stay suspended for ever, so it starts in a job that would kill it with us.
        let (cradle, null) = (JobObject::unnamed()?, open_null()?);
        let spawn = Spawn {
            executable: &std::env::current_exe()?,
            command_line: &this::command_line(),
            environment: &environment.to_block(),
            folder: None,
            streams: [Some(null.as_handle()); 3],
            descriptors: None,
            console: Console::None,
            may_hide_windows: false,
            lineage: Lineage::OutsideOurJobs,
            jobs: &[&cradle],
        };
        spawn.start()?;
        cradle.release()
    };
    start().err().map_or(0, |error| error.raw_os_error().unwrap_or(1) as u32)
}
