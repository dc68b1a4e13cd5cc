//! The value of `ORPHANLESS_LOG`.

use log::LevelFilter;

use super::parse_level;
use crate::mutate::Trial;

pub(crate) const TRIAL: Trial = Trial {
    samples: || {
        ["debug", "orphanless", "mio=trace, orphanless=INFO", "off,warn"].map(Vec::from).into()
    },
    check: |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let level = parse_level(&text);
        assert_eq!(parse_level(&format!("other=trace,{text},other=error")), level);
        assert_eq!(parse_level(&format!("{text},orphanless=warn")), LevelFilter::Warn);
        let is_named = text.to_ascii_uppercase().contains(level.as_str());
        assert!(is_named || level == LevelFilter::Off || text.contains("orphanless"));
        level != LevelFilter::Off
    },
};

#[test]
fn any_text_gives_a_level_that_it_names() {
    TRIAL.run();
}

#[test]
fn it_reads_as_rust_log_does() {
    for (text, level) in [
        ("", LevelFilter::Off),
        ("loud", LevelFilter::Off),
        ("mio=trace", LevelFilter::Off),
        ("Debug", LevelFilter::Debug),
        ("orphanless", LevelFilter::Trace),
        ("error, info", LevelFilter::Info),
        ("trace,orphanless=off", LevelFilter::Off),
        ("orphanless=debug,warn", LevelFilter::Debug),
    ] {
        assert_eq!(parse_level(text), level, "{text:?}");
    }
}
