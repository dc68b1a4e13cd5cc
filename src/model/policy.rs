//! When a tree is stopped, and how patiently.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The longest that a stop hook, with all that it starts, delays the end of a run.
pub(crate) const HOOK_BOUND: Duration = Duration::from_secs(5);

/// What kind of program the provider is, which decides what ends it.
///
/// | lifetime | end of the owner's stdin | close, or the owner's death | the rest of the tree once the root is gone |
/// |---|---|---|---|
/// | `Command` | only end of input | from SIGTERM | SIGTERM, the grace, SIGKILL |
/// | `OneShot` | only end of input | from SIGTERM | SIGKILL at once |
/// | `Session` | the whole ladder | as [`Close`] says | SIGTERM, the grace, SIGKILL |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Lifetime {
    /// A program that does not care about the end of its input, such as a network server.
    #[default]
    Command,
    /// A task whose leftovers deserve no grace once it has given its answer.
    OneShot,
    /// A server that talks over its stdin and stdout, and exits when its input ends.
    Session,
}

/// How a [session](Lifetime::Session) is asked to end, by a close or by its owner's death.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Close {
    /// End its input, and send SIGTERM only after the stdin grace.
    #[default]
    StdinEnd,
    /// End its input and send SIGTERM at once.
    StdinEndAndSigterm,
}

/// Whether the provider's streams pass through the supervisor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum StdioMode {
    /// Relay pipes and sockets, so that the provider can finish writing after its owner has died.
    #[default]
    Relay,
    /// Hand every stream over. That costs nothing, but nothing can look at the bytes.
    Direct,
    /// Relay, and pass bulk data on without copying it. That is faster, but a provider that writes
    /// with `sendfile` or `vmsplice` and then reuses its buffer can have the wrong bytes delivered.
    Splice,
}

/// All that the ladder needs to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Policy {
    pub lifetime: Lifetime,
    pub close: Close,
    pub stdin_grace: Duration,
    pub term_grace: Duration,
    pub reap_timeout: Duration,
    pub drain_timeout: Duration,
    pub has_hook: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Policy {
            lifetime: Lifetime::default(),
            close: Close::default(),
            stdin_grace: Duration::from_secs(1),
            term_grace: Duration::from_secs(3),
            reap_timeout: Duration::from_millis(1500),
            drain_timeout: Duration::from_secs(1),
            has_hook: false,
        }
    }
}

impl Policy {
    /// The longest that a supervisor takes from a close to its last word.
    pub fn full_stop_time(&self) -> Duration {
        let stdin_grace = match self.lifetime {
            Lifetime::Session => self.stdin_grace,
            Lifetime::Command | Lifetime::OneShot => Duration::ZERO,
        };
        let hook = if self.has_hook { HOOK_BOUND } else { Duration::ZERO };
        [self.term_grace, self.reap_timeout, self.drain_timeout, hook]
            .into_iter()
            .fold(stdin_grace, Duration::saturating_add)
    }
}
