//! Made-up tables, with one newcomer each.

use super::*;
use crate::platform::unix::sys::table::Origin;

/// Above every real pid, so that none is this process.
const SUBREAPER: Pid = 1 << 30;
const SHELL: Pid = SUBREAPER + 1;
const GUARD: Pid = SUBREAPER + 2;
const SUPERVISOR: Pid = SUBREAPER + 3;
const SERVICE: Pid = SUBREAPER + 4;
const NEW: Pid = SUBREAPER + 5;

fn row(pid: Pid, start: u64, parent: Pid, session: Pid) -> Process {
    Process { pid, start, parent, session, ..Process::default() }
}

fn is_stray(new: Process, job_session: Option<Pid>, supervisors_run: bool) -> bool {
    let mut pair = [row(GUARD, 10, SHELL, SHELL), row(SUPERVISOR, 10, GUARD, SUPERVISOR)];
    pair[0].origin = Origin { serial: Some(500), parent_serial: None, coalition: Some(7) };
    let mut table = vec![row(SUBREAPER, 1, 0, SUBREAPER), row(SHELL, 2, SUBREAPER, SHELL), new];
    table.push(row(SERVICE, 3, SUBREAPER, SERVICE));
    let supervisors = pair.each_ref().map(Process::identity);
    table.extend(pair.into_iter().filter(|_| supervisors_run));
    let mut doubt = MissedDescendants {
        supervisors,
        guard: row(GUARD, 10, 0, 0),
        coalition: None,
        job_session,
        complete_until: 10,
        adopters: HashSet::new(),
    };
    let strays = doubt.strays(&table);
    assert!(strays.iter().all(|&pid| pid == NEW), "{strays:?}");
    !strays.is_empty()
}

#[test]
fn only_a_young_orphan_in_a_session_that_the_tree_could_be_in_is_a_stray() {
    let fits = |new| is_stray(new, None, true);
    assert!(fits(row(NEW, 11, SUBREAPER, NEW)));
    assert!(fits(row(NEW, 11, NEW + 1, NEW)), "its parent has just exited");
    assert!(fits(row(NEW, 10, SUBREAPER, NEW)), "started in the same tick as the guard");
    assert!(!fits(row(NEW, 11, SUBREAPER, SERVICE)), "in a service's session");
    assert!(!fits(row(NEW, 9, SUBREAPER, NEW)), "older than the run");
    assert!(!fits(row(NEW, 11, SERVICE, NEW)), "a service's child");
    assert!(!fits(row(NEW, 11, SUBREAPER, SHELL)), "in a session that is older than the run");
    assert!(is_stray(row(NEW, 11, SUBREAPER, SHELL), Some(SHELL), true), "at a terminal");
}

#[test]
fn any_older_process_may_be_the_adopter_where_the_supervisors_were_never_seen() {
    assert!(is_stray(row(NEW, 11, SERVICE, NEW), None, false));
}

#[test]
fn a_process_of_another_coalition_is_no_stray() {
    let fits = |coalition, supervisors_run| {
        let origin = Origin { coalition, ..Origin::default() };
        is_stray(Process { origin, ..row(NEW, 11, SUBREAPER, NEW) }, None, supervisors_run)
    };
    assert!(!fits(Some(8), true));
    assert!(fits(Some(7), true), "in the run's own");
    assert!(fits(None, true), "its own is not told");
    assert!(fits(Some(8), false), "the run's was never seen");
}

#[test]
fn the_order_of_birth_outranks_the_clock() {
    let fits = |start, serial| {
        let origin = Origin { serial: Some(serial), ..Origin::default() };
        is_stray(Process { origin, ..row(NEW, start, SUBREAPER, NEW) }, None, true)
    };
    assert!(fits(5, 501), "the clock was set back during the run");
    assert!(!fits(15, 499), "the clock was set back before the run");
}
