//! Each way in which an orphan is known to be of the tree.

use nix::sys::signal::Signal;

use crate::support::{ENDLESS, Scene, Started, assert_tree_gone};
use crate::{await_orphan, unobserved, without_id};

const POLITE_HELPER: &str = "name:helper note:SIGTERM up await:SIGTERM";

/// Lets the root exit, and expects the helper to be asked to go too.
#[track_caller]
fn assert_helper_is_stopped(scene: &Scene, mut run: Started) {
    drop(run.stdin.take());
    assert_eq!(run.wait().code(), Some(7));
    assert_eq!(scene.all("helper", "SIGTERM").len(), 1);
    assert_eq!(scene.running(), []);
    assert_tree_gone(&scene.event("finished")["tree"]);
}

fn endless() -> String {
    format!("--term-grace {ENDLESS}")
}

#[test]
fn an_orphan_in_a_session_of_its_own_is_found_by_the_id_in_its_environment() {
    let scene = Scene::new();
    let steps = format!("fork {{ setsid fork {{ {POLITE_HELPER} }} }}");
    assert_helper_is_stopped(&scene, unobserved(&scene, &endless(), &steps).0);
}

#[test]
fn an_orphan_without_the_id_is_found_by_the_supervisors_session() {
    let scene = Scene::new();
    let steps = format!("fork {{ fork {{ setpgid {} }} }}", without_id(&scene, POLITE_HELPER));
    assert_helper_is_stopped(&scene, unobserved(&scene, &endless(), &steps).0);
}

#[test]
fn an_orphan_without_the_id_is_found_by_a_session_that_a_member_leads() {
    let scene = Scene::new();
    let orphan = without_id(&scene, POLITE_HELPER);
    let steps = format!("fork {{ name:leader setsid fork {{ fork {{ {orphan} }} }} up hang }}");
    assert_helper_is_stopped(&scene, unobserved(&scene, &endless(), &steps).0);
}

#[test]
fn a_process_that_was_seen_once_stays_known_when_its_parent_has_gone() {
    let scene = Scene::new();
    let helper = without_id(&scene, "name:helper note:SIGTERM up hang");
    let steps = format!("note:SIGTERM fork {{ setsid {helper} }} await:SIGTERM");
    let mut run = scene.supervise(&endless(), &steps);
    let (helper, [guard, _]) = (scene.saw("helper", "up"), scene.supervisors());
    guard.signal(Signal::SIGTERM);
    scene.event("root-exited");
    await_orphan(&scene, helper);

    // The first of the two only repeats the request.
    guard.signal(Signal::SIGINT);
    crate::support::until("the end of the grace", || {
        guard.signal(Signal::SIGINT);
        run.try_wait().expect("a child")
    });
    assert!(!helper.is_alive());
    assert_eq!(scene.event("finished")["forced"], true);
}

#[test]
fn a_daemon_that_is_started_as_the_root_exits_is_found() {
    for _ in 0..10 {
        let scene = Scene::new();
        let daemon = format!("exec {{ env env env {} }}", scene.standin("hang").join(" "));
        let mut run = scene.supervise("", &format!("fork {{ setsid up {daemon} }}"));
        assert_eq!(run.wait().code(), Some(0));
        assert_eq!(scene.running(), []);
    }
}
