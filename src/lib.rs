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

// Elsewhere nothing else is compiled, so that the one error is not buried under hundreds.
cfg_if::cfg_if! {
    if #[cfg(not(any(target_os = "linux", target_os = "macos")))] {
        compile_error!("orphanless supports Linux and macOS only");
    } else {
        mod decide;
        mod diagnosis;
        #[cfg(fuzzing)]
        pub mod fuzz;
        #[cfg(any(test, fuzzing))]
        mod garble;
        mod host;
        mod model;
        mod operate;
        mod owner;
        mod registry;
        mod relay;
        mod sidecar;
        mod supervisor;
        mod sys;
        mod tree;

        pub use diagnosis::{Diagnosis, Mechanism};
        pub use host::Output;
        pub use host::child::Child;
        pub use host::closer::Closer;
        pub use host::command::Command;
        pub use host::init::{__before_main, init};
        pub use host::stdio::Stdio;
        pub use model::error::Error;
        pub use model::policy::{Close, Lifetime, StdioMode};
        pub use model::report::{Cause, Leftovers, Ready, Report, Spared, Step, Survivor, Verdict};
        pub use model::signal::Signal;
        pub use operate::Registry;
        pub use operate::publish::{Published, publish_port};
        pub use operate::reclaim::Orphan;
        pub use operate::run::{Run, RunState};
        pub use registry::sweep::Swept;
        pub use sidecar::exit::BoundedExit;
        pub use sidecar::watch::OwnerWatch;
    }
}
