//! The names of signals, as a user types them.

use super::Signal;
use crate::mutate::Trial;

pub(crate) const TRIAL: Trial = Trial {
    samples: || ["TERM", "sigint", "3", "SIG34"].map(Vec::from).into(),
    check: |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let signal = text.parse::<Signal>().ok();
        assert_eq!(text.to_ascii_lowercase().parse().ok(), signal);
        // A plan carries a signal by its name.
        signal
            .inspect(|&signal| assert_eq!(signal.to_string().parse().ok(), Some(signal)))
            .is_some()
    },
};

#[test]
fn any_text_is_refused_or_gives_a_signal_whose_name_gives_it_again() {
    TRIAL.run();
}

#[cfg(unix)]
#[test]
fn a_status_holds_the_signal_that_it_was_made_of() {
    use std::os::unix::process::ExitStatusExt;
    let signal_in = |number| crate::model::native::ended_by(number).map(|status| status.signal());
    assert_eq!([15, 0, 127].map(signal_in), [Some(Some(15)), None, None]);
}
