//! What is started for a plan: which file, with which command line, environment and folder.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::io::BorrowedHandle;
use std::path::{Path, PathBuf};

use windows_sys::Win32::Foundation::ERROR_DIRECTORY;

use super::environment::Environment;
use super::role::ROLE_VARIABLE;
use super::sys::inherited::Descriptors;
use super::sys::job::Job;
use super::sys::process::Process;
use super::sys::spawn::{Console, Spawn};
use super::sys::{self, fs, this};
use super::{command_line, lookup};
use crate::model::error::StartError;
use crate::model::native::{NOT_FOUND, errno_of};
use crate::model::plan::{Bytes, Plan};
use crate::model::report::Cause;
use crate::platform::contract::host::HOST_VARIABLE;
use crate::platform::contract::tree::CAUSE_VARIABLE;
use crate::protocol::run_id::{ID_VARIABLE, RunId};

#[derive(Debug)]
pub(super) struct Program {
    executable: PathBuf,
    command_line: OsString,
    environment: Environment,
    folder: Option<PathBuf>,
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
        let here = folder.clone().or_else(|| std::env::current_dir().ok()).unwrap_or_default();
        let path = lookup::find(&name, &here, &environment);
        let path = path.ok_or(StartError::Exec { errno: NOT_FOUND })?;
        if lookup::is_batch(&path) {
            let script = lookup::without_verbatim_prefix(path);
            let command_line = command_line::for_batch(&script, &args).map_err(refusal)?;
            return Ok(Program {
                executable: shell().map_err(refusal)?,
                command_line,
                environment,
                folder,
            });
        }
        // A supervisor has the command line of its guard.
        let command_line = command_line::as_spelled_in(&this::command_line(), &name, &args)
            .unwrap_or_else(|| command_line::for_program(&name, &args));
        Ok(Program { executable: path, command_line, environment, folder })
    }

    pub fn hook(script: &OsStr, id: &RunId, cause: Cause) -> io::Result<Program> {
        let mut environment = inherited();
        environment.set(ID_VARIABLE, id.to_string());
        environment.set(CAUSE_VARIABLE, cause.to_string());
        let command_line = command_line::for_shell(script)?;
        Ok(Program { executable: shell()?, command_line, environment, folder: None })
    }

    pub fn start(
        &self,
        job: &Job,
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
            jobs: &[job, &Job::with_way_out()?],
        };
        spawn.start()
    }
}

pub(super) fn refusal(error: io::Error) -> StartError {
    match errno_of(&error) {
        // A name that is too long for a working folder gives this, and only the start shows it.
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

fn enterable(folder: &Path) -> io::Result<PathBuf> {
    match folder.metadata()?.is_dir() {
        true => std::path::absolute(folder).map(lookup::without_verbatim_prefix),
        false => Err(sys::error(ERROR_DIRECTORY)),
    }
}
