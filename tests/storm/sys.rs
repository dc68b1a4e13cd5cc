//! The storm's `unsafe`.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

/// Of the signals that wait for a process, the one with the highest number is taken last.
const DISMISSAL: i32 = 64;

/// A process that can be signalled whoever has its pid by then.
pub struct Handle(OwnedFd);

impl Handle {
    pub fn open(pid: i32) -> Option<Handle> {
        // SAFETY: the call takes no pointer, and gives a new descriptor that nothing else owns.
        unsafe {
            let number = libc::syscall(libc::SYS_pidfd_open, pid, 0);
            (number >= 0).then(|| Handle(OwnedFd::from_raw_fd(number as RawFd)))
        }
    }

    pub fn signal(&self, number: i32) {
        // SAFETY: the only pointer is null, which the call allows.
        unsafe {
            libc::syscall(libc::SYS_pidfd_send_signal, self.0.as_raw_fd(), number, 0usize, 0)
        };
    }
}

/// A process that leads a session and a group, and exits with the number of its first signal.
///
/// It has no exit signal, so a plain `waitpid` does not count it as a child.
pub struct Bystander(Pid);

impl Bystander {
    /// Asking for a pid takes the privileges that the root of a namespace has in it.
    pub fn start(wanted: Option<i32>) -> io::Result<Bystander> {
        let (all, pids) = (SigSet::all(), wanted.as_slice());
        // A `struct clone_args`, as far as `set_tid` and `set_tid_size`.
        let mut arguments = [0u64; 10];
        (arguments[8], arguments[9]) = (pids.as_ptr() as u64, pids.len() as u64);
        let before = all.thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        // SAFETY: the pointers are to valid arguments. The child makes system calls alone.
        let pid = unsafe {
            let pid = match wanted {
                Some(_) => libc::syscall(libc::SYS_clone3, &arguments, size_of_val(&arguments)),
                None => libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize),
            };
            if pid == 0 {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::setsid();
                libc::_exit(libc::sigwaitinfo(all.as_ref(), std::ptr::null_mut()));
            }
            nix::errno::Errno::result(pid)
        };
        before.thread_set_mask()?;
        Ok(Bystander(Pid::from_raw(pid? as i32)))
    }

    pub fn pid(&self) -> i32 {
        self.0.as_raw()
    }

    /// Ends it. The error says what had been done to it before.
    pub fn dismiss(self) -> Result<(), String> {
        // SAFETY: the call takes no pointer, and the pid is that of a child that is not reaped.
        unsafe { libc::kill(self.pid(), DISMISSAL) };
        match waitpid(self.0, Some(WaitPidFlag::__WALL | WaitPidFlag::WUNTRACED)) {
            Ok(WaitStatus::Exited(_, DISMISSAL)) => Ok(()),
            fate => {
                if let Ok(WaitStatus::Stopped(..)) = fate {
                    let _ends_with_us_anyway = nix::sys::signal::kill(self.0, Signal::SIGKILL);
                }
                Err(format!("a bystander was signalled (an exit code is a signal): {fate:?}"))
            }
        }
    }
}
