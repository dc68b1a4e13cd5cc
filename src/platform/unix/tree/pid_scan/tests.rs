//! Finding and asking children by their pids alone.

#![cfg(target_os = "linux")]

use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::SIGTERM;

use super::{BLOCK, BLOCKS, PidScan};
use crate::model::identity::Pid;
use crate::platform::unix::sys::table::Process;
use crate::platform::unix::tree::stage::{
    UNTOUCHED, asleep, family, fates, sleeper, spawn, staged,
};
use crate::platform::unix::tree::tracked::specimen::harness::skip::skip;

/// The count that is set is the namespace's own.
fn sleeper_at(pid: Pid) -> Option<Process> {
    let is_set = std::fs::write("/proc/sys/kernel/ns_last_pid", (pid - 1).to_string()).is_ok();
    let child = is_set.then(sleeper).filter(|child| child.pid == pid);
    if child.is_none() {
        skip(&format!("no process can be given the pid {pid} here"));
    }
    child
}

#[test]
fn the_search_goes_on_until_it_finds_a_child_and_then_remembers_where() {
    staged(|| {
        let Some(far) = sleeper_at(3 * BLOCK + 5) else { return };
        let mut blind = PidScan { reach: BLOCKS - 1, ..PidScan::default() };
        for _ in 0..2 {
            assert_eq!(blind.children(), [far.pid]);
            assert_eq!((blind.reach, &blind.fruitful), (3, &[0, 3].into()));
        }
    });
}

#[test]
fn an_expected_child_is_found_at_once_even_with_the_highest_pid() {
    staged(|| {
        let Some(last) = sleeper_at((1 << 22) - 1) else { return };
        let mut blind = PidScan::default();
        blind.expect(last.pid);
        assert_eq!(blind.children(), [last.pid]);
        assert_eq!(blind.fruitful.last(), Some(&(BLOCKS - 1)));
    });
}

#[test]
fn leaders_are_asked_first_with_their_groups_and_no_group_is_asked_twice() {
    staged(|| {
        let (loner, [leader, member], old) = (sleeper(), family(), sleeper());
        let mut blind = PidScan::default();
        assert_eq!(blind.ask(SIGTERM, |&pid| pid != old.pid), [leader.pid, loner.pid]);
        let late = asleep(spawn(Command::new("sleep").arg("1000").process_group(leader.pid)));
        assert_eq!(blind.ask(SIGTERM, |&pid| pid == late.pid), [late.pid]);
        assert_eq!(fates([&loner, &leader, &member]), [SIGTERM; 3]);
        assert_eq!(fates([&old, &late]), [UNTOUCHED; 2]);
    });
}
