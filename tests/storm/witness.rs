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
        }
    }

    /// The report is read first: whatever lives afterwards has outlived what it says.
    pub fn look(&mut self) -> Result<(), String> {
        self.report.catch_up();
        self.outside.catch_up();
        self.tree_lives = self.tree.catch_up();
        if self.report.text.contains(r#""event":"finished""#) {
            let length = *self.finished_at.get_or_insert(self.tree.text.len());
            let is_over = !self.tree_lives && length == self.tree.text.len();
            require(is_over, "the tree has outlived `finished`")?;
        }
        Ok(())
    }

    /// Returns `finished`, or null if the run had no chance to say it.
    pub fn judge(&self, plan: &Plan) -> Result<Value, String> {
        let events: Result<Vec<Value>, _> =
            self.report.text.lines().map(serde_json::from_str).collect();
        let events = events.map_err(|error| format!("a broken report: {error}"))?;
        let has_run = !self.tree.text.is_empty();
        if !plan.has(&[KillSupervisor]) {
            let mut asked = HashSet::new();
            let once_each = self.tree.pids("SIGTERM").all(|pid| asked.insert(pid));
            require(once_each, "a second SIGTERM")?;
        }
        let Some(place) = events.iter().position(|event| event["event"] == "finished") else {
            // Nothing shows the guard whether a killed supervisor had written to a FIFO.
            let is_in_doubt = plan.report_is_fifo && plan.has(&[KillSupervisor]);
            require((events.is_empty() && !has_run) || is_in_doubt, "no `finished`")?;
            return Ok(Value::Null);
        };
        require(place == events.len() - 1, "`finished` is not last")?;

        let finished = &events[place];
        let is_possible = match finished["cause"].as_str().unwrap_or_default() {
            "owner-gone" => plan.has(&[KillOwner, KillOwnersGroup]),
            "supervisor-lost" => plan.has(&[KillGuard, KillSupervisor, KillOwnersGroup]),
            "signal" => plan.has(&[TerminateGuard]),
            "timeout" => plan.options.contains("--timeout"),
            // A root that floods a dead owner through no relay gets SIGPIPE.
            "provider-exited" => !plan.provider.ends_with("hang"),
            _ => false,
        };
        require(is_possible, "a false cause")?;
        let never_started = finished["root"] == "never-started";
        require(finished["root"] == "exited" || (never_started && !has_run), "a false root")?;
        let was_not_looked_at = finished["tree"].is_null() && never_started;
        require(finished["tree"] == "exited" || was_not_looked_at, "a false tree")?;
        require(finished["code"].is_null() || finished["code"] == ROOT_CODE, "a false code")?;
        let has_status = !(finished["code"].is_null() && finished["signal"].is_null());
        require(has_status || never_started || plan.has(&[KillSupervisor]), "no status")?;
        Ok(finished.clone())
    }
}
