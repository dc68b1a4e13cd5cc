//! The two supervising processes, each of which stops the tree if the other is killed.
//!
//! The guard is the process that the owner started. It passes signals on and mirrors the exit.
//! The supervisor is its child, and does all else.

use std::io;
use std::process::ExitStatus;
use std::time::Instant;

use crate::model::identity::Identity;
use crate::model::plan::Plan;
use crate::model::start_error::StartError;
use crate::model::stop::Progress;
use crate::platform::{self, Channel, Job, Owner, Poller, ProviderEnds};
use crate::protocol::message::RunProcesses;
use crate::protocol::run_id::RunId;

/// All that the loop runs on. The poller already watches `job` and `owner`.
pub(crate) struct Parts {
    pub poller: Poller,
    pub job: Job,
    pub owner: Owner,
    pub processes: RunProcesses,
    pub shared: Option<SharedPipes>,
    /// Whether the provider shares a shell's terminal, and gets its Ctrl-C.
    pub at_terminal: bool,
    /// Whether the tree can end without waking the poller, so that the loop has to poll it.
    pub needs_looking_at: bool,
}

/// The streams of a shared run. Guard and supervisor both hold our ends, so that the provider meets
/// no broken pipe and no end of input when one of them is killed.
pub(crate) struct SharedPipes {
    /// Our end of the one pipe that carries both stdout and stderr.
    pub output: Channel,
    /// Our end of the provider's stdin. It is only held open: nothing is written to it.
    pub input: platform::Handle,
    /// The provider's ends. Only the supervisor has them, and in a guard this is empty.
    pub ends: ProviderEnds,
}

/// The channels that a guard has opened, and that its supervisor goes on using.
#[cfg_attr(unix, allow(dead_code, reason = "a fork copies them"))]
pub(crate) struct Lines<'a> {
    /// When the run began.
    pub began: Instant,
    pub report: Option<&'a Channel>,
    pub host: Option<&'a Channel>,
}

/// A supervisor that is no fork of its guard, and has been handed all that a fork would have.
pub(crate) struct Summoned {
    pub plan: Plan,
    pub began: Instant,
    pub report: Option<Channel>,
    pub host: Option<Channel>,
    pub parts: Parts,
}

/// Which of the two this process has become.
#[cfg_attr(windows, allow(dead_code, reason = "only the guard returns from a split"))]
pub(crate) enum Role {
    Guard(Box<platform::Guard>),
    Supervisor(Box<Parts>),
    /// A supervisor that could not be set up. It reports this error, and the guard exits with 125.
    Unfit(io::Error),
}

/// What a guard knows of a supervisor that was killed.
pub(crate) struct Loss {
    pub death: Option<ExitStatus>,
    pub progress: Progress,
    pub root_runs: bool,
    pub stop_was_asked: bool,
    pub hook_has_run: bool,
    /// The position in the report at which the supervisor was about to write the last line.
    pub last_word_at: Option<u64>,
}

pub(crate) enum Succession {
    /// The supervisor has done its work, and the guard is to exit like this.
    Exit(ExitStatus),
    TakeOver(Loss, Box<Parts>),
    /// The supervisor was killed, and the guard could not set up a loop of its own.
    LastResort(Loss, Box<Job>, io::Error),
}

/// The guard's side of the pair. It holds none of the provider's streams.
pub(crate) trait Guard {
    /// Where there is no fork: `Some` in a process that a guard has started as its supervisor.
    fn summoned() -> Option<io::Result<Summoned>> {
        None
    }

    /// Prepares a process that joins a shared run instead of becoming a guard. It closes all that a
    /// provider would inherit, and lets signals end it as they would any program. With `is_hosted`
    /// it survives a Ctrl-C, because its host may survive that too.
    fn stand_aside(is_hosted: bool);

    /// Makes two processes of this one, and returns in both, unless the supervisor is
    /// [summoned](Guard::summoned). `id` names the run after its guard.
    ///
    /// In a background run there may be a third, which stands in for the guard until the run
    /// detaches. A shared run leaves the process that has started it at once.
    fn split(
        plan: &Plan,
        owner: Owner,
        lines: Lines,
        id: impl FnOnce(Identity) -> RunId,
    ) -> Result<Role, StartError>;

    /// Passes signals on until the supervisor has ended.
    fn outlive_supervisor(self) -> Succession;
}
