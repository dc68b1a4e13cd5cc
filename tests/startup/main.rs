//! Starts in which `/proc`, the executable or the threads are not what they usually are.

#![cfg(all(feature = "cli", target_os = "linux"))]

#[path = "../support/mod.rs"]
mod support;

mod executable;
mod threads;

use support::{OWN_MOUNTS, Scene, unshare};

const HOST: &str = env!("CARGO_BIN_EXE_standin_host");

fn before(first: &str, words: &[String]) -> Vec<String> {
    first.split_whitespace().map(String::from).chain(words.iter().cloned()).collect()
}

/// The words that put what follows where there is no `/proc`.
fn without_proc(scene: &Scene) -> Option<String> {
    std::fs::write(scene.path("blind"), r#"mount -t tmpfs none /proc && exec "$@""#).unwrap();
    Some(format!("{} sh blind", unshare(OWN_MOUNTS)?.join(" ")))
}
