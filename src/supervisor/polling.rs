//! Climbs the ladder without an event loop, by looking at the tree again and again.
//!
//! It is for trees whose exits nothing announces: those of a forced close and of `reclaim`, and
//! that of a guard which could not set up a loop.

use std::time::{Duration, Instant};

use super::meter::Meter;
use crate::core::ladder::{Ladder, Move};
use crate::model::policy::Policy;
use crate::model::report::{Report, Step};
use crate::model::stop::{Moment, RootChange};
use crate::platform::contract::force::Force;
use crate::platform::contract::job::Containment;

pub(crate) const LOOK_EVERY: Duration = Duration::from_millis(5);
/// How long a forced close waits for the tree after SIGKILL. With the wait for guard and supervisor
/// that follows, that makes 1 s on Unix.
const FORCED_REAP_TIMEOUT: Duration = Duration::from_millis(900);

/// Stops `tree` from the rung `from`. Returns whether anything had to be killed.
pub(crate) fn stop(tree: &mut impl Containment, policy: Policy, from: Step) -> bool {
    let (mut ladder, began) = (Ladder::new(policy, true), Instant::now());
    ladder.request(from, None);
    climb(ladder, tree, || began.elapsed())
}

/// Stops somebody else's tree, and then its guard and supervisor. It adds what it saw to `report`.
pub(crate) fn force(tree: &mut impl Force, policy: Policy, from: Step, report: &mut Report) {
    let policy = Policy { reap_timeout: FORCED_REAP_TIMEOUT, ..policy };
    tree.stop(report, |tree| stop(tree, policy, from));
}

pub(super) fn climb(
    mut ladder: Ladder,
    tree: &mut impl Containment,
    now: impl Fn() -> Moment,
) -> bool {
    let (mut forced, mut meter) = (false, Meter::default());
    loop {
        let news = tree.look();
        if matches!(news.root, Some(RootChange::Exited(_))) {
            ladder.note_root_exit(now());
        }
        if news.has_changed {
            ladder.note_exit();
        }
        if news.is_gone {
            ladder.note_tree_gone();
        }
        ladder.note_time(now());
        let round = match ladder.advance(now()) {
            Some(Move::Ask(ask)) => Some(tree.ask(ask, now())),
            Some(Move::Kill(kill)) => Some(tree.kill(kill, now())),
            Some(Move::Measure) => {
                ladder.note_activity(meter.read(&tree.members()), now());
                None
            }
            Some(Move::Conclude) => return forced,
            None => None,
        };
        if let Some(round) = round {
            forced |= round.forced;
            ladder.note_round(round, now());
        }
        std::thread::sleep(LOOK_EVERY);
    }
}
