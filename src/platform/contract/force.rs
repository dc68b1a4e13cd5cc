//! Stopping processes that are somebody else's, or nobody's.

use std::fmt::Debug;

use super::job::Containment;
use crate::model::identity::Identity;
use crate::model::report::Report;
use crate::model::stop::{Ask, Moment, Round};
use crate::protocol::message::RunProcesses;

/// The tree of a run whose supervisor is stuck or gone. What one attempt to stop it has learnt of
/// the tree is kept for the next.
pub(crate) trait Force: Containment + Debug + Send {
    /// `known` is what the supervisor or its record has said of survivors.
    fn new(processes: &RunProcesses, known: &Report) -> Self;

    /// One attempt. It keeps guard and supervisor from doing anything more while `climb` takes the
    /// tree up the ladder. It ends with both killed, and adds what was seen to `report`. `climb`
    /// returns whether it had to kill.
    fn stop(&mut self, report: &mut Report, climb: impl FnOnce(&mut Self) -> bool);
}

/// The polite rung for what a [census](super::census::Census) has found of one run.
pub(crate) trait Asker: Default {
    /// `members` are in the census's order, parents first. A member whose parent is not in the list
    /// is asked in the first round.
    fn ask(&mut self, members: &[Identity], ask: Ask, now: Moment) -> Round;
}
