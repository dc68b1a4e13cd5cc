//! Tests that this machine cannot run. One that no machine of its kind can run is `#[ignore]`d instead.

use std::io::Write;
use std::process::{Command, Stdio};

/// What begins the line of a skipped test.
pub const SKIPPED: &str = "skipped";

/// Says that the calling test is skipped. With `CI=true` it fails the test, since nobody reads the
/// log of a run that passes.
#[track_caller]
pub fn skip(reason: &str) {
    assert!(
        !std::env::var("CI").is_ok_and(|value| value == "true"),
        "CI may skip no test, and this one cannot run: {reason}"
    );
    let line = format!("{SKIPPED} {}: {reason}\n", std::thread::current().name().unwrap_or("?"));
    // The harness hides what `eprintln!` prints in a test that passes, but not what is written.
    std::io::stderr().write_all(line.as_bytes()).expect("stderr");
}

/// Passes `holds` on, and skips the test with `reason` where it is false.
#[must_use]
#[track_caller]
pub fn require(holds: bool, reason: &str) -> bool {
    if !holds {
        skip(reason);
    }
    holds
}

/// Whether this command, whose words white space separates, succeeds here. If not, the test is
/// skipped.
#[must_use]
#[track_caller]
pub fn can_run(command: &str) -> bool {
    let mut words = command.split_whitespace();
    let trial =
        Command::new(words.next().expect("a program")).args(words).stdin(Stdio::null()).output();
    let works = trial.is_ok_and(|trial| trial.status.success());
    require(works, &format!("`{command}` does not work here"))
}
