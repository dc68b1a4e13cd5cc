//! Watching one's own owner.

use std::time::{Duration, Instant};

use crate::model::error::Error;
use crate::platform::SidecarWatch;
use crate::platform::contract::owner::Who;
use crate::platform::contract::sidecar::SidecarWatch as _;

/// Tells a program that its owner has gone, with no supervisor and no thread.
///
/// On Unix it is `AsFd`: the descriptor is readable when it is worth asking
/// [`is_gone`](OwnerWatch::is_gone), and stays so once the answer is yes. Or hand the watch to
/// [`exit_when_gone`](OwnerWatch::exit_when_gone) and forget it.
///
/// It ends nothing but this process. What the program starts in turn is best started with
/// [`Command`](crate::Command).
///
/// ```no_run
/// # fn main() -> Result<(), orphanless::Error> {
/// let watch = orphanless::OwnerWatch::parent()?.with_stdin()?;
/// while !watch.wait_timeout(std::time::Duration::from_secs(1))? {
///     // Do a second's work.
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct OwnerWatch(pub(in crate::client) SidecarWatch);

impl OwnerWatch {
    /// Watches the parent process. It is gone from the start where there is evidence that the
    /// real parent has died and another process has adopted this one.
    pub fn parent() -> Result<OwnerWatch, Error> {
        OwnerWatch::new(Who::Parent)
    }

    /// Watches the process that has this id now. If there is none, it is gone from the start.
    pub fn pid(pid: u32) -> Result<OwnerWatch, Error> {
        if pid == 0 || pid > i32::MAX as u32 {
            return Err(Error::InvalidOption {
                option: "pid",
                problem: "expected a process id, such as 4242".into(),
            });
        }
        OwnerWatch::new(Who::Named(pid))
    }

    fn new(who: Who) -> Result<OwnerWatch, Error> {
        SidecarWatch::new(who).map(OwnerWatch).map_err(Error::while_trying("watch the owner"))
    }

    /// The owner also counts as gone once its end of stdin has closed, which catches one that
    /// died before this program started. Stdin is never read. Where it is no pipe or socket,
    /// nothing changes.
    pub fn with_stdin(mut self) -> Result<OwnerWatch, Error> {
        self.0.add_stdin().map_err(Error::while_trying("watch stdin"))?;
        Ok(self)
    }

    /// The process that is watched. `None` if it was gone from the start, or is out of sight.
    pub fn owner_pid(&self) -> Option<u32> {
        self.0.owner().map(|pid| pid as u32)
    }

    /// Whether the owner is gone. It does not block.
    pub fn is_gone(&self) -> bool {
        self.0.is_gone()
    }

    /// Blocks until the owner is gone.
    pub fn wait(&self) -> Result<(), Error> {
        self.wait_timeout(Duration::MAX).map(drop)
    }

    /// Blocks until the owner is gone, for at most `limit`, and returns whether it is.
    pub fn wait_timeout(&self, limit: Duration) -> Result<bool, Error> {
        let began = Instant::now();
        while !self.is_gone() {
            let Some(left) = limit.checked_sub(began.elapsed()).filter(|left| !left.is_zero())
            else {
                return Ok(false);
            };
            self.0.wait(None, Some(left)).map_err(Error::while_trying("wait for the owner"))?;
        }
        Ok(true)
    }
}
