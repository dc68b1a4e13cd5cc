//! Waits with a bound.

use std::time::{Duration, Instant};

/// The bound of every wait. Only a failing test gets there, so it is generous.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// The longest pause between two looks, where it doesn't matter how soon a change is seen.
pub const AT_LEISURE: Duration = Duration::from_millis(20);
/// The same, where a time is measured or another process is kept waiting.
pub const CLOSELY: Duration = Duration::from_millis(2);

/// Asks `probe` until it has something, or `limit` has passed.
pub fn poll<T>(
    limit: Duration,
    longest_pause: Duration,
    mut probe: impl FnMut() -> Option<T>,
) -> Option<T> {
    let (began, mut pause) = (Instant::now(), Duration::from_micros(500));
    loop {
        let found = probe();
        if found.is_some() || began.elapsed() >= limit {
            return found;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(longest_pause);
    }
}

/// Waits until `probe` has something, and panics with `what` if it never does.
#[track_caller]
pub fn until<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(PATIENCE, AT_LEISURE, probe) {
        Some(found) => found,
        None => panic!("still waiting for this after {PATIENCE:?}: {what}"),
    }
}

/// Runs something that may block, and panics with `what` if it takes too long.
#[track_caller]
pub fn within<T: Send + 'static>(what: &str, work: impl FnOnce() -> T + Send + 'static) -> T {
    let (tell, hear) = std::sync::mpsc::channel();
    std::thread::spawn(move || tell.send(work()));
    hear.recv_timeout(PATIENCE).unwrap_or_else(|error| panic!("{what}: {error}"))
}
