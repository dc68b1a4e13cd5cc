//! Requests on the control channel, as a client in another language may spell them.

use serde_json::Value;

use super::read_request;
use crate::mutate::Trial;
use crate::protocol::message::Request;

pub(crate) const TRIAL: Trial = Trial {
    samples: || {
        [
            r#"{"request":"close"}"#,
            r#"{"v":1,"request":"terminate"}"#,
            r#"{"request":"kill","later":[null]}"#,
            r#"{"request":"signal","signal":"SIGKILL"}"#,
            r#"{"request":"stderr-tail"}"#,
        ]
        .map(Vec::from)
        .into()
    },
    check: |bytes| {
        let Ok(request) = read_request(Some(bytes)) else { return false };
        let name = match request {
            Request::Close => "close",
            Request::Terminate => "terminate",
            Request::Kill => "kill",
            Request::Signal(1..) => "signal",
            Request::Tail => "stderr-tail",
            private => panic!("a client has asked for {private:?}"),
        };
        let line: Value = serde_json::from_slice(bytes).unwrap();
        assert_eq!(line["request"], name);
        assert!(line.get("v").is_none_or(|version| version == 1));
        true
    },
};

#[test]
fn any_line_is_refused_or_is_the_public_request_that_it_names() {
    TRIAL.run();
}

#[test]
fn a_request_is_an_object() {
    for line in [r#"["kill"]"#, r#""kill""#, r#"{"request":2}"#] {
        assert!(read_request(Some(line.as_bytes())).is_err(), "{line}");
    }
}
