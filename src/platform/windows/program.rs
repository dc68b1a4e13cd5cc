//! What is started for a plan: which file, with which command line, environment and folder.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::io::BorrowedHandle;
use std::path::{Path, PathBuf};

use windows_sys::Win32::Foundation::ERROR_DIRECTORY;

use super::environment::Environment;
use super::role::ROLE_VARIABLE;
use super::sys::inherited::Descriptors;
use super::sys::job::JobObject;
use super::sys::process::Process;
use super::sys::spawn::{Console, Lineage, Spawn};
use super::sys::{self, fs, this};
use super::{command_line, lookup};
use crate::model::native::{NOT_FOUND, errno_of};
use crate::model::plan::{Bytes, Plan};
use crate::model::start_error::StartError;
use crate::platform::contract::host::HOST_VARIABLE;
use crate::protocol::run_id::{ID_VARIABLE, RunId};

#[derive(Debug)]
pub(super) struct Program {
    executable: PathBuf,
    command_line: OsString,
    environment: Environment,
    folder: Option<PathBuf>,
    may_hide_windows: bool,
}

impl Program {
    pub fn provider(plan: &Plan, id: &RunId) -> Result<Program, StartError> {
        let mut environment = if plan.env_clear { Environment::default() } else { inherited() };
        for (name, value) in &plan.env {
            match value {
                Some(value) => environment.set(name.to_os_string(), value.to_os_string()),
                None => environment.remove(name.to_os_string()),
            }
        }
        environment.set(ID_VARIABLE, id.to_string());
        let folder = plan.cwd.as_ref().map(|path| enterable(&path.to_path())).transpose();
        let folder = folder.map_err(|error| StartError::Folder { errno: errno_of(&error) })?;

        let name = plan.program.to_os_string();
        let args: Vec<OsString> = plan.args.iter().map(Bytes::to_os_string).collect();
        let own_folder = std::env::current_dir().unwrap_or_default();
        let is_for_library = (plan.is_controlled || plan.is_hosted) && !plan.is_typed;
        // The working folder is searched first only for a typed command, as `cmd` would. Otherwise
        // a `git.cmd` in a project's folder would be run by accident.
        let is_providers = |folder: &PathBuf| is_same_folder(folder, &own_folder);
        let first = (!is_for_library && !folder.iter().any(is_providers)).then_some(&*own_folder);
        let path = lookup::find(&name, first, folder.as_ref().unwrap_or(&own_folder), &environment);
        // The packages start the binary with `SW_HIDE` to hide its console. Passed on, that hint
        // would hide the provider's windows too.
        let may_hide_windows = !plan.is_controlled;
        let path = path.ok_or(StartError::Exec { errno: NOT_FOUND })?;
        if lookup::is_batch(&path) {
            let script = lookup::without_verbatim_prefix(path);
            let command_line = command_line::for_batch(&script, &args).map_err(refusal)?;
            return Ok(Program {
                executable: shell().map_err(refusal)?,
                command_line,
                environment,
                folder,
                may_hide_windows,
            });
        }
        // The supervisor is started with its guard's command line, so ours has the owner's
        // spelling.
        let command_line = command_line::as_spelled_in(&this::command_line(), &name, &args)
            .unwrap_or_else(|| command_line::for_program(&name, &args));
        Ok(Program { executable: path, command_line, environment, folder, may_hide_windows })
    }

    pub fn hook(script: &OsStr, id: &RunId, variables: &[(Bytes, Bytes)]) -> io::Result<Program> {
        let mut environment = inherited();
        environment.set(ID_VARIABLE, id.to_string());
        for (name, value) in variables {
            environment.set(name.to_os_string(), value.to_os_string());
        }
        let command_line = command_line::for_shell(script)?;
        Ok(Program {
            executable: shell()?,
            command_line,
            environment,
            folder: None,
            may_hide_windows: true,
        })
    }

    pub fn start(
        &self,
        job: &JobObject,
        console: Console,
        streams: [Option<BorrowedHandle<'_>>; 3],
        descriptors: Option<&Descriptors>,
    ) -> io::Result<Process> {
        let spawn = Spawn {
            executable: &self.executable,
            command_line: &self.command_line,
            environment: &self.environment.to_block(),
            folder: self.folder.as_deref(),
            streams,
            descriptors,
            console,
            may_hide_windows: self.may_hide_windows,
            lineage: Lineage::Ours,
            jobs: &[job, &JobObject::with_way_out()?],
        };
        spawn.start()
    }
}

pub(super) fn refusal(error: io::Error) -> StartError {
    match errno_of(&error) {
        // This error means that the working folder's name is too long, which only the start shows.
        errno if errno == ERROR_DIRECTORY as i32 => StartError::Folder { errno },
        errno => StartError::Exec { errno },
    }
}

fn inherited() -> Environment {
    let mut environment = Environment::inherited();
    [HOST_VARIABLE, ROLE_VARIABLE].into_iter().for_each(|name| environment.remove(name));
    environment
}

/// Not `ComSpec`, which may name a shell that our quoting was not made for.
fn shell() -> io::Result<PathBuf> {
    Ok(fs::system_folder()?.join("cmd.exe"))
}

fn is_same_folder(one: &Path, other: &Path) -> bool {
    one.canonicalize().ok() == other.canonicalize().ok()
}

fn enterable(folder: &Path) -> io::Result<PathBuf> {
    match folder.metadata()?.is_dir() {
        true => std::path::absolute(folder).map(lookup::without_verbatim_prefix),
        false => Err(sys::error(ERROR_DIRECTORY)),
    }
}
