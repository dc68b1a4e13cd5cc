//! The way up from this process, past its launchers, to its owner.

use crate::model::identity::Pid;
use crate::model::launcher::{Ancestor, Us};
use crate::platform::unix::sys::table::Process;
use crate::platform::unix::sys::{os, process, signal};

/// The launchers, nearest first, and then the owner, whose pid is 0 if it is outside our pid
/// namespace. An ancestor that cannot be inspected does not count as a launcher.
///
/// With `nohup` a user says that a job is to outlive whoever started it, so the walk stops at the
/// process that `nohup` started. A background run walks on, since its launchers are about to exit.
pub(super) fn up_to_owner(in_background: bool) -> Vec<Pid> {
    let mut line = vec![process::parent_pid()];
    if !in_background && signal::is_ignored(libc::SIGHUP) {
        return line;
    }
    let us = Us::new(std::env::args_os());
    while let Some(launcher) = line.last().and_then(|&pid| as_launcher(pid, &us)) {
        let ends_here = has_given_us_a_terminal(&launcher)
            || (!in_background && was_started_by_nohup(&launcher));
        // A pid that is reused while we look could lead round in a circle.
        if ends_here || line.contains(&launcher.parent) {
            break;
        }
        line.push(launcher.parent);
    }
    line
}

fn inspect(pid: Pid) -> Option<Process> {
    (pid > 0).then(|| os::inspect(pid).ok().flatten())?
}

fn as_launcher(pid: Pid, us: &Us) -> Option<Process> {
    let process = inspect(pid)?;
    let arguments = os::arguments(pid).ok()?;
    let looks_like_its_parent = || os::arguments(process.parent).is_ok_and(|its| its == arguments);
    let is_fork = process.is_fork.unwrap_or_else(looks_like_its_parent);
    Ancestor::new(&arguments, is_fork).is_launcher(us).then_some(process)
}

/// Whether our terminal differs from that of `ancestor`. A terminal multiplexer gives its children
/// a new terminal, and is meant to outlive whoever started it.
fn has_given_us_a_terminal(ancestor: &Process) -> bool {
    let ours = inspect(process::own_pid()).and_then(|own| own.terminal);
    ours.is_some() && ours != ancestor.terminal
}

/// `timeout` and Node undo what `nohup` did to SIGHUP, so we may not have inherited it. But most
/// shells note in the variable `_` which program they start, and `nohup` passes that on.
fn was_started_by_nohup(launcher: &Process) -> bool {
    let is_under_nohup = |process: &Process| {
        let names_nohup = |it: &Vec<u8>| it.starts_with(b"_=") && it.ends_with(b"/nohup");
        process.ignores(libc::SIGHUP)
            || os::environment(process.pid).is_ok_and(|variables| variables.iter().any(names_nohup))
    };
    is_under_nohup(launcher) && !inspect(launcher.parent).is_some_and(|it| is_under_nohup(&it))
}
