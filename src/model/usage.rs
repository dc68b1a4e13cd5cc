//! What processes use of the machine.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What a tree has used in its whole life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The processor time of all its processes together, in milliseconds.
    pub cpu_ms: u64,
    /// The most memory that any one of its processes has held.
    pub max_process_bytes: u64,
}

/// The signs of work. A count that a system does not keep stays at zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Activity {
    pub cpu: Duration,
    /// What was written to files on a disk.
    pub stored_bytes: u64,
    /// What was written anywhere, pipes included. Only this shows a file that is kept in memory.
    pub written_bytes: u64,
    /// At the moment of the reading.
    pub waits_for_disk: bool,
}

impl Activity {
    /// What has been added to the counts since the reading `earlier`.
    pub fn since(self, earlier: Activity) -> Activity {
        Activity {
            cpu: self.cpu.saturating_sub(earlier.cpu),
            stored_bytes: self.stored_bytes.saturating_sub(earlier.stored_bytes),
            written_bytes: self.written_bytes.saturating_sub(earlier.written_bytes),
            waits_for_disk: self.waits_for_disk,
        }
    }

    pub fn plus(self, other: Activity) -> Activity {
        Activity {
            cpu: self.cpu.saturating_add(other.cpu),
            stored_bytes: self.stored_bytes.saturating_add(other.stored_bytes),
            written_bytes: self.written_bytes.saturating_add(other.written_bytes),
            waits_for_disk: self.waits_for_disk || other.waits_for_disk,
        }
    }
}

/// One reading of one process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reading {
    pub name: String,
    /// Since it started, with that of the children that it has reaped.
    pub activity: Activity,
    /// Its memory, with every shared page counted in full.
    pub resident_bytes: u64,
}

#[cfg(test)]
mod tests;
