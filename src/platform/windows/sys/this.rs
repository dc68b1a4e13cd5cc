//! This process.

use std::ffi::OsString;
use std::os::windows::io::BorrowedHandle;
use std::ptr::{null, null_mut};

use windows_sys::Win32::System::Diagnostics::Debug::IMAGE_SUBSYSTEM_WINDOWS_GUI;
use windows_sys::Win32::System::Environment::GetCommandLineW;
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
    GetModuleHandleExW, GetModuleHandleW,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetCurrentThreadId, GetPriorityClass, TerminateProcess,
};

use super::text;

/// As it was given, before any splitting into arguments.
pub(crate) fn command_line() -> OsString {
    // SAFETY: it returns text with a final NUL, which stays for the life of the process.
    unsafe { text::from_pointer(GetCommandLineW()) }
}

pub(crate) fn handle() -> BorrowedHandle<'static> {
    // SAFETY: the handle that stands for this process is always valid.
    unsafe { BorrowedHandle::borrow_raw(GetCurrentProcess()) }
}

/// As a flag for the start of a process.
pub(super) fn priority_class() -> u32 {
    // SAFETY: the handle that stands for this process is always valid.
    unsafe { GetPriorityClass(GetCurrentProcess()) }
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

/// Whether the executable was linked for the GUI subsystem, as its own header says.
pub(crate) fn is_gui_program() -> bool {
    const HEADER_OFFSET_AT: usize = 0x3c;
    const SUBSYSTEM_AT: usize = 0x5c;
    // SAFETY: a module's handle is the address of its headers, which are laid out like this for
    // 32 and 64 bits alike, and which the loader has checked.
    unsafe {
        let image = GetModuleHandleW(null()).cast::<u8>();
        let header = image.add(image.add(HEADER_OFFSET_AT).cast::<u32>().read_unaligned() as usize);
        header.add(SUBSYSTEM_AT).cast::<u16>().read_unaligned() == IMAGE_SUBSYSTEM_WINDOWS_GUI
    }
}

/// Runs no exit handler, which might wait for a lock or a stream that another thread is stuck in.
pub(crate) fn exit_now(code: u32) -> ! {
    // SAFETY: the handle that stands for this process is always valid.
    unsafe { TerminateProcess(GetCurrentProcess(), code) };
    std::process::exit(code as i32)
}
