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

/// Where the runs make their temporary folders.
pub const TEMP_FOLDERS: &str = "tmp";
/// Tells the bystander in the owner's process group to leave.
const LEAVE: i32 = 40;
const GLANCE: Duration = Duration::from_micros(200);
const TICK: Duration = Duration::from_millis(2);
const TIME_FOR_INNER_RUNS: Duration = Duration::from_millis(60);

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
        let steps =
            format!("outside name:owner setsid {sibling} ignore:SIGPIPE own:{} {{", plan.stdio);
        let mut owner = Command::new("../standin");
        owner.args(steps.split_whitespace());
        match plan.launchers {
            // With the plain words among its arguments, the owner would be a launcher itself.
            0 => owner.args(plan.words().into_iter().map(|word| word + ",")),
            _ => owner.args(["sh", "-c", r#"exec sh -c "$SCRIPT""#]).env("SCRIPT", plan.script()),
        };
        owner.args(["}", "hang"]).env("ORPHANLESS_STATE_DIR", "state").stdin(Stdio::null());
        owner.env("TMPDIR", std::path::absolute(TEMP_FOLDERS).expect("a working folder"));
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
        let folders = fs::read_dir(TEMP_FOLDERS).expect("a folder").flatten();
        let left = folders.inspect(|folder| drop(fs::remove_dir_all(folder.path()))).count();
        require(left == 0, "a temporary folder is left")?;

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

    /// The owner's line of descendants as far as the blows need it: the launchers, the front of a
    /// background run, the guard and the supervisor. It is shorter if the run has ended meanwhile.
    fn find_victims(&mut self, count: usize) -> Result<Vec<Option<Handle>>, String> {
        let (mut line, mut handles) = (Vec::<i32>::new(), Vec::new());
        let guard_at = self.plan.launchers + 1;
        while line.len() < count {
            let found = self.until("a victim", GLANCE, |round| {
                // The owner's first child is the bystander, and it never reaps either.
                let Some(&parent) = line.last() else {
                    return children(round.owner).get(1).map(|&child| Some(child));
                };
                let has_ended = !Process(parent).is_alive();
                let child = children(parent).first().copied();
                (child.is_some() || has_ended).then_some(child)
            })?;
            // A front that has gone has left its guard to us, and nothing else has yet.
            let is_detached =
                found.is_none() && self.plan.is_in_background() && line.len() <= guard_at;
            if is_detached {
                handles.resize_with(guard_at, || None);
                line.resize(guard_at, line[0]);
            }
            let adopted = || self.adopted().into_iter().find(|&pid| pid != self.owner);
            let Some(pid) = found.or_else(|| adopted().filter(|_| is_detached)) else { break };
            handles.push(Handle::open(pid));
            line.push(pid);
        }
        self.used.extend(line);
        Ok(handles)
    }

    fn strike(&mut self, owner: &Handle) -> Result<(), String> {
        let plan = self.plan;
        let guard = plan.launchers + usize::from(plan.is_in_background());
        let place = |blow| match blow {
            KillOwner | KillOwnersGroup => None,
            KillLauncher => Some(0),
            KillFront => Some(plan.launchers),
            KillGuard | TerminateGuard => Some(guard),
            KillSupervisor => Some(guard + 1),
        };
        if plan.has(&[KillOwnersGroup]) {
            let leader = Pid::from_raw(self.owner);
            self.until("the owner's group", GLANCE, |_| killpg(leader, None).ok())?;
        }
        let furthest = plan.blows.iter().filter_map(|&(_, blow)| place(blow)).max();
        let victims = self.find_victims(furthest.map_or(0, |place| place + 1))?;
        if plan.waits_for_tree {
            let is_up = |witness: &Witness| {
                witness.tree.text.contains("root up")
                    || witness.report.text.contains("stopping")
                    || witness.report.text.contains("finished")
                    // It may doze before it is up.
                    || (plan.dozes() && witness.report.text.contains("started"))
            };
            self.until("the tree", TICK / 2, |round| is_up(&round.witness).then_some(()))?;
            // An inner run whose own owner is quick to exit never starts.
            let limit = Instant::now() + TIME_FOR_INNER_RUNS;
            self.until("an inner run", TICK / 2, |round| {
                let is_up = round.witness.tree.text.contains("inner up");
                (is_up || !plan.has_inner_run() || Instant::now() > limit).then_some(())
            })?;
        }

        for &(delay, blow) in &plan.blows {
            let due = Instant::now() + delay;
            while let Some(left) = due.checked_duration_since(Instant::now()) {
                self.tick(left.min(TICK))?;
            }
            self.witness.note_blow()?;
            let victim = place(blow).and_then(|place| victims.get(place)?.as_ref());
            match blow {
                KillOwner => owner.signal(libc::SIGKILL),
                KillOwnersGroup => {
                    killpg(Pid::from_raw(self.owner), Signal::SIGKILL).expect("a group")
                }
                TerminateGuard => victim.iter().for_each(|guard| guard.signal(libc::SIGTERM)),
                _ => victim.iter().for_each(|victim| victim.signal(libc::SIGKILL)),
            }
        }
        Ok(())
    }

    fn sibling(&self) -> Option<i32> {
        self.witness.outside.pids("sibling up").next()
    }

    /// The owner, and the orphans of the round.
    fn adopted(&self) -> Vec<i32> {
        let mut found = children(std::process::id() as i32);
        found.retain(|&pid| self.bystanders.iter().all(|bystander| bystander.pid() != pid));
        found
    }

    /// The running processes of the round, bystanders aside.
    fn running(&self) -> Vec<i32> {
        let mut found = self.adopted();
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
