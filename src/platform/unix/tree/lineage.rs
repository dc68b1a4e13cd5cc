//! Who descends from whom in a snapshot of the process table, and whose run a process says it is in.

use std::collections::{HashMap, HashSet};

use crate::model::identity::Pid;
use crate::platform::unix::sys::os;
use crate::platform::unix::sys::table::Process;
use crate::protocol::run_id::ID_VARIABLE;

/// Visits every process, parents first. What `visit` returns is handed to it for each child.
pub(crate) fn descend<T: Clone>(
    table: &[Process],
    mut visit: impl FnMut(&Process, Option<&T>) -> Option<T>,
) {
    let starts: HashMap<Pid, u64> =
        table.iter().map(|process| (process.pid, process.start)).collect();
    let mut children = HashMap::<Pid, Vec<&Process>>::new();
    let mut next = Vec::new();
    for process in table.iter().rev() {
        // A parent that is younger than its child has only reused the real parent's pid.
        let is_older = |&start: &u64| start <= process.start && process.parent != process.pid;
        match starts.get(&process.parent).is_some_and(is_older) {
            true => children.entry(process.parent).or_default().push(process),
            false => next.push((process, None)),
        }
    }
    while let Some((process, inherited)) = next.pop() {
        let handed_down = visit(process, inherited.as_ref());
        let below = children.remove(&process.pid).unwrap_or_default();
        next.extend(below.into_iter().map(|child| (child, handed_down.clone())));
    }
}

/// `pid` and its ancestors.
pub(crate) fn line_of(table: &[Process], pid: Pid) -> HashSet<Pid> {
    let parents: HashMap<Pid, Pid> =
        table.iter().map(|process| (process.pid, process.parent)).collect();
    let mut line = HashSet::new();
    let mut next = Some(pid);
    while let Some(pid) = next.filter(|&pid| pid > 0 && line.insert(pid)) {
        next = parents.get(&pid).copied();
    }
    line
}

/// What a process's environment says of its run.
#[derive(Debug, PartialEq)]
pub(crate) enum Mark {
    Of(String),
    Unmarked,
    /// The environment is empty or hidden, perhaps only for the moment of an exec.
    Unknown,
}

pub(crate) fn mark_of(pid: Pid) -> Mark {
    let environment = os::environment(pid).unwrap_or_default();
    let value = |entry: &Vec<u8>| {
        let value = entry.strip_prefix(ID_VARIABLE.as_bytes())?.strip_prefix(b"=")?;
        Some(String::from_utf8_lossy(value).into_owned())
    };
    match environment.iter().find_map(value) {
        Some(id) => Mark::Of(id),
        None if environment.is_empty() => Mark::Unknown,
        None => Mark::Unmarked,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(pid: Pid, start: u64, parent: Pid) -> Process {
        Process { pid, start, parent, ..Process::default() }
    }

    #[test]
    fn nobody_descends_from_a_younger_process_or_from_itself() {
        let table = [row(3, 10, 2), row(2, 10, 1), row(4, 9, 2), row(5, 10, 5)];
        let mut parents = HashMap::new();
        descend(&table, |process, parent: Option<&Pid>| {
            parents.insert(process.pid, parent.copied());
            Some(process.pid)
        });
        assert_eq!(parents, HashMap::from([(2, None), (3, Some(2)), (4, None), (5, None)]));
    }

    #[test]
    fn a_line_ends_below_the_kernel_or_where_it_meets_itself() {
        let table = [row(1, 1, 0), row(2, 2, 1), row(3, 3, 4), row(4, 4, 3)];
        assert_eq!(line_of(&table, 2), HashSet::from([1, 2]));
        assert_eq!(line_of(&table, 3), HashSet::from([3, 4]));
    }
}
