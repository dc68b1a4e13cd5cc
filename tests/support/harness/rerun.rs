//! Runs the calling test again, alone in a process of its own.

use std::process::Output;

use super::skip::{SKIPPED, skip};

/// To be set, to anything, for the command of [`words`].
pub const VARIABLE: &str = "TEST_IS_RERUN";

/// Whether this is the process of its own.
pub fn is_inside() -> bool {
    std::env::var_os(VARIABLE).is_some()
}

/// The command that runs the calling test, and no other.
pub fn words() -> Vec<String> {
    let (program, thread) = (std::env::current_exe().expect("a path"), std::thread::current());
    let (program, test) = (program.to_str().expect("UTF-8"), thread.name().expect("a test"));
    [program, "--exact", test, "--include-ignored", "--nocapture"].map(String::from).into()
}

/// Makes the outcome of that command, be it a skip, the outcome of the calling test.
#[track_caller]
pub fn adopt_outcome(output: &Output) {
    for line in String::from_utf8_lossy(&output.stderr).lines() {
        match line.strip_prefix(SKIPPED).and_then(|rest| rest.split_once(": ")) {
            Some((_test, reason)) => skip(reason),
            None => eprintln!("{line}"),
        }
    }
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && stdout.contains("ok. 1 passed"), "{stdout}");
}
