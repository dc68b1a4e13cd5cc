//! What this system offers, found out by trying each thing.

use super::names::object_name;
use super::processes::Processes;
use super::sys::job::JobObject;
use super::sys::listener::Listener;
use super::sys::process::Process;
use super::sys::{pipe, tcp};
use crate::model::diagnosis::{Diagnosis, Mechanism};
use crate::platform::contract::processes::Processes as _;

impl Diagnosis {
    /// Tries each mechanism. This process is left as it was.
    pub fn of_this_system() -> Diagnosis {
        let name = format!("trial-{}", object_name(Processes::own()));
        let job = JobObject::for_tree(&name);
        let tried = [
            ("job-objects", job.is_ok(), "no provider can be started"),
            (
                "named-jobs",
                JobObject::open(&name).is_ok(),
                "a run inside a run is stopped like any other process, and the verdict of a forced \
                 close is `unverifiable`",
            ),
            (
                "named-pipes",
                Listener::bind(&pipe::unique_name(), None).is_ok(),
                "no provider can be started",
            ),
            (
                "command-lines",
                Process::own().and_then(|own| own.command_line()).is_ok(),
                "a launcher, such as `npx` or `cmd /c`, is taken for the owner",
            ),
            ("tcp-table", tcp::listeners().is_ok(), "--ready-port never holds"),
        ];
        let mechanisms =
            tried.map(|(name, available, without_it)| Mechanism { name, available, without_it });
        Diagnosis { backend: "windows", mechanisms: mechanisms.into() }
    }
}
