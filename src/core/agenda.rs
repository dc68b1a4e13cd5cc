//! What a run is to do: the actions for now, and the timers for later.

use std::collections::VecDeque;
use std::time::Duration;

use super::event::Action;
use super::wheel::{Timer, Wheel};
use crate::model::stop::Moment;

#[derive(Clone, Debug, Default)]
pub(super) struct Agenda {
    pub actions: VecDeque<Action>,
    pub timers: Wheel,
}

impl Agenda {
    pub fn act(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    /// Starts `timer` anew, if there is a limit.
    pub fn limit(&mut self, timer: Timer, limit: Option<Duration>, now: Moment) {
        self.timers.set(timer, limit.map(|limit| now.saturating_add(limit)));
    }

    /// Leaves a timer alone that is running already.
    pub fn remind(&mut self, timer: Timer, wait: Duration, now: Moment) {
        if !self.timers.is_armed(timer) {
            self.limit(timer, Some(wait), now);
        }
    }

    pub fn cancel<const N: usize>(&mut self, timers: [Timer; N]) {
        timers.into_iter().for_each(|timer| self.timers.cancel(timer));
    }
}
