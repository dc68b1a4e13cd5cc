//! The owners of a shared run, each watched through a descriptor of its own where the system has
//! those.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use super::sys::fd::{self, Want};
use super::sys::os::ProcessEvents;
use super::sys::{backend, process, table};
use crate::model::identity::Identity;
use crate::platform::contract::owner as contract;
use crate::platform::poller::Poller;
use crate::platform::poller::Source;

/// With up to this many watches the usual limit on descriptors is enough. The limit is raised only
/// past it, because the stop hook inherits the raised limit.
const WITHIN_THE_USUAL_LIMIT: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct ExitWatches {
    /// Each process with its descriptor, or with `None` if it is watched through `events`.
    watched: HashMap<Identity, Option<OwnedFd>>,
    events: Option<ProcessEvents>,
}

impl ExitWatches {
    fn open(&mut self, process: Identity, poller: &Poller) -> io::Result<Option<OwnedFd>> {
        if let Ok(descriptor) = backend::open_process(process.pid) {
            poller.watch(descriptor.as_fd(), Source::Owner)?;
            return Ok(Some(descriptor));
        }
        if self.events.is_none() {
            let events = ProcessEvents::new()?;
            poller.watch(events.as_fd(), Source::Owner)?;
            self.events = Some(events);
        }
        self.events.iter().try_for_each(|events| events.watch_exit(process.pid))?;
        Ok(None)
    }
}

impl contract::ExitWatches for ExitWatches {
    fn add(&mut self, process: Identity, poller: &Poller) -> io::Result<bool> {
        if self.watched.len() == WITHIN_THE_USUAL_LIMIT {
            process::allow_many_descriptors();
        }
        let opened = (!self.watched.contains_key(&process)).then(|| self.open(process, poller));
        // Checked after the watch was opened: if the process still runs now, its pid had not been
        // reused then, and the watch is on the right process.
        if table::is_gone(process) {
            return Ok(false);
        }
        self.watched.extend(opened.transpose()?.map(|watch| (process, watch)));
        Ok(true)
    }

    fn ended(&self) -> Vec<Identity> {
        let announced = self.events.as_ref().map(ProcessEvents::take).unwrap_or_default().exited;
        let has_ended = |process: Identity, watch: &Option<OwnedFd>| {
            let is_ready = watch.as_ref().and_then(|it| fd::is_ready(it.as_fd(), Want::Read).ok());
            is_ready.unwrap_or_else(|| announced.contains(&process.pid) || table::is_gone(process))
        };
        let ended = self.watched.iter().filter(|&(&process, watch)| has_ended(process, watch));
        ended.map(|(&process, _)| process).collect()
    }

    fn retain(&mut self, is_needed: impl Fn(&Identity) -> bool) {
        self.watched.retain(|process, _| is_needed(process));
        // Without pidfds the events are a timer, which would wake an idle run for nothing.
        if self.watched.values().all(Option::is_some) {
            self.events = None;
        }
    }
}
