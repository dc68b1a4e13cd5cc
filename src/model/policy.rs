//! When a tree is stopped, and how patiently.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::report::Step;
use super::signal::{self, Signal};

/// The longest that a stop hook, with all that it starts, delays the end of a run.
pub(crate) const HOOK_BOUND: Duration = Duration::from_secs(5);

/// What kind of program the provider is, which decides what ends it.
///
/// A close, a limit and the owner's death stop every kind. They differ in what the end of the
/// owner's stdin means, and in what becomes of the rest of the tree once the root has exited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Lifetime {
    /// A program that does not care about the end of its input, such as a network server. What
    /// it leaves behind gets the [linger](crate::Command::linger), and is then stopped politely.
    #[default]
    Command,
    /// A task. What it leaves behind gets the linger, and is then killed.
    OneShot,
    /// A server that talks over its stdin and stdout, and exits when its input ends. The end of the
    /// owner's stdin stops it, and a stop begins with the end of its input.
    Session,
    /// A program that leaves a daemon behind, or replaces itself. The run lasts for as long as any
    /// of its processes does.
    Tree,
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

/// In which order the processes of a tree are asked to end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum StopOrder {
    /// The root first, and each other process once its parent is gone. A parent can then use its
    /// children while it cleans up. After two thirds of the grace all are asked that have not been.
    #[default]
    TopDown,
    /// All at once.
    All,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Policy {
    pub lifetime: Lifetime,
    pub close: Close,
    pub stdin_grace: Duration,
    pub term_grace: Duration,
    pub reap_timeout: Duration,
    pub drain_timeout: Duration,
    pub has_hook: bool,
    pub linger: Duration,
    pub stop_order: StopOrder,
    #[serde(skip_serializing_if = "is_default", with = "signal::by_name")]
    pub stop_signal: Option<Signal>,
    /// Whether the user has named the term grace, which is then exact.
    #[serde(skip_serializing_if = "is_default")]
    pub is_grace_named: bool,
    /// The same for the linger.
    #[serde(skip_serializing_if = "is_default")]
    pub is_linger_named: bool,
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
            linger: Duration::from_secs(1),
            stop_order: StopOrder::default(),
            stop_signal: None,
            is_grace_named: false,
            is_linger_named: false,
        }
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Lifetime {
    /// Whether the provider is one that its owner leaves to itself. Such a one is let to finish
    /// its work, and gets the SIGINT or SIGHUP that it has a use for.
    pub(crate) fn is_autonomous(self) -> bool {
        matches!(self, Lifetime::Command | Lifetime::Tree)
    }
}

impl Policy {
    /// Whether the term grace stands still while the tree is working.
    pub fn stretches_grace(&self) -> bool {
        self.lifetime.is_autonomous() && !self.is_grace_named
    }

    pub fn stretches_linger(&self) -> bool {
        self.lifetime.is_autonomous() && !self.is_linger_named
    }

    /// As it is sent to a supervisor, which may be of another version and refuses a field that it
    /// does not know. A wait that is not the default must have been named, so its flag is left out.
    pub(super) fn without_implied_flags(self) -> Policy {
        Policy {
            is_grace_named: self.is_grace_named && self.term_grace == Policy::default().term_grace,
            is_linger_named: self.is_linger_named && self.linger == Policy::default().linger,
            ..self
        }
    }

    pub(super) fn with_implied_flags(self) -> Policy {
        Policy {
            is_grace_named: self.is_grace_named || self.term_grace != Policy::default().term_grace,
            is_linger_named: self.is_linger_named || self.linger != Policy::default().linger,
            ..self
        }
    }

    pub fn first_step_of_a_close(&self) -> Step {
        match (self.lifetime, self.close) {
            (Lifetime::Session, Close::StdinEnd) => Step::StdinEnd,
            (Lifetime::Session, Close::StdinEndAndSigterm)
            | (Lifetime::Command | Lifetime::OneShot | Lifetime::Tree, _) => Step::Sigterm,
        }
    }

    /// The longest that a supervisor takes from a close to its last word. Where a working tree or
    /// a run inside this one needs longer, the supervisor tells its peers so as it goes.
    pub fn full_stop_time(&self) -> Duration {
        let is_session = self.lifetime == Lifetime::Session;
        let stdin_grace = if is_session { self.stdin_grace } else { Duration::ZERO };
        stdin_grace.saturating_add(self.term_grace).saturating_add(self.time_from_the_last_rung())
    }

    /// The same from the first kill.
    pub fn time_from_the_last_rung(&self) -> Duration {
        let hook = if self.has_hook { HOOK_BOUND } else { Duration::ZERO };
        self.reap_timeout.saturating_add(self.drain_timeout).saturating_add(hook)
    }
}

#[cfg(test)]
mod tests;
