//! One look at a tree.

use std::collections::HashMap;

use crate::model::identity::Pid;
use crate::model::native::errno_name;
use crate::model::report::{MOST_LISTED, Spared, Survivor};
use crate::platform::unix::sys::table::Process;

#[derive(Debug, Default)]
pub(crate) struct TreeSnapshot {
    /// Those that are running and are to be stopped, parents before their children.
    pub members: Vec<Process>,
    pub spared: Vec<Process>,
    /// Those that have exited and are not yet reaped. Each may have forked just before.
    pub zombies: Vec<Pid>,
    /// Whether a process of the tree may be missing from these lists.
    pub incomplete: bool,
}

impl TreeSnapshot {
    pub(super) fn add(&mut self, process: &Process, spared: bool) {
        match (process.exited, spared) {
            (true, true) => {}
            (true, false) => self.zombies.push(process.pid),
            (false, true) => self.spared.push(process.clone()),
            (false, false) => self.members.push(process.clone()),
        }
    }

    /// `refusals` has the error that each process's last signal met.
    pub(super) fn survivors(&self, refusals: &HashMap<Pid, i32>) -> Vec<Survivor> {
        let survivor = |process: &Process| Survivor {
            pid: process.pid as u32,
            name: process.display_name(),
            why: refusals.get(&process.pid).map_or("SIGKILL pending".into(), |&e| errno_name(e)),
            start: process.start,
        };
        self.members.iter().take(MOST_LISTED).map(survivor).collect()
    }

    pub(super) fn spared(&self) -> Vec<Spared> {
        let spared =
            |process: &Process| Spared { pid: process.pid as u32, name: process.display_name() };
        self.spared.iter().take(MOST_LISTED).map(spared).collect()
    }
}
