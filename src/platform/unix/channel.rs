//! The supervisor's own streams, over descriptors of any kind.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::socket::{Shutdown, shutdown};

use super::sys::endpoint::{Endpoint, Wake};
use super::sys::fd::{self, Kind, STDERR, Want};
use super::sys::{os, process, uninterrupted};
use super::terminal;
use crate::model::plan::Plan;
use crate::platform::contract::channel::{self as contract, Interest};
use crate::platform::poller::Poller;
use crate::platform::poller::Source;

#[derive(Debug)]
pub(crate) struct Channel {
    endpoint: Endpoint,
    /// Whether it is a FIFO that nobody had opened yet, whose contents are lost when we exit.
    lacks_reader: bool,
}

impl From<Endpoint> for Channel {
    fn from(endpoint: Endpoint) -> Channel {
        Channel { endpoint, lacks_reader: false }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.endpoint.as_fd()
    }
}

impl contract::Channel for Channel {
    fn new(handle: OwnedFd) -> io::Result<Channel> {
        let kind = fd::target(handle.as_fd())?.kind;
        Ok(Endpoint::shared(handle, kind).into())
    }

    fn control(handle: OwnedFd) -> io::Result<Channel> {
        let channel = Channel::new(handle)?;
        match channel.endpoint.kind() {
            Kind::Socket => Ok(channel),
            _ => {
                Err(io::Error::other("expected a stream socket, such as one end of a socket pair"))
            }
        }
    }

    fn report(plan: &Plan) -> io::Result<Option<Channel>> {
        let path = match (&plan.report, plan.report_fd) {
            (Some(path), _) => path.to_path(),
            (None, Some(number)) if fd::is_writable(fd::duplicate(number)?.as_fd()) => {
                return Channel::new(fd::take_inherited(number)?).map(Some);
            }
            (None, Some(_)) => return Err(io::Error::from_raw_os_error(libc::EBADF)),
            (None, None) => return Ok(None),
        };
        let mut options = File::options();
        options.write(true).create(true).truncate(true);
        options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
        match options.open(&path) {
            // A FIFO with no reader yet. Opening it for reading too keeps the lines in it for a
            // reader that comes later.
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => {
                let fifo = Channel::new(options.read(true).open(&path)?.into())?;
                Ok(Some(Channel { lacks_reader: true, ..fifo }))
            }
            opened => Channel::new(opened?.into()).map(Some),
        }
    }

    fn stderr() -> io::Result<Channel> {
        Channel::new(fd::duplicate(STDERR)?)
    }

    fn write_to_stderr(line: &[u8]) {
        fd::write_if_ready(fd::standard(STDERR), line);
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.endpoint.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => Ok(0),
            result => result,
        }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.endpoint.write(bytes)
    }

    fn hang_up(&mut self) {
        let _nothing_more_to_try = shutdown(self.as_fd().as_raw_fd(), Shutdown::Write);
    }

    fn wake_for(&mut self, interest: Interest, source: Source, poller: &Poller) -> io::Result<()> {
        let wake = match interest {
            Interest::Read => Wake::Readable,
            Interest::Write => Wake::Writable,
            Interest::Both => Wake::Either,
            Interest::Nothing => {
                self.endpoint.deregister(poller.registry());
                return Ok(());
            }
        };
        self.endpoint.wake_on(poller.registry(), source.token(), wake)
    }

    fn wait(&self, interest: Interest, limit: Option<Duration>) -> io::Result<()> {
        let both = [Want::Read, Want::Write].map(|want| (self.endpoint.as_fd(), want));
        let wanted = match interest {
            Interest::Nothing => &[],
            Interest::Read => &both[..1],
            Interest::Write => &both[1..],
            Interest::Both => &both[..],
        };
        fd::wait(wanted, limit).map(drop)
    }

    fn has_undelivered(&self) -> bool {
        self.lacks_reader && fd::unread_bytes(self.endpoint.as_fd()).is_ok_and(|count| count > 0)
    }

    fn is_awaited(&self) -> bool {
        self.endpoint.kind().can_hang_up()
    }

    fn is_terminal(&self) -> bool {
        self.endpoint.kind() == Kind::Terminal
    }

    fn end_line(&mut self) {
        let fd = self.endpoint.as_fd();
        match self.endpoint.kind() {
            Kind::Terminal => terminal::end_line(fd),
            Kind::Other if last_byte_of(fd).is_ok_and(|last| last != b'\n') => {
                let _the_next_write_meets_it_too = self.endpoint.write(b"\n");
            }
            Kind::Other | Kind::Pipe | Kind::Socket => {}
        }
    }

    fn position(&self) -> Option<u64> {
        fd::position(self.endpoint.as_fd()).ok()
    }
}

/// Opens the file anew, because the descriptor itself is usually open only for writing.
fn last_byte_of(file: BorrowedFd) -> io::Result<u8> {
    let path = format!("/dev/fd/{}", file.as_raw_fd());
    let last =
        std::fs::metadata(&path)?.len().checked_sub(1).ok_or(io::ErrorKind::UnexpectedEof)?;
    let mut byte = [0];
    File::open(path)?.read_exact_at(&mut byte, last)?;
    Ok(byte[0])
}

#[derive(Debug)]
pub(crate) struct Listener {
    socket: UnixListener,
    state: PathBuf,
    name: String,
}

impl contract::Listener for Listener {
    fn listen(state: &Path, name: &str, poller: &Poller) -> io::Result<Listener> {
        let socket = os::listen(state, name)?;
        let listener = Listener { socket, state: state.into(), name: name.into() };
        listener.socket.set_nonblocking(true)?;
        poller.watch(listener.socket.as_fd(), Source::Peers)?;
        Ok(listener)
    }

    fn accept(&mut self) -> io::Result<Option<Channel>> {
        let (socket, _) = uninterrupted(|| self.socket.accept())?;
        let is_own_user = os::peer_user(&socket).is_ok_and(|user| user == process::own_user());
        Ok(is_own_user.then(|| Endpoint::shared(socket.into(), Kind::Socket).into()))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        os::stop_listening(&self.state, &self.name);
    }
}
