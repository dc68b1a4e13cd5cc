//! An exit that a hanging clean-up cannot hold up.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use super::watch::OwnerWatch;
use crate::model::error::Error;
use crate::model::native;
use crate::platform::contract::connection::Bell as _;
use crate::platform::contract::host::Host as _;
use crate::platform::contract::sidecar::SidecarWatch as _;
use crate::platform::{Bell, Host};
use crate::supervisor::polling::LOOK_EVERY;

/// The exit that [`OwnerWatch::exit_when_gone`] has prepared. Dropping this does not call it off.
#[derive(Clone, Debug)]
pub struct BoundedExit {
    bell: Arc<Bell>,
}

impl BoundedExit {
    /// Starts the clean-up and its time limit now, as if the owner had gone, and returns at once.
    /// Only the first call counts. It is safe to call in a signal handler.
    pub fn arm(&self) {
        self.bell.ring();
    }
}

impl OwnerWatch {
    /// Once the owner is gone, runs `clean_up` in the background and then exits the process with
    /// status 0. If that panics, or has not returned after `limit`, the status is 1.
    ///
    /// It starts two threads, which sleep until then.
    ///
    /// ```no_run
    /// # fn main() -> Result<(), orphanless::Error> {
    /// use std::time::Duration;
    ///
    /// let watch = orphanless::OwnerWatch::parent()?.with_stdin()?;
    /// let exit = watch.exit_when_gone(Duration::from_secs(2), || {
    ///     let _ = std::fs::remove_file("server.sock");
    /// })?;
    /// // On SIGTERM, the program's own handling calls:
    /// exit.arm();
    /// # Ok(()) }
    /// ```
    pub fn exit_when_gone(
        self,
        limit: Duration,
        clean_up: impl FnOnce() + Send + 'static,
    ) -> Result<BoundedExit, Error> {
        let start = || -> io::Result<BoundedExit> {
            let exit = BoundedExit { bell: Arc::new(Bell::new()?) };
            let (begin, begun) = mpsc::channel();
            // Started now: when it is needed, the system may have no thread to give.
            thread::Builder::new().name("orphanless-clean-up".into()).spawn(move || {
                if begun.recv().is_ok() {
                    std::process::exit(i32::from(
                        catch_unwind(AssertUnwindSafe(clean_up)).is_err(),
                    ));
                }
            })?;
            let bell = Arc::clone(&exit.bell);
            thread::Builder::new().name("orphanless-watch".into()).spawn(move || {
                self.wait_for_owner_or(&bell);
                let _only_the_limit_is_left = begin.send(());
                thread::sleep(limit);
                // The exit handlers are skipped, since they may need a lock that the clean-up has.
                Host::exit_after(|| native::exited_with(1))
            })?;
            Ok(exit)
        };
        start().map_err(Error::while_trying("prepare the exit"))
    }

    fn wait_for_owner_or(&self, bell: &Bell) {
        while !self.is_gone() && !bell.has_rung() {
            if self.0.wait(Some(bell), None).is_err() {
                thread::sleep(LOOK_EVERY);
            }
        }
    }
}
