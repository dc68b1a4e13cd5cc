//! URLs and the answers to them, good and bad.

use super::{HttpUrl, NotHttp, http_status};
use crate::mutate::Trial;

pub(crate) const URL_TRIAL: Trial = Trial {
    samples: || vec!["http://localhost:3000/a?b=c#d".into(), "http://[::1]/".into()],
    check: |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let Ok(url) = HttpUrl::parse(&text) else { return false };
        assert!(url.target.starts_with('/') && url.port != 0 && !url.host.is_empty());
        assert!([url.authority, &url.target].concat().bytes().all(|byte| byte.is_ascii_graphic()));
        true
    },
};

pub(crate) const STATUS_TRIAL: Trial = Trial {
    samples: || vec!["HTTP/1.1 103 Early\r\nLink: x\r\n\r\nHTTP/1.1 503 No\r\n".into()],
    check: |bytes| {
        let Ok(Some(status)) = http_status(bytes) else { return false };
        // However the answer is cut into reads, no other status comes first.
        let early = (0..bytes.len()).map(|end| http_status(&bytes[..end]));
        assert!(early.into_iter().all(|seen| seen == Ok(None) || seen == Ok(Some(status))));
        true
    },
};

#[test]
fn any_text_is_refused_or_gives_a_request_of_one_line() {
    URL_TRIAL.run();
}

#[test]
fn any_answer_has_one_status_at_most() {
    STATUS_TRIAL.run();
}

#[test]
fn a_url_is_cut_into_host_port_and_target() {
    for (text, host, port, target) in [
        ("http://localhost", "localhost", 80, "/"),
        ("HTTP://127.0.0.1:8080/a/b?c=d#e", "127.0.0.1", 8080, "/a/b?c=d"),
        ("http://[::1]:3000?x", "::1", 3000, "/?x"),
        ("http://[::1]/", "::1", 80, "/"),
    ] {
        let url = HttpUrl::parse(text).unwrap();
        assert_eq!((url.host, url.port, &*url.target), (host, port, target));
    }
    let bad = ["localhost:80", "https://a", "ftp://a", "http://", "http://a:0", "http://a:x"];
    for text in bad.into_iter().chain(["http://u@a/", "http://a/b c", "http://::1/"]) {
        assert!(HttpUrl::parse(text).is_err(), "{text}");
    }
}

#[test]
fn only_a_final_status_counts() {
    for (head, status) in [
        ("HTTP/1.0 200 OK\r\n", Ok(Some(200))),
        ("HTTP/1.1 302\n", Ok(Some(302))),
        ("HTTP/1.1 20", Ok(None)),
        ("HTTP/1.1 100 Continue\r\n\r\n", Ok(None)),
        ("HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\nHTTP/1.1 503 Busy\r\n", Ok(Some(503))),
        ("-ERR unknown command\r\n", Err(NotHttp)),
    ] {
        assert_eq!(http_status(head.as_bytes()), status, "{head:?}");
    }
}
