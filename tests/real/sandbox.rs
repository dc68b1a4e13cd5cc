//! Each test starts itself again as the first process of namespaces of its own. There it has a
//! scratch home and no network but loopback, every other process is one that it has caused, and
//! the kernel kills them all when it ends.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::Value;

use crate::install::{self, PROJECT};
use crate::support::{ORPHANLESS, Process, Started};

const INSIDE: &str = "ORPHANLESS_TEST_SANDBOX";
/// Real programs start slowly on a busy machine.
const START_PATIENCE: Duration = Duration::from_secs(180);

/// Loopback is brought up as the root of a user namespace. A second one gives that up again, so
/// that the programs run as they do for a user: Chromium with its own sandbox, for one.
const ENTER: &str = "exec unshare --map-root-user --net --pid --mount-proc --kill-child sh -c \
    'ip link set lo up && exec unshare --map-user=1000 --map-group=1000 \"$@\"' sh \"$@\"";

/// Runs `test` in the sandbox. Call it first in a `#[test]`.
pub fn sandboxed(test: impl FnOnce(Sandbox)) {
    if Sandbox::is_entered() {
        return test(Sandbox::checked());
    }
    let packages = install::packages();
    let home = tempfile::tempdir().expect("a scratch home");
    furnish(home.path(), packages);
    let ours = Path::new(ORPHANLESS).parent().expect("a folder").to_owned();
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = [ours, packages.join("node_modules/.bin"), packages.join("venv/bin")]
        .into_iter()
        .chain(env::split_paths(&inherited))
        .chain(["/usr/sbin".into(), "/sbin".into()]);

    let mut again = Command::new("sh");
    again.args(["-c", ENTER, "sh"]).arg(env::current_exe().expect("this test program"));
    again.args(["--exact", "--nocapture", thread::current().name().expect("the test's name")]);
    again.env_clear().env(INSIDE, "1").env("PATH", env::join_paths(path).expect("a PATH"));
    again.env("ORPHANLESS_STATE_DIR", home.path().join("state"));
    again.envs(["HOME", "TMPDIR", "TMUX_TMPDIR"].map(|name| (name, home.path())));
    again.env("SHELL", "/bin/sh").current_dir(home.path());
    let output = again.output().expect("a shell");

    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let said = fs::read_to_string(home.path().join("stderr")).unwrap_or_default();
    assert!(
        stdout.contains("ok. 1 passed"),
        "{stdout}\n{stderr}\nthe programs said:\n{said:.4000}"
    );
    print!("{stderr}");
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
        env::var_os(INSIDE).is_some()
    }

    fn checked() -> Sandbox {
        assert_eq!(std::process::id(), 1, "{INSIDE} is set outside the sandbox");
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
        let (mut owner, began) = (Started(command.spawn().expect("an owner")), Instant::now());
        loop {
            let said = fs::read_to_string("stdout").expect("its output");
            if said.lines().any(|line| line.ends_with("ready")) {
                return owner;
            }
            assert_eq!(owner.try_wait().expect("a child"), None, "the owner ended: {said}");
            assert!(began.elapsed() < START_PATIENCE, "the owner is not ready: {said}");
            thread::sleep(Duration::from_millis(20));
        }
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

    /// SIGKILLs `owner`, and returns how long it took until nothing ran, if `limit` was enough.
    pub fn kill_and_watch(&self, mut owner: Started, limit: Duration) -> Option<Duration> {
        let killed = Instant::now();
        owner.kill();
        // Twice, since one look can miss a process that is forking.
        while !(self.processes().is_empty() && self.processes().is_empty()) {
            if killed.elapsed() > limit {
                return None;
            }
            thread::sleep(Duration::from_millis(2));
        }
        Some(killed.elapsed())
    }

    /// The `finished` event of `--report report`.
    pub fn finished(&self) -> Value {
        let report = fs::read_to_string("report").expect("a report");
        serde_json::from_str(report.lines().last().expect("an event")).expect("JSON")
    }
}
