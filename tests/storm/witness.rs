//! What a round leaves on record, and what must be true of it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;

use nix::sys::stat::Mode;
use serde_json::Value;

use crate::plan::{Blow::*, Plan, ROOT_CODE};

/// A file or a FIFO, read as it is written.
pub struct Tail {
    file: File,
    pub text: String,
}

impl Tail {
    pub fn create(path: &str, is_fifo: bool) -> Tail {
        let _only_after_the_first_round = fs::remove_file(path);
        match is_fifo {
            true => nix::unistd::mkfifo(path, Mode::S_IRWXU).expect("a FIFO"),
            false => fs::write(path, "").expect("a file"),
        }
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        Tail { file: file.expect("a file"), text: String::new() }
    }

    /// Returns whether any process holds the FIFO open.
    pub fn catch_up(&mut self) -> bool {
        let mut bytes = Vec::new();
        let would_block = self.file.read_to_end(&mut bytes).is_err();
        self.text += &String::from_utf8_lossy(&bytes);
        would_block
    }

    /// The pid of each line of a journal that ends like this.
    pub fn pids<'a>(&'a self, ending: &'a str) -> impl Iterator<Item = i32> + 'a {
        let lines = self.text.lines().filter(move |line| line.ends_with(ending));
        lines.filter_map(|line| line.split(' ').next()?.parse().ok())
    }
}

pub struct Witness {
    pub report: Tail,
    /// The journal of the owner and of the bystander in its process group.
    pub outside: Tail,
    /// The tree's journal. It is a FIFO that each process of the tree holds open, so that its end
    /// shows the end of the tree in the very instant.
    pub tree: Tail,
    pub tree_lives: bool,
    /// How long the tree's journal was when `finished` was read.
    finished_at: Option<usize>,
    has_struck: bool,
    /// How many inner runs with a stop hook were up before anything began to end the outer one.
    pub hooks_owed: usize,
}

pub fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| otherwise.into())
}

impl Witness {
    pub fn new(plan: &Plan) -> Witness {
        Witness {
            report: Tail::create("report", plan.report_is_fifo),
            outside: Tail::create("outside", true),
            tree: Tail::create("tree", true),
            tree_lives: false,
            finished_at: None,
            has_struck: false,
            hooks_owed: 0,
        }
    }

    /// The report is read first: whatever lives afterwards has outlived what it says.
    pub fn look(&mut self) -> Result<(), String> {
        self.report.catch_up();
        let is_ending = ["stopping", "root-exited"].iter().any(|it| self.report.text.contains(it));
        if !self.has_struck && !is_ending {
            self.hooks_owed = self.tree.pids("hooked-inner up").count();
        }
        self.outside.catch_up();
        self.tree_lives = self.tree.catch_up();
        if self.report.text.contains(r#""event":"finished""#) {
            let length = *self.finished_at.get_or_insert(self.tree.text.len());
            let is_over = !self.tree_lives && length == self.tree.text.len();
            require(is_over, "the tree has outlived `finished`")?;
        }
        Ok(())
    }

    /// Called just before each blow.
    pub fn note_blow(&mut self) -> Result<(), String> {
        self.look()?;
        let is_first = !std::mem::replace(&mut self.has_struck, true);
        let causes = ["owner-gone", "supervisor-lost", "stdin-end", "close", "signal"];
        let is_named = |cause| self.report.text.contains(&format!(r#""cause":"{cause}""#));
        require(!is_first || !causes.into_iter().any(is_named), "a stop that nobody asked for")
    }

    fn judge_signals(&self, plan: &Plan) -> Result<(), String> {
        // The front of an inner background run, and a guard that does not listen yet, get SIGTERM as
        // any process does. A run that has inherited it as ignored only passes it on to its root,
        // which gets another when that run is asked to stop.
        let inner_roots = self.tree.pids("inner SIGTERM");
        let excused: HashSet<i32> =
            inner_roots.filter(|_| plan.provider.contains("ignore:SIGTERM")).collect();
        let once_each = |signal| {
            let mut asked = HashSet::new();
            self.tree.pids(signal).all(|pid| asked.insert(pid) || excused.contains(&pid))
        };
        // A supervisor can be killed between a signal and its note of it.
        let may_repeat = plan.has(&[KillSupervisor]);
        require(may_repeat || once_each("SIGTERM"), "a second SIGTERM")?;
        // An inner run has a stop signal of its own, and passes on one that comes as it starts.
        if !plan.has_inner_run() && !plan.dozes() {
            let wrong = if plan.options.contains("USR1") { "SIGTERM" } else { "SIGUSR1" };
            require(self.tree.pids(wrong).count() == 0, "the wrong stop signal")?;
            require(may_repeat || once_each("SIGUSR1"), "a second SIGUSR1")?;
        }
        Ok(())
    }

    /// Returns `finished`, or null if the run had no chance to say it.
    pub fn judge(&self, plan: &Plan) -> Result<Value, String> {
        let events: Result<Vec<Value>, _> =
            self.report.text.lines().map(serde_json::from_str).collect();
        let events = events.map_err(|error| format!("a broken report: {error}"))?;
        let has_run = !self.tree.text.is_empty();
        self.judge_signals(plan)?;
        // The report does not show when a stop for a doze has begun.
        let hooks_owed = if plan.dozes() { 0 } else { self.hooks_owed };
        require(self.tree.pids("hook up").count() >= hooks_owed, "an inner hook has not run")?;
        let is_ready = events.iter().any(|event| event["event"] == "ready");
        require(!is_ready || plan.provider.contains("listen"), "ready by a stranger's port")?;
        let Some(place) = events.iter().position(|event| event["event"] == "finished") else {
            // Nothing shows the guard whether a killed supervisor had written to a FIFO.
            let is_in_doubt = plan.report_is_fifo && plan.has(&[KillSupervisor]);
            require((events.is_empty() && !has_run) || is_in_doubt, "no `finished`")?;
            return Ok(Value::Null);
        };
        require(place == events.len() - 1, "`finished` is not last")?;

        let finished = &events[place];
        let is_possible = match finished["cause"].as_str().unwrap_or_default() {
            // A launcher ends as soon as its guard does.
            "owner-gone" if plan.launchers > 0 && plan.has(&[KillGuard]) => true,
            "owner-gone" => plan.has(&[KillOwner, KillOwnersGroup, KillLauncher]),
            "supervisor-lost" => plan.has(&[KillFront, KillGuard, KillSupervisor, KillOwnersGroup]),
            "signal" => plan.has(&[TerminateGuard]),
            "timeout" => plan.options.contains("--timeout"),
            "idle-timeout" => plan.options.contains("--idle-timeout"),
            "not-ready" => plan.options.contains("--ready-timeout"),
            // A root that floods a dead owner through no relay gets SIGPIPE.
            "provider-exited" => plan.root_can_end(),
            _ => false,
        };
        require(is_possible, "a false cause")?;
        let never_started = finished["root"] == "never-started";
        require(finished["root"] == "exited" || (never_started && !has_run), "a false root")?;
        let was_not_looked_at = finished["tree"].is_null() && never_started;
        require(finished["tree"] == "exited" || was_not_looked_at, "a false tree")?;
        let code = &finished["code"];
        // An inner run says so if its owner was gone at its start, or if it has lost output.
        let is_of_inner_run = plan.root_is_a_guard() && code == 125;
        let is_of_doze = plan.dozes() && code == 0;
        require(
            code.is_null() || code == ROOT_CODE || is_of_inner_run || is_of_doze,
            "a false code",
        )?;
        let has_status = !(finished["code"].is_null() && finished["signal"].is_null());
        require(has_status || never_started || plan.has(&[KillSupervisor]), "no status")?;
        Ok(finished.clone())
    }
}
