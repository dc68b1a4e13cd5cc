//! Which processes of a job still run.
//!
//! The job's list says who is in it. But a process leaves that list before it has let go of its
//! files and ports, so each one that has been seen counts until its own handle is signalled.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::os::windows::io::AsHandle;
use std::path::PathBuf;

use super::names::{KILLED, identity_of, name_of};
use super::sys::job::JobObject;
use super::sys::process::Process;
use super::sys::{fs, text, usage};
use crate::model::identity::Identity;
use crate::model::report::{Report, Survivor, Verdict};
use crate::model::usage::Usage;

/// How often one look reads the job's list, if each time the listed processes end before they can
/// be opened.
const READINGS: usize = 8;

#[derive(Debug)]
enum Member {
    Program(Process),
    /// The system's server for a console of the tree. It ends a while after its last client.
    ConsoleHost(#[allow(dead_code, reason = "it keeps the pid from being reused")] Process),
    /// It cannot be opened, and so cannot be waited for.
    Closed,
}

#[derive(Debug)]
pub(crate) struct Members {
    job: JobObject,
    known: BTreeMap<u32, Member>,
    is_empty: bool,
    console_host: PathBuf,
    /// The usage of the members that have ended and been dropped from `known`.
    used_by_ended: Usage,
}

impl Members {
    pub fn of(job: JobObject) -> Members {
        let console_host = fs::system_folder().unwrap_or_default().join("conhost.exe");
        let (known, used_by_ended) = (BTreeMap::new(), Usage::default());
        Members { job, known, is_empty: false, console_host, used_by_ended }
    }

    /// Adds the root, so that its usage counts however soon it exits.
    pub fn add(&mut self, root: &Process) {
        let copy = root.as_handle().try_clone_to_owned().map(Process::from);
        self.known.extend(copy.map(|root| (root.pid(), Member::Program(root))));
    }

    pub fn job(&self) -> &JobObject {
        &self.job
    }

    pub fn look(&mut self) -> io::Result<()> {
        self.is_empty = false;
        for _ in 0..READINGS {
            // Exits are noted before the list is read. A process that ends after the reading may
            // have started a child that the list lacks, so its exit must not count yet.
            let ended: HashSet<u32> =
                self.programs().filter(|it| it.has_exited()).map(Process::pid).collect();
            let listed = self.job.pids()?;
            self.known.retain(|pid, member| match member {
                Member::Program(process) if ended.contains(pid) && !listed.contains(pid) => {
                    self.used_by_ended = with_process(self.used_by_ended, process);
                    false
                }
                Member::Program(_) => true,
                Member::ConsoleHost(_) => listed.contains(pid),
                Member::Closed => false,
            });
            self.open_new(&listed)?;
            let has_missed_one = listed.iter().any(|pid| !self.known.contains_key(pid));
            let is_known_end = |process: &Process| ended.contains(&process.pid());
            let has_closed_one = self.closed().next().is_some();
            self.is_empty = !has_missed_one && !has_closed_one && self.programs().all(is_known_end);
            if self.is_empty || has_closed_one || self.running().next().is_some() {
                break;
            }
        }
        Ok(())
    }

    /// Opens the listed processes that are new. One that has exited since the list was read is left
    /// out, as its pid may be a stranger's by now.
    fn open_new(&mut self, listed: &HashSet<u32>) -> io::Result<()> {
        let mut opened = Vec::new();
        for &pid in listed {
            if let Entry::Vacant(place) = self.known.entry(pid) {
                match Process::open(pid) {
                    Ok(process) => opened.extend(process),
                    Err(_) => drop(place.insert(Member::Closed)),
                }
            }
        }
        self.job.keep_members(&mut opened)?;
        let is_host =
            |path: PathBuf| text::compare_names(path.as_ref(), self.console_host.as_ref()).is_eq();
        for process in opened {
            let role = match process.executable().is_ok_and(is_host) {
                true => Member::ConsoleHost,
                false => Member::Program,
            };
            self.known.insert(process.pid(), role(process));
        }
        Ok(())
    }

    fn programs(&self) -> impl Iterator<Item = &Process> {
        self.known.values().filter_map(|member| match member {
            Member::Program(process) => Some(process),
            Member::ConsoleHost(_) | Member::Closed => None,
        })
    }

    /// Whether the last look has proven that none is left.
    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// Those of the last look that have not exited.
    pub fn running(&self) -> impl Iterator<Item = &Process> {
        self.programs().filter(|process| !process.has_exited())
    }

    pub fn identities(&self) -> Vec<Identity> {
        self.running().map(identity_of).collect()
    }

    /// The job's own accounting covers every process. Wine keeps none, so there only the processes
    /// that a look has found are counted.
    fn usage(&self) -> Usage {
        let seen = self.programs().fold(self.used_by_ended, with_process);
        Some(usage::of_job(&self.job)).filter(|all| all.max_process_bytes > 0).unwrap_or(seen)
    }

    /// The member that has started `child`, if that still runs.
    pub fn parent_of(&self, child: &Process) -> Option<&Process> {
        let Member::Program(parent) = self.known.get(&child.parent_pid().ok()?)? else {
            return None;
        };
        (!parent.has_exited() && !parent.is_younger_than(child).ok()?).then_some(parent)
    }

    /// Terminates all, the console hosts too. Only the next look shows which have gone.
    pub fn kill(&self) -> io::Result<()> {
        // Each is terminated by itself first, since under Wine the processes of a terminated job
        // exit with 0.
        self.running().for_each(|process| drop(process.terminate(KILLED)));
        self.job.terminate(KILLED)
    }

    /// Writes the last look into `report`, as its verdict on the tree.
    pub fn judge(&self, report: &mut Report) {
        let survivor = |pid, name, why: &str, start| Survivor { pid, name, why: why.into(), start };
        let pending = |it: &Process| {
            survivor(it.pid(), name_of(it), "termination pending", identity_of(it).start)
        };
        let closed = self.closed().map(|pid| survivor(pid, String::new(), "EACCES", 0));
        report.usage = Some(self.usage());
        report.survivors.clear();
        report.add_survivors(self.running().map(pending).chain(closed).collect());
        report.tree = Some(match (self.is_empty, report.survivors.is_empty()) {
            (true, _) => Verdict::Exited,
            (false, true) => Verdict::Unverifiable,
            (false, false) => Verdict::Live,
        });
    }

    /// Those of the last look that cannot be opened.
    pub fn closed(&self) -> impl Iterator<Item = u32> {
        self.known
            .iter()
            .filter(|(_, member)| matches!(member, Member::Closed))
            .map(|(&pid, _)| pid)
    }
}

fn with_process(sum: Usage, process: &Process) -> Usage {
    Usage {
        cpu_ms: sum.cpu_ms + usage::activity(process).cpu.as_millis() as u64,
        max_process_bytes: sum.max_process_bytes.max(usage::memory(process).1),
    }
}
