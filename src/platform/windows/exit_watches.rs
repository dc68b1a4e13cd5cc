//! The owners of a shared run, each watched through its handle.

use std::collections::HashMap;
use std::io;
use std::os::windows::io::AsHandle;

use super::processes;
use super::sys::event::{Wake, Watch};
use super::sys::process::Process;
use crate::model::identity::Identity;
use crate::platform::contract::owner as contract;
use crate::platform::poller::Poller;
use crate::platform::poller::Source;

#[derive(Debug, Default)]
pub(crate) struct ExitWatches(HashMap<Identity, (Watch, Process)>);

impl contract::ExitWatches for ExitWatches {
    fn add(&mut self, identity: Identity, poller: &Poller) -> io::Result<bool> {
        let Some(process) = processes::find(identity)? else { return Ok(false) };
        let watch = Watch::new(process.as_handle(), &Wake::new(poller.waker(Source::Owner)))?;
        self.0.insert(identity, (watch, process));
        Ok(true)
    }

    fn ended(&self) -> Vec<Identity> {
        let ended = self.0.iter().filter(|(_, (_, process))| process.has_exited());
        ended.map(|(&identity, _)| identity).collect()
    }

    fn retain(&mut self, is_needed: impl Fn(&Identity) -> bool) {
        self.0.retain(|identity, _| is_needed(identity));
    }
}
