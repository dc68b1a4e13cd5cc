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
//! | stop and restart a provider within one run | [`Proxy`] |
//!
//! These pages use a few words of their own:
//!
//! | word | meaning |
//! |---|---|
//! | owner, or host | The process whose end stops the child: here, your program. |
//! | provider | The program that is started. |
//! | root | The provider's own process. |
//! | tree | The root and every process that it ever started. |
//! | supervisor, guard | The two processes that stand between owner and root, and stop the tree. |
//! | ladder | The steps of a stop, or *rungs*: the end of a session's input, SIGTERM, SIGKILL. |
//! | polite rung | The second step, which asks the root first, and then the rest from the top down. |
//! | grace | The time that the tree has after a rung, before the next one. |
//!
//! The calling program is left as it was: no thread, signal handler or logger is installed, and
//! no child of its own is reaped. With `default-features = false` the crate leaves out the
//! command line and its dependencies.

// The fuzz targets use the checks of the unit tests, and leave their other helpers unused.
#![cfg_attr(fuzzing, allow(unused))]

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
compile_error!("orphanless supports Linux, macOS and Windows only");

mod client;
mod core;
mod model;
mod platform;
mod protocol;
mod registry;
mod supervisor;

#[cfg(fuzzing)]
pub mod fuzz;
#[cfg(any(test, fuzzing))]
mod mutate;

pub use client::Output;
pub use client::child::Child;
pub use client::closer::Closer;
pub use client::command::Command;
pub use client::init::{__before_main, init};
pub use client::proxy::Proxy;
pub use client::registry::Registry;
pub use client::registry::log::{Log, LogChunk};
pub use client::registry::orphan_search::OrphanSearch;
pub use client::registry::port_holder::PortHolder;
pub use client::registry::publish::{Published, publish_port};
pub use client::registry::reclaim::Orphan;
pub use client::registry::run::{Run, RunState};
pub use client::sidecar::exit::BoundedExit;
pub use client::sidecar::watch::OwnerWatch;
pub use client::stdio::Stdio;
pub use client::ticket::Ticket;
#[cfg(unix)]
pub use client::unix::__starts_no_thread;
#[cfg(windows)]
pub use client::windows::__take_inherited;
pub use model::diagnosis::{Diagnosis, Mechanism};
pub use model::error::Error;
pub use model::policy::{Close, Lifetime, StdioMode, StopOrder};
pub use model::ready::ReadyPort;
pub use model::report::{
    Cause, Leftovers, Ready, Report, Spared, SpawnFailure, Step, Survivor, Verdict,
};
pub use model::signal::Signal;
pub use model::usage::Usage;
pub use registry::sweep::Swept;
