//! Text as Windows takes and gives it.

use std::cmp::Ordering;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};

use windows_sys::Win32::Foundation::{ERROR_INVALID_NAME, TRUE};
use windows_sys::Win32::Globalization::{CSTR_EQUAL, CompareStringOrdinal};

/// The longest path or command line, with its final NUL.
pub(crate) const LONGEST: usize = 32_768;

/// In UTF-16, with a final NUL. One in the middle would cut the text short, and is refused.
pub(super) fn wide(text: impl AsRef<OsStr>) -> io::Result<Vec<u16>> {
    let mut units: Vec<u16> = text.as_ref().encode_wide().collect();
    if units.contains(&0) {
        return Err(super::error(ERROR_INVALID_NAME));
    }
    units.push(0);
    Ok(units)
}

/// Up to the first NUL.
pub(super) fn from_buffer(units: &[u16]) -> OsString {
    OsString::from_wide(units.split(|&unit| unit == 0).next().unwrap_or_default())
}

/// # Safety
/// `text` must point to UTF-16 that ends with a NUL.
pub(super) unsafe fn from_pointer(text: *const u16) -> OsString {
    // SAFETY: no unit behind the NUL is read.
    let units = (0..).map(|at| unsafe { *text.add(at) }).take_while(|&unit| unit != 0);
    OsString::from_wide(&units.collect::<Vec<u16>>())
}

/// The order of the names of variables and files, in which letter case does not count.
pub(crate) fn compare_names(one: &OsStr, other: &OsStr) -> Ordering {
    let [one, other] =
        [one, other].map(|name| name.encode_wide().take(LONGEST).chain([0]).collect::<Vec<u16>>());
    let units = |name: &[u16]| name.len() as i32 - 1;
    // SAFETY: each length is within its buffer.
    let order = unsafe {
        CompareStringOrdinal(one.as_ptr(), units(&one), other.as_ptr(), units(&other), TRUE)
    };
    order.cmp(&CSTR_EQUAL)
}
