//! Processes as a test sees them, by its own means and not the product's.

use std::io::Read;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::{Child, ExitStatus, Output};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{until, within};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Process(pub i32);

impl Process {
    /// Whether it runs. A zombie does not, unless it has threads left.
    pub fn is_alive(self) -> bool {
        table::state(self.0).is_some_and(|(state, _)| state != 'Z')
    }

    pub fn is_stopped(self) -> bool {
        table::state(self.0).is_some_and(|(state, _)| state == 'T')
    }

    /// Whether it has a place in the process table, be it as a zombie.
    pub fn exists(self) -> bool {
        table::state(self.0).is_some()
    }

    #[track_caller]
    pub fn parent(self) -> Process {
        Process(table::state(self.0).expect("a process").1)
    }

    #[track_caller]
    pub fn signal(self, signal: Signal) {
        kill(Pid::from_raw(self.0), signal).expect("a process to signal");
    }

    #[track_caller]
    pub fn await_end(self) {
        until(&format!("the end of {self:?}"), || (!self.is_alive()).then_some(()));
    }

    /// SIGSTOP, and the wait for it to take effect.
    #[track_caller]
    pub fn freeze(self) {
        self.signal(Signal::SIGSTOP);
        until(&format!("the stop of {self:?}"), || self.is_stopped().then_some(()));
    }

    /// The running processes, other than this one, that have `folder` in their environment or
    /// arguments, or work in it.
    pub(super) fn all_tied_to(folder: &Path) -> Vec<Process> {
        let others =
            table::tied_to(folder).into_iter().filter(|&pid| pid != std::process::id() as i32);
        others.map(Process).filter(|process| process.is_alive()).collect()
    }
}

/// A child of the test, whose waits are bounded.
#[derive(Debug)]
pub struct Started(pub Child);

impl Started {
    pub fn process(&self) -> Process {
        Process(self.0.id() as i32)
    }

    /// Unlike `Child::wait`, it leaves stdin open.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        until("the child's exit", || self.0.try_wait().expect("a child"))
    }

    /// Reads both outputs to their ends, with stdin left open, and waits.
    #[track_caller]
    pub fn finish(&mut self) -> Output {
        fn read(pipe: Option<impl Read + Send + 'static>) -> std::thread::JoinHandle<Vec<u8>> {
            std::thread::spawn(move || {
                let mut bytes = Vec::new();
                if let Some(mut pipe) = pipe {
                    pipe.read_to_end(&mut bytes).expect("output");
                }
                bytes
            })
        }
        let readers = [read(self.0.stdout.take()), read(self.0.stderr.take())];
        let [stdout, stderr] =
            within("the end of the output", || readers.map(|reader| reader.join().expect("bytes")));
        Output { status: self.wait(), stdout, stderr }
    }

    /// SIGKILL, and the wait for it.
    #[track_caller]
    pub fn kill(&mut self) {
        self.0.kill().expect("a child");
        self.wait();
    }
}

impl Deref for Started {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for Started {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            let _no_zombie = self.0.wait();
        }
    }
}

#[cfg(target_os = "linux")]
mod table {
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
mod table {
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
