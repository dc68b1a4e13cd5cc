//! Finds the processes that runs have left behind, and orphans that never had a run.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio};

use super::record::{self, Standing};
use super::state::State;
use crate::model::identity::{Identity, Pid};
use crate::platform::unix::sys::table::{self, Process};
use crate::platform::unix::sys::{os, process};
use crate::platform::unix::tree::lineage::{self, Mark};
use crate::platform::unix::tree::spare::has_marked_name;
use crate::protocol::run_id::RunId;

/// What a process hands down to its descendants.
#[derive(Clone)]
enum Lot {
    /// To be listed, with the run that it was part of.
    Left(Option<RunId>),
    /// The same, whatever its name is: a root or a survivor was never spared.
    Named(Option<RunId>),
    Spared,
}

/// The process table, with the id that each process carries.
struct Census {
    table: Vec<Process>,
    ids: HashMap<Pid, RunId>,
    /// Those with an id of any kind, be it one that we cannot read.
    marked: HashSet<Pid>,
}

impl Census {
    fn take() -> io::Result<Census> {
        let mut census =
            Census { table: table::snapshot()?, ids: HashMap::new(), marked: HashSet::new() };
        for process in &census.table {
            let Mark::Of(id) = lineage::mark_of(process.pid) else { continue };
            // Read after the snapshot, so it must still be the same process.
            if !table::is_gone(process.identity()) {
                census.marked.insert(process.pid);
                census.ids.extend(id.parse().ok().map(|id| (process.pid, id)));
            }
        }
        Ok(census)
    }

    /// The processes for which `judge` says `Left`, and their descendants, less the spared ones.
    /// This process and its ancestors are never among them.
    fn select(
        &self,
        mut judge: impl FnMut(&Process) -> Option<Lot>,
    ) -> Vec<(Process, Option<RunId>)> {
        let own_line = lineage::line_of(&self.table, process::own_pid());
        let mut found = Vec::new();
        lineage::descend(&self.table, |process, inherited: Option<&Lot>| {
            let lot = match inherited.cloned().or_else(|| judge(process))? {
                Lot::Left(Some(id)) if has_marked_name(process, &id.spare) => Lot::Spared,
                Lot::Left(_) | Lot::Named(_) if own_line.contains(&process.pid) => return None,
                Lot::Named(id) => Lot::Left(id),
                lot => lot,
            };
            if let (Lot::Left(id), false) = (&lot, process.exited) {
                found.push((process.clone(), id.clone()));
            }
            Some(lot)
        });
        found
    }
}

/// The running processes of the runs that `chosen` picks, supervised or not, less the spared ones.
pub(super) fn marked(chosen: impl Fn(&RunId) -> bool) -> io::Result<Vec<(Process, RunId)>> {
    let census = Census::take()?;
    let judge = |process: &Process| {
        census.ids.get(&process.pid).filter(|id| chosen(id)).map(|id| Lot::Left(Some(id.clone())))
    };
    Ok(census.select(judge).into_iter().filter_map(|(process, id)| Some((process, id?))).collect())
}

/// What runs of `state` with a dead supervisor have left; the user's orphans whose command line
/// holds `text`; those in `known`; and the descendants of all these.
pub(crate) fn find(
    state: &State,
    text: Option<&[u8]>,
    known: &HashMap<Identity, Option<RunId>>,
) -> io::Result<Vec<(Process, Option<RunId>)>> {
    let adopter = text.and_then(|_| own_adopter());
    let census = Census::take()?;
    let scope = state.scope();
    let mut named = known.clone();
    let mut supervising: HashSet<Identity> = census.ids.values().map(|id| id.guard).collect();
    let mut supervised = HashSet::new();
    // The ids alone are enough where the records cannot be read.
    for record in record::all(state).unwrap_or_default() {
        match record.standing(&state.pid_scope) {
            Standing::Supervised => {
                supervising.extend([record.processes.guard, record.processes.supervisor]);
                supervised.insert(record.processes.guard);
            }
            Standing::Survived(running) => {
                named
                    .extend(running.into_iter().map(|one| (one, record.processes.id.parse().ok())));
            }
            Standing::Dead | Standing::Unknown => {}
        }
    }
    let is_abandoned = |id: &RunId| {
        id.scope == scope && !supervised.contains(&id.guard) && table::is_gone(id.guard)
    };
    let by_pid: HashMap<Pid, &Process> =
        census.table.iter().map(|process| (process.pid, process)).collect();
    let is_looked_after = |process: &Process| {
        let line =
            std::iter::successors(Some(process), |process| by_pid.get(&process.parent).copied());
        line.take(by_pid.len()).any(|process| supervising.contains(&process.identity()))
    };
    let is_match = |process: &Process, text: &[u8]| {
        is_orphan(process, by_pid.get(&process.parent).copied(), adopter)
            && !census.marked.contains(&process.pid)
            && os::user_of(process.pid).is_ok_and(|user| user == process::own_user())
            && command_holds(process.pid, text)
            && !is_looked_after(process)
    };
    Ok(census.select(|process| {
        match (named.get(&process.identity()), census.ids.get(&process.pid)) {
            (Some(id), _) => Some(Lot::Named(id.clone())),
            (None, Some(id)) if is_abandoned(id) => Some(Lot::Left(Some(id.clone()))),
            _ => text.is_some_and(|text| is_match(process, text)).then_some(Lot::Left(None)),
        }
    }))
}

fn command_holds(pid: Pid, text: &[u8]) -> bool {
    let line = os::arguments(pid).unwrap_or_default().join(&b' ');
    line.windows(text.len().max(1)).any(|window| window == text)
}

/// The table does not say who was adopted. Either the parent is one that adopts, or the process is
/// in a session that it can only have got from another parent.
fn is_orphan(process: &Process, parent: Option<&Process>, adopter: Option<Pid>) -> bool {
    let Some(parent) = parent else { return process.parent == 1 };
    parent.pid == 1
        || Some(parent.pid) == adopter
        || parent.name == b"systemd"
        || (process.session != parent.session && process.session != process.pid)
}

/// The process that adopts our orphans. Nothing shows who is a subreaper, so this makes an orphan
/// and looks; it ends as soon as its input does.
fn own_adopter() -> Option<Pid> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "exec 3<&0; read line <&3 & echo $!"]).env_clear();
    let mut shell =
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let (input, mut line) = (shell.stdin.take(), String::new());
    let mut output = shell.stdout.take().map(BufReader::new);
    let read = output.as_mut().map(|output| output.read_line(&mut line));
    let _reaped_or_ignored = shell.wait();
    read?.ok()?;
    let orphan = os::inspect(line.trim().parse().ok()?).ok()??;
    drop(input);
    // Its output ends with it. Until then it is an orphan that the text might match.
    let _ends_soon_anyway = output?.read_line(&mut line);
    if orphan.parent == process::own_pid() {
        let _ = process::reap(orphan.pid);
    }
    Some(orphan.parent)
}

#[cfg(test)]
mod tests;
