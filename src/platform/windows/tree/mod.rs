//! The tree as its supervisor has it: a Job Object, watched, and judged at the end.

pub(crate) mod asker;
pub(crate) mod force;
mod inner;
pub(super) mod messenger;
mod rungs;

use std::os::windows::io::AsHandle;
use std::rc::Rc;
use std::time::Duration;

use super::context::{Context, Journal};
use super::members::Members;
use super::names::name_of;
use super::sys::event::{Wake, Watch};
use super::sys::job::JobObject;
use super::sys::process::Process;
use crate::model::identity::Identity;
use crate::model::native;
use crate::model::report::{Leftovers, Report, Step, Verdict};
use crate::model::stop::{Ask, Kill, Moment, RootChange, Round, TreeNews};
use crate::platform::contract::job::Containment;
use rungs::Rungs;

const LOOK_AGAIN: Duration = Duration::from_millis(20);

#[derive(Debug)]
enum Root {
    None,
    Running(Process),
    /// With its code, where that has been seen.
    Exited(Option<u32>),
    /// The supervisor was killed while it started the root, which may or may not be in the job.
    Unknown,
}

#[derive(Debug)]
pub(super) struct Tree {
    context: Rc<Context>,
    members: Members,
    root: Root,
    is_hooks: bool,
    rungs: Rungs,
    /// The pids and names of the processes that still ran when, after the root's exit, the rest of
    /// the tree was first asked or killed.
    leftovers: Option<Vec<(u32, String)>>,
    /// The one process whose exit wakes the loop: the root, and after it one member after another.
    /// A job's own messages may be lost, but the tree cannot end while this process runs.
    awaited: Option<(u32, Watch)>,
    reminder: Option<Watch>,
    wake: Wake,
}

impl Tree {
    pub(super) fn new(context: Rc<Context>, job: JobObject, wake: Wake) -> Tree {
        let (members, root, rungs) = (Members::of(job), Root::None, Rungs::default());
        Tree {
            context,
            members,
            root,
            is_hooks: false,
            rungs,
            leftovers: None,
            awaited: None,
            reminder: None,
            wake,
        }
    }

    /// Goes on where a supervisor that was killed has left off.
    pub(super) fn inherit(&mut self, journal: &Journal, root: Option<Process>) {
        self.root = match (root, journal.root) {
            _ if journal.root_code.is_some() => Root::Exited(journal.root_code),
            (Some(root), _) => Root::Running(root),
            (None, Some(_)) => Root::Exited(None),
            (None, None) if journal.is_starting => Root::Unknown,
            (None, None) => Root::None,
        };
        if matches!(journal.progress.rung, Some((Step::Sigterm, _))) && self.members.look().is_ok()
        {
            self.rungs.assume_asked(&self.members, self.root_pid(), journal.progress.reach);
        }
    }

    /// The tree that follows this one once it has been judged.
    pub(super) fn for_hook(&self, object: JobObject) -> Tree {
        Tree { is_hooks: true, ..Tree::new(self.context.clone(), object, self.wake.clone()) }
    }

    pub(super) fn object(&self) -> &JobObject {
        self.members.job()
    }

    fn root_pid(&self) -> Option<u32> {
        if let Root::Running(root) = &self.root { Some(root.pid()) } else { None }
    }

    pub(super) fn set_root(&mut self, root: Process) {
        self.members.add(&root);
        self.root = Root::Running(root);
        self.await_one();
    }

    fn look_at_members(&mut self) {
        if let Err(error) = self.members.look() {
            log::warn!("the job's processes cannot be listed: {error}");
        }
    }

    fn await_one(&mut self) {
        let awaited = self.awaited.as_ref().map(|(pid, _)| *pid);
        let next = match &self.root {
            Root::Running(root) => Some(root),
            _ => self.members.running().max_by_key(|process| Some(process.pid()) == awaited),
        };
        if next.map(Process::pid) != awaited {
            let watch =
                |next: &Process| Some((next.pid(), Watch::new(next.as_handle(), &self.wake).ok()?));
            self.awaited = next.and_then(watch);
        }
    }

    fn note_leftovers(&mut self) {
        if matches!(self.root, Root::Exited(_)) && self.leftovers.is_none() {
            let named = |process: &Process| (process.pid(), name_of(process));
            self.leftovers = Some(self.members.running().map(named).collect());
        }
    }

    pub(super) fn judge(&mut self, report: &mut Report) {
        self.look();
        self.look_at_members();
        // No process is called a survivor that has not been killed. This also ends the console hosts.
        let _closing_the_job_does_it_too = self.members.kill();
        self.members.judge(report);
        (report.root, report.status) = match std::mem::replace(&mut self.root, Root::None) {
            Root::None => (Verdict::NeverStarted, None),
            Root::Exited(code) => (Verdict::Exited, code.map(native::exited_with)),
            Root::Running(root) if !root.has_exited() => (Verdict::Live, None),
            Root::Running(root) => (Verdict::Exited, root.exit_code().map(native::exited_with)),
            Root::Unknown if self.members.is_empty() => (Verdict::Exited, None),
            Root::Unknown => (Verdict::Unverifiable, None),
        };
        let mut stopped = self.leftovers.take().unwrap_or_default();
        stopped.retain(|(pid, _)| report.survivors.iter().all(|survivor| survivor.pid != *pid));
        report.leftovers = Leftovers::named(stopped.into_iter().map(|(_, name)| name));
        (self.rungs, self.awaited) = (Rungs::default(), None);
    }
}

impl Containment for Tree {
    fn look(&mut self) -> TreeNews {
        let code = match &self.root {
            Root::Running(root) if root.has_exited() => Some(root.exit_code()),
            _ => None,
        };
        if let Some(code) = code {
            self.root = Root::Exited(code);
            if !self.is_hooks {
                self.context.note(|journal| journal.root_code = code);
            }
        }
        let awaited = self.awaited.as_ref().map(|(pid, _)| *pid);
        if self.root_pid().is_none() {
            self.look_at_members();
        }
        self.await_one();
        let is_gone = self.root_pid().is_none() && self.members.is_empty();
        // The tree is not gone, but there is no process to wait for: the listed ones have ended too
        // soon or cannot be opened. A timer brings the next look.
        let is_adrift = self.awaited.is_none() && !is_gone;
        self.reminder = is_adrift.then(|| Watch::after(LOOK_AGAIN, &self.wake).ok()).flatten();
        TreeNews {
            root: code.map(|code| RootChange::Exited(code.map(native::exited_with))),
            has_changed: awaited != self.awaited.as_ref().map(|(pid, _)| *pid),
            is_gone,
            has_more: false,
        }
    }

    fn members(&mut self) -> Vec<Identity> {
        self.look_at_members();
        self.members.identities()
    }

    fn ask(&mut self, ask: Ask, now: Moment) -> Round {
        self.look_at_members();
        let who = (self.root_pid(), [self.context.id.guard.pid as u32, std::process::id()]);
        let (round, has_asked) = self.rungs.ask(&self.members, who, ask, now);
        if has_asked {
            self.context.expect_own_ctrl_c();
            self.note_leftovers();
        }
        round
    }

    fn kill(&mut self, kill: Kill, now: Moment) -> Round {
        self.look_at_members();
        self.note_leftovers();
        self.rungs.kill(&self.members, kill, now)
    }
}
