//! Reading records, which any accident may have damaged.

use super::*;
use crate::model::plan::TEXT_LIMIT;
use crate::model::report::MOST_LISTED;
use crate::model::share::{MOST_SHARES, Share};
use crate::mutate::Trial;
use crate::protocol::message::tests::{costly, longest_ready, run_processes, survivors};

/// Nothing is written, so the state folder need not exist.
fn record_of(project: &str, command: &str) -> Record {
    let state = State::locate(Some(Path::new("/nowhere")));
    Record::new(run_processes(), &state, Path::new(project), [command.as_bytes()].into_iter())
}

fn record() -> Record {
    let record = record_of("/srv/app", "npm run dev");
    let pid_scope = PidScope { boot: "0d9c".into(), ..PidScope::default() };
    Record { pid_scope, started_at_ms: 1, port: Some(80), survivors: survivors(1), ..record }
}

pub(crate) const TRIAL: Trial = Trial {
    samples: || vec![to_line(&record()), serde_json::to_vec_pretty(&record()).unwrap()],
    check: |bytes| {
        let Content::Record(record) = parse(bytes) else { return false };
        let RunProcesses { guard, supervisor, root, .. } = record.processes;
        assert!([guard, supervisor].iter().chain(&root).all(|process| process.pid > 0));
        assert_eq!(record.v, VERSION);
        let later = Record { v: VERSION + 1, ..*record.clone() };
        assert_eq!(parse(&to_line(&later)), Content::NotOurs);
        assert_eq!(parse(&to_line(&record)), Content::Record(record));
        true
    },
};

#[test]
fn any_bytes_are_a_whole_record_or_none() {
    TRIAL.run();
}

#[test]
fn a_record_that_is_cut_short_anywhere_is_corrupt() {
    let line = to_line(&record());
    assert_eq!(parse(&line), Content::Record(Box::new(record())));
    (0..line.len() - 1).for_each(|end| assert_eq!(parse(&line[..end]), Content::Corrupt, "{end}"));
}

#[test]
fn a_later_version_is_left_alone_even_where_it_cannot_be_read() {
    for bytes in [&br#"{"v":2}"#[..], br#"{"new":[],"v":7}"#, b"{ \"v\": 2,\n\"cut short"] {
        assert_eq!(parse(bytes), Content::NotOurs, "{}", bytes.escape_ascii());
    }
    for bytes in [&br#"{"v":1}"#[..], br#"{"v":0}"#, br#"{"v":"2"}"#, &[b'['; 9999]] {
        assert_eq!(parse(bytes), Content::Corrupt, "{}", bytes.escape_ascii());
    }
}

#[test]
fn the_limit_is_exact() {
    let mut line = to_line(&record());
    line.resize(RECORD_LIMIT as usize, b' ');
    assert!(matches!(parse(&line), Content::Record(_)));
    line.push(b' ');
    assert_eq!(parse(&line), Content::Corrupt);
}

/// One past the limit would be swept as corrupt, with its run alive.
#[test]
fn the_largest_record_is_within_the_limit() {
    let endless = costly(RECORD_LIMIT as usize);
    for byte in [1, b'\\', 0xff] {
        let mut record = Record {
            label: Some(costly(TEXT_LIMIT)),
            key: Some(costly(TEXT_LIMIT)),
            url: longest_ready(byte).url,
            survivors: survivors(MOST_LISTED),
            ..record_of(&endless, &endless)
        };
        record.processes.id = "z".repeat(255);
        let line = to_line(&record);
        assert!(parse(&line) == Content::Record(Box::new(record)), "{} bytes", line.len());
    }
}

#[test]
fn only_the_start_of_a_command_is_kept() {
    let start = |words: &[&str]| start_of_command(words.iter().map(|word| word.as_bytes()));
    assert_eq!(start(&["npm", "run", "dev"]), "npm run dev");
    assert_eq!(start(&[&"x".repeat(100)]), "x".repeat(100));
    assert_eq!(start(&[&"x".repeat(100), "secret"]), "x".repeat(97) + "...");
}

#[test]
fn the_sample_of_a_shared_run_opens_whole() {
    let sample = include_bytes!("../../../tests/fixtures/record-v1-shared.json");
    let Content::Record(record) = parse(sample) else { panic!("it does not open") };
    assert_eq!(to_line(&record).trim_ascii(), sample.trim_ascii());
}

#[test]
fn a_record_has_room_for_the_most_shares() {
    // A start on Windows or macOS is in microseconds since 1970.
    let process = Identity { pid: 999_999, start: 1_790_000_000_000_000 };
    let shares = vec![Share { owner: process, holder: Some(process) }; MOST_SHARES];
    let shared = Some(Shared { shares, ..Shared::default() });
    let largest = Record { shared, ..record() };
    assert_eq!(parse(&to_line(&largest)), Content::Record(Box::new(largest)));
}

#[test]
fn an_abandoned_tree_is_asked_as_its_own_run_would_have_asked_it() {
    let exact = Policy { is_grace_named: true, ..Policy::default() };
    let chosen = Policy { term_grace: Duration::from_secs(7), stop_order: StopOrder::All, ..exact };
    for policy in [Policy::default(), exact, chosen] {
        assert_eq!(Manners::of(&policy).to_policy(), policy);
    }
}

#[test]
fn a_record_is_of_an_earlier_boot_only_where_both_boots_are_known() {
    let scope = |boot: &str| PidScope { boot: boot.into(), ..PidScope::default() };
    let standing = |here| record().standing(&scope(here));
    assert_eq!(["77aa", ""].map(standing), [Standing::Dead, Standing::Unknown]);
}

#[test]
fn only_a_file_with_both_ends_of_the_name_is_a_record() {
    let names = ["run-a.json", "run-a.json.tmp", "package.json"];
    assert_eq!(names.map(|name| is_record_name(name.as_ref())), [true, false, false]);
}
