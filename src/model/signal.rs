//! Signals by number and by name.

use std::str::FromStr;
use std::{fmt, io};

use super::native;

/// A signal, for [`Child::signal`](crate::Child::signal) and
/// [`Command::stop_signal`](crate::Command::stop_signal).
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

/// Takes `QUIT`, `SIGQUIT` or `3`, in either letter case.
///
/// ```
/// assert_eq!("quit".parse::<orphanless::Signal>()?, orphanless::Signal::QUIT);
/// # Ok::<(), std::io::Error>(())
/// ```
impl FromStr for Signal {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Signal> {
        let name = text.to_ascii_uppercase();
        let expected = "expected a signal, such as QUIT, SIGQUIT or 3";
        Signal::from_name(&format!("SIG{}", name.strip_prefix("SIG").unwrap_or(&name)))
            .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, expected))
    }
}

/// A signal as JSON has it: by name, since systems differ in their numbers.
pub(crate) mod by_name {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    use super::Signal;

    pub fn serialize<S: Serializer>(signal: &Option<Signal>, to: S) -> Result<S::Ok, S::Error> {
        signal.map(|signal| signal.to_string()).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Signal>, D::Error> {
        let name = Option::<String>::deserialize(from)?;
        name.map(|name| name.parse().map_err(de::Error::custom)).transpose()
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

#[cfg(any(test, fuzzing))]
pub(crate) mod tests;
