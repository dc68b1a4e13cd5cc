//! `discover`, and sidecars that publish their own port.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::desk::cell;
use crate::support::{ENDLESS, PATIENCE, Scene};

#[test]
fn discover_gives_the_ready_run_of_this_key_and_project() {
    let scene = Scene::new();
    let _others = ["--key other", "--key web --project other"].map(|o| scene.serving(o, "up hang"));
    scene.cli("discover web").assert_failure(1, &["--project", "/other\""]);
    scene.cli("discover none").assert_failure(1, &["\"none\"", "`orphanless list`"]);

    let run = scene.serving("--key web --cwd /", "up hang");
    std::os::unix::fs::symlink(".", scene.path("same")).expect("a link");
    for words in ["discover web", "discover web --project same/", "discover web --project="] {
        let found = scene.ask(words);
        assert_eq!((&found["id"], &found["port"]), (&json!(run.id), &json!(4096)), "{words}");
    }
    let table = scene.cli("discover web").success();
    assert_eq!(["PORT", "URL"].map(|at| cell(&table, 1, at)), ["4096", "http://127.0.0.1:4096/"]);
    let found = scene.registry().discover("web", PATIENCE).expect("a look");
    assert_eq!(found.map(|found| found.id), Some(run.id));
}

#[test]
fn a_run_that_is_ending_is_not_discovered() {
    for ending in ["close", "takeover", "exit"] {
        let scene = Scene::new();
        scene.write_script("hook", "name:hook up hang");
        let options = format!("--key web --term-grace {ENDLESS} --on-stop ./hook");
        let mut run = scene.serving(&options, "note:SIGTERM up eof");
        scene.ask("discover web");
        match ending {
            "close" => run.guard.process().signal(Signal::SIGTERM),
            "takeover" => run.supervisor.signal(Signal::SIGKILL),
            _ => run.guard.stdin = None,
        }
        if ending == "exit" {
            scene.saw("hook", "up");
        } else {
            run.event("stopping");
        }
        assert_eq!(scene.cli("discover web").code, Some(1), "after {ending}");
        assert_eq!(scene.column("list", "port"), [4096], "after {ending}");
    }
}

#[test]
fn a_run_whose_supervisors_are_dead_is_not_discovered() {
    let scene = Scene::new();
    let mut run = scene.serving("--key web", "up hang");
    run.kill_both();
    assert!(run.record().exists());
    assert_eq!(scene.cli("discover web").code, Some(1));
}

#[test]
fn a_second_port_replaces_the_first() {
    let scene = Scene::new();
    let _run = scene.live("--key web", "publish-port:1 publish-port:2 up hang");
    assert_eq!(scene.all("root", "published").len(), 2);
    assert_eq!(scene.ask("discover web")["port"], 2);
}

#[test]
fn publish_port_says_when_nobody_has_heard() {
    let scene = Scene::new();
    scene.run(&scene.standin("publish-port:1"));
    scene.saw("root", "unsupervised");
    let of_a_run_that_is_over = ["env".into(), "ORPHANLESS_ID=1-1-1".into()];
    scene.run(&[&of_a_run_that_is_over[..], &scene.standin("publish-port:1")].concat());
    scene.saw("root", "unpublished");
}

#[test]
fn a_sidecar_without_a_supervisor_is_listed_and_stopped() {
    let scene = Scene::new();
    let mut sidecar = scene.start(&scene.standin("publish:web:7003 hang"));
    scene.saw("root", "published");
    assert_eq!(scene.column("list", "tree_size"), [1]);

    let rows = scene.ask("stop --all");
    assert_eq!((&rows[0]["root"], &rows[0]["error"]), (&json!("exited"), &json!(null)));
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&sidecar.wait()), Some(libc::SIGTERM));
    assert_eq!(scene.ask("list"), json!([]));
    scene.cli("--key web -- true").success();
}
