//! Run ids, which come back from the environment of any process.

use super::RunId;
use crate::mutate::Trial;

pub(crate) const TRIAL: Trial = Trial {
    samples: || ["1-0-0", "3a2-1z141z3-9kq0x7mb-kzzzzzzzzzz-s1b2c3d-s0"].map(Vec::from).into(),
    check: |bytes| {
        let Ok(id) = String::from_utf8_lossy(bytes).parse::<RunId>() else { return false };
        assert!(id.guard.pid > 0);
        assert!(bytes.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'-'));
        assert_eq!(id.to_string().parse(), Ok(id));
        true
    },
};

#[test]
fn any_text_is_refused_or_can_be_written_and_read_again() {
    TRIAL.run();
}

#[test]
fn each_field_has_its_place() {
    let guard = super::Identity { pid: 36, start: 35 };
    let id = RunId { guard, scope: 1297, key: Some(10), spare: vec![0, 37] };
    assert_eq!(id.to_string(), "10-z-101-ka-s0-s11");
    assert_eq!(id.socket_name(), "10-z-101");
    assert_eq!("10-z-101-ka-s0-s11".parse(), Ok(id));
}

#[test]
fn what_is_no_id_is_refused() {
    for text in
        ["", "1-2", "0-1-1", "zik0zk-1-1", "1-+1-1", "1-1-1-", "1-1-1-k", "1-1-1-x5", "1-1-1-é"]
    {
        assert_eq!(text.parse::<RunId>(), Err(()), "{text:?}");
    }
}

#[test]
fn the_longest_id_fits_into_a_file_name() {
    let marks = (0..500).map(|n: u32| n.to_string());
    let largest = |mark: &dyn Fn(&str) -> u64| marks.clone().map(|text| mark(&text)).max().unwrap();
    let id = RunId {
        guard: super::Identity { pid: i32::MAX, start: u64::MAX },
        scope: largest(&|text| super::scope(text.as_bytes(), &super::PidScope::default())),
        key: Some(largest(&|text| super::key_mark(b"/", text))),
        spare: vec![
            largest(&|text| super::name_mark(text.as_bytes()));
            crate::model::plan::MOST_SPARED
        ],
    };
    assert!(format!("run-{id}.json.tmp").len() <= 255);
}

#[test]
fn the_hash_is_fnv_1a_with_a_zero_after_each_part() {
    assert_eq!(super::stable_hash(&[]), 0xcbf2_9ce4_8422_2325);
    assert_eq!(super::stable_hash(&[b""]), 0xaf63_bd4c_8601_b7df);
    assert_eq!(super::stable_hash(&[b"a"]), 0x089b_e207_b544_f1e4);
}
