//! Children of the test process for a tracker to look at, and a run that they can be part of.

#[path = "../../../../../tests/support/harness/mod.rs"]
pub(crate) mod harness;

use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

pub(crate) use harness::wait::PATIENCE;
use harness::wait::{CLOSELY, poll};

use crate::model::identity::{Identity, Pid};
use crate::platform::unix::sys::{process, table};
use crate::protocol::message::RunProcesses;
use crate::protocol::run_id::ID_VARIABLE;

/// A `cat` that has finished its exec, and ends with the test.
pub(crate) struct Specimen {
    child: Child,
    pub identity: Identity,
}

impl Specimen {
    /// One with an empty environment.
    pub fn bare() -> Specimen {
        Specimen::start(|cat| cat)
    }

    pub fn of_run(id: &str) -> Specimen {
        Specimen::start(|cat| cat.env(ID_VARIABLE, id))
    }

    /// Zero gives it a group of its own.
    pub fn in_group(group: Pid) -> Specimen {
        Specimen::start(|cat| cat.process_group(group))
    }

    pub fn start(prepare: impl FnOnce(&mut Command) -> &mut Command) -> Specimen {
        let mut cat = Command::new("/bin/cat");
        cat.env_clear().stdin(Stdio::piped()).stdout(Stdio::piped());
        let child = prepare(&mut cat).spawn().unwrap();
        let mut specimen = Specimen { identity: table::identify(child.id() as Pid), child };
        specimen.assert_answers();
        specimen
    }

    fn assert_answers(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        self.child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    }

    /// Ends its input, and leaves it a zombie.
    pub fn exit(&mut self) {
        drop(self.child.stdin.take());
        assert!(eventually(|| table::is_gone(self.identity)));
    }

    /// Ends its input and reaps it. Returns the signal that came first, if one did.
    pub fn finish(&mut self) -> Option<i32> {
        self.exit();
        self.child.wait().unwrap().signal()
    }
}

impl Drop for Specimen {
    fn drop(&mut self) {
        let _ended = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A run with an id of its own, as old as this process, whose guard and supervisor have gone.
pub(crate) fn run_processes(root: Option<Identity>) -> RunProcesses {
    static RUNS: AtomicU32 = AtomicU32::new(0);
    let own = table::identify(process::own_pid());
    let id = format!("test-{}-{}", own.pid, RUNS.fetch_add(1, Ordering::Relaxed));
    let gone = Identity { pid: Pid::MAX, start: own.start };
    RunProcesses {
        id,
        guard: gone,
        supervisor: gone,
        root,
        adopts_orphans: false,
        job_session: None,
    }
}

pub(crate) fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    poll(PATIENCE, CLOSELY, || holds().then_some(())).is_some()
}
