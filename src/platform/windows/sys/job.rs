//! Job Objects. A process that is in one cannot leave it, and all that it starts is in it too.

use std::collections::HashSet;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_ALREADY_EXISTS, ERROR_MORE_DATA, FALSE, GetLastError, SetLastError,
};
use windows_sys::Win32::Storage::FileSystem::READ_CONTROL;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK,
    JOBOBJECT_BASIC_PROCESS_ID_LIST, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, OpenJobObjectW,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::SystemServices::{JOB_OBJECT_QUERY, JOB_OBJECT_TERMINATE};

use super::process::Process;
use super::security::{Ownership, Private};
use super::{check, has_code, text};

/// The kernel kills its processes when the last handle to it closes.
#[derive(Debug)]
pub(crate) struct JobObject(OwnedHandle);

impl JobObject {
    /// Makes a job that this user can [open](JobObject::open) by `name`. If the name is taken, or a
    /// sandbox allows no names, the job has no name.
    pub fn for_tree(name: &str) -> io::Result<JobObject> {
        let (name, private) = (global(name)?, Private::new()?);
        // SAFETY: the name has its final NUL, the attributes outlive the call, the handle is new.
        let (named, is_taken) = unsafe {
            SetLastError(0);
            let job = CreateJobObjectW(&private.attributes(), name.as_ptr());
            let is_taken = GetLastError() == ERROR_ALREADY_EXISTS;
            (super::own(job), is_taken)
        };
        let job = named.ok().filter(|_| !is_taken).map_or_else(unnamed, Ok)?;
        JobObject::with_limits(job, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)
    }

    /// Opens a job by its name, which exists only while some handle to the job does. The new handle
    /// keeps the job open, so its processes are not killed when its makers die.
    pub fn open(name: &str) -> io::Result<JobObject> {
        let (name, rights) =
            (global(name)?, JOB_OBJECT_QUERY | JOB_OBJECT_TERMINATE | READ_CONTROL);
        // SAFETY: the name has its final NUL, and the handle is new.
        let job = unsafe { super::own(OpenJobObjectW(rights, FALSE, name.as_ptr())) }?;
        match Ownership::of(job.as_handle())?.is_trusted {
            true => Ok(JobObject(job)),
            false => Err(super::error(ERROR_ACCESS_DENIED)),
        }
    }

    pub fn unnamed() -> io::Result<JobObject> {
        JobObject::with_limits(unnamed()?, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)
    }

    /// A job whose processes start their children outside of it.
    pub fn for_one_process() -> io::Result<JobObject> {
        let flags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK;
        JobObject::with_limits(unnamed()?, flags)
    }

    /// A job that allows breaking away, to be put inside one that does not. Directly in the outer
    /// job, a start that asks to break away would fail. In this one it succeeds, and the new
    /// process is still in the outer job.
    pub fn with_way_out() -> io::Result<JobObject> {
        JobObject::with_limits(unnamed()?, JOB_OBJECT_LIMIT_BREAKAWAY_OK)
    }

    /// Closes the job without killing its processes.
    pub fn release(self) -> io::Result<()> {
        JobObject::with_limits(self.0, 0).map(drop)
    }

    fn with_limits(job: OwnedHandle, flags: u32) -> io::Result<JobObject> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the value is of the type and size that the class calls for.
        check(unsafe {
            SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), size)
        })?;
        Ok(JobObject(job))
    }

    pub(super) fn assign(&self, process: &Process) -> io::Result<()> {
        let (job, process) = (self.0.as_raw_handle(), process.as_handle().as_raw_handle());
        // SAFETY: both handles are open.
        check(unsafe { AssignProcessToJobObject(job, process) })
    }

    /// The pids of its processes at one instant, those of jobs inside it included.
    pub fn pids(&self) -> io::Result<HashSet<u32>> {
        const HEADER: usize = std::mem::offset_of!(JOBOBJECT_BASIC_PROCESS_ID_LIST, ProcessIdList)
            / size_of::<usize>();
        let mut room = 256;
        loop {
            let mut words = vec![0usize; HEADER + room];
            let (job, class) = (self.0.as_raw_handle(), JobObjectBasicProcessIdList);
            let (list, size) = (words.as_mut_ptr(), size_of_val(&words[..]) as u32);
            // SAFETY: the buffer has the size that is stated.
            let asked = check(unsafe {
                QueryInformationJobObject(job, class, list.cast(), size, null_mut())
            });
            // SAFETY: the buffer is large enough and aligned for the type, which is plain data.
            let header = unsafe { list.cast::<JOBOBJECT_BASIC_PROCESS_ID_LIST>().read() };
            let listed = header.NumberOfProcessIdsInList as usize;
            match asked {
                // A list that fills the buffer may have been cut short without an error.
                Ok(()) if listed < room => {
                    return Ok(words[HEADER..][..listed].iter().map(|&pid| pid as u32).collect());
                }
                Err(error) if !has_code(&error, ERROR_MORE_DATA) => return Err(error),
                _ => room *= 4,
            }
        }
    }

    /// Of processes that have been opened by pid, keeps those that are in the job. An open handle
    /// keeps a pid from being reused, so a list that is taken after the opening cannot mean another
    /// process by the same pid.
    pub fn keep_members(&self, processes: &mut Vec<Process>) -> io::Result<()> {
        if !processes.is_empty() {
            let listed = self.pids()?;
            processes.retain(|process| listed.contains(&process.pid()));
        }
        Ok(())
    }

    /// Only starts the termination. Each process is gone only once it has exited.
    pub fn terminate(&self, code: u32) -> io::Result<()> {
        // SAFETY: the handle is open.
        check(unsafe { TerminateJobObject(self.0.as_raw_handle(), code) })
    }
}

fn unnamed() -> io::Result<OwnedHandle> {
    // SAFETY: both pointers may be null, and the handle is new.
    unsafe { super::own(CreateJobObjectW(null(), null())) }
}

/// A name in the `Global` namespace. It is also seen from the user's other sessions, and needs no
/// privilege for a job.
fn global(name: &str) -> io::Result<Vec<u16>> {
    text::wide(format!(r"Global\orphanless-{name}"))
}

impl From<OwnedHandle> for JobObject {
    fn from(handle: OwnedHandle) -> JobObject {
        JobObject(handle)
    }
}

impl AsHandle for JobObject {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        self.0.as_handle()
    }
}
