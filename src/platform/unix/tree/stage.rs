//! Makes a unit test a subreaper in a pid namespace of its own. There it may reap and signal any
//! child, and leaves nothing behind.

#![cfg(target_os = "linux")]

use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use crate::model::identity::{Identity, Pid};
use crate::platform::unix::sys::os;
use crate::platform::unix::sys::process::{self, Waited};
use crate::platform::unix::sys::table::{self, Process};
use crate::platform::unix::tree::tracked::specimen::harness::namespaces::{CONTAINER, unshare};
use crate::platform::unix::tree::tracked::specimen::harness::rerun;
use crate::platform::unix::tree::tracked::specimen::harness::wait::{CLOSELY, PATIENCE, poll};
use crate::protocol::message::RunProcesses;

/// What [`fates`] gives for a process that has had no signal. Of two, the lower is taken first.
pub const UNTOUCHED: i32 = libc::SIGVTALRM;

/// Runs the calling test again in the namespace, and `test` only there.
pub fn staged(test: impl FnOnce()) {
    if rerun::is_inside() && process::own_pid() == 1 {
        // In a fork the test is the only thread, as a supervisor is. The harness just waits.
        let (copy, ()) = process::fork((), |()| {
            nix::sys::prctl::set_child_subreaper(true).unwrap();
            test();
            ExitStatus::default()
        });
        let copy = copy.unwrap();
        return assert_eq!(
            process::reap(copy).unwrap(),
            Waited::Changed(copy, ExitStatus::default())
        );
    }
    let Some(apart) = unshare(CONTAINER) else { return };
    let output = Command::new("timeout")
        .args(["-s", "KILL", &(2 * PATIENCE).as_secs().to_string()])
        .args(apart)
        .args(["sh", "-c", r#"ulimit -n 64 && exec "$@""#, "sh"])
        .args(rerun::words())
        .env(rerun::VARIABLE, "1")
        .output()
        .unwrap();
    rerun::adopt_outcome(&output);
}

#[track_caller]
pub fn until<T>(look: impl FnMut() -> Option<T>) -> T {
    poll(PATIENCE, CLOSELY, look).expect("it never happened")
}

pub fn spawn(command: &mut Command) -> Pid {
    command.spawn().map(|child| child.id() as Pid).unwrap()
}

/// Waits for it to have become `sleep`.
pub fn asleep(pid: Pid) -> Process {
    until(|| os::arguments(pid).ok()?.first().filter(|first| *first == b"sleep").map(drop));
    os::inspect(pid).unwrap().unwrap()
}

/// A child that leads no group.
pub fn sleeper() -> Process {
    asleep(spawn(Command::new("sleep").arg("1000")))
}

/// A child that leads a group, and its own child in that group, which it never reaps.
pub fn family() -> [Process; 2] {
    let script = ["-c", "sleep 1000 & exec sleep 1000"];
    let parent = asleep(spawn(Command::new("sh").args(script).process_group(0)));
    let child = until(|| table::snapshot().ok()?.into_iter().find(|one| one.parent == parent.pid));
    [parent, asleep(child.pid)]
}

/// Kills it, and leaves the zombie.
pub fn end(process: &Process) {
    assert!(table::signal(process.identity(), &[libc::SIGKILL]).unwrap());
    until(|| table::is_gone(process.identity()).then_some(()));
}

/// Ends and reaps them, parents first, and gives the signal that had reached each before.
pub fn fates<const N: usize>(processes: [&Process; N]) -> [i32; N] {
    processes.map(|one| {
        process::signal_child(one.pid, UNTOUCHED).unwrap();
        match process::reap(one.pid).unwrap() {
            Waited::Changed(_, status) => status.signal().unwrap(),
            other => panic!("{other:?}"),
        }
    })
}

/// Runs `work` with no descriptor left to read the process table with.
pub fn blindly<T>(work: impl FnOnce() -> T) -> T {
    let _all: Vec<File> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
    work()
}

/// Takes it out of the process table, as the mount option `hidepid` does.
pub fn hide(process: &Process) {
    let entry = format!("/proc/{}", process.pid);
    assert!(
        Command::new("mount").args(["-t", "tmpfs", "none", &entry]).status().unwrap().success()
    );
}

pub fn run_processes(
    supervisor: Identity,
    root: Option<Identity>,
    adopts_orphans: bool,
) -> RunProcesses {
    let id = "staged".into();
    RunProcesses { id, guard: supervisor, supervisor, root, adopts_orphans, job_session: None }
}
