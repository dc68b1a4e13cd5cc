//! Durations and sizes as people write them.

use std::time::Duration;

const NANOS: [(&str, u128); 6] = [
    ("", 1_000_000_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
    ("d", 86_400_000_000_000),
];

const BYTES: [(&str, u128); 10] = [
    ("", 1),
    ("b", 1),
    ("kb", 1_000),
    ("mb", 1_000_000),
    ("gb", 1_000_000_000),
    ("tb", 1_000_000_000_000),
    ("kib", 1 << 10),
    ("mib", 1 << 20),
    ("gib", 1 << 30),
    ("tib", 1 << 40),
];

/// Later digits of a fraction are below the smallest unit.
const FRACTION_DIGITS: usize = 18;

/// A decimal number and one of `units`, in the smallest unit and rounded down. No float is
/// involved, so `0.1s` is exact and `1e999`, `inf` and `nan` are not numbers.
fn quantity(text: &str, units: &[(&str, u128)]) -> Option<u64> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let &(_, factor) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.len() + fraction.len() == 0 || fraction.contains('.') {
        return None;
    }
    let fraction = &fraction[..fraction.len().min(FRACTION_DIGITS)];
    let value =
        |digits: &str| if digits.is_empty() { Some(0) } else { digits.parse::<u128>().ok() };
    let part = value(fraction)? * factor / 10u128.pow(fraction.len() as u32);
    value(whole)?.checked_mul(factor)?.checked_add(part)?.try_into().ok()
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    quantity(text, &NANOS)
        .map(Duration::from_nanos)
        .ok_or("expected a duration such as 250ms, 1.5s, 2m, 1h or 1d")
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    quantity(text, &BYTES).ok_or("expected a size such as 4096, 64KiB, 1MiB or 10MB")
}

/// To two units at most: `3s`, `2m05s`, `3d04h`.
pub fn show_age(millis: u64) -> String {
    match millis / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub fn show_size(bytes: u64) -> String {
    match bytes >> 10 {
        kib @ ..1024 => format!("{kib}KiB"),
        kib @ ..0x10_0000 => format!("{:.1}MiB", kib as f64 / 1024.0),
        kib => format!("{:.1}GiB", (kib >> 10) as f64 / 1024.0),
    }
}

#[cfg(any(test, fuzzing))]
#[path = "units/tests.rs"]
pub(crate) mod tests;
