//! What the tests with real processes share: a scene of their own, bounded waits, and clean-up.

#![allow(dead_code, unused_imports, reason = "each test crate uses a part of it")]

mod harness;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod native;
mod process;
mod scene;

pub use harness::namespaces::{CONTAINER, OWN_MOUNTS, unshare};
pub use harness::rerun;
pub use harness::skip::{can_run, require, skip};
pub use harness::wait::{AT_LEISURE, CLOSELY, PATIENCE, poll, until, within};
pub use native::*;
pub use process::{Process, Started};
pub use scene::{Entry, Scene};

pub const ORPHANLESS: &str = env!("CARGO_BIN_EXE_orphanless");
pub const STANDIN: &str = env!("CARGO_BIN_EXE_standin");

/// Whether the backend under test is the portable one.
pub const IS_PORTABLE: bool = cfg!(any(orphanless_force_portable, target_os = "macos"));

/// A grace that is longer than [`PATIENCE`]: a test that ends has not sat through it.
pub const ENDLESS: &str = "100s";

/// What the stand-in's `out-bytes:N` writes.
pub fn pattern(count: usize) -> Vec<u8> {
    // Byte by byte, megabytes would take an unoptimised build most of a test's time.
    let mut bytes = Vec::from_iter(0..=250).repeat(count / 251 + 1);
    bytes.truncate(count);
    bytes
}

/// Asserts that a tree was seen gone. The portable backend may say `unverifiable` instead, since
/// it cannot tell the orphans of tests that run alongside from one that it has missed.
#[track_caller]
pub fn assert_tree_gone(verdict: impl ToString) {
    let verdict = verdict.to_string().replace('"', "");
    assert!(
        verdict == "exited" || (IS_PORTABLE && verdict == "unverifiable"),
        "the tree is {verdict}"
    );
}
