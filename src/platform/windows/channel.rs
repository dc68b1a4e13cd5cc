//! The supervisor's own streams: pipes that it has made, and streams that it has been given.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::windows::io::{AsHandle, BorrowedHandle, OwnedHandle};
use std::path::Path;
use std::time::Duration;

use super::names::object_name;
use super::processes::Processes;
use super::sys::event::Wake;
use super::sys::pipe::{CAPACITY, Pipe};
use super::sys::stream::{self, Kind};
use super::sys::{console, event, inherited, listener};
use super::writer::Writer;
use crate::model::plan::Plan;
use crate::platform::contract::channel::{self as contract, Interest};
use crate::platform::contract::processes::Processes as _;
use crate::platform::poller::Poller;
use crate::platform::poller::Source;

#[derive(Debug)]
pub(crate) struct Channel {
    way: Way,
    /// What it wakes the loop for.
    source: Option<Source>,
}

#[derive(Debug)]
enum Way {
    Pipe(Pipe),
    /// Written at once, so that a line is there when the call returns.
    File(File),
    /// Anything else, which is only written.
    Stream {
        writer: Writer,
        handle: OwnedHandle,
        kind: Kind,
    },
}

impl From<Pipe> for Channel {
    fn from(pipe: Pipe) -> Channel {
        Channel { way: Way::Pipe(pipe), source: None }
    }
}

impl Channel {
    /// Signalled when there may be something to read, if it can be read at all.
    pub(super) fn readable(&self) -> Option<BorrowedHandle<'_>> {
        if let Way::Pipe(pipe) = &self.way { Some(pipe.readable()) } else { None }
    }

    pub(super) fn for_writing(handle: OwnedHandle) -> io::Result<Channel> {
        let way = match stream::kind(handle.as_handle()) {
            Kind::File => Way::File(handle.into()),
            kind => Way::Stream { writer: Writer::new(handle.try_clone()?), handle, kind },
        };
        Ok(Channel { way, source: None })
    }
}

impl AsHandle for Channel {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        match &self.way {
            Way::Pipe(pipe) => pipe.as_handle(),
            Way::File(file) => file.as_handle(),
            Way::Stream { handle, .. } => handle.as_handle(),
        }
    }
}

impl contract::Channel for Channel {
    fn new(handle: OwnedHandle) -> io::Result<Channel> {
        Pipe::new(handle).map(Channel::from)
    }

    fn control(handle: OwnedHandle) -> io::Result<Channel> {
        let given = handle.as_handle();
        match stream::kind(given) == Kind::Pipe && stream::is_overlapped(given)? {
            true => Channel::new(handle),
            false => Err(io::Error::other("expected a pipe that was opened for overlapped use")),
        }
    }

    fn report(plan: &Plan) -> io::Result<Option<Channel>> {
        let handle = match (&plan.report, plan.report_fd) {
            (Some(path), _) => File::create(path.to_path())?.into(),
            (None, Some(value)) => inherited::take(value)?,
            (None, None) => return Ok(None),
        };
        Channel::for_writing(handle).map(Some)
    }

    fn stderr() -> io::Result<Channel> {
        Channel::for_writing(inherited::standard(2)?.ok_or(io::ErrorKind::NotFound)?)
    }

    fn write_to_stderr(line: &[u8]) {
        let _nowhere_else_to_say_it = io::stderr().write_all(line);
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.way {
            Way::Pipe(pipe) => pipe.read(buffer),
            Way::File(_) | Way::Stream { .. } => Err(io::ErrorKind::WouldBlock.into()),
        }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.way {
            Way::Pipe(pipe) => pipe.write(bytes),
            Way::File(file) => file.write(bytes),
            Way::Stream { writer, .. } => match writer.failure() {
                Some(failure) => Err(failure),
                None if writer.is_down_to(CAPACITY) => {
                    writer.push(bytes);
                    Ok(bytes.len())
                }
                None => Err(io::ErrorKind::WouldBlock.into()),
            },
        }
    }

    /// On Windows a wake only ever follows a call that would have blocked, so there is no need to
    /// tell reading from writing.
    fn wake_for(&mut self, interest: Interest, source: Source, poller: &Poller) -> io::Result<()> {
        if interest == Interest::Nothing || self.source.replace(source) == Some(source) {
            return Ok(());
        }
        match &mut self.way {
            Way::Pipe(pipe) => pipe.wake_with(&Wake::new(poller.waker(source)))?,
            Way::Stream { writer, .. } => writer.wake_with(&Wake::new(poller.waker(source))),
            Way::File(_) => {}
        }
        Ok(())
    }

    fn wait(&self, interest: Interest, limit: Option<Duration>) -> io::Result<()> {
        match (&self.way, interest) {
            (Way::Pipe(pipe), Interest::Read) => drop(event::wait_any(&[pipe.readable()], limit)?),
            (Way::Pipe(pipe), Interest::Both) => {
                event::wait_any(&[pipe.readable(), pipe.writable()], limit)?;
            }
            (Way::Pipe(pipe), _) => drop(event::wait_any(&[pipe.writable()], limit)?),
            (Way::Stream { writer, .. }, _) => writer.wait(limit),
            (Way::File(_), _) => {}
        }
        Ok(())
    }

    fn has_undelivered(&self) -> bool {
        match &self.way {
            Way::Pipe(pipe) => !event::is_signalled(pipe.writable()),
            Way::Stream { writer, .. } => writer.failure().is_none() && writer.unwritten() > 0,
            Way::File(_) => false,
        }
    }

    fn is_awaited(&self) -> bool {
        matches!(self.way, Way::Pipe(_) | Way::Stream { kind: Kind::Pipe, .. })
    }

    fn is_terminal(&self) -> bool {
        matches!(self.way, Way::Stream { kind: Kind::Console, .. })
    }

    fn end_line(&mut self) {
        if self.is_terminal() && console::is_mid_line(self.as_handle()) {
            let _the_next_write_meets_it_too = self.write(b"\n");
        }
    }

    fn position(&self) -> Option<u64> {
        let Way::File(file) = &self.way else { return None };
        Seek::stream_position(&mut &*file).ok()
    }
}

/// Listens under two names: the run's, and one made from the supervisor's identity, by which an
/// outer run finds it.
#[derive(Debug)]
pub(crate) struct Listener([listener::Listener; 2]);

impl contract::Listener for Listener {
    fn listen(_: &Path, name: &str, poller: &Poller) -> io::Result<Listener> {
        let wake = Wake::new(poller.waker(Source::Peers));
        let bind = |name: &str| listener::Listener::bind(name, Some(&wake));
        Ok(Listener([bind(name)?, bind(&object_name(Processes::own()))?]))
    }

    /// The peer's user needs no check, since only this user can open the pipes.
    fn accept(&mut self) -> io::Result<Option<Channel>> {
        let accepted = self.0.iter_mut().find_map(|listener| listener.accept().transpose());
        let pipe = accepted.ok_or(io::ErrorKind::WouldBlock)??;
        Ok(Some(Channel { way: Way::Pipe(pipe), source: Some(Source::Peers) }))
    }
}
