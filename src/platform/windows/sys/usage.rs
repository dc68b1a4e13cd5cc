//! What a process or a job has used.

use std::os::windows::io::{AsHandle, AsRawHandle};
use std::ptr::null_mut;
use std::time::Duration;

use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::System::JobObjects::{
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JOBOBJECTINFOCLASS, JobObjectBasicAccountingInformation, JobObjectExtendedLimitInformation,
    QueryInformationJobObject,
};
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::{GetProcessIoCounters, GetProcessTimes, IO_COUNTERS};

use super::job::JobObject;
use super::process::Process;
use super::table;
use crate::model::usage::{Activity, Usage};

/// Times are counted in tenths of a microsecond.
fn from_ticks(ticks: u64) -> Duration {
    Duration::from_micros(ticks / 10)
}

/// A count that the system refuses stays at zero. Windows does not tell writes to files from other
/// writes.
pub(crate) fn activity(process: &Process) -> Activity {
    let [mut created, mut exited, mut kernel, mut user] = [FILETIME::default(); 4];
    let (handle, mut io) = (process.as_handle().as_raw_handle(), IO_COUNTERS::default());
    // SAFETY: the handle is open, and each pointer is to a value of the type that is asked for.
    unsafe {
        GetProcessTimes(handle, &mut created, &mut exited, &mut kernel, &mut user);
        GetProcessIoCounters(handle, &mut io);
    }
    let ticks =
        |time: FILETIME| u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime);
    // A count of zero operations means Wine. Its `GetProcessTimes` gives our own times for every
    // process, and only its table has the right ones.
    let row = (io.OtherOperationCount == 0).then(|| table::row_of(process.pid()).ok()?).flatten();
    let cpu = from_ticks(row.map_or(ticks(kernel) + ticks(user), |row| row.ticks));
    Activity { cpu, written_bytes: io.WriteTransferCount, ..Activity::default() }
}

/// Its private memory, now and at its peak. Shared pages are charged to no process.
pub(crate) fn memory(process: &Process) -> (u64, u64) {
    let mut counters = PROCESS_MEMORY_COUNTERS::default();
    let (handle, size) = (process.as_handle().as_raw_handle(), size_of_val(&counters) as u32);
    // SAFETY: the handle is open, and the value has the size that is stated.
    unsafe { K32GetProcessMemoryInfo(handle, &mut counters, size) };
    (counters.PagefileUsage as u64, counters.PeakPagefileUsage as u64)
}

/// The usage of all the processes that the job has ever had. Wine gives zeroes.
pub(crate) fn of_job(job: &JobObject) -> Usage {
    // SAFETY: each type is that of its class.
    let (times, limits) = unsafe {
        (
            query::<JOBOBJECT_BASIC_ACCOUNTING_INFORMATION>(
                job,
                JobObjectBasicAccountingInformation,
            ),
            query::<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>(job, JobObjectExtendedLimitInformation),
        )
    };
    let cpu = from_ticks(times.TotalUserTime as u64) + from_ticks(times.TotalKernelTime as u64);
    Usage { cpu_ms: cpu.as_millis() as u64, max_process_bytes: limits.PeakProcessMemoryUsed as u64 }
}

/// # Safety
/// `T` must be the plain structure that `class` fills.
unsafe fn query<T: Default>(job: &JobObject, class: JOBOBJECTINFOCLASS) -> T {
    let (mut answer, job) = (T::default(), job.as_handle().as_raw_handle());
    let (place, size) = ((&raw mut answer).cast(), size_of::<T>() as u32);
    // SAFETY: the place has the size that is stated, and any bytes are a valid `T`.
    unsafe { QueryInformationJobObject(job, class, place, size, null_mut()) };
    answer
}
