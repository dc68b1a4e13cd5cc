//! What the tests need of Windows.
//!
//! A pid is given out again at once here. So the tests keep a handle on every process that they
//! name, and never close it.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::windows::io::{AsHandle, AsRawHandle, FromRawHandle, IntoRawSocket, OwnedHandle};
use std::path::PathBuf;
use std::process::Child;
use std::ptr::{null, null_mut};

use serde_json::Value;
use tempfile::TempDir;
use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;
use windows_sys::Win32::Security::{
    ACL, ACL_REVISION, DACL_SECURITY_INFORMATION, InitializeAcl, InitializeSecurityDescriptor,
    SECURITY_DESCRIPTOR, SetKernelObjectSecurity, SetSecurityDescriptorDacl,
};
use windows_sys::Win32::System::Pipes::{
    CreatePipe, PIPE_NOWAIT, PIPE_WAIT, SetNamedPipeHandleState,
};
use windows_sys::Win32::System::Threading::{OpenProcess, PROCESS_ALL_ACCESS, TerminateProcess};

pub type Unread = File;

/// The exit code that is seen of a process which a test has killed.
pub const KILLED: Option<i32> = Some(1);
/// The words of a program that succeeds.
pub const TRUE: &str = "cmd /d /c exit";

/// Whether the root of this `finished` has died of the polite rung.
pub fn died_of_the_request(finished: &Value) -> bool {
    finished["code"] == STATUS_CONTROL_C_EXIT as u32 && finished["signal"].is_null()
}

pub fn was_killed(finished: &Value) -> bool {
    finished["code"] == 137 && finished["signal"].is_null()
}

/// The words that run `script` in the system's shell.
pub fn in_shell(script: &str) -> Vec<String> {
    ["cmd", "/d", "/c", script].map(String::from).into()
}

/// The reading end, and a blocking end in which line breaks have left no room.
pub fn full_stream() -> (File, OwnedHandle) {
    let (mut read, mut write) = (null_mut(), null_mut());
    // SAFETY: both pointers are to handles, which are new.
    let (read, mut write) = unsafe {
        assert_ne!(CreatePipe(&mut read, &mut write, null(), 4096), 0);
        (File::from_raw_handle(read), File::from_raw_handle(write))
    };
    let set_mode = |pipe: &File, mode| {
        // SAFETY: the handle is open, and the one pointer that is not null is to a mode.
        let outcome =
            unsafe { SetNamedPipeHandleState(pipe.as_raw_handle(), &mode, null(), null()) };
        assert_ne!(outcome, 0);
    };
    set_mode(&write, PIPE_NOWAIT);
    for size in [1024, 1] {
        while write.write(&[b'\n'; 1024][..size]).expect("a pipe") > 0 {}
    }
    set_mode(&write, PIPE_WAIT);
    (read, write.into())
}

/// One end of a connection, and the other as a stream for a child.
pub fn socket_stream() -> (TcpStream, OwnedHandle) {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let ours =
        TcpStream::connect(listener.local_addr().expect("an address")).expect("a connection");
    let theirs = listener.accept().expect("a connection").0.into_raw_socket();
    // SAFETY: a socket is a handle too, and nothing else owns this one.
    (ours, unsafe { OwnedHandle::from_raw_handle(theirs as _) })
}

/// A scene's folder, and its one spelling. Its name tells a stand-in which process the test is.
pub(super) fn new_folder() -> (TempDir, PathBuf) {
    let prefix = format!("scene-{}-", std::process::id());
    // Under Wine the paths that cargo gives have no drive, and hold only on that of the build.
    let folder = tempfile::Builder::new()
        .prefix(&prefix)
        .rand_bytes(12)
        .tempdir_in(env!("CARGO_TARGET_TMPDIR"))
        .expect("a folder");
    let path = folder.path().canonicalize().expect("a path");
    let path = path.to_str().expect("Unicode").trim_start_matches(r"\\?\").into();
    (folder, path)
}

fn open(pid: i32) -> Option<OwnedHandle> {
    // SAFETY: the call takes no pointer, and a handle that it returns is new.
    unsafe {
        let handle = OpenProcess(PROCESS_ALL_ACCESS, 0, pid as u32);
        (!handle.is_null()).then(|| OwnedHandle::from_raw_handle(handle))
    }
}

pub(super) fn kill(pid: i32) {
    // SAFETY: the handle is open.
    open(pid).map(|process| unsafe { TerminateProcess(process.as_raw_handle(), 1) });
}

impl super::Process {
    /// Nobody can open it from now on, as a user cannot open a service.
    pub fn seal(self) {
        let (mut descriptor, mut list) = (SECURITY_DESCRIPTOR::default(), ACL::default());
        let (descriptor, process) =
            ((&raw mut descriptor).cast(), open(self.0).expect("a process"));
        // SAFETY: each pointer is to the type that the call takes, and the handle is open.
        unsafe {
            InitializeAcl(&raw mut list, size_of::<ACL>() as u32, ACL_REVISION);
            InitializeSecurityDescriptor(descriptor, 1);
            SetSecurityDescriptorDacl(descriptor, 1, &raw const list, 0);
            SetKernelObjectSecurity(process.as_raw_handle(), DACL_SECURITY_INFORMATION, descriptor);
        }
        assert!(open(self.0).is_none());
    }

    /// Suspends all its threads, as a debugger does.
    pub fn freeze(self) {
        #[link(name = "ntdll", kind = "raw-dylib")]
        unsafe extern "system" {
            fn NtSuspendProcess(process: std::os::windows::io::RawHandle) -> i32;
        }
        // SAFETY: the handle is open.
        let outcome = unsafe { NtSuspendProcess(open(self.0).expect("a process").as_raw_handle()) };
        assert_eq!(outcome, 0);
    }
}

pub(super) fn keep_pid(child: &Child) {
    std::mem::forget(child.as_handle().try_clone_to_owned());
}

pub(super) mod table {
    use std::collections::BTreeMap;
    use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
    use std::path::Path;
    use std::ptr::null_mut;
    use std::sync::Mutex;

    use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
    use windows_sys::Win32::Foundation::WAIT_TIMEOUT;
    use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
    use windows_sys::Win32::System::Diagnostics::ToolHelp::{
        CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW,
        TH32CS_SNAPPROCESS,
    };
    use windows_sys::Win32::System::Threading::{PROCESS_BASIC_INFORMATION, WaitForSingleObject};

    use super::open;

    /// What the system starts on behalf of a program, and Wine on behalf of all.
    const SYSTEMS: [&str; 2] = ["conhost.exe", "explorer.exe"];

    /// Its state and its parent.
    pub fn state(pid: i32) -> Option<(char, i32)> {
        let process = open(pid)?;
        // SAFETY: the handle is open.
        let runs = unsafe { WaitForSingleObject(process.as_raw_handle(), 0) } == WAIT_TIMEOUT;
        let parent = basics(&process).InheritedFromUniqueProcessId as i32;
        [pid, parent].into_iter().for_each(keep);
        Some((if runs { 'R' } else { 'Z' }, parent))
    }

    fn keep(pid: i32) {
        static KEPT: Mutex<BTreeMap<i32, OwnedHandle>> = Mutex::new(BTreeMap::new());
        KEPT.lock().expect("no panic").extend(open(pid).map(|process| (pid, process)));
    }

    fn basics(process: &OwnedHandle) -> PROCESS_BASIC_INFORMATION {
        let mut basics = PROCESS_BASIC_INFORMATION::default();
        let (place, size) =
            ((&raw mut basics).cast(), size_of::<PROCESS_BASIC_INFORMATION>() as u32);
        // SAFETY: the place is of the type and size that the class calls for.
        unsafe {
            NtQueryInformationProcess(
                process.as_raw_handle(),
                ProcessBasicInformation,
                place,
                size,
                null_mut(),
            )
        };
        basics
    }

    /// Its working folder, its command line and its environment, from its own memory.
    fn texts(process: &OwnedHandle) -> Option<String> {
        let read = |address: usize, size: usize| {
            let mut bytes = vec![0u8; size.min(1 << 20)];
            let (from, to) = (address as *const _, bytes.as_mut_ptr().cast());
            // SAFETY: the address is one in the other process, and the buffer has this size.
            let has_read = unsafe {
                ReadProcessMemory(process.as_raw_handle(), from, to, bytes.len(), null_mut())
            };
            (has_read != 0).then_some(bytes)
        };
        let word = |address| Some(usize::from_ne_bytes(read(address, 8)?.try_into().ok()?));
        // The places in the process's block and in its parameters, for 64 bits.
        let parameters = word(basics(process).PebBaseAddress as usize + 0x20)?;
        let counted = |at| read(word(parameters + at + 8)?, word(parameters + at)? & 0xffff);
        let environment = || read(word(parameters + 0x80)?, word(parameters + 0x3f0)?);
        // One that is only just starting has no command line yet, and is asked again.
        let line = counted(0x70).filter(|line| !line.is_empty())?;
        let bytes = [counted(0x38), Some(line), environment()].into_iter().flatten().flatten();
        Some(bytes.filter(|&byte| byte != 0).map(char::from).collect())
    }

    pub fn tied_to(folder: &Path) -> Vec<i32> {
        // Reading another's memory is slow under Wine, and a process that is kept stays the same.
        static TEXTS: Mutex<BTreeMap<i32, String>> = Mutex::new(BTreeMap::new());
        let mark = folder.file_name().and_then(|name| name.to_str()).expect("a name");
        // SAFETY: the call takes no pointer, and the handle is new.
        let all = unsafe {
            OwnedHandle::from_raw_handle(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0))
        };
        let mut row =
            PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
        let (mut tied, mut read) =
            (Vec::new(), Process32FirstW as unsafe extern "system" fn(_, _) -> _);
        // SAFETY: the row states its own size.
        while unsafe { read(all.as_raw_handle(), &raw mut row) } != 0 {
            let (pid, name) = (row.th32ProcessID as i32, String::from_utf16_lossy(&row.szExeFile));
            let mut known = TEXTS.lock().expect("no panic");
            if !known.contains_key(&pid) && !SYSTEMS.iter().any(|system| name.starts_with(system)) {
                keep(pid);
                known.extend(open(pid).as_ref().and_then(texts).map(|texts| (pid, texts)));
            }
            tied.extend(known.get(&pid).is_some_and(|texts| texts.contains(mark)).then_some(pid));
            read = Process32NextW;
        }
        tied
    }
}
