//! What every kind of run is asked, once its calls fail.

use std::fmt::Debug;

use crate::injector::{Log, Rule};

/// What has to hold after a fault. Each is less than the one before.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    /// All is as if nothing had failed.
    Unharmed,
    /// Nothing is left, and a failure is not passed off as a success.
    Stopped,
    /// Something may be left.
    Honest,
    /// Only the verdict has to say so.
    TrueVerdict,
}

impl Promise {
    pub fn leaves_nothing(self) -> bool {
        matches!(self, Promise::Unharmed | Promise::Stopped)
    }
}

pub trait Trial: Copy + Debug + Send + Sync + 'static {
    /// Whether a guard is started by `posix_spawn`, in which the C library tries no call again.
    const SPAWNS_A_GUARD: bool = false;

    /// Plays one run under `rule`, and panics unless `promise` has held.
    fn run(self, rule: Rule, reap_timeout: &str, promise: Promise) -> Log;
}
