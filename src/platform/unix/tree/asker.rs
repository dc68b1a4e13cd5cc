//! The polite rung for processes that have no supervisor and no root.

use super::rungs::Rungs;
use super::signaller::Standpoint;
use super::snapshot::TreeSnapshot;
use crate::model::identity::Identity;
use crate::model::stop::{Ask, Moment, Reach, Round};
use crate::platform::contract::force as contract;
use crate::platform::unix::sys::table;

#[derive(Debug)]
pub(crate) struct Asker(Rungs);

impl Default for Asker {
    fn default() -> Asker {
        Asker(Rungs::new(Standpoint::Outsider))
    }
}

impl contract::Asker for Asker {
    fn ask(&mut self, members: &[Identity], ask: Ask, now: Moment) -> Round {
        let members = members.iter().filter_map(|&member| table::find(member).ok()?).collect();
        let seen = TreeSnapshot { members, ..TreeSnapshot::default() };
        self.0.ask(&seen, None, Ask { reach: ask.reach.max(Reach::Orphans), ..ask }, now);
        Round { forced: false, inner_runs_until: self.0.inner_runs_until(now) }
    }
}
