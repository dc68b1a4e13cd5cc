//! Where a child's standard streams lead.

use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::sync::Arc;

use crate::platform::unix::sys::fd::{self, STDIN};

/// Where one standard stream of a child leads. It converts from a [`File`](std::fs::File), a
/// socket, another child's stream, and anything else that converts into an [`OwnedFd`]. To send
/// a child's stdout to this process's stderr, pass `io::stderr().as_fd().try_clone_to_owned()?`.
///
/// ```standalone_crate
/// # orphanless::init_before_main!();
/// # fn main() -> std::io::Result<()> {
/// use orphanless::{Command, Stdio};
///
/// let mut echo = Command::new("echo").arg("hello").stdout(Stdio::piped()).spawn()?;
/// let words = echo.stdout.take().expect("stdout is piped");
/// let output = Command::new("tr").args(["a-z", "A-Z"]).stdin(words).output()?;
/// assert_eq!(output.stdout, b"HELLO\n");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Stdio(Source);

#[derive(Clone, Debug)]
enum Source {
    Inherit,
    Null,
    Piped,
    Descriptor(Arc<OwnedFd>),
}

/// One stream, opened.
#[derive(Debug, Default)]
pub(super) struct Ends {
    pub theirs: Option<OwnedFd>,
    pub ours: Option<OwnedFd>,
}

impl Stdio {
    /// This process's own stream.
    pub fn inherit() -> Stdio {
        Stdio(Source::Inherit)
    }

    /// `/dev/null`.
    pub fn null() -> Stdio {
        Stdio(Source::Null)
    }

    /// A new pipe, whose other end is in the [`Child`](crate::Child).
    pub fn piped() -> Stdio {
        Stdio(Source::Piped)
    }

    pub(super) fn is_piped(&self) -> bool {
        matches!(self.0, Source::Piped)
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.0, Source::Null)
    }

    /// `theirs` is never one of the standard three, so that it can be moved to any of them.
    pub(super) fn open(&self, number: RawFd) -> io::Result<Ends> {
        let (theirs, ours) = match &self.0 {
            Source::Inherit => return Ok(Ends::default()),
            Source::Null => (fd::open_null()?, None),
            Source::Descriptor(shared) => (shared.as_fd().try_clone_to_owned()?, None),
            Source::Piped => {
                let (read, write) = fd::pipe()?;
                if number == STDIN { (read, Some(write)) } else { (write, Some(read)) }
            }
        };
        Ok(Ends { theirs: Some(theirs), ours })
    }
}

impl<T: Into<OwnedFd>> From<T> for Stdio {
    fn from(descriptor: T) -> Stdio {
        Stdio(Source::Descriptor(Arc::new(descriptor.into())))
    }
}
