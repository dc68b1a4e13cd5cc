//! Control messages: cut at any place, damaged in any way, and at their largest.

use std::fmt::Debug;

use serde::de::DeserializeOwned;

use super::*;
use crate::core::ready_line::address::first_address;
use crate::core::ready_line::{LINE_LIMIT, ReadyScanner};
use crate::model::native;
use crate::model::plan::{Bytes, Plan};
use crate::model::report::{MOST_LISTED, Spared, Survivor};
use crate::mutate::Trial;

const REQUESTS: [Request; 8] = [
    Request::Register,
    Request::Close,
    Request::Terminate,
    Request::Kill,
    Request::Signal(i32::MIN),
    Request::Tail,
    Request::Abandon(i32::MIN),
    Request::Publish(u16::MAX),
];

/// JSON spends six bytes on this one, and on none more.
pub(crate) fn costly(length: usize) -> String {
    "\x01".repeat(length)
}

/// No system has longer process names than these.
pub(crate) fn survivors(count: usize) -> Vec<Survivor> {
    let why = "SIGKILL pending".into();
    vec![Survivor { pid: i32::MAX as u32, name: costly(32), why, start: u64::MAX }; count]
}

/// What the scanner makes of the longest line, which is one URL of `byte`s.
pub(crate) fn longest_ready(byte: u8) -> Ready {
    let line = [&b"a://localhost/"[..], &[byte; LINE_LIMIT]].concat();
    let line = ReadyScanner::new("a://").feed(&line).unwrap();
    Ready { url: first_address(&line, "").unwrap().url, line, port: None }
}

pub(crate) fn run_processes() -> RunProcesses {
    RunProcesses::alone(&"3a2-1z141z3-9kq0x7mb".parse().unwrap())
}

fn news() -> Vec<Message> {
    let report = Report::unseen(Cause::OwnerGone);
    vec![
        Message::Hello,
        Message::Started(run_processes()),
        Message::Refused(StartError::Interpreter { path: Some(Bytes(b"/bin/\xff\r".into())) }),
        Message::Ready(Ready { line: "up".into(), url: Some("ws://h:1".into()), port: Some(1) }),
        Message::RootExited(RootExit { status: Some(native::exited_with(255)) }),
        Message::RootExited(RootExit { status: native::ended_by(native::SIGKILL) }),
        Message::RootExited(RootExit { status: native::ended_by(40) }),
        Message::RootExited(RootExit { status: None }),
        Message::Stopping { cause: Cause::Close, step: Step::Sigterm },
        Message::Removing(std::time::Duration::from_secs(5)),
        Message::Tail { asked: 2, bytes: Bytes(b"\0\n\xfe".into()) },
        Message::Finished(Report {
            status: Some(native::exited_with(0)),
            survivors: survivors(1),
            ..report
        }),
    ]
}

pub(crate) const TRIAL: Trial = Trial {
    samples: || {
        let requests = REQUESTS.iter().flat_map(to_line).collect();
        news().iter().map(to_line).chain([requests]).collect()
    },
    check: |bytes| check::<Message>(bytes, MESSAGE_LIMIT) | check::<Request>(bytes, REQUEST_LIMIT),
};

fn check<T: Serialize + DeserializeOwned + PartialEq + Debug>(bytes: &[u8], limit: usize) -> bool {
    let whole: Vec<T> = Decoder::new(limit).feed(bytes);
    let (mut decoder, mut pieced) = (Decoder::new(limit), Vec::<T>::new());
    for piece in bytes.chunks(1 + bytes.len() % 23) {
        pieced.extend(decoder.feed(piece));
        assert!(decoder.partial.len() <= limit);
    }
    assert_eq!(pieced, whole);
    // Whatever came before, the next whole line is understood.
    decoder.feed::<T>(b"\n");
    assert_eq!(decoder.feed::<T>(&whole.iter().flat_map(to_line).collect::<Vec<_>>()), whole);
    !whole.is_empty()
}

#[track_caller]
fn assert_arrives(news: Message) {
    let line = to_line(&news);
    assert!(Decoder::new(MESSAGE_LIMIT).feed::<Message>(&line) == [news], "{} bytes", line.len());
}

#[test]
fn any_stream_reads_the_same_however_it_is_cut() {
    TRIAL.run();
}

#[test]
fn every_message_arrives_as_it_was_sent() {
    news().into_iter().for_each(assert_arrives);
    let lines: Vec<u8> = REQUESTS.iter().flat_map(to_line).collect();
    assert_eq!(Decoder::new(REQUEST_LIMIT).feed::<Request>(&lines), REQUESTS);
}

#[test]
fn an_overlong_or_unknown_line_costs_only_itself() {
    let padded = |length| format!("{:>length$}", "\"kill\"\n");
    let mut decoder = Decoder::new(REQUEST_LIMIT);
    assert_eq!(decoder.feed::<Request>(padded(REQUEST_LIMIT).as_bytes()), [Request::Kill]);
    assert_eq!(decoder.feed::<Request>(padded(REQUEST_LIMIT + 1).as_bytes()), []);
    assert_eq!(decoder.feed::<Request>(&[b' '; 10 * REQUEST_LIMIT]), []);
    assert!(decoder.partial.len() <= REQUEST_LIMIT);
    let rest = b"\"kill\"\n\"dance\"\n{\"signal\":\n\"close\"\n";
    assert_eq!(decoder.feed::<Request>(rest), [Request::Close]);
}

#[test]
fn the_largest_news_of_each_kind_is_within_the_limit() {
    [1, b'\\', 0xff].map(longest_ready).map(Message::Ready).into_iter().for_each(assert_arrives);
    assert_arrives(Message::Tail { asked: u64::MAX, bytes: Bytes::of(costly(TAIL_LIMIT)) });

    // Errors quote paths, and a caller can pass a path of any length.
    let path = costly(MESSAGE_LIMIT);
    assert_arrives(Message::Refused(StartError::while_trying(&path)(std::io::Error::other("no"))));
    let plan = Plan { program: Bytes::of(&path), ..Plan::default() };
    let too_long = native::errno_of(&std::fs::metadata("x".repeat(1 << 16)).unwrap_err());
    let mut report = Report::unseen(Cause::SpawnFailed);
    report.add_error(&StartError::Exec { errno: too_long }.to_error(&plan).to_string());
    assert!(report.error.as_ref().unwrap().ends_with(&format!("{})", too_long)));
    [path, "€".repeat(MESSAGE_LIMIT)].iter().for_each(|error| report.add_error(error));
    report.add_survivors(survivors(2 * MOST_LISTED));
    report.spared = vec![Spared { pid: u32::MAX, name: costly(32) }; MOST_LISTED];
    report.leftovers.names = vec![costly(32); 5];
    assert_arrives(Message::Finished(report));
}
