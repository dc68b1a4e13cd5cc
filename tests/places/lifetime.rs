//! Nothing outlives its owner, and nothing else is touched.

use nix::sys::signal::Signal;

use crate::support::{ENDLESS, Scene, Started, assert_tree_gone};
use crate::{GRACE, STUBBORN};

/// An owner with a tree that is up.
fn owned(scene: &Scene, options: &str, steps: &str) -> Started {
    let owner = scene.owner("pipe", &scene.supervised(options, &scene.standin(steps)));
    scene.saw("root", "up");
    owner
}

#[test]
#[cfg_attr(any(orphanless_force_portable, target_os = "macos"), ignore = "such a daemon escapes")]
fn a_killed_owner_takes_its_tree_along_and_nothing_else() {
    let scene = Scene::new();
    let bystander = scene.start(&scene.standin("name:bystander note-all up hang"));
    scene.saw("bystander", "up");
    owned(&scene, GRACE, STUBBORN).kill();

    let finished = scene.event("finished");
    assert_eq!((&finished["cause"], &finished["forced"]), (&"owner-gone".into(), &true.into()));
    assert_tree_gone(&finished["tree"]);
    scene.await_none_but(&[bystander.process()]);
    assert_eq!([scene.all("root", "SIGTERM").len(), scene.all("helper", "SIGTERM").len()], [1, 1]);
    assert_eq!(scene.journal().iter().filter(|entry| entry.who == "bystander").count(), 1);
    assert!(bystander.process().is_alive());
}

#[test]
fn a_named_owner_is_watched() {
    let scene = Scene::new();
    let mut owner = scene.start(&scene.standin("name:owner hang"));
    let _run = scene.supervise(&format!("--owner-pid {}", owner.id()), "up hang");
    scene.saw("root", "up");
    owner.kill();
    assert_eq!(scene.event("finished")["cause"], "owner-gone");
    scene.await_none();
}

#[test]
fn the_guard_and_the_supervisor_each_stop_the_tree_without_the_other() {
    for victim in 0..2 {
        let scene = Scene::new();
        let owner = owned(&scene, GRACE, "fork { setsid note:SIGTERM up hang } up hang");
        scene.supervisors()[victim].signal(Signal::SIGKILL);
        assert_tree_gone(&scene.event("finished")["tree"]);
        scene.await_none_but(&[owner.process()]);
    }
}

#[test]
#[cfg_attr(any(orphanless_force_portable, target_os = "macos"), ignore = "it has no backstop")]
fn the_root_dies_with_both_of_them() {
    let scene = Scene::new();
    let _owner = owned(&scene, "", "up hang");
    scene.kill_supervisors();
    scene.saw("root", "up").await_end();
}

#[test]
#[cfg_attr(any(orphanless_force_portable, target_os = "macos"), ignore = "it has no backstop")]
fn the_providers_group_dies_with_both_of_them() {
    let scene = Scene::new();
    let owner = owned(&scene, "", "fork { up hang } up hang");
    scene.kill_supervisors();
    scene.await_none_but(&[owner.process()]);
}

#[test]
fn what_a_root_leaves_is_stopped_and_the_hook_runs() {
    let scene = Scene::new();
    scene.write_program("hook", "#!/bin/sh\necho \"$ORPHANLESS_CAUSE\" >cause");
    let mut run = scene.supervise("--on-stop ./hook", "fork { setsid up hang } exit:3");
    assert_eq!(run.wait().code(), Some(3));
    assert!(!scene.saw("helper", "up").is_alive());
    assert_eq!(scene.event("finished")["leftovers"]["count"], 1);
    assert_eq!(scene.lines("cause"), ["provider-exited"]);
}

#[test]
fn the_end_of_stdin_closes_a_session() {
    let scene = Scene::new();
    let options = format!("--lifetime session --stdin-grace {ENDLESS}");
    let mut run = scene.supervise(&options, "up eof exit:4");
    scene.saw("root", "up");
    drop(run.stdin.take());
    assert_eq!(run.wait().code(), Some(4));
    assert_eq!(scene.event("finished")["cause"], "stdin-end");
}

#[test]
fn a_timeout_stops_the_tree() {
    let scene = Scene::new();
    assert_eq!(scene.supervise("--timeout 500ms", "hang").wait().code(), Some(124));
    assert_eq!(scene.running(), []);
}
