//! What the tests with real processes share: a scene of their own, bounded waits, and clean-up.

#![allow(dead_code, unused_imports, reason = "each test crate uses a part of it")]

mod process;
mod scene;

use std::time::{Duration, Instant};

pub use process::{Process, Started};
pub use scene::{Entry, Scene};

pub const ORPHANLESS: &str = env!("CARGO_BIN_EXE_orphanless");
pub const STANDIN: &str = env!("CARGO_BIN_EXE_standin");

/// Whether the backend under test is the portable one.
pub const IS_PORTABLE: bool = cfg!(any(orphanless_force_portable, not(target_os = "linux")));

/// A second user and group, for the tests that run as root.
pub const NOBODY: u32 = 65534;

/// The bound of every wait. Only a failing test gets there, so it is generous.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// A grace that is longer than [`PATIENCE`]: a test that ends has not sat through it.
pub const ENDLESS: &str = "100s";

/// Waits until `probe` has something, and panics with `what` if it never does.
#[track_caller]
pub fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let (began, mut pause) = (Instant::now(), Duration::from_micros(500));
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "still waiting for this after {PATIENCE:?}: {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(20));
    }
}

/// Runs something that may block, and panics with `what` if it takes too long.
#[track_caller]
pub fn within<T: Send + 'static>(what: &str, work: impl FnOnce() -> T + Send + 'static) -> T {
    let (tell, hear) = std::sync::mpsc::channel();
    std::thread::spawn(move || tell.send(work()));
    hear.recv_timeout(PATIENCE).unwrap_or_else(|error| panic!("{what}: {error}"))
}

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
