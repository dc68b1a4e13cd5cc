//! Makes the host's own executable able to be its supervisor.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use super::bridge;
use crate::model::error::Error;
use crate::platform::Host;
use crate::platform::contract::host::Host as _;
use crate::supervisor::{self, hosted};

static INITIALIZED: AtomicBool = AtomicBool::new(false);

/// Lets this executable be its own supervisor. Call it first in `main`.
///
/// [`Command::spawn`](crate::Command::spawn) starts the executable again, and in that copy this
/// call becomes the supervisor and never returns. So whatever `main` does before it is done once
/// more for each child. In the program itself it only sets a flag. Where `main` has started
/// threads by then, as `#[tokio::main]` has, the copy starts over without them.
///
/// A call from any thread but the main one does nothing. Where there is no `main` of your own, as
/// in a test, use [`init_before_main!`](crate::init_before_main).
///
/// ```standalone_crate
/// fn main() -> Result<(), orphanless::Error> {
///     orphanless::init();
///     let report = orphanless::Command::new("true").status()?;
///     assert!(report.success());
///     Ok(())
/// }
/// ```
pub fn init() {
    // A call from another thread, such as a test's, does not prove that a new copy of this
    // executable would get here before it does anything else.
    if Host::is_main_thread() {
        supervisor::supervise_if_summoned();
        bridge::serve_if_asked();
        hosted::serve_if_asked();
        INITIALIZED.store(true, Ordering::Relaxed);
    }
}

/// What `init_before_main!` calls.
#[doc(hidden)]
pub fn __before_main() {
    if Host::is_in_executable() {
        Host::before_main(init);
    }
}

/// The path that starts this executable as a supervisor.
pub(super) fn own_supervisor() -> Result<PathBuf, Error> {
    if !INITIALIZED.load(Ordering::Relaxed) || !Host::is_in_executable() {
        return Err(Error::NotInitialized);
    }
    Host::own_executable().map_err(Error::while_trying("use this executable as the supervisor"))
}
