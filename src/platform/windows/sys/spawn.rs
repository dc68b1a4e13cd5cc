//! Starting a process that is in its job from its first instruction. The standard library cannot:
//! between a suspended start and the assignment, a kill would leave the process behind.

use std::ffi::OsStr;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{
    DUPLICATE_SAME_ACCESS, DuplicateHandle, ERROR_ACCESS_DENIED, HANDLE, TRUE,
};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW, CREATE_SUSPENDED, CREATE_UNICODE_ENVIRONMENT,
    CreateProcessW, DETACHED_PROCESS, DeleteProcThreadAttributeList, EXTENDED_STARTUPINFO_PRESENT,
    GetCurrentProcess, InitializeProcThreadAttributeList, LPPROC_THREAD_ATTRIBUTE_LIST,
    PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROC_THREAD_ATTRIBUTE_JOB_LIST,
    PROC_THREAD_ATTRIBUTE_PARENT_PROCESS, PROCESS_INFORMATION, ResumeThread, STARTF_USESHOWWINDOW,
    STARTF_USESTDHANDLES, STARTUPINFOEXW, UpdateProcThreadAttribute,
};

use super::inherited::{self, Descriptors};
use super::job::JobObject;
use super::process::Process;
use super::{check, has_code, text, this};

const SW_HIDE: u16 = 0;

/// Which console a console program gets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Console {
    Ours,
    /// A new one, with no window.
    Hidden,
    None,
}

impl Console {
    pub fn creation_flags(self) -> u32 {
        match self {
            Console::Ours => 0,
            Console::Hidden => CREATE_NO_WINDOW,
            Console::None => DETACHED_PROCESS,
        }
    }
}

/// Whose child a process is, which decides the jobs that it inherits.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Lineage<'a> {
    Ours,
    /// Ours, but it leaves as many of our jobs as let it.
    OutsideOurJobs,
    /// A child of this other process. It inherits that process's handles and not ours, so it can be
    /// given no streams.
    ChildOf(&'a Process),
}

#[derive(Debug)]
pub(crate) struct Spawn<'a> {
    pub executable: &'a Path,
    pub command_line: &'a OsStr,
    /// An environment block.
    pub environment: &'a [u16],
    pub folder: Option<&'a Path>,
    pub streams: [Option<BorrowedHandle<'a>>; 3],
    /// With these it also inherits every handle that can be inherited, as the bare command would
    /// have. Without, it inherits its streams alone.
    pub descriptors: Option<&'a Descriptors>,
    pub console: Console,
    /// Whether the child gets our own start-up hint to hide the first window. Any other hint about
    /// that window is always passed on.
    pub may_hide_windows: bool,
    pub lineage: Lineage<'a>,
    /// The jobs to put the process into, outermost first.
    pub jobs: &'a [&'a JobObject],
}

impl Spawn<'_> {
    pub fn start(&self) -> io::Result<Process> {
        if matches!(self.lineage, Lineage::OutsideOurJobs) {
            match self.create(self.jobs, CREATE_BREAKAWAY_FROM_JOB) {
                // The innermost of our jobs forbids breaking away, so it is tried without.
                Err(error) if has_code(&error, ERROR_ACCESS_DENIED) => {}
                created => return created.map(|(process, _)| process),
            }
        }
        match self.create(self.jobs, 0) {
            // A program from a package, such as the Store's `pwsh`, is put into a job of the
            // system's as it is created, and may be refused ours at that moment.
            Err(error) if has_code(&error, ERROR_ACCESS_DENIED) => self.start_and_assign(),
            created => created.map(|(process, _)| process),
        }
    }

    /// Starts it suspended, and then puts it into its jobs. If we are killed in between, the
    /// process is left behind, but it has never run.
    fn start_and_assign(&self) -> io::Result<Process> {
        let (process, thread) = self.create(&[], CREATE_SUSPENDED)?;
        // SAFETY: the handle is open.
        let resume =
            |()| check((unsafe { ResumeThread(thread.as_raw_handle()) } != u32::MAX).into());
        let started = self.jobs.iter().try_for_each(|job| job.assign(&process)).and_then(resume);
        started.inspect_err(|_| drop(process.terminate(ERROR_ACCESS_DENIED))).map(|()| process)
    }

    /// Also returns its first thread.
    fn create(&self, jobs: &[&JobObject], flags: u32) -> io::Result<(Process, OwnedHandle)> {
        let (executable, mut line) = (text::wide(self.executable)?, text::wide(self.command_line)?);
        let folder = self.folder.map(text::wide).transpose()?;
        if !self.environment.ends_with(&[0, 0]) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let [stdin, stdout, stderr] = self.streams.map(|one| one.map(inheritable).transpose());
        let streams = [stdin?, stdout?, stderr?];
        let raw =
            |one: &Option<OwnedHandle>| one.as_ref().map_or(null_mut(), |h| h.as_raw_handle());
        let standard = streams.each_ref().map(raw);
        let listed: Vec<HANDLE> = standard.into_iter().filter(|one| !one.is_null()).collect();
        let jobs: Vec<HANDLE> = jobs.iter().map(|job| job.as_handle().as_raw_handle()).collect();
        let mut table = self.descriptors.and_then(|rest| rest.table_for_child(standard));

        let parent = match self.lineage {
            Lineage::ChildOf(parent) => vec![parent.as_handle().as_raw_handle()],
            Lineage::Ours | Lineage::OutsideOurJobs => Vec::new(),
        };

        let mut attributes = Attributes::new()?;
        attributes.add(PROC_THREAD_ATTRIBUTE_PARENT_PROCESS, &parent)?;
        attributes.add(PROC_THREAD_ATTRIBUTE_JOB_LIST, &jobs)?;
        if self.descriptors.is_none() {
            attributes.add(PROC_THREAD_ATTRIBUTE_HANDLE_LIST, &listed)?;
        }
        let mut startup =
            STARTUPINFOEXW { lpAttributeList: attributes.list(), ..Default::default() };
        let (info, own) = (&mut startup.StartupInfo, inherited::startup_info());
        info.cb = size_of::<STARTUPINFOEXW>() as u32;
        // Whether the owner wanted the program's first window hidden or minimized.
        info.dwFlags = STARTF_USESTDHANDLES;
        if self.may_hide_windows || own.wShowWindow != SW_HIDE {
            info.dwFlags |= own.dwFlags & STARTF_USESHOWWINDOW;
            info.wShowWindow = own.wShowWindow;
        }
        [info.hStdInput, info.hStdOutput, info.hStdError] = standard;
        if let Some(table) = &mut table {
            (info.cbReserved2, info.lpReserved2) = (table.len() as u16, table.as_mut_ptr());
        }

        let inherits = self.descriptors.is_some() || !listed.is_empty();
        // A child inherits the priority class only if that is low. The bare command would have had
        // ours, so it is passed on explicitly.
        let flags = flags
            | CREATE_UNICODE_ENVIRONMENT
            | EXTENDED_STARTUPINFO_PRESENT
            | this::priority_class();
        let mut started = PROCESS_INFORMATION::default();
        // SAFETY: each text has its final NUL and the environment its two, and all that `startup`
        // points to outlives the call. The two handles that it returns are new.
        unsafe {
            check(CreateProcessW(
                executable.as_ptr(),
                line.as_mut_ptr(),
                null(),
                null(),
                inherits.into(),
                flags | self.console.creation_flags(),
                self.environment.as_ptr().cast(),
                folder.as_ref().map_or(null(), |folder| folder.as_ptr()),
                (&raw const startup).cast(),
                &mut started,
            ))?;
            Ok((super::own(started.hProcess)?.into(), super::own(started.hThread)?))
        }
    }
}

fn inheritable(handle: BorrowedHandle<'_>) -> io::Result<OwnedHandle> {
    let mut copy = null_mut();
    // SAFETY: the handle is open, and the copy is new.
    unsafe {
        let (this, handle) = (GetCurrentProcess(), handle.as_raw_handle());
        check(DuplicateHandle(this, handle, this, &mut copy, 0, TRUE, DUPLICATE_SAME_ACCESS))?;
        super::own(copy)
    }
}

/// A list with room for three attributes. It points into the values that were added.
struct Attributes<'a> {
    buffer: Vec<usize>,
    values: std::marker::PhantomData<&'a [HANDLE]>,
}

impl<'a> Attributes<'a> {
    fn new() -> io::Result<Attributes<'a>> {
        let mut size = 0;
        // SAFETY: with no list the call only states the size that one needs.
        unsafe { InitializeProcThreadAttributeList(null_mut(), 3, 0, &mut size) };
        let mut buffer = vec![0usize; size.div_ceil(size_of::<usize>())];
        let list = buffer.as_mut_ptr().cast();
        // SAFETY: the buffer has that size.
        check(unsafe { InitializeProcThreadAttributeList(list, 3, 0, &mut size) })?;
        Ok(Attributes { buffer, values: std::marker::PhantomData })
    }

    fn list(&mut self) -> LPPROC_THREAD_ATTRIBUTE_LIST {
        self.buffer.as_mut_ptr().cast()
    }

    /// Windows refuses an empty value, so that is left out.
    fn add(&mut self, attribute: u32, handles: &'a [HANDLE]) -> io::Result<()> {
        if handles.is_empty() {
            return Ok(());
        }
        let (list, value, size) = (self.list(), handles.as_ptr().cast(), size_of_val(handles));
        // SAFETY: the list is initialized, and the value outlives it.
        check(unsafe {
            UpdateProcThreadAttribute(list, 0, attribute as usize, value, size, null_mut(), null())
        })
    }
}

impl Drop for Attributes<'_> {
    fn drop(&mut self) {
        // SAFETY: the list is initialized, and is not used again.
        unsafe { DeleteProcThreadAttributeList(self.list()) };
    }
}
