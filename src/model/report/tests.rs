use super::{Cause, LONGEST_TEXT, Report, Verdict, shortened};
use crate::model::native::exited_with;

#[test]
fn each_blemish_alone_spoils_a_success() {
    let good = Report { status: Some(exited_with(0)), ..Report::unseen(Cause::ProviderExited) };
    assert!(good.success());
    for spoilt in [
        Report { status: None, ..good.clone() },
        Report { status: Some(exited_with(1)), ..good.clone() },
        Report { cause: Cause::Timeout, ..good.clone() },
        Report { cause: Cause::SupervisorLost, ..good.clone() },
        Report { tree: Some(Verdict::Live), ..good.clone() },
        Report { dropped_bytes: 1, ..good.clone() },
        Report { error: Some("lost".into()), ..good.clone() },
    ] {
        assert!(!spoilt.success(), "{spoilt:?}");
    }
}

#[test]
fn every_error_is_kept_once() {
    let mut report = Report::unseen(Cause::Close);
    ["one", "two", "one"].into_iter().for_each(|message| report.add_error(message));
    assert_eq!(report.error.unwrap(), "one; two");
}

#[test]
fn a_long_text_loses_only_as_much_of_its_middle_as_it_must() {
    let short = shortened(&format!("start {} reason", "x".repeat(LONGEST_TEXT)));
    assert!(short.starts_with("start x") && short.ends_with("x reason"));
    assert!((LONGEST_TEXT - 1..=LONGEST_TEXT).contains(&short.len()), "{}", short.len());
}
