//! One version starts a run, and the other deals with its record, its id and its control socket.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{ENDLESS, Process, Scene, Started, assert_tree_gone};
use crate::versions::Version;

both_ways!(
    a_live_run_is_listed_and_discovered_as_by_its_own_version,
    a_live_run_keeps_its_key_and_is_neither_swept_nor_reclaimed,
    a_live_run_writes_its_lost_record_again,
    stop_gives_a_run_its_own_close,
    stop_now_cuts_the_grace_short,
    a_waiting_start_gets_the_key_when_the_holder_is_gone,
    a_leftover_holds_the_key_and_is_reclaimed_by_its_id_alone,
    a_spared_leftover_is_not_reclaimed,
    the_record_of_a_dead_run_is_swept,
    a_sidecar_that_has_published_itself_is_discovered_and_stopped,
    a_run_inside_a_run_ends_with_the_outer_one,
);

const SERVER: &str = "out:http://127.0.0.1:4096/ close:1 up hang";
const KEYED: &str = "--label mine --key web --ready-line http";

/// The status of a start that wants the key.
fn start_with_the_key(scene: &Scene, version: &Version) -> Option<i32> {
    scene.run(&[&version.binary, "--key", "web", "--", "true"]).status.code()
}

/// Kills guard and supervisor as if in one instant, and returns the helper that this leaves.
fn abandon(scene: &Scene, starter: &Version, options: &str) -> Process {
    let mut run = starter.supervise(scene, options, "fork { setsid up hang } up await-file:end");
    let root = scene.saw("root", "up");
    scene.kill_supervisors();
    run.wait();
    // Where there is no backstop, the root ends by this.
    fs::write(scene.path("end"), "").expect("a file");
    root.await_end();
    scene.saw("helper", "up")
}

fn serve(scene: &Scene, starter: &Version) -> Started {
    let run = starter.supervise(scene, KEYED, SERVER);
    scene.saw("root", "up");
    scene.answer(&starter.binary, "discover web --wait 20s");
    run
}

/// Compares each field that the release has, but for the age.
#[track_caller]
fn assert_same_run(ours: &Value, theirs: &Value) {
    let fields = "id state label key project ready url port owner_pid supervisor_pid root_pid \
                  tree_size started_at_ms command";
    for field in fields.split_whitespace() {
        assert!(!ours[field].is_null() && ours[field] == theirs[field], "{field}: {ours} {theirs}");
    }
}

fn a_live_run_is_listed_and_discovered_as_by_its_own_version(starter: &Version, other: &Version) {
    let scene = Scene::new();
    let _run = serve(&scene, starter);
    let listed = &scene.answer(&other.binary, "list --label mine")[0];
    assert_eq!((&listed["state"], &listed["port"]), (&json!("running"), &json!(4096)));
    assert_eq!(listed["id"], scene.event("started")["id"]);
    assert_same_run(listed, &scene.answer(&starter.binary, "list")[0]);
    assert_same_run(listed, &scene.answer(&other.binary, "discover web"));
}

fn a_live_run_keeps_its_key_and_is_neither_swept_nor_reclaimed(starter: &Version, other: &Version) {
    let scene = Scene::new();
    let _run = serve(&scene, starter);
    assert_eq!(start_with_the_key(&scene, other), Some(125));
    assert_eq!(scene.answer(&other.binary, "sweep")["kept"], 1);
    assert_eq!(scene.answer(&other.binary, "reclaim --kill"), json!([]));
    assert!(scene.saw("root", "up").is_alive());
}

fn a_live_run_writes_its_lost_record_again(starter: &Version, other: &Version) {
    let scene = Scene::new();
    let _run = serve(&scene, starter);
    fs::remove_dir_all(scene.path("state")).expect("a removal");
    assert_eq!(start_with_the_key(&scene, other), Some(125));
    assert_eq!(scene.answer(&other.binary, "list")[0]["id"], scene.event("started")["id"]);
}

fn stop_gives_a_run_its_own_close(starter: &Version, other: &Version) {
    let scene = Scene::new();
    let options = format!("--lifetime session --stdin-grace {ENDLESS}");
    let mut run = starter.supervise(&scene, &options, "up eof exit:4");
    scene.saw("root", "up");
    let id = scene.event("started")["id"].as_str().expect("an id").to_owned();
    let stopped = &scene.answer(&other.binary, &format!("stop {id}"))[0];
    assert_eq!((&stopped["cause"], &stopped["code"]), (&json!("close"), &json!(4)));
    assert_tree_gone(&stopped["tree"]);
    assert_eq!(run.wait().code(), Some(4));
}

fn stop_now_cuts_the_grace_short(starter: &Version, other: &Version) {
    let scene = Scene::new();
    let steps = "note:SIGTERM fork { setsid up hang } up hang";
    let _run = starter.supervise(&scene, &format!("--term-grace {ENDLESS}"), steps);
    scene.saw("root", "up");
    scene.event("started");
    let stopped = &scene.answer(&other.binary, "stop --all --now")[0];
    assert_eq!((&stopped["cause"], &stopped["signal"]), (&json!("close"), &json!("SIGKILL")));
    // The run's own supervisor has done it, and has lived to say so.
    assert_eq!(scene.event("finished")["cause"], "close");
    scene.await_none();
}

fn a_waiting_start_gets_the_key_when_the_holder_is_gone(starter: &Version, other: &Version) {
    let scene = Scene::new();
    let holder = serve(&scene, starter);
    let options = format!("--report waiting --key web --key-wait {ENDLESS}");
    let mut waiting = other.supervise(&scene, &options, "name:next up");
    holder.process().signal(Signal::SIGTERM);
    scene.saw("next", "up");
    assert!(!scene.saw("root", "up").is_alive());
    assert!(waiting.wait().success());
}

fn a_leftover_holds_the_key_and_is_reclaimed_by_its_id_alone(starter: &Version, other: &Version) {
    let scene = Scene::new();
    let helper = abandon(&scene, starter, "--key web");
    assert_eq!(start_with_the_key(&scene, other), Some(125));
    fs::remove_dir_all(scene.path("state")).expect("a removal");
    assert_eq!(start_with_the_key(&scene, other), Some(125));

    let reclaimed = &scene.answer(&other.binary, "reclaim --kill")[0];
    assert_eq!(reclaimed["run"], scene.event("started")["id"]);
    assert_eq!((&reclaimed["pid"], &reclaimed["verdict"]), (&json!(helper.0), &json!("exited")));
    assert_eq!(start_with_the_key(&scene, other), Some(0));
}

fn a_spared_leftover_is_not_reclaimed(starter: &Version, other: &Version) {
    // An id that is not understood spares too, so another name has to be seen not to.
    for (name, is_spared) in [("standin", true), ("another", false)] {
        let scene = Scene::new();
        let helper = abandon(&scene, starter, &format!("--spare {name}"));
        scene.answer(&other.binary, "reclaim --kill");
        assert_eq!(helper.is_alive(), is_spared, "--spare {name}");
    }
}

fn the_record_of_a_dead_run_is_swept(starter: &Version, other: &Version) {
    let scene = Scene::new();
    let helper = abandon(&scene, starter, "--key web");
    helper.signal(Signal::SIGKILL);
    helper.await_end();
    let swept = scene.answer(&other.binary, "sweep");
    assert_eq!([&swept["dead"], &swept["corrupt"], &swept["kept"]], [1, 0, 0]);
}

fn a_sidecar_that_has_published_itself_is_discovered_and_stopped(
    starter: &Version,
    other: &Version,
) {
    let scene = Scene::new();
    let mut sidecar = scene.start(&[&starter.host, "unused", "publish:web", "--", "unused"]);
    let found = scene.answer(&other.binary, "discover web --wait 20s");
    assert_eq!((&found["port"], &found["root_pid"]), (&json!(4096), &json!(sidecar.id())));
    assert_eq!(start_with_the_key(&scene, other), Some(125));
    scene.answer(&other.binary, "stop --all");
    assert!(!sidecar.wait().success());
}

fn a_run_inside_a_run_ends_with_the_outer_one(outer: &Version, inner: &Version) {
    let scene = Scene::new();
    let mut words = scene.supervised("", &scene.standin("fork { setsid up hang } up hang"));
    words[0].clone_from(&inner.binary);
    let mut run = scene.start(&[&[outer.binary.clone(), "--".into()], &words[..]].concat());
    scene.saw("root", "up");
    run.process().signal(Signal::SIGTERM);
    run.wait();
    assert_eq!(scene.event("finished")["root"], "exited");
    assert_eq!(scene.running(), []);
}
