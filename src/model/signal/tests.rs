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
