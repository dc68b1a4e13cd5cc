//! The plain data that each system spells in its own way: signals, exit statuses, error numbers,
//! and text that need not be Unicode. Each file here has the same items.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// The exit code of our own failure, as `env` and `timeout` have it.
pub(crate) const FAILURE: u32 = 125;
