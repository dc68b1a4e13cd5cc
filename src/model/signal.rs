//! Signals by number and by name.

use std::fmt;

/// A signal, for [`Child::signal`](crate::Child::signal).
///
/// ```
/// assert_eq!(orphanless::Signal::HUP.to_string(), "SIGHUP");
/// assert_eq!(orphanless::Signal::from(9), orphanless::Signal::KILL);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Signal(i32);

impl Signal {
    /// `SIGHUP`
    pub const HUP: Signal = Signal(libc::SIGHUP);
    /// `SIGINT`
    pub const INT: Signal = Signal(libc::SIGINT);
    /// `SIGQUIT`
    pub const QUIT: Signal = Signal(libc::SIGQUIT);
    /// `SIGKILL`
    pub const KILL: Signal = Signal(libc::SIGKILL);
    /// `SIGUSR1`
    pub const USR1: Signal = Signal(libc::SIGUSR1);
    /// `SIGUSR2`
    pub const USR2: Signal = Signal(libc::SIGUSR2);
    /// `SIGTERM`
    pub const TERM: Signal = Signal(libc::SIGTERM);
    /// `SIGCONT`
    pub const CONT: Signal = Signal(libc::SIGCONT);
    /// `SIGSTOP`
    pub const STOP: Signal = Signal(libc::SIGSTOP);
    /// `SIGWINCH`
    pub const WINCH: Signal = Signal(libc::SIGWINCH);

    /// The signal's number on this system.
    pub const fn number(self) -> i32 {
        self.0
    }

    /// The inverse of `to_string`.
    pub(crate) fn from_name(name: &str) -> Option<Signal> {
        match name.parse::<nix::sys::signal::Signal>() {
            Ok(known) => Some(Signal(known as i32)),
            Err(_) => name.strip_prefix("SIG")?.parse().ok().map(Signal),
        }
    }
}

impl From<i32> for Signal {
    fn from(number: i32) -> Signal {
        Signal(number)
    }
}

/// `SIGTERM`; a signal with no name of its own, such as a real-time one, is `SIG34`.
impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match nix::sys::signal::Signal::try_from(self.0) {
            Ok(known) => f.pad(known.as_str()),
            Err(_) => write!(f, "SIG{}", self.0),
        }
    }
}
