//! Watching one's own owner, for a program that has no supervisor.

use std::fmt::Debug;
use std::io;
use std::time::Duration;

use super::owner::Who;
use crate::model::identity::Pid;
use crate::platform::Bell;

/// What is behind the public [`OwnerWatch`](crate::OwnerWatch). Any thread may ask it.
pub(crate) trait SidecarWatch: Debug + Send + Sync + Sized {
    fn new(who: Who) -> io::Result<Self>;

    /// From now on the owner also counts as gone when the other end of stdin closes, if stdin is a
    /// pipe or socket. Stdin is never read.
    fn add_stdin(&mut self) -> io::Result<()>;

    /// The process that is watched, if there is one.
    fn owner(&self) -> Option<Pid>;

    fn is_gone(&self) -> bool;

    /// Waits until the owner may be gone, or `bell` has rung, or `limit` has passed.
    fn wait(&self, bell: Option<&Bell>, limit: Option<Duration>) -> io::Result<()>;
}
