//! Plays one round, in a subreaper that has no other children than the round's.

use std::collections::HashSet;
use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::plan::{Blow::*, Plan};
use crate::support::{PATIENCE, Process, poll};
use crate::sys::{Bystander, Handle};
use crate::witness::{Witness, require};

/// Tells the bystander in the owner's process group to leave.
const LEAVE: i32 = 40;
const GLANCE: Duration = Duration::from_micros(200);
const TICK: Duration = Duration::from_millis(2);

pub struct Round<'a> {
    plan: &'a Plan,
    pub witness: Witness,
    began: Instant,
    owner: i32,
    reuses_pids: bool,
    /// The pids that the round has used.
    used: HashSet<i32>,
    bystanders: Vec<Bystander>,
    reaped: Vec<WaitStatus>,
    is_childless: bool,
}

fn children(parent: i32) -> Vec<i32> {
    let tasks = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists = tasks.filter_map(|task| fs::read_to_string(task.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

impl<'a> Round<'a> {
    pub fn begin(plan: &'a Plan, reuses_pids: bool) -> Round<'a> {
        let witness = Witness::new(plan);
        let bystanders = vec![Bystander::start(None).expect("a bystander")];
        let sibling = match plan.has(&[KillOwnersGroup]) {
            true => String::new(),
            false => format!("fork {{ name:sibling note-all note:{LEAVE} up await:{LEAVE} }}"),
        };
        let Plan { stdio, options, provider, .. } = plan;
        let steps = format!(
            "outside name:owner setsid {sibling} own:{stdio} {{ \
             ../orphanless --report report {options} -- ../standin tree {provider} }} hang"
        );
        let mut owner = Command::new("../standin");
        owner
            .args(steps.split_whitespace())
            .env("ORPHANLESS_STATE_DIR", "state")
            .stdin(Stdio::null());
        #[expect(clippy::zombie_processes, reason = "`tick` reaps every child")]
        let owner = owner.spawn().expect("an owner");
        Round {
            plan,
            witness,
            began: Instant::now(),
            owner: owner.id() as i32,
            reuses_pids,
            used: HashSet::from([owner.id() as i32]),
            bystanders,
            reaped: Vec::new(),
            is_childless: false,
        }
    }

    /// Returns how many of the round's pids went to bystanders.
    pub fn play(&mut self) -> Result<usize, String> {
        let owner = Handle::open(self.owner).expect("a child");
        self.strike(&owner)?;

        // An owner that has been spared must not be what ends the run.
        self.until("the end of the run", TICK, |round| round.is_quiet().then_some(()))?;
        owner.signal(libc::SIGKILL);
        let mut has_told_sibling = false;
        self.until("the end of every process", GLANCE, |round| {
            let sibling = round.sibling().filter(|_| !has_told_sibling).and_then(Handle::open);
            has_told_sibling |= sibling.map(|sibling| sibling.signal(LEAVE)).is_some();
            round.is_childless.then_some(())
        })?;
        self.witness.look()?;

        let reused = self.bystanders.len() - 1;
        self.bystanders.drain(..).try_for_each(Bystander::dismiss)?;
        if let Some(sibling) = self.sibling() {
            let has_left = self.reaped.contains(&WaitStatus::Exited(Pid::from_raw(sibling), 0));
            let entries = self.witness.outside.pids("").filter(|&pid| pid == sibling).count();
            require(has_left && entries == 2, "the owner's other child was signalled")?;
        }
        let tree: HashSet<i32> = self.witness.tree.pids("").collect();
        self.reaped.iter().try_for_each(|status| {
            let has_crashed =
                matches!(status, WaitStatus::Signaled(_, Signal::SIGABRT | Signal::SIGSEGV, _));
            require(!has_crashed, "a crash")?;
            let is_of_tree = status.pid().is_some_and(|pid| tree.contains(&pid.as_raw()));
            require(!is_of_tree, "a process of the tree was left to others to reap")
        })?;
        Ok(reused)
    }

    fn strike(&mut self, owner: &Handle) -> Result<(), String> {
        let (plan, mut guard, mut supervisor) = (self.plan, None, None);
        if plan.has(&[KillOwnersGroup]) {
            let leader = Pid::from_raw(self.owner);
            self.until("the owner's group", GLANCE, |_| killpg(leader, None).ok())?;
        } else if plan.has(&[KillGuard, KillSupervisor, TerminateGuard]) {
            // The owner's first child is the bystander, and it never reaps either.
            let pid =
                self.until("the guard", GLANCE, |round| children(round.owner).get(1).copied())?;
            guard = Handle::open(pid);
            if plan.has(&[KillSupervisor]) {
                let found =
                    self.until("the supervisor", GLANCE, |_| match children(pid).first() {
                        Some(&child) => Some(Some(child)),
                        None => (!Process(pid).is_alive()).then_some(None),
                    })?;
                supervisor = found.and_then(Handle::open);
                self.used.extend(found);
            }
            self.used.insert(pid);
        }
        if plan.waits_for_tree {
            let is_up = |witness: &Witness| {
                witness.tree.text.contains("root up")
                    || witness.report.text.contains("stopping")
                    || witness.report.text.contains("finished")
            };
            self.until("the tree", TICK / 2, |round| is_up(&round.witness).then_some(()))?;
        }

        for &(delay, blow) in &plan.blows {
            let due = Instant::now() + delay;
            while let Some(left) = due.checked_duration_since(Instant::now()) {
                self.tick(left.min(TICK))?;
            }
            match blow {
                KillOwner => owner.signal(libc::SIGKILL),
                KillOwnersGroup => {
                    killpg(Pid::from_raw(self.owner), Signal::SIGKILL).expect("a group")
                }
                KillGuard => guard.iter().for_each(|guard| guard.signal(libc::SIGKILL)),
                TerminateGuard => guard.iter().for_each(|guard| guard.signal(libc::SIGTERM)),
                KillSupervisor => supervisor.iter().for_each(|it| it.signal(libc::SIGKILL)),
            }
        }
        Ok(())
    }

    fn sibling(&self) -> Option<i32> {
        self.witness.outside.pids("sibling up").next()
    }

    /// The running processes of the round, bystanders aside.
    fn running(&self) -> Vec<i32> {
        let mut found = children(std::process::id() as i32);
        found.retain(|&pid| self.bystanders.iter().all(|bystander| bystander.pid() != pid));
        let mut next = 0;
        while let Some(&parent) = found.get(next) {
            found.extend(children(parent));
            next += 1;
        }
        found.into_iter().filter(|&pid| Process(pid).is_alive()).collect()
    }

    /// Twice, since one walk can miss a process whose parent ends meanwhile.
    fn is_quiet(&self) -> bool {
        let is_outside = |pid| pid == self.owner || Some(pid) == self.sibling();
        !self.witness.tree_lives && (0..2).all(|_| self.running().into_iter().all(is_outside))
    }

    fn until<T>(
        &mut self,
        what: &str,
        pause: Duration,
        mut probe: impl FnMut(&Round) -> Option<T>,
    ) -> Result<T, String> {
        loop {
            if let Some(found) = probe(self) {
                return Ok(found);
            }
            if self.began.elapsed() > PATIENCE {
                return Err(format!(
                    "a hang or a survivor: waiting for {what}, with {:?}",
                    self.running()
                ));
            }
            self.tick(pause)?;
        }
    }

    fn tick(&mut self, pause: Duration) -> Result<(), String> {
        std::thread::sleep(if self.reuses_pids { pause.min(GLANCE) } else { pause });
        self.reap();
        self.witness.look()?;
        if self.reuses_pids {
            self.used.extend(self.witness.tree.pids("").chain(self.witness.outside.pids("child")));
            for &pid in self.used.iter().filter(|&&pid| kill(Pid::from_raw(pid), None).is_err()) {
                // It fails while the number is still that of a group or a session.
                self.bystanders.extend(Bystander::start(Some(pid)));
            }
        }
        Ok(())
    }

    fn reap(&mut self) {
        loop {
            match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::StillAlive) => return,
                Ok(status) => self.reaped.push(status),
                Err(errno) => return self.is_childless = errno == Errno::ECHILD,
            }
        }
    }
}

impl Drop for Round<'_> {
    /// After a failure. Killing its own children round by round, a subreaper gets to them all.
    fn drop(&mut self) {
        self.bystanders.drain(..).for_each(|bystander| drop(bystander.dismiss()));
        poll(PATIENCE, TICK, || {
            self.reap();
            for child in children(std::process::id() as i32) {
                let _may_have_ended = kill(Pid::from_raw(child), Signal::SIGKILL);
            }
            self.is_childless.then_some(())
        });
    }
}
