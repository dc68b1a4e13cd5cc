//! Another process tells a live run from a dead one.

use serde_json::json;

use crate::support::{ORPHANLESS, Scene, assert_tree_gone};

fn start_with_the_key(scene: &Scene) -> Option<i32> {
    scene.run(&[ORPHANLESS, "--key", "web", "--", "true"]).status.code()
}

#[test]
fn a_live_run_is_found_keeps_its_key_and_is_stopped_only_on_request() {
    let scene = Scene::new();
    let steps = "out:http://127.0.0.1:4096/ close:1 up hang";
    let mut run = scene.supervise("--key web --ready-line http", steps);
    let root = scene.saw("root", "up");

    let found = scene.answer(ORPHANLESS, "discover web --wait 20s");
    assert_eq!((&found["port"], &found["root_pid"]), (&json!(4096), &json!(root.0)));
    assert_eq!(scene.answer(ORPHANLESS, "list")[0]["state"], "running");
    assert_eq!(scene.answer(ORPHANLESS, "reclaim --kill"), json!([]));
    assert_eq!(start_with_the_key(&scene), Some(125));
    assert!(root.is_alive());

    let stopped = &scene.answer(ORPHANLESS, "stop --all")[0];
    assert_eq!(stopped["cause"], "close");
    assert_tree_gone(&stopped["tree"]);
    run.wait();
    assert_eq!(start_with_the_key(&scene), Some(0));
}

#[test]
fn what_killed_supervisors_have_left_holds_the_key_until_it_is_reclaimed() {
    let scene = Scene::new();
    let mut run = scene.supervise("--key web", "fork { setsid up hang } up await-file:end");
    let (root, helper) = (scene.saw("root", "up"), scene.saw("helper", "up"));
    scene.kill_supervisors();
    run.wait();
    // Where there is no backstop, the root ends by this.
    std::fs::write(scene.path("end"), "").expect("a file");
    root.await_end();

    assert_eq!(start_with_the_key(&scene), Some(125));
    assert_eq!(scene.answer(ORPHANLESS, "reclaim --kill")[0]["pid"], helper.0);
    assert!(!helper.is_alive());
    assert_eq!(start_with_the_key(&scene), Some(0));
}
