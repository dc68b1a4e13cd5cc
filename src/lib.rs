//! Makes sure that a child process, and all that it started, ends when its owner does: however
//! the owner ends, and however the child's descendants detach themselves.
//!
//! ```standalone_crate
//! use orphanless::{Command, Lifetime, Stdio, Verdict};
//!
//! fn main() -> Result<(), orphanless::Error> {
//!     orphanless::init(); // this executable can now be its own supervisor
//!     let mut server = Command::new("cat")
//!         .lifetime(Lifetime::Session)
//!         .stdin(Stdio::piped())
//!         .stdout(Stdio::piped())
//!         .spawn()?;
//!     // Talk over server.stdin and server.stdout. Should this process be killed now, the
//!     // server gets the same close as it does below.
//!     let report = server.close()?;
//!     assert_eq!(report.root, Verdict::Exited);
//!     Ok(())
//! }
//! ```
//!
//! | to | use |
//! |---|---|
//! | start a child | [`init`] or [`init_before_main!`], then [`Command`] |
//! | wait for it, or stop it | [`Child`], and from other threads [`Closer`] |
//! | learn what became of it | [`Report`] |
//! | find, stop and reclaim runs of other programs | [`Registry`] |
//! | end a program that is itself the helper | [`OwnerWatch`] |
//!
//! The *owner* starts a *provider*. The provider's own process is the *root*, and with all that
//! it ever started it is the *tree*. A stop climbs the *ladder*: end of input, SIGTERM, SIGKILL.
//!
//! The calling program is left as it was: no thread, signal handler or logger is installed, and
//! no child of its own is reaped. With `default-features = false` the crate leaves out the
//! command line and its dependencies.

// The fuzz targets use the checks of the unit tests, and leave their other helpers unused.
#![cfg_attr(fuzzing, allow(unused))]

// Elsewhere nothing else is compiled, so that this error is not buried under hundreds. A macro
// around the modules would say so more briefly, and hide them from tools such as `cargo mutants`.
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("orphanless supports Linux and macOS only");

#[cfg(any(target_os = "linux", target_os = "macos"))]
mod decide;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod diagnosis;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod host;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod model;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod operate;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod owner;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod registry;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod relay;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod sidecar;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod supervisor;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod sys;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod tree;

#[cfg(fuzzing)]
pub mod fuzz;
#[cfg(any(test, fuzzing))]
mod garble;

#[cfg(any(target_os = "linux", target_os = "macos"))]
pub use {
    diagnosis::{Diagnosis, Mechanism},
    host::Output,
    host::child::Child,
    host::closer::Closer,
    host::command::Command,
    host::init::{__before_main, init},
    host::stdio::Stdio,
    model::error::Error,
    model::policy::{Close, Lifetime, StdioMode},
    model::report::{Cause, Leftovers, Ready, Report, Spared, Step, Survivor, Verdict},
    model::signal::Signal,
    operate::Registry,
    operate::publish::{Published, publish_port},
    operate::reclaim::Orphan,
    operate::run::{Run, RunState},
    registry::sweep::Swept,
    sidecar::exit::BoundedExit,
    sidecar::watch::OwnerWatch,
};
