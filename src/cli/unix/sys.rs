//! How the binary starts, and what it starts with. What is left out here is paid for at every run.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

// The unwinder is linked in, which saves loading a shared library.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

/// musl's own maps and unmaps memory some thirty times in a start, and touches new pages each time.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

/// In place of the Rust runtime's, which reads the memory map to prepare for a stack overflow.
/// With glibc the standard library gets the arguments without it.
#[cfg(all(target_os = "linux", target_env = "gnu", not(test)))]
// SAFETY: the crate is `no_main` under the same condition, so there is no other `main`.
#[unsafe(export_name = "main")]
extern "C" fn enter() -> libc::c_int {
    use std::process::ExitCode;

    // SAFETY: ignoring a signal runs no code. The runtime would have done the same.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    let status = crate::main();
    let code = (0..=u8::MAX).find(|&code| ExitCode::from(code) == status);
    // Unlike a return, it flushes stdout.
    std::process::exit(code.unwrap_or(crate::FAILURE).into())
}

/// Takes a descriptor that the binary was started with. A standard stream is copied, and stays.
/// Only before the binary has opened anything itself.
pub fn take_inherited(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call takes no pointer, and fails on a number that is not open.
    let copy = unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) };
    if copy < 0 {
        return Err(io::Error::last_os_error());
    }
    if number > libc::STDERR_FILENO {
        // SAFETY: it is inherited, so nothing in this program owns it.
        unsafe { libc::close(number) };
    }
    // SAFETY: the copy is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(copy) })
}
