//! What was observed of a run.

use std::fmt;
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};

use super::identity::{Identity, Pid};
use super::native;
use super::signal::Signal;
use super::usage::Usage;

/// Declares an enum whose variants have one spelling, for JSON and for people alike. A later version
/// may send a word that is not among them, which is then read as the variant after `else`.
macro_rules! worded {
    (
        $(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }
        $(else $other:ident)?
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)*
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<$name, D::Error> {
                let word = String::deserialize(from)?;
                let known = match &*word { $($word => Some($name::$variant),)* _ => None };
                known$(.or(Some($name::$other)))?
                    .ok_or_else(|| serde::de::Error::unknown_variant(&word, &[$($word),*]))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $($name::$variant => $word,)* })
            }
        }
    };
}

worded! {
    /// Why a run ended: the first reason that applied.
    Cause {
        /// The root exited by itself.
        ProviderExited = "provider-exited",
        /// The owner died.
        OwnerGone = "owner-gone",
        /// The owner of a session closed its stdin.
        StdinEnd = "stdin-end",
        /// The run was closed, through the library or by `orphanless stop`.
        Close = "close",
        /// The supervisor got SIGTERM, SIGINT or SIGHUP.
        Signal = "signal",
        /// The time limit passed.
        Timeout = "timeout",
        /// The provider wrote more than the output limit.
        OutputLimit = "output-limit",
        /// The provider was not ready in time.
        NotReady = "not-ready",
        /// The program could not be started.
        SpawnFailed = "spawn-failed",
        /// Another tree holds the key.
        KeyHeld = "key-held",
        /// One of the supervising processes was killed.
        SupervisorLost = "supervisor-lost",
        /// No byte has passed on any relayed stream for the idle timeout.
        IdleTimeout = "idle-timeout",
        /// The tree has held more memory than its limit.
        MemoryLimit = "memory-limit",
        /// A supervisor of a later version has given a cause that this version does not know.
        Unknown = "unknown",
    } else Unknown
}

worded! {
    /// Why a program could not be started. Several of these have the same error number.
    SpawnFailure {
        /// The program does not exist, or is not on the `PATH`.
        ProgramNotFound = "program-not-found",
        /// The program exists, but the interpreter or loader that it names does not.
        InterpreterNotFound = "interpreter-not-found",
        /// The program cannot be started for another reason, such as its permissions.
        CannotStart = "cannot-start",
        /// The working folder does not exist.
        CwdNotFound = "cwd-not-found",
        /// The working folder cannot be entered for another reason.
        CwdUnusable = "cwd-unusable",
        /// The system refused something else that was needed.
        Other = "other",
    } else Other
}

worded! {
    /// What was seen of the root or the tree at the end. A delivered SIGKILL is not an exit.
    Verdict {
        /// Seen gone.
        Exited = "exited",
        /// Seen alive.
        Live = "live",
        /// Could not be seen.
        Unverifiable = "unverifiable",
        /// There was no such process. Said of the root only.
        NeverStarted = "never-started",
    } else Unverifiable
}

worded! {
    /// A rung of the ladder. They are ordered as they are climbed.
    #[derive(PartialOrd, Ord)]
    Step {
        /// The provider's input has been ended.
        StdinEnd = "stdin-end",
        /// The polite rung: the tree is being asked to end, by SIGTERM or the chosen stop signal.
        Sigterm = "sigterm",
        /// What is left gets SIGKILL.
        Sigkill = "sigkill",
    }
}

/// The most processes that one list in a report or a record names. It bounds their size.
pub(crate) const MOST_LISTED: usize = 256;

/// The longest error or path in a message or a record.
const LONGEST_TEXT: usize = 2048;

/// `text`, without its middle if it is too long: an error has its reason at the end.
pub(crate) fn shortened(text: &str) -> String {
    const GAP: &str = "...";
    if text.len() <= LONGEST_TEXT {
        return text.to_owned();
    }
    let half = (LONGEST_TEXT - GAP.len()) / 2;
    let head = (0..=half).rev().find_map(|end| text.get(..end));
    let tail = (text.len() - half..).find_map(|start| text.get(start..));
    [head.unwrap_or_default(), GAP, tail.unwrap_or_default()].concat()
}

/// How a run ended. It serializes to the fields of the report's `finished` event.
///
/// It also deserializes from the report of a later version. A cause that this version does not know
/// becomes [`Cause::Unknown`], and such a verdict [`Verdict::Unverifiable`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// Why the run ended.
    pub cause: Cause,
    /// What was seen of the provider's own process.
    pub root: Verdict,
    /// What was seen of the whole tree, or `None` where nothing looked.
    pub tree: Option<Verdict>,
    /// The root's exit status, where it was seen.
    #[serde(flatten, with = "status_fields")]
    pub status: Option<ExitStatus>,
    /// Whether SIGKILL was needed.
    pub forced: bool,
    /// What outlived the root and was stopped.
    pub leftovers: Leftovers,
    /// What was still alive at the end, 256 at most.
    pub survivors: Vec<Survivor>,
    /// What was left running on request, 256 at most.
    pub spared: Vec<Spared>,
    /// How many bytes of output the provider wrote that were not delivered.
    pub dropped_bytes: u64,
    /// What the tree has used, where that could be seen.
    #[serde(default)]
    pub usage: Option<Usage>,
    /// What went wrong on the supervisor's side, if anything did.
    pub error: Option<String>,
    /// After a failed spawn, the name of the system's error, such as `ENOENT`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub errno: Option<String>,
    /// After a failed spawn, what has failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_kind: Option<SpawnFailure>,
}

impl Report {
    /// Whether the root exited with 0, no limit was hit, and nothing was lost, failed or was
    /// seen alive. A lost supervisor is a failure, and so is a cause that is not known.
    pub fn success(&self) -> bool {
        self.status.is_some_and(|status| status.success())
            && !self.cause.is_limit()
            && !matches!(self.cause, Cause::SupervisorLost | Cause::Unknown)
            && self.tree != Some(Verdict::Live)
            && self.dropped_bytes == 0
            && self.error.is_none()
    }

    /// A report of which only the cause is known.
    pub(crate) fn unseen(cause: Cause) -> Report {
        Report {
            cause,
            root: Verdict::Unverifiable,
            tree: None,
            status: None,
            forced: false,
            leftovers: Leftovers::default(),
            survivors: Vec::new(),
            spared: Vec::new(),
            dropped_bytes: 0,
            usage: None,
            error: None,
            errno: None,
            error_kind: None,
        }
    }

    pub(crate) fn add_survivors(&mut self, more: Vec<Survivor>) {
        self.survivors.extend(more);
        self.survivors.truncate(MOST_LISTED);
    }

    pub(crate) fn add_error(&mut self, message: &str) {
        match &mut self.error {
            Some(earlier) if earlier.contains(message) => {}
            Some(earlier) => *earlier = shortened(&format!("{earlier}; {message}")),
            None => self.error = Some(shortened(message)),
        }
    }
}

impl Cause {
    #[cfg(any(unix, test))]
    pub(crate) const ALL: [Cause; 13] = [
        Cause::ProviderExited,
        Cause::OwnerGone,
        Cause::StdinEnd,
        Cause::Close,
        Cause::Signal,
        Cause::Timeout,
        Cause::OutputLimit,
        Cause::NotReady,
        Cause::SpawnFailed,
        Cause::KeyHeld,
        Cause::SupervisorLost,
        Cause::IdleTimeout,
        Cause::MemoryLimit,
    ];

    pub(crate) fn is_limit(self) -> bool {
        use Cause::{IdleTimeout, MemoryLimit, NotReady, OutputLimit, Timeout};
        matches!(self, Timeout | IdleTimeout | OutputLimit | MemoryLimit | NotReady)
    }
}

/// The processes that outlived the root and were stopped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Leftovers {
    /// How many there were.
    pub count: usize,
    /// The names of the first five.
    pub names: Vec<String>,
}

impl Leftovers {
    pub(crate) fn named(names: impl ExactSizeIterator<Item = String>) -> Leftovers {
        Leftovers { count: names.len(), names: names.take(5).collect() }
    }
}

/// A process that was still alive when its run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Survivor {
    /// Its process id.
    pub pid: u32,
    /// Its name in the process table.
    pub name: String,
    /// Why it survived: the error of the signal, such as `EPERM`, or `SIGKILL pending`.
    pub why: String,
    #[serde(default)]
    pub(crate) start: u64,
}

impl Survivor {
    pub(crate) fn identity(&self) -> Identity {
        Identity { pid: self.pid as Pid, start: self.start }
    }
}

/// A process that was left running because of [`Command::spare`](crate::Command::spare).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spared {
    /// Its process id.
    pub pid: u32,
    /// Its name in the process table.
    pub name: String,
}

/// How a provider has shown that it is ready.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ready {
    /// The line, without colour codes and line ending. Empty where no line was waited for.
    pub line: String,
    /// The ready URL; or else the first URL from the ready text on, unless a bare `host:port` came
    /// before it.
    pub url: Option<String>,
    /// The ready port; or else that of the URL or the `host:port`.
    pub port: Option<u16>,
}

/// An exit status as JSON has it: `code` and `signal`, of which at most one is not null.
pub(crate) mod status_fields {
    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Fields {
        code: Option<u32>,
        signal: Option<String>,
    }

    pub fn serialize<S: serde::Serializer>(
        status: &Option<ExitStatus>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        let code = status.and_then(native::code_of);
        let signal = status.and_then(native::signal_of).map(Signal::from);
        Fields { code, signal: signal.map(|signal| signal.to_string()) }.serialize(to)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        from: D,
    ) -> Result<Option<ExitStatus>, D::Error> {
        let Fields { code, signal } = Fields::deserialize(from)?;
        let signal = signal.as_deref().and_then(Signal::from_name).map(Signal::number);
        Ok(code.map(native::exited_with).or_else(|| native::ended_by(signal?)))
    }
}

#[cfg(test)]
mod tests;
