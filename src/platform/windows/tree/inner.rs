//! Runs inside this one. Each is asked to stop through its own supervisor and by nothing else, so
//! that its graces, its stop hook and its report hold.
//!
//! Every supervisor listens on a pipe that is named after its process. One that poses as a
//! supervisor gains only the bounded wait.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::time::Duration;

use crate::model::identity::Identity;
use crate::model::stop::Moment;
use crate::platform::contract::processes::Processes as _;
use crate::platform::windows::members::Members;
use crate::platform::windows::names::{identity_of, object_name};
use crate::platform::windows::processes::Processes;
use crate::platform::windows::sys::job::Job;
use crate::platform::windows::sys::listener;
use crate::platform::windows::sys::pipe::Pipe;
use crate::platform::windows::sys::process::Process;
use crate::protocol::message::{Decoder, MESSAGE_LIMIT, Message, Request, to_line};

/// What a supervisor gets on top of its stop time, to be scheduled and to say its last words.
const SLACK: Duration = Duration::from_millis(300);
/// What it gets to say how long that is.
const FIRST_WORD: Duration = Duration::from_secs(2);

#[derive(Debug)]
struct InnerRun {
    supervisor: Identity,
    guard: Option<Identity>,
    pipe: Pipe,
    decoder: Decoder,
    stop_time: Duration,
    asked_at: Option<Moment>,
    /// What it has said that its own inner runs need.
    postponed_until: Moment,
}

#[derive(Debug, Default)]
pub(super) struct InnerRuns(Vec<InnerRun>);

impl InnerRuns {
    /// The members that belong to an inner run, each with the number of the outermost such run.
    pub fn survey(&mut self, members: &Members) -> HashMap<u32, usize> {
        let mut found = HashMap::new();
        // From the oldest on, so that a process comes after the one that has started it.
        let mut running: Vec<(Identity, &Process)> =
            members.running().map(|it| (identity_of(it), it)).collect();
        running.sort_by_key(|(identity, _)| identity.start);
        for (identity, process) in running {
            let parent = members.parent_of(process);
            let is_its = |run: &InnerRun| run.supervisor == identity || run.guard == Some(identity);
            let by_parent = parent.and_then(|parent| found.get(&parent.pid()));
            let by_parent = found.get(&process.pid()).or(by_parent).copied();
            let known = by_parent.or_else(|| self.0.iter().position(is_its));
            // The job is opened only for a moment, since it has to end with its own supervisor.
            let tree = Job::open(&object_name(identity)).and_then(|job| job.pids()).ok();
            let is_new = known.is_none() && tree.is_some();
            let Some(run) = known.or_else(|| is_new.then(|| self.connect(identity, parent))?)
            else {
                continue;
            };
            let guard = parent.filter(|_| is_new).map(Process::pid);
            for pid in tree.into_iter().flatten().chain(guard).chain([process.pid()]) {
                found.entry(pid).or_insert(run);
            }
        }
        found
    }

    fn connect(&mut self, supervisor: Identity, guard: Option<&Process>) -> Option<usize> {
        self.0.push(InnerRun {
            supervisor,
            guard: guard.map(identity_of),
            pipe: listener::connect_at_once(&object_name(supervisor)).ok()?,
            decoder: Decoder::new(MESSAGE_LIMIT),
            stop_time: FIRST_WORD,
            asked_at: None,
            postponed_until: Moment::ZERO,
        });
        Some(self.0.len() - 1)
    }

    /// Only the first call for a run counts.
    pub fn ask(&mut self, run: usize, now: Moment) {
        if let Some(run) = self.0.get_mut(run).filter(|run| run.asked_at.is_none()) {
            run.asked_at = Some(now);
            let _ending_already_if_not = run.pipe.write(&to_line(&Request::Close));
        }
    }

    /// When the last run that has been asked and still runs will have used up its time.
    pub fn until(&mut self, now: Moment) -> Option<Moment> {
        self.0.iter_mut().filter_map(|run| run.until(now)).max()
    }
}

impl InnerRun {
    fn until(&mut self, now: Moment) -> Option<Moment> {
        let is_over = self.guard.into_iter().chain([self.supervisor]).all(Processes::is_gone);
        let asked_at = self.asked_at.filter(|_| !is_over)?;
        // One read for each round, so that a talkative one cannot hold up the loop.
        let mut buffer = [0; 4096];
        let count = self.pipe.read(&mut buffer).unwrap_or(0);
        for message in self.decoder.feed(&buffer[..count]) {
            match message {
                Message::StopTime(time) => self.stop_time = time,
                Message::Postponed(by) => self.postponed_until = now.saturating_add(by),
                _ => {}
            }
        }
        Some(
            asked_at.saturating_add(self.stop_time).max(self.postponed_until).saturating_add(SLACK),
        )
    }
}
