use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use super::writer::LogWriter;
use super::{LogFolder, SEGMENT, expiry, key_file};
use crate::model::identity::Identity;
use crate::platform::Processes;
use crate::platform::contract::processes::Processes as _;
use crate::protocol::message::RunProcesses;
use crate::protocol::run_id::RunId;
use crate::registry::record::Record;
use crate::registry::state::State;
use crate::registry::sweep::Sweep;

const KEY: u64 = 7;
const HOUR: Duration = Duration::from_secs(3600);

pub(in crate::registry) fn state() -> (TempDir, State) {
    let folder = tempfile::tempdir().unwrap();
    let state = State::locate(Some(&folder.path().join("state")));
    (folder, state)
}

/// Number 0 is running, since its guard is this process. The others have ended.
pub(super) fn log_of(state: &State, number: u64) -> LogFolder {
    let guard = Identity { start: Processes::own().start + number * 1000, ..Processes::own() };
    LogFolder::new(state, RunId { guard, scope: state.scope(), key: Some(KEY), spare: Vec::new() })
}

fn store(log: &LogFolder, size: u64, age: Duration) {
    LogWriter::new(log.clone()).write(b"x");
    let file = File::options().write(true).open(log.segment(0)).unwrap();
    file.set_len(size).and_then(|()| file.set_modified(SystemTime::now() - age)).unwrap();
}

#[test]
fn the_last_two_files_are_kept_and_an_offset_keeps_its_meaning() {
    let (_folder, state) = state();
    let log = log_of(&state, 0);
    let mut writer = LogWriter::new(log.clone());
    writer.write(b"");
    assert!(!state.path.exists(), "a log is made at its first byte");
    let piece: Vec<u8> = (0..251 * 4000).map(|place| (place % 251) as u8).collect();
    for count in 1..=55 {
        writer.write(&piece);
        let (start, end) = (log.start().unwrap(), log.end().unwrap());
        assert_eq!(end, count * piece.len() as u64);
        assert!((end.min(SEGMENT)..=2 * SEGMENT).contains(&(end - start)));
        assert!(fs::read_dir(&log.path).unwrap().count() <= 2);
    }
    let end = log.end().unwrap();
    for offset in [0, 2 * SEGMENT + 5, 3 * SEGMENT - 1, 3 * SEGMENT, end - 1, end] {
        let (start, bytes) = log.read_from(offset).unwrap();
        assert_eq!((start, start + bytes.len() as u64), (offset.max(2 * SEGMENT), end));
        let expected = &piece[(start % 251) as usize..][..bytes.len().min(1000)];
        assert!(bytes.starts_with(expected) && piece.ends_with(&bytes[bytes.len().max(9) - 9..]));
    }
    assert_eq!(log.read_from(u64::MAX).unwrap(), (u64::MAX, Vec::new()));
}

#[test]
fn the_last_lines_are_whole_however_long() {
    let (_folder, state) = state();
    let log = log_of(&state, 0);
    let long = "x".repeat(200_000) + "\n";
    LogWriter::new(log.clone()).write(format!("a\n\n{long}open").as_bytes());
    let last = |count| String::from_utf8(log.read_last_lines(count).unwrap().1).unwrap();
    assert_eq!([0, 1].map(last), ["", "open"]);
    assert!([2, 3, 9].map(last) == ["", "\n", "a\n\n"].map(|start| format!("{start}{long}open")));
    assert_eq!(log.read_last_lines(2).unwrap().0, 3);
}

#[test]
fn a_second_writer_goes_on_at_the_end_and_begins_its_own_line() {
    let (_folder, state) = state();
    let log = log_of(&state, 0);
    LogWriter::new(log.clone()).write(b"open");
    LogWriter::new(log.clone()).write_lines("one\n");
    LogWriter::new(log.clone()).write_lines("two\n");
    assert_eq!(log.read_from(0).unwrap().1, b"open\none\ntwo\n");
}

#[test]
fn what_could_not_be_written_is_counted_in_the_log() {
    let (_folder, state) = state();
    let log = log_of(&state, 0);
    let mut writer = LogWriter::new(log.clone());
    fs::write(&state.path, "in the way").unwrap();
    writer.write(b"one");
    writer.write(b"two");
    assert!(log.read_from(0).is_err(), "what cannot be read is not empty");
    fs::remove_file(&state.path).unwrap();
    writer.write(b"three");
    let text = String::from_utf8(log.read_from(0).unwrap().1).unwrap();
    assert!(
        text.starts_with("orphanless: 6 bytes left out") && text.ends_with("\nthree"),
        "{text}"
    );
}

#[test]
fn a_key_leads_to_its_latest_run_and_never_to_an_earlier_one() {
    let (_folder, state) = state();
    let latest = || LogFolder::of_key(&state, KEY).unwrap().map(|log| log.id);
    for number in [1, 2] {
        LogWriter::new(log_of(&state, number)).take_over_key(true);
        assert_eq!(latest(), Some(log_of(&state, number).id));
    }
    LogWriter::new(log_of(&state, 3)).take_over_key(false);
    assert_eq!(latest(), None);
}

#[test]
fn a_log_stays_while_its_run_does_and_for_a_day_after() {
    let (_folder, state) = state();
    let logs = [0, 1, 2, 3].map(|number| log_of(&state, number));
    for (log, hours) in logs.iter().zip([100, 23, 25, 25]) {
        store(log, 1, hours * HOUR);
    }
    LogWriter::new(logs[2].clone()).take_over_key(true);
    LogWriter::new(logs[3].clone()).close();
    assert_eq!(expiry::remove_expired(&state, None), 1);
    assert_eq!(logs.map(|log| log.path.exists()), [true, true, false, true]);
    assert!(LogFolder::of_key(&state, KEY).unwrap().is_none());
}

#[test]
fn the_oldest_logs_of_ended_runs_make_room() {
    let (_folder, state) = state();
    let logs: Vec<LogFolder> = (0..=18).map(|number| log_of(&state, number)).collect();
    logs.iter().zip(0..).for_each(|(log, hours)| store(log, SEGMENT, hours * HOUR));
    assert_eq!(expiry::remove_expired(&state, None), 2);
    assert!(logs[..=16].iter().all(|log| log.path.exists()));
}

#[test]
fn a_log_that_fills_the_room_exactly_stays() {
    let (_folder, state) = state();
    (1..=16).for_each(|number| store(&log_of(&state, number), SEGMENT, HOUR));
    store(&log_of(&state, 0), 1, HOUR);
    assert_eq!(expiry::remove_expired(&state, None), 0);
}

#[test]
fn a_sweep_counts_the_logs_that_it_removes() {
    let (_folder, state) = state();
    (1..=2).for_each(|number| store(&log_of(&state, number), 1, 25 * HOUR));
    assert_eq!(Sweep::new(&state).unwrap().finish().logs, 2);
}

#[test]
fn only_the_end_of_a_large_log_makes_room_at_once() {
    for (size, makes_room) in [(1, false), (64 << 10, true), (SEGMENT + 1, true)] {
        let (_folder, state) = state();
        let old = log_of(&state, 1);
        store(&old, 1, 25 * HOUR);
        let mut writer = LogWriter::new(log_of(&state, 0));
        writer.write(&vec![0; size as usize]);
        writer.close();
        assert_eq!(!old.path.exists(), makes_room, "{size}");
    }
}

#[test]
fn the_key_of_a_run_that_wrote_nothing_is_forgotten_a_day_after_its_end() {
    let cases =
        [(1, 25, false, false), (1, 23, false, true), (0, 25, false, true), (1, 25, true, true)];
    for (number, hours, has_written, stays) in cases {
        let (_folder, state) = state();
        let log = log_of(&state, number);
        LogWriter::new(log.clone()).take_over_key(true);
        if has_written {
            store(&log, 1, HOUR);
        }
        let key = File::options().write(true).open(key_file(&state, KEY)).unwrap();
        key.set_modified(SystemTime::now() - hours * HOUR).unwrap();
        drop(key);
        expiry::remove_expired(&state, None);
        assert_eq!(key_file(&state, KEY).exists(), stays, "run {number}, after {hours} hours");
    }
}

#[test]
fn a_log_has_not_ended_while_a_supervisor_outlives_its_guard() {
    let (_folder, state) = state();
    let log = log_of(&state, 1);
    assert!(log.has_ended());
    let processes = RunProcesses { supervisor: Processes::own(), ..RunProcesses::alone(&log.id) };
    let project = "/project".as_ref();
    let record = Record::new(processes, &state, project, std::iter::empty());
    record.write(&state, &state.folder_of(project)).unwrap();
    assert!(!log.has_ended());
}

#[test]
fn a_run_of_another_scope_is_known_only_by_its_log() {
    let (_folder, state) = state();
    let own = log_of(&state, 1);
    let foreign = LogFolder::new(&state, RunId { scope: state.scope() ^ 1, ..own.id.clone() });
    assert_eq!([own.is_known(), foreign.is_known()], [true, false]);
    store(&foreign, 1, HOUR);
    assert!(foreign.is_known());
}

#[test]
fn the_last_lines_of_a_log_that_has_lost_its_start_are_all_that_is_kept() {
    let (_folder, state) = state();
    let log = log_of(&state, 0);
    store(&log, 5, HOUR);
    fs::rename(log.segment(0), log.segment(1 << 20)).unwrap();
    assert_eq!(log.read_last_lines(9).unwrap(), (SEGMENT << 20, b"x\0\0\0\0".to_vec()));
}

#[cfg(unix)]
#[test]
fn logs_are_not_read_through_a_link() {
    let (folder, state) = state();
    store(&log_of(&state, 1), 1, HOUR);
    assert_eq!(LogFolder::all(&state).unwrap().len(), 1);
    let elsewhere = folder.path().join("elsewhere");
    fs::rename(state.logs_folder(), &elsewhere).unwrap();
    std::os::unix::fs::symlink(elsewhere, state.logs_folder()).unwrap();
    assert!(LogFolder::all(&state).is_err());
}
