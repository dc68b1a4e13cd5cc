//! Watching one's own owner, for a program that has no supervisor.

use std::io;
use std::os::windows::io::{AsHandle, BorrowedHandle};
use std::sync::Arc;
use std::time::Duration;

use super::connection::Bell;
use super::owner::Owner;
use super::streams::hang_up::HangUpWatch;
use super::sys::event::{self, EventObject, Wake, Watch};
use super::sys::inherited;
use super::sys::stream::{self, Kind};
use crate::model::identity::Pid;
use crate::platform::contract::owner::{WatchOwner as _, Who};
use crate::platform::contract::sidecar as contract;

#[derive(Debug)]
pub(crate) struct SidecarWatch {
    owner: Owner,
    /// Set once the owner is gone. It is needed beside the owner's own handle when stdin is watched
    /// too, or when there is no such handle.
    gone: Arc<EventObject>,
    stdin: Option<(HangUpWatch, Option<Watch>)>,
}

impl contract::SidecarWatch for SidecarWatch {
    fn new(who: Who) -> io::Result<SidecarWatch> {
        let (owner, gone) = (Owner::find(who)?, Arc::new(EventObject::new()?));
        if owner.is_gone() {
            gone.set();
        }
        Ok(SidecarWatch { owner, gone, stdin: None })
    }

    fn add_stdin(&mut self) -> io::Result<()> {
        let stdin = inherited::standard(0)?.filter(|it| stream::kind(it.as_handle()) == Kind::Pipe);
        let Some(stdin) = stdin.filter(|_| self.stdin.is_none()) else { return Ok(()) };
        let gone = self.gone.clone();
        let wake = Wake::new(move || gone.set());
        let owner =
            self.owner.handles().next().map(|owner| Watch::new(owner, &wake)).transpose()?;
        self.stdin = Some((HangUpWatch::new(stdin, &wake)?, owner));
        Ok(())
    }

    fn owner(&self) -> Option<Pid> {
        self.owner.pid()
    }

    fn is_gone(&self) -> bool {
        self.owner.is_gone() || self.stdin.as_ref().is_some_and(|(stdin, _)| stdin.has_hung_up())
    }

    fn wait(&self, bell: Option<&Bell>, limit: Option<Duration>) -> io::Result<()> {
        let handles: Vec<_> =
            bell.map(Bell::as_handle).into_iter().chain([self.as_handle()]).collect();
        event::wait_any(&handles, limit).map(drop)
    }
}

/// Signalled once the owner is gone.
impl AsHandle for SidecarWatch {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        let owner = self.owner.handles().next().filter(|_| self.stdin.is_none());
        owner.unwrap_or(self.gone.as_handle())
    }
}
