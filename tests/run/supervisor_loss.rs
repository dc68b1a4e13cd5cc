//! The guard, the supervisor or both are killed or stopped, on each rung.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{SIGCONT, SIGINT, SIGKILL, SIGTERM, SIGUSR1};

use crate::common::{STUBBORN, Staging, endless};
use crate::support::{Process, Scene, until};

const GUARD: usize = 0;
const SUPERVISOR: usize = 1;

#[test]
fn a_kill_during_the_stdin_grace_repeats_no_rung_and_keeps_the_cause() {
    for victim in [GUARD, SUPERVISOR] {
        let scene = Scene::new();
        let mut run = scene.launch(&endless("--lifetime session --term-grace 50ms"), STUBBORN);
        scene.saw("root", "up");
        let supervisors = scene.supervisors();
        drop(run.stdin.take());
        scene.rung("stdin-end");

        supervisors[victim].signal(SIGKILL);
        supervisors[victim].await_end();
        supervisors[1 - victim].signal(SIGTERM);
        scene.finished("stdin-end");
        assert_eq!(scene.rungs(), ["stdin-end", "sigterm", "sigkill"]);
        scene.await_none();
    }
}

#[test]
fn a_stop_signal_that_the_supervisor_did_not_live_to_read_still_counts() {
    let scene = Scene::new();
    let _run = scene.launch(&endless("--lifetime session"), "up hang");
    scene.saw("root", "up");
    let [guard, supervisor] = scene.supervisors();
    // Stopped anywhere else, it could find the death before it takes a signal.
    until("the guard's wait", || guard.is_asleep().then_some(()));
    guard.freeze();
    supervisor.signal(SIGKILL);
    supervisor.await_end();
    // It has the lower number, so the guard takes it before the SIGCHLD.
    guard.signal(SIGTERM);
    guard.signal(SIGCONT);
    scene.finished("signal");
    assert_eq!(scene.rungs(), ["sigterm"]);
}

#[test]
fn a_kill_during_the_term_grace_brings_no_second_sigterm() {
    for victim in [GUARD, SUPERVISOR] {
        let scene = Scene::new();
        let steps = format!("note:SIGCONT {STUBBORN}");
        let run = scene
            .start(&scene.after("note:SIGINT", &scene.words(&endless("--stop-order all"), &steps)));
        let (root, helper) = (scene.saw("root", "up"), scene.saw("helper", "up"));
        let supervisors = scene.supervisors();
        run.process().signal(SIGTERM);
        scene.rung("sigterm");
        for signal in ["SIGTERM", "SIGCONT"] {
            scene.saw("root", signal);
            scene.saw("helper", signal);
        }

        supervisors[victim].signal(SIGKILL);
        supervisors[victim].await_end();
        interrupt_until_killed(&scene, supervisors[1 - victim]);
        scene.finished("signal");
        assert_eq!(scene.rungs(), ["sigterm", "sigkill"]);
        assert_eq!(scene.all("root", "SIGTERM"), [root]);
        assert_eq!(scene.all("helper", "SIGTERM"), [helper]);
    }
}

/// Two that are sent at once may arrive as one.
fn interrupt_until_killed(scene: &Scene, target: Process) {
    until("the SIGKILL rung", || {
        let _may_have_ended = nix::sys::signal::kill(nix::unistd::Pid::from_raw(target.0), SIGINT);
        scene.rungs().contains(&"sigkill".into()).then_some(())
    });
}

#[test]
#[cfg_attr(
    any(orphanless_force_portable, not(target_os = "linux")),
    ignore = "its scans can be slow"
)]
fn a_guard_that_takes_over_keeps_the_supervisors_deadline() {
    const GRACE: Duration = Duration::from_secs(3);
    let scene = Scene::new();
    let run = scene.launch(&format!("--term-grace {}", GRACE.as_secs()), STUBBORN);
    scene.saw("root", "up");
    let [guard, supervisor] = scene.supervisors();
    run.process().signal(SIGTERM);
    let (asked_at, began) = (scene.rung("sigterm"), Instant::now());

    // The guard learns of the loss only when the grace is over. A new one would double it.
    guard.freeze();
    supervisor.signal(SIGKILL);
    until("the end of the grace", || (began.elapsed() >= GRACE).then_some(()));
    guard.signal(SIGCONT);
    assert!(u128::from(scene.rung("sigkill") - asked_at) < 2 * GRACE.as_millis());
    scene.finished("signal");
}

#[test]
fn a_kill_on_the_last_rung_leaves_nothing_and_exactly_one_verdict() {
    for victim in [GUARD, SUPERVISOR] {
        let scene = Scene::new();
        // Its unread output keeps the supervisor there for as long as the test needs.
        let options = "--term-grace 0 --drain-timeout 100s";
        let (run, unread) = scene.stalled(options, &format!("out:word {STUBBORN}"));
        scene.saw("root", "up");
        let supervisors = scene.supervisors();
        run.process().signal(SIGTERM);
        scene.rung("sigkill");

        supervisors[victim].signal(SIGKILL);
        drop(unread);
        assert_eq!(scene.finished("signal")["forced"], true);
        assert_eq!(scene.rungs(), ["sigterm", "sigkill"]);
        scene.await_none();
    }
}

#[test]
#[cfg_attr(any(orphanless_force_portable, not(target_os = "linux")), ignore = "needs the backstop")]
fn the_providers_group_dies_when_both_are_killed_at_once() {
    for is_stopping in [false, true] {
        let scene = Scene::new();
        let run = scene.launch(&endless(""), "note:SIGTERM fork { up hang } up hang");
        scene.saw("root", "up");
        let supervisors = scene.supervisors();
        if is_stopping {
            run.process().signal(SIGTERM);
            scene.rung("sigterm");
        }

        supervisors.into_iter().for_each(Process::freeze);
        // The supervisor first, which its guard's death would wake.
        supervisors.into_iter().rev().for_each(|one| one.signal(SIGKILL));
        scene.await_none();
        assert!(scene.events().iter().all(|event| event["event"] != "finished"));
    }
}

#[test]
fn one_that_is_stopped_does_not_keep_the_tree_past_its_owner() {
    for victim in [GUARD, SUPERVISOR] {
        for rung in [None, Some("sigterm")] {
            let scene = Scene::new();
            let steps = "note:SIGTERM note:SIGUSR1 up await:SIGTERM await:SIGUSR1";
            let mut owner = scene.owner("pipe", &scene.words(&endless(""), steps));
            let root = scene.saw("root", "up");
            let supervisors = scene.supervisors();
            if let Some(rung) = rung {
                // Not through the guard, which would then keep the supervisor awake at once.
                supervisors[SUPERVISOR].signal(SIGTERM);
                scene.rung(rung);
            }

            supervisors[victim].freeze();
            owner.kill();
            root.signal(SIGUSR1);
            scene.finished(if rung.is_some() { "signal" } else { "owner-gone" });
            scene.await_none();
        }
    }
}

#[test]
fn a_stopped_supervisor_is_woken_for_a_stop_request() {
    let scene = Scene::new();
    let _run = scene.launch(&endless(""), "up hang");
    scene.saw("root", "up");
    let [guard, supervisor] = scene.supervisors();

    supervisor.freeze();
    guard.signal(SIGTERM);
    assert_eq!(scene.finished("signal")["signal"], "SIGTERM");
}

#[test]
#[cfg_attr(any(orphanless_force_portable, not(target_os = "linux")), ignore = "needs prctl")]
fn a_stopped_supervisor_is_woken_when_its_guard_is_killed() {
    let scene = Scene::new();
    let mut run = scene.launch(&endless(""), "up hang");
    scene.saw("root", "up");

    scene.supervisors()[SUPERVISOR].freeze();
    run.kill();
    assert_eq!(scene.finished("supervisor-lost")["signal"], "SIGTERM");
}

#[test]
fn a_stopped_guard_is_not_left_behind_by_a_stop() {
    let scene = Scene::new();
    let mut run = scene.launch(&endless(""), "up hang");
    scene.saw("root", "up");
    let [guard, supervisor] = scene.supervisors();

    guard.freeze();
    supervisor.signal(SIGTERM);
    assert!(!run.wait().success());
    scene.finished("signal");
}

#[test]
fn both_stopped_and_continued_go_on_as_before() {
    let scene = Scene::new();
    let mut run = scene.launch("", "note:SIGUSR1 up await:SIGUSR1 out:done exit:5");
    scene.saw("root", "up");
    let supervisors = scene.supervisors();

    supervisors.into_iter().for_each(Process::freeze);
    run.process().signal(SIGUSR1);
    supervisors.into_iter().for_each(|one| one.signal(SIGCONT));
    let output = run.finish();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(5), &b"done"[..]));
    assert!(scene.rungs().is_empty());
}
