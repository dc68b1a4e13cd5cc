//! What the tests need of Unix.

use std::io::{ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Child;
use std::sync::{Arc, Once};

use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use super::{Process, Scene, require, until};

pub type Unread = UnixStream;

/// A second user and group, for the tests that run as root.
pub const NOBODY: u32 = 65534;

/// Whether the test runs as root, who alone can act as [`NOBODY`]. If not, it is skipped.
#[must_use]
#[track_caller]
pub fn can_act_as_nobody() -> bool {
    // The root of a user namespace may have no second user.
    let mut trial = std::process::Command::new("true");
    let can = nix::unistd::geteuid().is_root() && trial.uid(NOBODY).gid(NOBODY).status().is_ok();
    require(can, "only root can act as another user")
}

/// The exit code that is seen of a process which a test has killed.
pub const KILLED: Option<i32> = None;
/// The words of a program that succeeds.
pub const TRUE: &str = "true";

/// Whether the root of this `finished` has died of the polite rung.
pub fn died_of_the_request(finished: &Value) -> bool {
    finished["signal"] == "SIGTERM"
}

pub fn was_killed(finished: &Value) -> bool {
    finished["signal"] == "SIGKILL"
}

/// The words that run `script` in the system's shell.
pub fn in_shell(script: &str) -> Vec<String> {
    ["/bin/sh", "-c", script].map(String::from).into()
}

/// The reading end, and a blocking end in which line breaks have left no room.
pub fn full_stream() -> (UnixStream, OwnedFd) {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    theirs.set_nonblocking(true).unwrap();
    let refusal = std::iter::repeat_with(|| theirs.write(b"\n")).find_map(Result::err);
    assert_eq!(refusal.unwrap().kind(), ErrorKind::WouldBlock);
    theirs.set_nonblocking(false).unwrap();
    (ours, theirs.into())
}

/// Under `nohup`, or as a background job, the tests inherit these signals as ignored, and so would
/// all that they start. A handler is not inherited.
fn heed_stop_signals() {
    static HEEDED: Once = Once::new();
    HEEDED.call_once(|| {
        for number in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
            signal_hook::flag::register_conditional_default(number, Arc::new(true.into()))
                .expect("a handler");
        }
    });
}

/// A scene's folder, and its one spelling.
pub(super) fn new_folder() -> (TempDir, PathBuf) {
    heed_stop_signals();
    let folder = tempfile::Builder::new().prefix("scene-").rand_bytes(12).tempdir_in("/tmp");
    let folder = folder.expect("a folder");
    let path = folder.path().canonicalize().expect("a path");
    (folder, path)
}

pub(super) fn kill(pid: i32) {
    let _may_have_ended = signal::kill(Pid::from_raw(pid), Signal::SIGKILL);
}

/// Pids come round far too slowly here to need keeping.
pub(super) fn keep_pid(_: &Child) {}

impl Scene {
    pub fn write_program(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path("source"), contents).unwrap();
        // Had we opened it ourselves, a fork on another thread could keep it busy.
        assert!(self.run(&["cp", "source", name]).status.success());
        std::fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
}

impl Process {
    pub fn is_stopped(self) -> bool {
        table::state(self.0).is_some_and(|(state, _)| state == 'T')
    }

    pub fn is_asleep(self) -> bool {
        table::state(self.0).is_some_and(|(state, _)| matches!(state, 'S' | 'I'))
    }

    /// Whether it has a place in the process table, be it as a zombie.
    pub fn exists(self) -> bool {
        table::state(self.0).is_some()
    }

    #[track_caller]
    pub fn signal(self, signal: Signal) {
        signal::kill(Pid::from_raw(self.0), signal).expect("a process to signal");
    }

    /// SIGSTOP, and the wait for it to take effect.
    #[track_caller]
    pub fn freeze(self) {
        self.signal(Signal::SIGSTOP);
        until(&format!("the stop of {self:?}"), || self.is_stopped().then_some(()));
    }
}

#[cfg(target_os = "linux")]
pub(super) mod table {
    use std::fs;
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;

    /// Its state and its parent.
    pub fn state(pid: i32) -> Option<(char, i32)> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let state = match (*fields.first()?, *fields.get(17)?) {
            ("Z" | "X", "0" | "1") => 'Z',
            ("Z", _) => 'S',
            (state, _) => state.chars().next()?,
        };
        Some((state, fields.get(1)?.parse().ok()?))
    }

    pub fn tied_to(folder: &Path) -> Vec<i32> {
        let mark = folder.as_os_str().as_bytes();
        let numbers = |folder: &str| -> Vec<i32> {
            fs::read_dir(folder)
                .into_iter()
                .flatten()
                .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
                .collect()
        };
        let is_tied = |pid: &i32| {
            // A main thread that has ended shows nothing, and any other thread does.
            let Some(task) = numbers(&format!("/proc/{pid}/task")).pop() else { return false };
            let holds = |file| {
                let bytes = fs::read(format!("/proc/{pid}/task/{task}/{file}")).unwrap_or_default();
                bytes.split(|&byte| byte == 0).any(|text| {
                    text.starts_with(mark)
                        || text
                            .strip_prefix(b"ORPHANLESS_STATE_DIR=")
                            .is_some_and(|path| path.starts_with(mark))
                })
            };
            fs::read_link(format!("/proc/{pid}/task/{task}/cwd"))
                .is_ok_and(|cwd| cwd.starts_with(folder))
                || holds("cmdline")
                || holds("environ")
        };
        numbers("/proc").into_iter().filter(is_tied).collect()
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) mod table {
    use std::path::Path;

    fn ps(args: &[&str]) -> String {
        let output = std::process::Command::new("/bin/ps").args(args).output().expect("ps");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Its state and its parent.
    pub fn state(pid: i32) -> Option<(char, i32)> {
        let line = ps(&["-o", "state=,ppid=", "-p", &pid.to_string()]);
        let mut fields = line.split_whitespace();
        Some((fields.next()?.chars().next()?, fields.next()?.parse().ok()?))
    }

    pub fn tied_to(folder: &Path) -> Vec<i32> {
        let lines = ps(&["-axEww", "-o", "pid=,command="]);
        let tied = lines.lines().filter(|line| line.contains(&*folder.to_string_lossy()));
        tied.filter_map(|line| line.split_whitespace().next()?.parse().ok()).collect()
    }
}
