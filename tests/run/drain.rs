//! Output that is still on its way when the tree, the owner or the time is gone.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};

use crate::common::{Staging, endless, read_all};
#[cfg(target_os = "linux")]
use crate::common::{complaint, shell};
use crate::support::{IS_PORTABLE, Scene, pattern};

#[test]
fn an_owner_that_waits_before_it_reads_gets_all_that_a_bare_pipe_holds() {
    // The last page or so fits only because the owner's pipe is enlarged.
    let full = if IS_PORTABLE { 16_000 } else { 65_536 };
    for (steps, size) in
        [("repeat:1500 { out:0123456789 }".into(), 15_000), (format!("out-bytes:{full}"), full)]
    {
        let scene = Scene::new();
        let mut run = scene.launch("", &steps);
        assert!(run.wait().success());
        assert_eq!(run.finish().stdout.len(), size);
    }
}

#[test]
fn a_signal_cuts_the_drain_off_and_the_loss_is_counted_and_is_no_success() {
    let scene = Scene::new();
    let (mut run, _unread) = scene.stalled("--drain-timeout 50ms", "out-bytes:10000");
    scene.event("root-exited");

    run.process().signal(SIGTERM);
    assert_eq!(run.wait().code(), Some(125));
    let finished = scene.finished("provider-exited");
    assert_eq!((&finished["dropped_bytes"], &finished["code"]), (&10_000.into(), &0.into()));
}

#[test]
fn a_reader_that_comes_within_the_drain_timeout_loses_nothing() {
    let scene = Scene::new();
    let (mut run, reader) = scene.stalled("--drain-timeout 100s", "out-bytes:10000 up hang");
    scene.saw("root", "up");

    run.process().signal(SIGTERM);
    scene.event("root-exited");
    assert!(read_all(reader).ends_with(&pattern(10_000)));
    assert_eq!(run.wait().signal(), Some(SIGTERM as i32));
    assert_eq!(scene.finished("signal")["dropped_bytes"], 0);
}

#[test]
fn a_stalled_reader_does_not_hold_the_ladder() {
    let scene = Scene::new();
    let options = "--term-grace 50ms --drain-timeout 50ms";
    let (mut run, _unread) = scene.stalled(options, "ignore:SIGTERM out:word up flood");
    scene.saw("root", "up");

    run.process().signal(SIGTERM);
    assert_eq!(run.wait().signal(), Some(SIGKILL as i32));
    assert!(scene.finished("signal")["dropped_bytes"].as_u64() >= Some(4));
}

#[test]
fn after_the_owners_death_the_provider_can_write_to_its_end() {
    for stdio in ["pipe", "socket"] {
        let scene = Scene::new();
        let waits = "note:SIGTERM up await:SIGTERM await-file:go";
        let steps = format!("{waits} out-bytes:3000000 err-bytes:3000000 exit:5");
        let mut owner = scene.owner(stdio, &scene.words(&endless(""), &steps));
        scene.saw("root", "up");

        owner.kill();
        // A dying owner closes its streams one by one, and the last still takes bytes meanwhile.
        scene.go();
        let finished = scene.finished("owner-gone");
        assert_eq!(finished["code"], 5);
        assert_eq!(finished["dropped_bytes"], 6_000_000);
    }
}

#[test]
fn a_provider_that_is_blocked_in_a_write_as_its_owner_dies_gets_no_sigpipe() {
    for stdio in ["pipe", "socket"].repeat(3) {
        let scene = Scene::new();
        let steps = "ignore:SIGTERM up out-bytes:6000000 exit:5";
        let mut owner = scene.owner(stdio, &scene.words(&endless(""), steps));
        scene.saw("root", "up");

        owner.kill();
        assert_eq!(scene.finished("owner-gone")["code"], 5, "with {stdio}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_failed_write_is_said_and_is_no_success() {
    let scene = Scene::new();
    let words = scene.words("--max-output 1MB", "out:hello");
    let output = scene.run(&shell(r#"exec "$@" >/dev/full"#, &words));
    assert!(complaint(&output, 125).contains("stdout cannot be written: No space left"));
    assert_eq!(scene.finished("provider-exited")["dropped_bytes"], 5);
}
