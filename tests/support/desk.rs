//! What an operator does in a scene: starts several runs, asks about them, and spoils their state.

#![allow(dead_code, reason = "each test crate uses a part of it")]

use std::fs::{self, File};
#[cfg(unix)]
use std::os::unix::{
    fs::{DirBuilderExt, PermissionsExt, chown},
    process::CommandExt,
};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

#[cfg(unix)]
use nix::sys::signal::Signal;
use orphanless::Registry;
use serde_json::Value;

#[cfg(unix)]
use crate::support::{NOBODY, can_act_as_nobody};
use crate::support::{ORPHANLESS, Process, Scene, Started, until};

/// A root, and a helper that has left its session and survives SIGTERM.
pub const WITH_ESCAPEE: &str = "fork { setsid note:SIGTERM up hang } up hang";

/// A run whose root has journalled `up`.
pub struct Live<'a> {
    scene: &'a Scene,
    report: String,
    pub guard: Started,
    pub id: String,
    pub supervisor: Process,
    pub root: Process,
}

impl Live<'_> {
    #[track_caller]
    pub fn event(&self, name: &str) -> Value {
        event_in(self.scene, &self.report, name)
    }

    #[track_caller]
    pub fn record(&self) -> PathBuf {
        let name = format!("run-{}.json", self.id);
        self.scene.records().into_iter().find(|path| path.ends_with(&name)).expect("a record")
    }

    /// The stopped ones do nothing between the two kills, as if those came in one instant.
    #[track_caller]
    #[cfg(unix)]
    pub fn kill_both(&mut self) {
        self.guard.process().freeze();
        self.supervisor.signal(Signal::SIGKILL);
        self.supervisor.await_end();
        self.guard.kill();
    }

    /// Leaves only what has escaped from the root's group, also where there is no backstop.
    #[track_caller]
    #[cfg(unix)]
    pub fn abandon(&mut self) {
        self.kill_both();
        if crate::support::IS_PORTABLE {
            self.root.signal(Signal::SIGKILL);
        }
        self.root.await_end();
    }
}

#[track_caller]
fn event_in(scene: &Scene, report: &str, name: &str) -> Value {
    until(&format!("the event `{name}` in {report}"), || {
        let mut events = scene.lines(report).into_iter().map(|line| json(line.as_bytes()));
        events.find(|event| event["event"] == name)
    })
}

impl Scene {
    /// Lets another user enter, gives them the folder `theirs`, and a copy of the binary that they
    /// can run. Where there is no other user, the test is skipped.
    #[cfg(unix)]
    pub fn shared(self) -> Option<Scene> {
        can_act_as_nobody().then(|| {
            fs::create_dir(self.path("theirs")).expect("a folder");
            chown(self.path("theirs"), Some(NOBODY), None).expect("an owner");
            fs::set_permissions(self.folder(), fs::Permissions::from_mode(0o755)).expect("a mode");
            assert!(self.run(&["install", "-m", "755", ORPHANLESS, "orphanless"]).status.success());
            self
        })
    }

    /// The binary of a shared scene as that user runs it, with this state folder.
    #[cfg(unix)]
    pub fn as_nobody(&self, state: &str, words: &str) -> Command {
        let mut command = self.command(&[self.path("orphanless")]);
        command.args(words.split_whitespace()).env("ORPHANLESS_STATE_DIR", self.path(state));
        command.uid(NOBODY).gid(NOBODY);
        command
    }

    /// `steps` has to journal `up`.
    #[track_caller]
    pub fn live(&self, options: &str, steps: &str) -> Live<'_> {
        static REPORTS: AtomicUsize = AtomicUsize::new(0);
        let report = format!("report-{}", REPORTS.fetch_add(1, Ordering::Relaxed));
        let guard = self.supervise(&format!("--report {report} {options}"), steps);
        let started = event_in(self, &report, "started");
        let root = process(&started["root_pid"]);
        until("the root to be up", || self.all("root", "up").contains(&root).then_some(()));
        let id = started["id"].as_str().expect("an id").to_owned();
        Live { scene: self, report, guard, id, supervisor: root.parent(), root }
    }

    /// A live run that has said that it listens on port 4096.
    #[track_caller]
    pub fn serving(&self, options: &str, steps: &str) -> Live<'_> {
        let options = format!("--ready-line http {options}");
        let run = self.live(&options, &format!("out:http://127.0.0.1:4096/ close:1 {steps}"));
        run.event("ready");
        run
    }

    /// The stand-in with no supervisor, once it is up.
    #[track_caller]
    #[cfg(unix)]
    pub fn bystander(&self) -> Started {
        let started = self.start(&self.standin("name:bystander note-all up hang"));
        let is_up = || self.all("bystander", "up").contains(&started.process());
        until("the bystander to be up", || is_up().then_some(()));
        started
    }

    #[track_caller]
    #[cfg(unix)]
    pub fn assert_untouched(&self, process: Process) {
        let entries = self.journal().into_iter().filter(|entry| entry.process == process);
        let signals: Vec<_> = entries.filter(|entry| entry.what.starts_with("SIG")).collect();
        assert_eq!(signals, []);
        assert!(process.is_alive() && !process.is_stopped(), "{process:?} was stopped");
    }

    /// A shell script of the scene that becomes the stand-in.
    #[cfg(unix)]
    pub fn write_script(&self, name: &str, steps: &str) {
        self.write_program(name, format!("#!/bin/sh\nexec {}", self.shell_words(steps)));
    }

    #[cfg(unix)]
    pub fn shell_words(&self, steps: &str) -> String {
        self.standin(steps).iter().map(|word| format!("'{word}' ")).collect()
    }

    pub fn binary(&self, words: &str) -> Command {
        self.command(&[ORPHANLESS].into_iter().chain(words.split_whitespace()).collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn cli(&self, words: &str) -> Said {
        Said::by(&mut self.binary(words))
    }

    /// The JSON of a subcommand that succeeds.
    #[track_caller]
    pub fn ask(&self, words: &str) -> Value {
        json(self.cli(&format!("{words} --json")).success().as_bytes())
    }

    /// One field of each row of such an answer.
    #[track_caller]
    pub fn column(&self, words: &str, field: &str) -> Vec<Value> {
        let answer = self.ask(words);
        answer.as_array().expect("an array").iter().map(|row| row[field].clone()).collect()
    }

    pub fn registry(&self) -> Registry {
        Registry::at(self.path("state")).project(self.folder())
    }

    /// The library's way to start `words` in the scene.
    pub fn embedded(&self, words: &[String]) -> orphanless::Command {
        let mut command = orphanless::Command::new(&words[0]);
        command.args(&words[1..]).supervisor(ORPHANLESS).current_dir(self.folder());
        command.state_dir(self.path("state")).project(self.folder());
        command.stdout(orphanless::Stdio::null()).stderr(orphanless::Stdio::null());
        command
    }

    /// Every file in the project folders.
    pub fn state_files(&self) -> Vec<PathBuf> {
        entries(&self.path("state")).iter().flat_map(|folder| entries(folder)).collect()
    }

    pub fn records(&self) -> Vec<PathBuf> {
        let is_record = |path: &PathBuf| path.extension().is_some_and(|suffix| suffix == "json");
        self.state_files().into_iter().filter(is_record).collect()
    }

    /// Keeps starting runs from sweeping for a minute, so that litter is the test's to count.
    pub fn postpone_sweep(&self) {
        fs::create_dir_all(self.path("state")).expect("a state folder");
        fs::write(self.path("state/.swept"), "").expect("a stamp");
    }

    /// The record of a run that is over, for a test to change and put back, and its place.
    #[cfg(unix)]
    pub fn past_record(&self, options: &str) -> (PathBuf, Value) {
        self.postpone_sweep();
        let mut run = self.live(options, "up hang");
        let past = (run.record(), read(&run.record()));
        run.guard.process().signal(Signal::SIGTERM);
        run.guard.wait();
        let folder = past.0.parent().expect("a folder");
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).expect("its folder");
        past
    }

    /// A live process that no run has started, and its identity as a record would hold it.
    #[cfg(unix)]
    pub fn stranger(&self) -> (Started, Value) {
        let started = self.start(&self.standin("name:stranger note-all publish:own:1 hang"));
        self.saw("stranger", "published");
        let is_its = |path: &PathBuf| read(path)["key"] == "own";
        let path = self.records().into_iter().find(is_its).expect("a record");
        let identity = read(&path)["root"].clone();
        fs::remove_file(path).expect("a removal");
        (started, identity)
    }
}

/// How a command has ended.
#[derive(Debug)]
pub struct Said {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Said {
    #[track_caller]
    pub fn by(command: &mut Command) -> Said {
        Said::from(Started(command.spawn().expect("a start")).finish())
    }

    /// Its stdout.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn assert_failure(&self, code: i32, phrases: &[&str]) {
        assert_eq!(self.code, Some(code), "{self:?}");
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "{phrase:?} is not in {:?}", self.stderr);
        }
    }
}

impl From<Output> for Said {
    fn from(output: Output) -> Said {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Said {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

#[track_caller]
pub fn json(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).expect("one JSON value")
}

#[track_caller]
pub fn read(record: &Path) -> Value {
    json(&fs::read(record).expect("a record"))
}

#[track_caller]
pub fn write(path: &Path, content: impl ToString) {
    fs::create_dir_all(path.parent().expect("a folder")).expect("a folder");
    fs::write(path, content.to_string()).expect("a file");
}

pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn set_age(path: &Path, seconds: i64) {
    let (now, distance) = (SystemTime::now(), Duration::from_secs(seconds.unsigned_abs()));
    let time = if seconds < 0 { now + distance } else { now - distance };
    File::options()
        .read(true)
        .write(cfg!(windows))
        .open(path)
        .and_then(|file| file.set_modified(time))
        .expect("a time");
}

#[track_caller]
pub fn process(pid: &Value) -> Process {
    Process(pid.as_i64().expect("a pid") as i32)
}

/// The cell of `row` that begins where `title` does in the table's header.
#[track_caller]
pub fn cell<'a>(table: &'a str, row: usize, title: &str) -> &'a str {
    let lines: Vec<&str> = table.lines().collect();
    let at = format!(" {}", lines[0]).find(&format!(" {title}")).expect("a column");
    assert!(at == 0 || lines[row][..at].ends_with("  "), "{title} is not aligned in\n{table}");
    lines[row][at..].split("  ").next().expect("a cell")
}
