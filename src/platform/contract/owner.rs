//! Watching the owner: who it is, and whether it is still there.

use std::io;

use crate::model::identity::{Identity, Pid};
use crate::model::stop::Fate;
use crate::platform::Poller;

/// Which process is the owner.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Who {
    Named(u32),
    Parent,
    /// The library's host, which has started this process and said that this is its pid.
    Host(Pid),
    /// The first ancestor that is no [launcher](crate::model::launcher). With `in_background` this
    /// process is about to return while the run goes on, and the launchers are not watched.
    BehindLaunchers {
        in_background: bool,
    },
}

/// The process whose end stops a tree, and the launchers in between, whose end does too.
///
/// The watch is on the processes themselves, so a reused pid does not mislead it. If the owner has
/// died before it was looked for, that is no error: it counts as gone from the start.
pub(crate) trait WatchOwner: Sized {
    fn find(who: Who) -> io::Result<Self>;

    /// The owner's pid, never a launcher's. `None` if there is no owner to watch.
    fn pid(&self) -> Option<Pid>;

    /// Whether the owner or a launcher has ended. It does not block.
    fn is_gone(&self) -> bool;

    /// Whether the owner is alive or exiting. It is asked when one of the owner's pipes has closed,
    /// because a dying process closes its pipes before the system announces its exit.
    fn fate(&self) -> Fate;
}

/// Any number of processes, each watched by itself: the owners of a shared run. An exit makes
/// [`Source::Owner`](crate::platform::poller::Source::Owner) due.
pub(crate) trait ExitWatches: Default {
    /// Starts to watch `process`, and returns whether it still runs. Adding it again adds no second
    /// watch.
    fn add(&mut self, process: Identity, poller: &Poller) -> io::Result<bool>;

    /// The watched processes that have ended. It does not block.
    fn ended(&self) -> Vec<Identity>;

    fn retain(&mut self, is_needed: impl Fn(&Identity) -> bool);
}
