//! Each test starts itself again as the first process of namespaces of its own. There it has a
//! scratch home and no network but loopback, every other process is one that it has caused, and
//! the kernel kills them all when it ends.

use std::env;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::install::{self, PROJECT};
use crate::support::{
    AT_LEISURE, CLOSELY, CONTAINER, ORPHANLESS, PATIENCE, Process, Started, poll, rerun, unshare,
};

/// Real programs start slowly on a busy machine.
pub const START_PATIENCE: Duration = Duration::from_secs(180);

/// Loopback is brought up as the root of a user namespace. A second one gives that up again, so
/// that the programs run as they do for a user: Chromium with its own sandbox, for one.
const ENTER: &str = r#"ip link set lo up && exec unshare --map-user=1000 --map-group=1000 "$@""#;

/// Runs `test` in the sandbox. Call it first in a `#[test]`.
pub fn sandboxed(test: impl FnOnce(Sandbox)) {
    if Sandbox::is_entered() {
        return test(Sandbox::checked());
    }
    let Some(apart) = unshare(&format!("{CONTAINER} --net")) else { return };
    let packages = install::packages();
    let home = tempfile::tempdir().expect("a scratch home");
    furnish(home.path(), packages);
    let ours = Path::new(ORPHANLESS).parent().expect("a folder").to_owned();
    let path = [ours].into_iter().chain(install::path());

    let mut again = Command::new(&apart[0]);
    again.args(&apart[1..]).args(["sh", "-c", ENTER, "sh"]).args(rerun::words());
    again.env_clear().env(rerun::VARIABLE, "1").env("PATH", env::join_paths(path).expect("a PATH"));
    again.env("ORPHANLESS_STATE_DIR", home.path().join("state"));
    again
        .envs(["HOME", "TMPDIR", "TMUX_TMPDIR", "XDG_RUNTIME_DIR"].map(|name| (name, home.path())));
    again.env("SHELL", "/bin/sh").current_dir(home.path());
    let output = again.output().expect("unshare");

    if !output.status.success() {
        let said = fs::read_to_string(home.path().join("stderr")).unwrap_or_default();
        eprintln!("the programs said:\n{said:.4000}");
    }
    rerun::adopt_outcome(&output);
}

fn furnish(home: &Path, packages: &Path) {
    for file in fs::read_dir(PROJECT).expect("the project").map(|file| file.expect("a file")) {
        fs::copy(file.path(), home.join(file.file_name())).expect("a copy");
    }
    symlink(packages.join("node_modules"), home.join("node_modules")).expect("a link");
    fs::write(home.join(".npmrc"), "offline=true\nupdate-notifier=false\n").expect("a file");
}

/// Proof of being inside.
pub struct Sandbox(());

impl Sandbox {
    pub fn is_entered() -> bool {
        rerun::is_inside()
    }

    fn checked() -> Sandbox {
        assert_eq!(std::process::id(), 1, "{} is set outside the sandbox", rerun::VARIABLE);
        let routes = fs::read_to_string("/proc/net/route").expect("the routes");
        assert!(routes.lines().count() <= 1, "there is a way out:\n{routes}");
        Sandbox(())
    }

    /// Starts an owner, and waits for it to print `ready`.
    pub fn owner(&self, words: &[impl AsRef<str>]) -> Started {
        let file = |name| File::create(name).expect("a file");
        let mut command = Command::new(words[0].as_ref());
        command.args(words[1..].iter().map(AsRef::as_ref));
        command.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr"));
        let mut owner = Started(command.spawn().expect("an owner"));
        let said = || fs::read_to_string("stdout").expect("its output");
        let ready = poll(START_PATIENCE, AT_LEISURE, || {
            if said().lines().any(|line| line.ends_with("ready")) {
                return Some(());
            }
            assert_eq!(owner.try_wait().expect("a child"), None, "the owner ended: {}", said());
            None
        });
        assert!(ready.is_some(), "the owner is not ready: {}", said());
        owner
    }

    /// Every other process that runs, with its name.
    pub fn processes(&self) -> Vec<(Process, String)> {
        let entries = fs::read_dir("/proc").expect("the process table").map_while(Result::ok);
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let named = |process: Process| {
            let name = fs::read_to_string(format!("/proc/{}/comm", process.0)).ok()?;
            Some((process, name.trim_end().to_owned()))
        };
        pids.map(Process).filter(|it| it.0 != 1 && it.is_alive()).filter_map(named).collect()
    }

    pub fn names(&self) -> Vec<String> {
        self.processes().into_iter().map(|(_, name)| name).collect()
    }

    /// Waits until nothing runs but `rest`, which are in no tree.
    #[track_caller]
    pub fn assert_only_left(&self, rest: &[&str]) {
        let is_so = poll(PATIENCE, AT_LEISURE, || (self.names() == rest).then_some(()));
        assert!(is_so.is_some(), "left: {:?}", self.names());
    }

    /// SIGKILLs `owner`, and returns how long it took until nothing ran, if `limit` was enough.
    pub fn kill_and_watch(&self, mut owner: Started, limit: Duration) -> Option<Duration> {
        let killed = Instant::now();
        owner.kill();
        // Twice, since one look can miss a process that is forking.
        let is_empty = || self.processes().is_empty() && self.processes().is_empty();
        poll(limit.saturating_sub(killed.elapsed()), CLOSELY, || {
            is_empty().then(|| killed.elapsed())
        })
    }

    /// The `finished` event of `--report report`.
    pub fn finished(&self) -> Value {
        let report = fs::read_to_string("report").expect("a report");
        serde_json::from_str(report.lines().last().expect("an event")).expect("JSON")
    }
}
