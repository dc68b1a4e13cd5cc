//! The kill of a tree that nobody inherits, by the supervisor and by the guard.

use nix::sys::signal::Signal;

use crate::support::{Scene, assert_tree_gone};
use crate::{unobserved, without_id};

/// Each child has left the session and has no id, so only its living parent ties it to the tree.
#[test]
fn a_parent_that_keeps_forking_is_frozen_first_so_that_no_child_is_lost() {
    let scene = Scene::new();
    // Killed first, the others give the spawner time to fork after the snapshot.
    let crowd = "repeat:40 { fork { name:crowd up hang } }";
    let spawner = without_id(&scene, "repeat:3000 { fork { setsid up hang } } hang");
    let steps = format!("{crowd} fork {{ setpgid up {spawner} }} eof");
    // During a linger the spawner would finish its forks.
    let mut run = scene.supervise("--lifetime one-shot --linger 0 --reap-timeout 20s", &steps);
    crate::support::until("children", || (scene.all("helper", "up").len() > 5).then_some(()));
    drop(run.stdin.take());
    assert_eq!(run.wait().code(), Some(0));
    assert_eq!(scene.running(), []);
    assert_eq!(scene.event("finished")["forced"], true);
}

#[test]
fn a_process_that_is_too_quick_for_any_snapshot_goes_with_the_roots_group() {
    let scene = Scene::new();
    // The count ends it, should the test fail.
    let hop = r#"[ "$1" -lt 20000 ] && printf . >> hops && sh -c "$0" "$0" $(($1 + 1)) &"#;
    let root = r#"trap '' TERM; sh -c "$0" "$0" 0; read -r line; exit 0"#;
    let words = scene.supervised("--term-grace 20ms --reap-timeout 20s", &["sh", "-c", root, hop]);
    let mut run = scene.start(&words);
    let hops = || scene.path("hops").metadata().map_or(0, |file| file.len());
    crate::support::until("some hops", || (hops() > 10).then_some(()));
    drop(run.stdin.take());
    assert_eq!(run.wait().code(), Some(0));
    let at_the_end = hops();
    scene.await_none();
    assert_eq!(hops(), at_the_end);
    assert_eq!(scene.event("finished")["forced"], true);
}

#[test]
fn the_guard_finds_the_tree_of_a_killed_supervisor_by_root_session_and_id() {
    let scene = Scene::new();
    let in_session = without_id(&scene, "name:helper note:SIGTERM up hang");
    let steps = format!(
        "note:SIGTERM fork {{ setsid fork {{ name:marked note:SIGTERM up hang }} }} \
         fork {{ fork {{ setpgid {in_session} }} }}"
    );
    let (mut run, _) = unobserved(&scene, "--term-grace 1s", &steps);
    scene.supervisors()[1].signal(Signal::SIGKILL);

    assert_eq!(run.wait().code(), Some(125));
    assert_eq!(scene.running(), []);
    for who in ["root", "marked", "helper"] {
        assert_eq!(scene.all(who, "SIGTERM").len(), 1, "{who}");
    }
    let finished = scene.event("finished");
    assert_eq!([&finished["cause"], &finished["root"]], ["supervisor-lost", "exited"]);
    // The root is not the guard's child, so its status goes to whoever adopts it.
    assert!(finished["code"].is_null() && finished["signal"].is_null());
    assert_tree_gone(&finished["tree"]);
}
