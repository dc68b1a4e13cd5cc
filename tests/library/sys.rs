//! The `unsafe` of these tests. Most of it changes the whole process, so it is for a test that
//! runs alone.

#![allow(unsafe_code)]

pub fn is_open(number: i32) -> bool {
    // SAFETY: asking for the flags of any number changes nothing.
    unsafe { libc::fcntl(number, libc::F_GETFD) != -1 }
}

pub fn ignore_sigchld() {
    // SAFETY: ignoring runs no code.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// The handler of each standard signal.
pub fn handlers() -> Vec<libc::sighandler_t> {
    let handler = |number| {
        // SAFETY: all zeroes is a valid `sigaction`, and without a new action nothing is changed.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(number, std::ptr::null(), &mut action);
            action.sa_sigaction
        }
    };
    (1..32).map(handler).collect()
}

pub fn with_standard_streams_closed<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: no `OwnedFd` claims a standard stream, and each is put back.
    unsafe {
        let copies = [0, 1, 2].map(|number| libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3));
        (0..3).for_each(|number| assert_eq!(libc::close(number), 0));
        let result = work();
        for (number, copy) in (0..).zip(copies) {
            libc::dup2(copy, number);
            libc::close(copy);
        }
        result
    }
}

/// Nothing can be opened during `work`, and so the process table of Linux cannot be read.
pub fn with_no_descriptor_left<T>(work: impl FnOnce() -> T) -> T {
    let mut before = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each pointer is to one `rlimit`.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut before);
        libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: 3, ..before });
        let result = work();
        libc::setrlimit(libc::RLIMIT_NOFILE, &before);
        result
    }
}

/// Takes from this thread, and from what it starts, root's right to signal other users. Returns
/// whether it had that right and could give it up.
#[cfg(target_os = "linux")]
pub fn give_up_signalling_others() -> bool {
    const CAP_KILL: libc::c_ulong = 5;
    const VERSION_3: u32 = 0x2008_0522;
    // The effective, permitted and inheritable sets, for the low and the high capabilities.
    let (mut header, mut sets) = ([VERSION_3, 0], [[0_u32; 3]; 2]);
    // SAFETY: the arrays have the layout of the two structures of capget(2).
    unsafe {
        libc::prctl(libc::PR_CAPBSET_DROP, CAP_KILL) == 0
            && libc::syscall(libc::SYS_capget, &mut header, &mut sets) == 0
            && {
                sets[0] = sets[0].map(|set| set & !(1 << CAP_KILL));
                libc::syscall(libc::SYS_capset, &mut header, &sets) == 0
            }
    }
}

/// Runs `work` in a fork of this process, and waits for that.
pub fn in_a_fork<T>(value: T, work: impl FnOnce(T)) -> T {
    // SAFETY: the only other thread, the harness's, waits for this one and holds no lock.
    match unsafe { nix::unistd::fork() }.expect("a fork") {
        nix::unistd::ForkResult::Child => {
            work(value);
            // SAFETY: it only ends the process.
            unsafe { libc::_exit(0) }
        }
        nix::unistd::ForkResult::Parent { child } => {
            let status = nix::sys::wait::waitpid(child, None);
            assert_eq!(status, Ok(nix::sys::wait::WaitStatus::Exited(child, 0)));
            value
        }
    }
}

/// Lets the program at `path` bind low ports, as `setcap` would. Returns whether it could.
#[cfg(target_os = "linux")]
pub fn give_capability(path: &str) -> bool {
    // Revision 2 and the effective bit, then the permitted and inheritable sets, low and high.
    let value = [0x0200_0001_u32, 1 << 10, 0, 0, 0].map(u32::to_le);
    let (path, name) = (std::ffi::CString::new(path).expect("a path"), c"security.capability");
    // SAFETY: the pointers are to two strings, and to a value of that size.
    unsafe {
        libc::setxattr(path.as_ptr(), name.as_ptr(), value.as_ptr().cast(), size_of_val(&value), 0)
            == 0
    }
}
