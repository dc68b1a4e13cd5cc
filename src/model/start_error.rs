//! Why a supervisor started no provider, and how that is put to a host or to a person.

use std::io;

use serde::{Deserialize, Serialize};

use super::error::Error;
use super::native::{NOT_FOUND, errno_name, errno_of};
use super::plan::{Bytes, Plan};
use super::report::{Cause, Report, SpawnFailure, shortened};
use super::signal::Signal;

/// Unlike an [`Error`], it can be sent from one process to another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum StartError {
    Exec {
        errno: i32,
    },
    Interpreter {
        path: Option<Bytes>,
    },
    Folder {
        errno: i32,
    },
    OwnerGone,
    GuardLost,
    KeyHeld {
        reason: String,
    },
    /// A stop signal came while the run waited for its key.
    Interrupted {
        signal: i32,
    },
    System {
        action: String,
        errno: i32,
        /// For a refusal that is ours and not the system's. `errno` then only gives its kind.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
}

impl StartError {
    /// For `map_err`: says what was being done.
    pub fn while_trying(action: &str) -> impl FnOnce(io::Error) -> StartError {
        move |error| StartError::System {
            action: shortened(action),
            errno: errno_of(&error),
            reason: error.raw_os_error().is_none().then(|| shortened(&error.to_string())),
        }
    }

    /// The way back from [`to_error`](StartError::to_error), for the errors of a spawn.
    pub fn of(error: &Error) -> StartError {
        match error {
            Error::ProgramNotFound { .. } => StartError::Exec { errno: NOT_FOUND },
            Error::CannotStart { source, .. } => StartError::Exec { errno: errno_of(source) },
            Error::InterpreterNotFound { interpreter, .. } => {
                StartError::Interpreter { path: interpreter.as_ref().map(Bytes::of) }
            }
            Error::WorkingDirectory { source, .. } => {
                StartError::Folder { errno: errno_of(source) }
            }
            other => StartError::while_trying("start the provider")(io::Error::new(
                other.kind(),
                other.to_string(),
            )),
        }
    }

    pub fn cause(&self) -> Cause {
        match self {
            StartError::OwnerGone => Cause::OwnerGone,
            StartError::GuardLost => Cause::SupervisorLost,
            StartError::KeyHeld { .. } => Cause::KeyHeld,
            StartError::Interrupted { .. } => Cause::Signal,
            _ => Cause::SpawnFailed,
        }
    }

    pub fn to_error(&self, plan: &Plan) -> Error {
        let program = plan.program.to_os_string();
        let os = io::Error::from_raw_os_error;
        match self.clone() {
            StartError::Exec { errno: NOT_FOUND } => Error::ProgramNotFound { program },
            StartError::Exec { errno } => Error::CannotStart { program, source: os(errno) },
            StartError::Interpreter { path } => {
                let interpreter = path.map(|path| path.to_path());
                Error::InterpreterNotFound { program, interpreter }
            }
            StartError::Folder { errno } => {
                let path = plan.cwd.clone().unwrap_or_default().to_path();
                Error::WorkingDirectory { path, source: os(errno) }
            }
            StartError::OwnerGone => Error::OwnerGone,
            StartError::GuardLost => Error::while_trying("start the provider")(io::Error::other(
                "a supervising process was killed",
            )),
            StartError::KeyHeld { reason } => {
                Error::KeyHeld { key: plan.key.clone().unwrap_or_default(), reason }
            }
            StartError::Interrupted { signal } => {
                Error::while_trying("wait for the key")(io::Error::new(
                    io::ErrorKind::Interrupted,
                    format!("{} came", Signal::from(signal)),
                ))
            }
            StartError::System { action, errno, reason } => {
                let own = reason.map(|reason| io::Error::new(os(errno).kind(), reason));
                Error::System { action, source: own.unwrap_or(os(errno)) }
            }
        }
    }

    /// The error number and the kind of a failed spawn.
    fn failure(&self) -> Option<(i32, SpawnFailure)> {
        Some(match *self {
            StartError::Exec { errno: NOT_FOUND } => (NOT_FOUND, SpawnFailure::ProgramNotFound),
            StartError::Exec { errno } => (errno, SpawnFailure::CannotStart),
            StartError::Interpreter { .. } => (NOT_FOUND, SpawnFailure::InterpreterNotFound),
            StartError::Folder { errno } => match io::Error::from_raw_os_error(errno).kind() {
                io::ErrorKind::NotFound => (errno, SpawnFailure::CwdNotFound),
                _ => (errno, SpawnFailure::CwdUnusable),
            },
            StartError::System { errno, .. } => (errno, SpawnFailure::Other),
            _ => return None,
        })
    }

    pub fn add_to(&self, report: &mut Report, plan: &Plan) {
        report.add_error(&self.to_error(plan).to_string());
        (report.errno, report.error_kind) =
            self.failure().map(|(errno, kind)| (errno_name(errno), kind)).unzip();
    }

    /// The line for stderr, without the program's name in front.
    pub fn to_message(&self, plan: &Plan) -> String {
        let error = self.to_error(plan);
        let hint = match self {
            StartError::Folder { .. } => "; check --cwd",
            StartError::OwnerGone => " with --owner-pid",
            StartError::KeyHeld { .. } => " (--key-wait waits for a key)",
            _ => "",
        };
        match self.failure() {
            Some((errno, _)) => format!("spawn failed [{}]: {error}{hint}", errno_name(errno)),
            None => format!("{error}{hint}"),
        }
    }
}

#[cfg(test)]
mod tests;
