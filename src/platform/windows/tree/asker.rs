//! The polite rung for what a census has found, which here is nobody.

use crate::model::identity::Identity;
use crate::model::stop::{Ask, Moment, Round};
use crate::platform::contract::force as contract;

#[derive(Default)]
pub(crate) struct Asker;

impl contract::Asker for Asker {
    fn ask(&mut self, _: &[Identity], _: Ask, _: Moment) -> Round {
        Round::default()
    }
}
