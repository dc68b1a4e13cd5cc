use std::io;
use std::time::Duration;

use super::possible_leftover;
use crate::model::identity::Identity;
use crate::model::plan::Bytes;
use crate::platform::Processes;
use crate::platform::contract::census::{Census, Search, Stray};
use crate::platform::contract::processes::Processes as _;
use crate::protocol::message::RunProcesses;
use crate::protocol::run_id::RunId;
use crate::registry::log::tests::state;
use crate::registry::record::Record;
use crate::registry::state::State;

/// A machine with one process on it.
#[derive(Debug)]
enum Only {
    Unreadable,
    MemberOf(RunId),
}

impl Census for Only {
    fn take() -> io::Result<Only> {
        Ok(Only::Unreadable)
    }

    fn find(&self, search: &Search) -> io::Result<Vec<Stray>> {
        let is_sought = matches!(self, Only::MemberOf(id) if (search.by_id)(&id.to_string()));
        Ok(Vec::from_iter(is_sought.then(stray)))
    }

    fn unreadable(&self, _: Identity, _: &[u64]) -> Vec<Stray> {
        Vec::from_iter(matches!(self, Only::Unreadable).then(stray))
    }
}

fn stray() -> Stray {
    Stray {
        identity: Processes::own(),
        run: None,
        name: String::new(),
        arguments: Vec::new(),
        age: Duration::ZERO,
        memory_bytes: 0,
        folder: None,
    }
}

/// A run whose guard is gone. A higher `turn` has started later.
pub(in crate::registry) fn killed(state: &State, turn: u64) -> RunId {
    let guard = Identity { start: Processes::own().start + turn * 1_000_000, ..Processes::own() };
    RunId { guard, scope: state.scope(), key: None, spare: Vec::new() }
}

fn keyed_record(state: &State, id: &RunId) -> Record {
    let processes = RunProcesses { root: None, ..RunProcesses::alone(id) };
    let record = Record::new(processes, state, "/project".as_ref(), std::iter::empty());
    Record { key: Some("web".into()), ..record }
}

#[test]
fn only_a_run_with_a_tree_on_this_machine_can_have_left_a_process() {
    let (_folder, state) = state();
    let id = killed(&state, 1);
    let record = keyed_record(&state, &id);
    let sidecar = Record { processes: RunProcesses::alone(&id), ..record.clone() };
    let mut elsewhere = record.clone();
    elsewhere.pid_scope.pid_namespace += 1;
    for census in [Only::Unreadable, Only::MemberOf(killed(&state, 2))] {
        let may_have = |record| possible_leftover(record, &state, &census).is_some();
        assert_eq!([&record, &sidecar, &elsewhere].map(may_have), [true, false, false]);
    }
}

#[test]
fn a_run_that_has_removed_its_record_has_left_nothing() {
    let (folder, state) = state();
    let read_from = Some(folder.path().join("removed"));
    let record = Record { read_from, ..keyed_record(&state, &killed(&state, 1)) };
    assert!(possible_leftover(&record, &state, &Only::Unreadable).is_none());
}

#[test]
fn only_a_later_run_that_is_abandoned_may_have_been_nested() {
    let (_folder, state) = state();
    let record = keyed_record(&state, &killed(&state, 2));
    let counts = |id| possible_leftover(&record, &state, &Only::MemberOf(id)).is_some();
    let foreign = RunId { scope: state.scope() ^ 1, ..killed(&state, 3) };
    assert_eq!([1, 2, 3].map(|turn| counts(killed(&state, turn))), [false, false, true]);
    assert!(!counts(foreign));
}

#[test]
fn a_nested_run_matters_only_to_a_key_or_a_temporary_folder() {
    let (_folder, state) = state();
    let plain = Record { key: None, ..keyed_record(&state, &killed(&state, 1)) };
    let with_folder = Record { temp_dir: Some(Bytes::of("/tmp/its-own")), ..plain.clone() };
    let census = Only::MemberOf(killed(&state, 2));
    let is_held = |record| possible_leftover(record, &state, &census).is_some();
    assert_eq!([&plain, &with_folder].map(is_held), [false, true]);
}
