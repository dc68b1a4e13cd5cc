//! Processes as a test sees them, by its own means and not the product's.

use std::io::Read;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::{Child, ExitStatus, Output};

use super::native::{self, table};
use super::{until, within};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Process(pub i32);

impl Process {
    /// Whether it runs. A zombie does not, unless it has threads left.
    pub fn is_alive(self) -> bool {
        table::state(self.0).is_some_and(|(state, _)| state != 'Z')
    }

    #[track_caller]
    pub fn parent(self) -> Process {
        Process(table::state(self.0).expect("a process").1)
    }

    /// SIGKILL, or what stands for it. It does not wait, and one that has ended is no error.
    pub fn kill(self) {
        native::kill(self.0);
    }

    #[track_caller]
    pub fn await_end(self) {
        until(&format!("the end of {self:?}"), || (!self.is_alive()).then_some(()));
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
        native::keep_pid(&self.0);
        if self.0.kill().is_ok() {
            let _no_zombie = self.0.wait();
        }
    }
}
