//! The npm and Python packages, built around this binary and installed outside the checkout.

// The wrappers are the same over either backend.
#![cfg(all(feature = "cli", unix, not(orphanless_force_portable)))]

#[path = "support/harness/mod.rs"]
mod harness;

use std::process::Command;

use harness::skip::can_run;

fn test(part: &str) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/packages/test");
    let mut command = Command::new("python3");
    let output = command.args([script, env!("CARGO_BIN_EXE_orphanless"), part]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_npm_package() {
    if can_run("python3 --version") && can_run("npm --version") {
        test("node");
    }
}

#[test]
fn the_python_package() {
    if can_run("python3 -m ensurepip --version") {
        test("python");
    }
}
