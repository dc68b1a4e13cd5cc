//! This process and its children.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd;

use super::{check, os, signal, uninterrupted};
use crate::model::identity::Pid;
use crate::model::native;
use crate::model::usage::Usage;

pub(crate) fn own_pid() -> Pid {
    unistd::getpid().as_raw()
}

pub(crate) fn parent_pid() -> Pid {
    unistd::getppid().as_raw()
}

pub(crate) fn own_user() -> u32 {
    unistd::geteuid().as_raw()
}

pub(crate) fn session_of(pid: Pid) -> io::Result<Pid> {
    Ok(unistd::getsid(Some(unistd::Pid::from_raw(pid)))?.as_raw())
}

pub(crate) fn leads_its_group(pid: Pid) -> bool {
    group_of(pid).is_ok_and(|group| group == pid)
}

pub(crate) fn group_of(pid: Pid) -> io::Result<Pid> {
    Ok(unistd::getpgid(Some(unistd::Pid::from_raw(pid)))?.as_raw())
}

pub(crate) fn start_session() -> io::Result<()> {
    Ok(unistd::setsid().map(drop)?)
}

/// Makes `/` the working folder, so that this process keeps no file system busy.
pub(crate) fn leave_working_folder() {
    // If this fails, the file system merely stays busy.
    let _ = unistd::chdir("/");
}

/// Runs `child` in a copy of this process, and returns the pid of the copy.
///
/// The child may allocate and take locks, so no other thread may be at work in this process.
pub(crate) fn fork<T>(carried: T, child: impl FnOnce(T) -> ExitStatus) -> (io::Result<Pid>, T) {
    // SAFETY: `threads` sees to it that the program has no other thread when it becomes a guard.
    // The C library keeps its allocator usable across a fork.
    match unsafe { unistd::fork() } {
        Ok(unistd::ForkResult::Parent { child }) => (Ok(child.as_raw()), carried),
        Ok(unistd::ForkResult::Child) => run_to_the_end(|| child(carried)),
        Err(errno) => (Err(errno.into()), carried),
    }
}

/// Returns twice: here with the pid of a copy of this process, and in that copy with `None`. Call
/// it only inside [`run_to_the_end`], so that the copy never returns into the host's code, and only
/// with no other thread at work.
pub(crate) fn fork_here() -> io::Result<Option<Pid>> {
    // SAFETY: as in `fork`.
    Ok(match unsafe { unistd::fork() }? {
        unistd::ForkResult::Parent { child } => Some(child.as_raw()),
        unistd::ForkResult::Child => None,
    })
}

/// Ends this process as `body` says. Not even a panic returns into the code of the host.
pub(crate) fn run_to_the_end(body: impl FnOnce() -> ExitStatus) -> ! {
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)) {
        Ok(status) => exit_as(status),
        Err(_) => std::process::abort(),
    }
}

/// Ends this process with the code of `status`, or by its signal. No exit handler runs.
pub(crate) fn exit_as(status: ExitStatus) -> ! {
    if let Some(number) = status.signal() {
        // The provider may have left a core file, and ours must not replace it.
        os::disown_crash(number);
        signal::die_by(number);
    }
    // We get here as the first process of a container, which survives a signal that it sends
    // itself. It exits with the code that a shell would give for that signal.
    let code = status.code().or(status.signal().map(|number| 128 + number));
    // SAFETY: it only ends the process.
    unsafe { libc::_exit(code.unwrap_or(native::FAILURE as i32)) }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Waited {
    /// A child exited, and is reaped; or it stopped or went on.
    Changed(Pid, ExitStatus),
    /// There are children, and none has news.
    Quiet,
    NoChildren,
}

fn wait(pid: Pid, flags: libc::c_int) -> io::Result<Waited> {
    let mut status = 0;
    // SAFETY: the pointer is to an int. nix's wrapper would lose the status of a child that a
    // real-time signal killed.
    let call = || check(unsafe { libc::waitpid(pid, &mut status, flags | os::WAIT_FOR_ALL) });
    match uninterrupted(call) {
        Ok(0) => Ok(Waited::Quiet),
        Ok(pid) => Ok(Waited::Changed(pid, ExitStatus::from_raw(status))),
        Err(error) if error.raw_os_error() == Some(libc::ECHILD) => Ok(Waited::NoChildren),
        Err(error) => Err(error),
    }
}

/// The next exit, stop or continuation of any child. A host must not call it, since it would reap
/// children that the host's own code waits for.
pub(crate) fn next_change() -> io::Result<Waited> {
    wait(-1, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED)
}

pub(crate) fn try_reap(child: Pid) -> io::Result<Waited> {
    wait(child, libc::WNOHANG)
}

/// Blocks, so only for a child that is known to be ending.
pub(crate) fn reap(child: Pid) -> io::Result<Waited> {
    wait(child, 0)
}

/// Signals only a child that is still ours to reap: a host may have reaped it by other means.
pub(crate) fn kill_and_reap(child: Pid) {
    if try_reap(child).is_ok_and(|state| state == Waited::Quiet)
        && signal_child(child, libc::SIGKILL).is_ok()
    {
        let _nothing_else_to_try = reap(child);
    }
}

/// What the children that we have reaped have used, with those that they had reaped.
pub(crate) fn usage_of_reaped() -> io::Result<Usage> {
    // SAFETY: all zeroes is a valid `rusage`, and the pointer is to one.
    let used = unsafe {
        let mut used: libc::rusage = std::mem::zeroed();
        check(libc::getrusage(libc::RUSAGE_CHILDREN, &mut used))?;
        used
    };
    let micros = |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
    Ok(Usage {
        cpu_ms: (micros(used.ru_utime) + micros(used.ru_stime)) / 1000,
        max_process_bytes: used.ru_maxrss as u64 * os::RUSAGE_UNIT,
    })
}

/// Whether this process has any child, alive or not. None is reaped.
pub(crate) fn has_children() -> bool {
    !peek(libc::P_ALL, 0).is_err_and(|error| error.raw_os_error() == Some(libc::ECHILD))
}

/// Whether it is known to be a child of ours, alive or not. It is not reaped.
pub(crate) fn is_child(pid: Pid) -> bool {
    peek(libc::P_PID, pid).is_ok()
}

fn peek(which: libc::idtype_t, pid: Pid) -> io::Result<libc::c_int> {
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | os::WAIT_FOR_ALL;
    // SAFETY: all zeroes is a valid `siginfo_t`, and the pointer is to one.
    check(unsafe { libc::waitid(which, pid as libc::id_t, &mut std::mem::zeroed(), flags) })
}

/// Signals by pid alone, so only for a child that has not been reaped: its pid cannot be reused.
pub(crate) fn signal_child(child: Pid, number: i32) -> io::Result<()> {
    // Zero and the negative numbers would mean whole groups, and -1 everyone.
    if child <= 0 {
        return Err(io::Error::from_raw_os_error(libc::ESRCH));
    }
    // SAFETY: the call takes no pointer.
    uninterrupted(|| check(unsafe { libc::kill(child, number) })).map(drop)
}

/// Signals the process group that bears the pid of a child that has not been reaped.
pub(crate) fn signal_group_of_child(child: Pid, number: i32) -> io::Result<()> {
    if child <= 1 {
        return Err(io::Error::from_raw_os_error(libc::ESRCH));
    }
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::killpg(child, number) }).map(drop)
}

/// Whether any process, a zombie included, has this pid. Nothing is sent.
pub(crate) fn pid_is_taken(pid: Pid) -> bool {
    !signal_child(pid, 0).is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH))
}

/// Raises the soft limit on open descriptors to the hard one, but not past 10,240, which is what
/// macOS accepts.
pub(crate) fn allow_many_descriptors() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _met_when_one_is_opened =
            setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(10_240)), hard);
    }
}
