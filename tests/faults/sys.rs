//! The injector's `unsafe`: seccomp's user notification.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, c_long, seccomp_notif};

fn descriptor(result: c_long) -> io::Result<OwnedFd> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: each caller passes the result of a call that makes a new descriptor.
        number => Ok(unsafe { OwnedFd::from_raw_fd(number as RawFd) }),
    }
}

/// Where the calls of filtered processes wait for an answer.
pub struct Listener(pub OwnedFd);

impl Listener {
    /// Holds up the calls with these numbers, of this thread and of all that it starts. One that
    /// is in `only_with` goes through unless its fourth argument has that flag.
    pub fn install(numbers: &[c_long], only_with: &[(c_long, i32)]) -> io::Result<Listener> {
        let step = |code: u32, k: u32, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
        let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
        let unless = |number, skip| step(BPF_JMP | BPF_JEQ, number as u32, 0, skip);
        let hold = step(BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0);
        let allow = step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
        let fourth = load(std::mem::offset_of!(libc::seccomp_data, args) as u32 + 3 * 8);
        let mut steps = vec![load(0)];
        for &(number, flag) in only_with {
            let unless_flag = step(BPF_JMP | BPF_JSET, flag as u32, 0, 1);
            steps.extend([unless(number, 4), fourth, unless_flag, hold, allow]);
        }
        steps.extend(numbers.iter().flat_map(|&number| [unless(number, 1), hold]));
        steps.push(allow);
        let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        // Without the second flag a signal would restart a write that has been made in its place.
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        nix::sys::prctl::set_no_new_privs()?;
        // SAFETY: the pointer is to a program whose steps outlive the call.
        let result = unsafe {
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
        };
        let listener = descriptor(result)?;
        // SAFETY: the request takes a number. From Linux 6.6 on it has the two sides hand the
        // processor to each other, and before that they are only slower.
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, 1usize) };
        Ok(Listener(listener))
    }

    /// `None` if the caller was interrupted or killed meanwhile.
    pub fn receive(&self) -> Option<seccomp_notif> {
        // SAFETY: all zeroes is a valid notification, and the request writes one.
        unsafe {
            let mut held: seccomp_notif = std::mem::zeroed();
            let result = libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut held);
            (result == 0).then_some(held)
        }
    }

    /// Has the call return `result` without being made, or lets it go on.
    pub fn answer(&self, id: u64, result: Option<Result<usize, i32>>) {
        let (val, error, flags) = match result {
            Some(Ok(count)) => (count as i64, 0, 0),
            Some(Err(errno)) => (0, -errno, 0),
            None => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        };
        let answer = libc::seccomp_notif_resp { id, val, error, flags };
        // SAFETY: the request reads one answer. It fails only if the caller has been killed.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
    }
}

/// A copy of another process's descriptor.
pub fn copy_descriptor(pid: i32, number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: neither call takes a pointer.
    unsafe {
        let process = descriptor(libc::syscall(libc::SYS_pidfd_open, pid, 0))?;
        descriptor(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), number, 0))
    }
}
