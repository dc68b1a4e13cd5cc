//! Signals by number and by name.

use std::fmt;

use super::native;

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
    pub const HUP: Signal = Signal(native::SIGHUP);
    /// `SIGINT`
    pub const INT: Signal = Signal(native::SIGINT);
    /// `SIGQUIT`
    pub const QUIT: Signal = Signal(native::SIGQUIT);
    /// `SIGKILL`
    pub const KILL: Signal = Signal(native::SIGKILL);
    /// `SIGUSR1`
    pub const USR1: Signal = Signal(native::SIGUSR1);
    /// `SIGUSR2`
    pub const USR2: Signal = Signal(native::SIGUSR2);
    /// `SIGTERM`
    pub const TERM: Signal = Signal(native::SIGTERM);
    /// `SIGCONT`
    pub const CONT: Signal = Signal(native::SIGCONT);
    /// `SIGSTOP`
    pub const STOP: Signal = Signal(native::SIGSTOP);
    /// `SIGWINCH`
    pub const WINCH: Signal = Signal(native::SIGWINCH);

    /// The signal's number on this system.
    pub const fn number(self) -> i32 {
        self.0
    }

    /// The inverse of `to_string`.
    pub(crate) fn from_name(name: &str) -> Option<Signal> {
        native::signal_number(name).or_else(|| name.strip_prefix("SIG")?.parse().ok()).map(Signal)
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
        match native::signal_name(self.0) {
            Some(name) => f.pad(name),
            None => write!(f, "SIG{}", self.0),
        }
    }
}
