//! Ready lines as real programs print them, and as nobody should.

use super::{LINE_LIMIT, ReadyScanner};
use crate::model::report::Ready;
use crate::mutate::Trial;

const TEXT: &str = "on";

pub(crate) const TRIAL: Trial = Trial {
    samples: || {
        let lines = [
            "starting\nserver listening on http://127.0.0.1:4096\n",
            "\x1b[32mo\x1b[1mn\x1b[0m (ws://user@[::1]:\x1b[1m41181\x1b[22m/a?b).\r\n",
            "\x1b]8;;http://x:1\x1b\\on\x1b]8;;\x07 12:30:01 addr=[::]:80, 10.0.0.1:81\n",
        ];
        lines.map(Vec::from).into()
    },
    check: |bytes| {
        let whole = ReadyScanner::new(TEXT).feed(bytes);
        let mut scanner = ReadyScanner::new(TEXT);
        assert_eq!(bytes.chunks(1 + bytes.len() % 5).find_map(|piece| scanner.feed(piece)), whole);
        assert!(scanner.line.len() < LINE_LIMIT);
        let Some(Ready { line, url, port }) = whole else {
            // Whatever came before, it cannot hide the next line.
            scanner.feed(b"\n");
            assert_eq!(scanner.feed(b"on :80\n").unwrap().port, Some(80));
            return false;
        };
        assert!(line.contains(TEXT) && !line.contains(['\n', '\r', '\x1b']));
        let url = url.unwrap_or_default();
        assert!(
            line.contains(&url) && !url.contains(|c: char| c.is_whitespace() || c.is_control())
        );
        assert!(
            port.is_none_or(|port| line.contains(&port.to_string()) || [80, 443].contains(&port))
        );
        true
    },
};

#[cfg(test)]
fn scan(text: &str, stream: &str) -> Option<Ready> {
    ReadyScanner::new(text).feed(stream.as_bytes())
}

#[test]
fn any_stream_reads_the_same_however_it_is_cut() {
    TRIAL.run();
}

#[test]
fn the_first_url_is_found_with_its_port() {
    for (rest, url, port) in [
        ("http://127.0.0.1:4096", "http://127.0.0.1:4096", Some(4096)),
        (
            "ws://127.0.0.1:41181/devtools/browser/a-b",
            "ws://127.0.0.1:41181/devtools/browser/a-b",
            Some(41181),
        ),
        ("http://[::1]:8080/ or http://b:1", "http://[::1]:8080/", Some(8080)),
        ("http://[::1]/", "http://[::1]/", Some(80)),
        ("https://user:1@host?x=:2", "https://user:1@host?x=:2", Some(443)),
        ("(http://host:81/a(b)).", "http://host:81/a(b)", Some(81)),
        ("(see http://host:81.)", "http://host:81", Some(81)),
        ("[http://host:81]", "http://host:81", Some(81)),
        ("url=git+ssh://host:22, at last", "git+ssh://host:22", Some(22)),
        ("1-tcp://host:1", "tcp://host:1", Some(1)),
        (r#"http://host:81\n","level":"info"}"#, "http://host:81", Some(81)),
        ("http://host:81\x07", "http://host:81", Some(81)),
        ("HTTP://host", "HTTP://host", Some(80)),
        ("unix:///run/a.sock", "unix:///run/a.sock", None),
        ("http://host:65536", "http://host:65536", None),
    ] {
        let ready = scan("up", &format!("http://before:1 up {rest}\n")).unwrap();
        assert_eq!((ready.url.as_deref(), ready.port), (Some(url), port), "{rest}");
    }
}

#[test]
fn a_bare_address_gives_its_port_and_a_time_of_day_does_not() {
    let found = |rest: &str| scan("up", &format!("up {rest}\n")).map(|r| (r.url, r.port)).unwrap();
    for rest in [
        "localhost:81",
        "0.0.0.0:81.",
        ":81",
        "*:81",
        ":::81",
        "[::1]:81",
        "[db-1.local:81]",
        "addr=host:81,x:2",
        "at 12:30:01 (host:81/path) http://later:2",
    ] {
        assert_eq!(found(rest), (None, Some(81)), "{rest}");
    }
    for rest in [
        "",
        "81",
        "12:30",
        "h:65536",
        "h:+81",
        "h:",
        "a#b:81",
        "[INFO]:81",
        "a:b]:81",
        "://",
        "x://",
    ] {
        assert_eq!(found(rest), (None, None), "{rest}");
    }
}

#[test]
fn control_sequences_are_not_part_of_the_line() {
    for stream in [
        "\x1b[1mLocal\x1b[22m: \x1b[36mhttp://localhost:\x1b[1m5173\x1b[22m/\x1b[39m\r\n",
        "\x1b[?25l\x1b[38;5;2m\x1b(BLocal: \x1b7http://localhost:5173/\n",
        "\x1b]0;title\x07Local: \x1b]8;;http://other:1\x1b\\http://localhost:5173/\x1b]8;;\x1b\\\n",
        "\x1b]never ended\nbuilding\rLocal: http://localhost:5173/\n",
    ] {
        let ready = scan("Local:", stream).unwrap();
        assert_eq!((&*ready.line, ready.port), ("Local: http://localhost:5173/", Some(5173)));
    }
}

#[test]
fn a_line_counts_once_it_has_ended_or_is_taken_as_whole() {
    let mut scanner = ReadyScanner::new("ready");
    assert_eq!((scanner.feed(b"rea\ndy rea"), scanner.is_promising()), (None, false));
    assert_eq!((scanner.feed(b"dy :8"), scanner.is_promising()), (None, true));
    assert_eq!(scanner.feed(b"1"), None);
    assert_eq!(scanner.end_line().unwrap().port, Some(81));
    assert!(!scanner.is_promising());
}

#[test]
fn the_text_and_its_address_are_found_anywhere_in_an_endless_line() {
    for text in ["up".to_owned(), "u".repeat(super::TEXT_LIMIT)] {
        let edges = [LINE_LIMIT / 2, LINE_LIMIT - text.len(), LINE_LIMIT, 2 * LINE_LIMIT - 1024];
        for before in edges.map(|edge| [edge - 9, edge - 1, edge, edge + 1]).concat() {
            let (head, tail) = (".".repeat(before), ".".repeat(2 * LINE_LIMIT));
            let ready = scan(&text, &format!("{head}{text} host:8080 {tail}")).unwrap();
            assert_eq!(ready.port, Some(8080), "{before}");
            assert_eq!(ready.line.len(), LINE_LIMIT, "{before}");
        }
    }
}

#[test]
fn a_full_line_keeps_only_what_may_still_be_needed() {
    let mut scanner = ReadyScanner::new("up");
    scanner.feed(&[b'.'; LINE_LIMIT]);
    assert_eq!(scanner.line.len(), super::TEXT_LIMIT);
    let half = ".".repeat(LINE_LIMIT / 2);
    assert!(scan("up", &format!("{half}up{half}{half}")).unwrap().line.starts_with("up"));
}
