//! Until it is stopped, it is the bare command.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;

use crate::support::{ORPHANLESS, Scene, pattern};

/// More than any pipe on the way holds.
const MUCH: usize = 3 << 20;

#[test]
fn the_output_and_the_status_are_the_providers() {
    let scene = Scene::new();
    let output = scene.supervise("", &format!("out-bytes:{MUCH} err:oops exit:7")).finish();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(7), &b"oops"[..]));
    assert!(output.stdout == pattern(MUCH), "other bytes, {} of them", output.stdout.len());
}

#[test]
fn a_session_relays_both_ways() {
    let scene = Scene::new();
    let mut run = scene.supervise("--lifetime session --stdin-grace 100s", "cat");
    let mut stdin = run.stdin.take().expect("a pipe");
    let writer = std::thread::spawn(move || stdin.write_all(&pattern(MUCH)));
    let output = run.finish();
    assert!(output.stdout == pattern(MUCH), "other bytes, {} of them", output.stdout.len());
    assert_eq!(output.status.code(), Some(0));
    writer.join().expect("no panic").expect("a reader");
}

#[test]
fn the_output_limit_is_exact() {
    let output = Scene::new().supervise("--max-output 100000", "flood").finish();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(124), 100_000));
}

#[test]
fn a_signal_reaches_the_root_and_the_roots_is_raised_again() {
    let scene = Scene::new();
    let mut run = scene.supervise("", "note:SIGUSR1 up await:SIGUSR1 raise:SIGUSR2");
    scene.saw("root", "up");
    run.process().signal(Signal::SIGUSR1);
    assert_eq!(run.wait().signal(), Some(libc::SIGUSR2));
}

#[test]
fn a_missing_program_is_127() {
    let output = Scene::new().run(&[ORPHANLESS, "--", "/no/such/program"]);
    assert_eq!(output.status.code(), Some(127), "{output:?}");
    assert!(output.stderr.starts_with(b"orphanless: spawn failed [ENOENT]: "), "{output:?}");
}

#[test]
fn the_doctor_finds_that_it_works() {
    let output = Scene::new().run(&[ORPHANLESS, "doctor"]);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
