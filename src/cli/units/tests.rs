//! Durations and sizes, against floating-point arithmetic and by example.

#[path = "../../mutate.rs"]
mod mutate;

use super::{duration, size};
use mutate::Trial;

pub(crate) const TRIAL: Trial = Trial {
    samples: || {
        ["250ms", "1.5s", "2m", "1h", "1d", "3", "4096", "64KiB", "1.25gib", "10MB"]
            .map(Vec::from)
            .into()
    },
    check: |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let nanos = duration(&text).ok().map(|time| time.as_nanos() as u64);
        let time = [("", 1e9), ("ms", 1e6), ("s", 1e9), ("m", 60e9), ("h", 3600e9), ("d", 86400e9)];
        let decimal = [("", 1.), ("b", 1.), ("kb", 1e3), ("mb", 1e6), ("gb", 1e9), ("tb", 1e12)];
        let binary = [("kib", 1), ("mib", 2), ("gib", 3), ("tib", 4)];
        let space = [&decimal[..], &binary.map(|(name, n)| (name, 1024f64.powi(n)))].concat();
        agrees(&text, nanos, &time) | agrees(&text, size(&text).ok(), &space)
    },
};

/// Returns whether there is a value.
fn agrees(text: &str, parsed: Option<u64>, units: &[(&str, f64)]) -> bool {
    let text = text.to_ascii_lowercase();
    let estimate = units.iter().find_map(|(unit, factor)| {
        let number = text.strip_suffix(unit)?;
        let is_plain = number.chars().all(|c| c.is_ascii_digit() || c == '.');
        Some(number.parse::<f64>().ok().filter(|_| is_plain)? * factor)
    });
    match (parsed, estimate) {
        (Some(parsed), Some(near)) => assert!((parsed as f64 - near).abs() <= 1. + near * 1e-12),
        (Some(parsed), None) => panic!("{text:?} is no quantity, yet gave {parsed}"),
        (None, near) => assert!(near.is_none_or(|near| near > 1.8446e19), "{text:?} was refused"),
    }
    parsed.is_some()
}

#[test]
fn any_text_gives_its_value_or_is_refused() {
    TRIAL.run();
}

#[test]
fn values_are_exact() {
    let nanos = |text| duration(text).unwrap().as_nanos();
    assert_eq!(
        ["0", "0.1s", ".5", "1.0000000019S"].map(nanos),
        [0, 1e8 as _, 5e8 as _, 1_000_000_001]
    );
    assert_eq!(
        ["250ms", "2m", "1h", "1.5d"].map(nanos),
        [250, 120_000, 3_600_000, 129_600_000].map(|ms| ms * 1_000_000)
    );
    let sizes = ["4096", "64KiB", "1mib", "1GIB", "10MB", "18446744073709551615"];
    assert_eq!(sizes.map(size), [4096, 65_536, 1 << 20, 1 << 30, 10_000_000, u64::MAX].map(Ok));
}

#[test]
fn what_is_no_quantity_is_refused_with_an_example() {
    for text in ["", ".", "s", "-1", "+1", "1 s", "1.2.3", "1e3", "inf", "nan", "١", "1x"] {
        assert!(duration(text).unwrap_err().contains("250ms"), "{text:?}");
        assert!(size(text).unwrap_err().contains("64KiB"), "{text:?}");
    }
    assert!(duration("1KiB").is_err() && duration(&"9".repeat(50)).is_err());
    assert!(size("1s").is_err() && size("18446744073709551616").is_err());
}

#[test]
fn ages_and_sizes_are_shown_briefly() {
    let ages = [59_999, 60_000, 3_599_000, 3_600_000, 273_600_000].map(super::show_age);
    assert_eq!(ages, ["59s", "1m00s", "59m59s", "1h00m", "3d04h"]);
    let sizes = [1023 << 10, 3 << 19, 5 << 29].map(super::show_size);
    assert_eq!(sizes, ["1023KiB", "1.5MiB", "2.5GiB"]);
}
