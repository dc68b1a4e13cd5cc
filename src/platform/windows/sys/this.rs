//! This process.

use std::ffi::OsString;
use std::ptr::{null, null_mut};

use windows_sys::Win32::System::Environment::GetCommandLineW;
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
    GetModuleHandleExW, GetModuleHandleW,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetCurrentThreadId, TerminateProcess,
};

use super::text;

/// As it was given, before any splitting into arguments.
pub(crate) fn command_line() -> OsString {
    // SAFETY: it returns text with a final NUL, which stays for the life of the process.
    unsafe { text::from_pointer(GetCommandLineW()) }
}

/// Never zero.
pub(crate) fn thread_id() -> u32 {
    // SAFETY: the call takes no pointer.
    unsafe { GetCurrentThreadId() }
}

/// Whether this code is part of the executable, and not of a DLL.
pub(crate) fn is_in_executable() -> bool {
    let flags =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    let (address, mut module) = (is_in_executable as *const u16, null_mut());
    // SAFETY: with this flag the address is only looked up, and null stands for the executable.
    unsafe {
        GetModuleHandleExW(flags, address, &mut module) != 0 && module == GetModuleHandleW(null())
    }
}

/// Runs no exit handler, which might wait for a lock or a stream that another thread is stuck in.
pub(crate) fn exit_now(code: u32) -> ! {
    // SAFETY: the handle that stands for this process is always valid.
    unsafe { TerminateProcess(GetCurrentProcess(), code) };
    std::process::exit(code as i32)
}
