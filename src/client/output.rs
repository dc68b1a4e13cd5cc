//! Collects both outputs of a child on one thread.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use super::child::Child;
use crate::model::error::Error;
use crate::model::report::Report;
use crate::platform::unix::sys::endpoint::Endpoint;
use crate::platform::unix::sys::fd::{self, Want};

/// What [`Command::output`](crate::Command::output) gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// All that the tree wrote to stdout.
    pub stdout: Vec<u8>,
    /// All that the tree wrote to stderr.
    pub stderr: Vec<u8>,
    /// How the run ended.
    pub report: Report,
}

const PIECE: usize = 64 << 10;
/// A flood on one stream must not keep the other, or the news of the end, unread.
const READS_A_TURN: usize = 32;

struct Collector {
    pipe: Option<Endpoint>,
    bytes: Vec<u8>,
}

impl Collector {
    fn new(pipe: Option<impl Into<OwnedFd>>) -> io::Result<Collector> {
        let pipe = pipe.map(|pipe| Endpoint::own_pipe(pipe.into())).transpose()?;
        Ok(Collector { pipe, bytes: Vec::new() })
    }

    /// Reads a bounded amount, more than the largest pipe holds.
    fn read(&mut self, piece: &mut [u8]) -> io::Result<()> {
        for _ in 0..READS_A_TURN {
            match self.pipe.as_mut().map(|pipe| pipe.read(piece)) {
                Some(Ok(0)) => self.pipe = None,
                Some(Ok(count)) => self.bytes.extend_from_slice(&piece[..count]),
                Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Some(Err(_)) | None => break,
            }
        }
        Ok(())
    }
}

/// It is the run's end that is waited for, and not the pipes': a spared daemon may hold those.
pub(super) fn collect(mut child: Child) -> Result<Output, Error> {
    let reading = || Error::while_trying("read the child's output");
    child.stdin = None;
    let stdout = Collector::new(child.stdout.take()).map_err(reading())?;
    let mut outputs = [stdout, Collector::new(child.stderr.take()).map_err(reading())?];
    let mut piece = vec![0; PIECE];
    loop {
        let report = child.try_wait()?;
        outputs.iter_mut().try_for_each(|output| output.read(&mut piece)).map_err(reading())?;
        if let Some(report) = report {
            let [stdout, stderr] = outputs.map(|output| output.bytes);
            return Ok(Output { stdout, stderr, report });
        }
        let pipes = outputs.iter().filter_map(|output| output.pipe.as_ref()).map(AsFd::as_fd);
        let watched: Vec<_> = pipes.chain([child.as_fd()]).map(|fd| (fd, Want::Read)).collect();
        fd::wait(&watched, None).map_err(reading())?;
    }
}
