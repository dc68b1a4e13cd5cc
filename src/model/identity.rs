//! Names for processes that stay right when a pid is reused.

use serde::{Deserialize, Serialize};

/// A process id as the system calls take it.
pub(crate) type Pid = i32;

/// One process, for as long as the system is up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub pid: Pid,
    /// When it started: clock ticks since boot on Linux, microseconds since 1970 on macOS.
    /// Zero where the process table could not be read.
    pub start: u64,
}

impl Identity {
    /// A process of which only the pid is known. It is never signalled by identity.
    pub fn unverified(pid: Pid) -> Identity {
        Identity { pid, start: 0 }
    }
}

/// Where an [`Identity`] has its meaning.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PidScope {
    /// Empty where it could not be read.
    pub boot: String,
    /// Its inode. A time namespace other than the first has its own in the upper 32 bits.
    pub pid_namespace: u64,
}
