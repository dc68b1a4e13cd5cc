//! Runs inside this one. Each is asked to stop through its own supervisor and by nothing else, so
//! that its graces, its stop hook and its report hold.
//!
//! Every supervisor listens on a socket that is named after its guard, and the kernel says which
//! process is behind that socket. A process can pose as one, but gains only the bounded wait.

use std::collections::{HashMap, HashSet};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use libc::{SIGCHLD, SIGCONT, SIGSYS, SIGTERM};

use super::lineage::{self, Mark};
use super::snapshot::TreeSnapshot;
use crate::model::identity::{Identity, Pid};
use crate::model::policy::{Lifetime, Policy};
use crate::model::signal::Signal;
use crate::model::stop::Moment;
use crate::platform::unix::sys::table::{self, Process};
use crate::platform::unix::sys::{endpoint, os, process};
use crate::protocol::message::{Decoder, MESSAGE_LIMIT, Message, Request, to_line};
use crate::protocol::run_id::RunId;

/// What a supervisor gets on top of its stop time, to be scheduled and to say its last words.
const SLACK: Duration = Duration::from_millis(300);

#[derive(Debug)]
struct InnerRun {
    guard: Identity,
    /// Its supervisor, or the guard once that has taken over.
    listener: Identity,
    socket: UnixStream,
    decoder: Decoder,
    stop_time: Duration,
    asked_at: Option<Moment>,
    /// What it has said that its own inner runs need.
    postponed_until: Moment,
}

#[derive(Debug, Default)]
pub(super) struct InnerRuns(Vec<InnerRun>);

/// A guard handles every signal, and a supervisor leads a session. Most trees have no process of
/// either shape, and are spared the search.
pub(super) fn may_supervise(process: &Process) -> bool {
    // A guard installs its handlers after the fork, so its provider may run before it has them.
    let is_new_guard = process.blocks(SIGCHLD) && process.blocks(SIGSYS);
    is_new_guard
        || (process.handles(SIGCHLD) && (process.handles(SIGSYS) || process.session == process.pid))
}

impl InnerRuns {
    /// The members that belong to an inner run, each with the number of the outermost such run.
    pub fn survey(&mut self, seen: &TreeSnapshot) -> HashMap<Pid, usize> {
        let mut found = self.assign(seen);
        // The kernel's list can pass over a socket if another is closed while it is being read.
        for _ in 0..2 {
            if seen.members.iter().any(|one| may_supervise(one) && !found.contains_key(&one.pid)) {
                self.connect_to_new(seen);
                found = self.assign(seen);
            }
        }
        found
    }

    fn connect_to_new(&mut self, seen: &TreeSnapshot) {
        let members: HashMap<Pid, Identity> =
            seen.members.iter().map(|member| (member.pid, member.identity())).collect();
        // A run in another pid namespace can have the same guard in its id, so each id is tried.
        let ids: HashSet<RunId> =
            os::listening().into_iter().filter_map(|name| name.parse().ok()).collect();
        for id in ids {
            let pid = id.guard.pid;
            // A supervisor whose guard has been killed is still stopping its tree.
            let may_be_ours = members.get(&pid) == Some(&id.guard)
                || seen.zombies.contains(&pid)
                || !process::pid_is_taken(pid);
            if may_be_ours && self.0.iter().all(|run| run.guard != id.guard) {
                self.0.extend(InnerRun::connect(&id, &members));
            }
        }
    }

    fn assign(&self, seen: &TreeSnapshot) -> HashMap<Pid, usize> {
        let mut found = HashMap::new();
        if self.0.is_empty() {
            return found;
        }
        let tops = self.0.iter().enumerate().filter(|(_, run)| !run.is_over());
        let tops: HashMap<Identity, usize> =
            tops.flat_map(|(number, run)| [(run.guard, number), (run.listener, number)]).collect();
        // Where nobody adopts orphans, those of an inner run are not below it.
        let by_mark = |member: &Process| match lineage::mark_of(member.pid) {
            Mark::Of(id) => tops.get(&id.parse::<RunId>().ok()?.guard).copied(),
            _ => None,
        };
        for member in &seen.members {
            let run = found.get(&member.parent).or(tops.get(&member.identity())).copied();
            found.extend(run.or_else(|| by_mark(member)).map(|run| (member.pid, run)));
        }
        found
    }

    /// Only the first call for a run counts. `forwarded` is for the inner root to get as itself.
    pub fn ask(&mut self, run: usize, forwarded: Option<Signal>, now: Moment) {
        let Some(run) = self.0.get_mut(run).filter(|run| run.asked_at.is_none()) else { return };
        run.asked_at = Some(now);
        let close = || endpoint::send(run.socket.as_fd(), &to_line(&Request::Close)).is_ok();
        if forwarded.is_some() || !close() {
            let _may_be_gone =
                table::signal(run.guard, &[forwarded.map_or(SIGTERM, Signal::number)]);
        }
        for one in [run.listener, run.guard] {
            let _may_be_gone = table::signal_if(one, &[SIGCONT], |now| now.stopped);
        }
    }

    /// When the last run that has been asked and still runs will have used up its time.
    pub fn until(&mut self, now: Moment) -> Option<Moment> {
        let until = |run: &mut InnerRun| {
            let asked_at = run.asked_at.filter(|_| !run.is_over())?;
            run.hear(now);
            let end = asked_at.saturating_add(run.stop_time).max(run.postponed_until);
            Some(end.saturating_add(SLACK))
        };
        self.0.iter_mut().filter_map(until).max()
    }
}

impl InnerRun {
    fn connect(id: &RunId, members: &HashMap<Pid, Identity>) -> Option<InnerRun> {
        let socket = os::connect(Path::new(""), &id.socket_name()).ok()?;
        os::peer_user(&socket).ok().filter(|&user| user == process::own_user())?;
        let listener = *members.get(&os::peer_pid(&socket).ok()?)?;
        // Until it has said what it needs, which the first release never does.
        let longest = Policy { lifetime: Lifetime::Session, has_hook: true, ..Policy::default() };
        Some(InnerRun {
            guard: id.guard,
            listener,
            socket,
            decoder: Decoder::new(MESSAGE_LIMIT),
            stop_time: longest.full_stop_time(),
            asked_at: None,
            postponed_until: Moment::ZERO,
        })
    }

    fn is_over(&self) -> bool {
        table::is_gone(self.guard) && table::is_gone(self.listener)
    }

    /// One read for each round, so that a talkative one cannot hold up the loop.
    fn hear(&mut self, now: Moment) {
        let mut buffer = [0; 4096];
        let count = endpoint::receive(self.socket.as_fd(), &mut buffer).unwrap_or(0);
        for message in self.decoder.feed(&buffer[..count]) {
            match message {
                Message::StopTime(time) => self.stop_time = time,
                Message::Postponed(by) => self.postponed_until = now.saturating_add(by),
                _ => {}
            }
        }
    }
}
