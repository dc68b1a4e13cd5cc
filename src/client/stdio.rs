//! Where a child's standard streams lead.

use std::sync::Arc;

use crate::platform::Handle;
use crate::platform::contract::host::Stream;

/// Where one standard stream of a child leads. It converts from a [`File`](std::fs::File), a
/// socket, another child's stream, and anything else that converts into an `OwnedFd` (on
/// Windows, an `OwnedHandle`). To send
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
pub struct Stdio(pub(super) Stream);

impl Stdio {
    /// This process's own stream.
    pub fn inherit() -> Stdio {
        Stdio(Stream::Inherit)
    }

    /// Nothing to read, and what is written is discarded.
    pub fn null() -> Stdio {
        Stdio(Stream::Null)
    }

    /// A new pipe, whose other end is in the [`Child`](crate::Child).
    pub fn piped() -> Stdio {
        Stdio(Stream::Piped)
    }
}

impl<T: Into<Handle>> From<T> for Stdio {
    fn from(handle: T) -> Stdio {
        Stdio(Stream::To(Arc::new(handle.into())))
    }
}
