//! The job: the processes that a supervisor starts, keeps hold of, stops and sees gone.

use std::io;
use std::process::ExitStatus;

use crate::model::identity::{Identity, Pid};
use crate::model::plan::{Bytes, Plan};
use crate::model::report::Report;
use crate::model::signal::Signal;
use crate::model::start_error::StartError;
use crate::model::stop::{Ask, Caught, Kill, Moment, Progress, Round, TreeNews};
use crate::platform::{Channel, Poller, ProviderEnds};

/// What a ladder needs of a tree. No call reaches a process outside it, and none blocks.
pub(crate) trait Containment {
    /// Returns what has changed since the last look. Each change of the root is reported once.
    fn look(&mut self) -> TreeNews;

    /// The running members that can be seen, without the spared ones.
    fn members(&mut self) -> Vec<Identity>;

    /// Sends the polite request to the members within the reach of `ask`. It is called round after
    /// round, and no process gets the same request twice. A run inside this one is asked only
    /// through its own supervisor.
    fn ask(&mut self, ask: Ask, now: Moment) -> Round;

    /// One round of killing. It is repeated until the tree is gone, or has been given up on.
    fn kill(&mut self, kill: Kill, now: Moment) -> Round;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JobNews {
    Signal(Caught),
    GuardLost,
}

/// What the guard has to know of the job. In a guard that has taken over, nobody reads it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum GuardNote {
    /// How far a stop has come, for the guard to go on from if this process is killed.
    Progress(Progress),
    /// The signal that has suspended the root, or `None` once it goes on. The guard does the same,
    /// so that a shell sees its job stop.
    Suspension(#[cfg_attr(windows, expect(dead_code))] Option<Signal>),
    /// The process that the owner started is to exit with this status, while the job goes on.
    Detach(ExitStatus),
}

/// All that the loop does to processes. Its tree is first the provider's, and after that one's
/// verdict the stop hook's.
///
/// [`Source::Tree`](crate::platform::poller::Source::Tree) says when it is worth a
/// [look](Containment::look), and [`Source::Pair`](crate::platform::poller::Source::Pair) when
/// there is something to [hear](Job::hear).
pub(crate) trait Job: Containment {
    /// Starts the root unless the guard has been lost, and returns once it runs the program. From
    /// then on this process holds nothing that the provider has inherited, so each stream ends when
    /// the provider ends it.
    fn start(&mut self, plan: &Plan, ends: ProviderEnds) -> Result<Identity, StartError>;

    /// Starts `script` in the system's shell, with no input, and returns both of its outputs.
    fn start_hook(&mut self, script: &Bytes, variables: &[(Bytes, Bytes)]) -> io::Result<Channel>;

    /// The signals that have come since the last call, and the loss of the guard. A stop signal
    /// that was inherited as ignored is not reported as a request to stop.
    fn hear(&mut self, poller: &Poller) -> Vec<JobNews>;

    /// As [`hear`](Job::hear), after a brief wait for a Ctrl-C that has just been typed. Where no
    /// terminal can send us one, it hears nothing.
    fn hear_keys(&mut self, poller: &Poller) -> Vec<JobNews>;

    /// Sends `signal` to the root, or to the process group that the root leads. Nothing is sent
    /// once the root has exited.
    fn signal_root(&self, signal: Signal, _whole_group: bool) {
        log::warn!("{signal} cannot be sent on this system");
    }

    fn tell_guard(&mut self, note: GuardNote, poller: &Poller);

    /// The pids of the tree's processes at this moment, the spared ones included.
    fn pids(&mut self) -> io::Result<Vec<Pid>>;

    /// Writes what can be seen now into `report`: root, tree, status, leftovers, survivors, the
    /// spared and usage. What still runs is no part of the tree from here on. With `was_stopped` it
    /// also undoes a raw mode that the provider has left on its terminal.
    fn judge(&mut self, report: &mut Report, was_stopped: bool);

    /// Runs `last_words`, and has the guard exit with the status that they return. The result is
    /// how this process is to end.
    ///
    /// They write the report's last line at `position`, by which a guard that takes over meanwhile
    /// can tell whether it is there. With `was_stopped` a suspended guard is continued, since there
    /// may be nobody else left to do that.
    fn leave(
        self,
        position: u64,
        was_stopped: bool,
        last_words: impl FnOnce() -> ExitStatus,
    ) -> ExitStatus;
}
