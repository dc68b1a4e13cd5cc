//! The process that the owner started, in a background run. It exits once the run is under way,
//! and until then stands in for the guard, which is its child.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::{SIGCHLD, SIGCONT, SIGKILL, SIGSTOP};

use crate::model::identity::Pid;
use crate::platform::unix::signals::SUSPENSIONS;
use crate::platform::unix::sys::fd::{self, STDERR, STDIN, STDOUT};
use crate::platform::unix::sys::process::{self, Waited};
use crate::platform::unix::sys::signal::{self, Catcher, Caught};
use crate::platform::unix::sys::{PAUSE_AFTER_FAILURE, endpoint};

/// Forks the guard, and returns only in that fork. Writing a wait status to the returned socket
/// makes the front process exit with that status.
pub(super) fn fork_guard() -> io::Result<UnixStream> {
    let (front_end, guard_end) = fd::socket_pair()?;
    if let Some(guard) = process::fork_here()? {
        drop(guard_end);
        fd::give_up(&[STDIN, STDOUT, STDERR]);
        drop(fd::take_extras());
        process::exit_as(stand_in(guard, front_end));
    }
    process::start_session()?;
    Ok(guard_end)
}

fn stand_in(guard: Pid, socket: UnixStream) -> ExitStatus {
    let is_passed_on = |number: &i32| {
        ![SIGKILL, SIGSTOP, SIGCONT].contains(number) && !SUSPENSIONS.contains(number)
    };
    let catcher = Catcher::new(signal::all().filter(is_passed_on).collect());
    let mut socket = Some(socket);
    let mut status = [0; size_of::<libc::c_int>()];
    loop {
        // The socket is read before the guard is reaped, so that a run which ends just after a
        // successful start still gives 0.
        match socket.as_ref().map(|socket| endpoint::receive(socket.as_fd(), &mut status)) {
            Some(Ok(0)) => socket = None,
            Some(Ok(_)) => return ExitStatus::from_raw(i32::from_ne_bytes(status)),
            Some(Err(_)) | None => {}
        }
        if let Ok(Waited::Changed(_, status)) = process::try_reap(guard) {
            return status;
        }
        match catcher.wait(socket.as_ref().map(AsFd::as_fd)) {
            Ok(Some(Caught { number, .. })) if number != SIGCHLD => {
                let _its_exit_is_seen_next = process::signal_child(guard, number);
            }
            Ok(_) => {}
            Err(_) => std::thread::sleep(PAUSE_AFTER_FAILURE),
        }
    }
}
