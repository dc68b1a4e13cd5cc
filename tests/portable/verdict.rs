//! `exited` only for what was seen to go, and no signal on suspicion.

use nix::sys::signal::Signal;

use crate::support::{Scene, assert_tree_gone};
use crate::{await_orphan, unobserved};

#[test]
fn an_escapee_that_cannot_be_followed_makes_the_tree_unverifiable_and_leaves_the_status() {
    let scene = Scene::new();
    let (mut run, escapee) = unobserved(&scene, "", "daemon { up hang }");
    drop(run.stdin.take());
    let output = run.finish();
    assert!(escapee.is_alive());
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(7), &b""[..]));
    let finished = scene.event("finished");
    assert_eq!([&finished["root"], &finished["tree"]], ["exited", "unverifiable"]);
}

#[test]
fn a_tree_that_keeps_changing_its_pid_is_never_called_exited_while_it_runs() {
    let scene = Scene::new();
    let steps = "fork { note:SIGTERM up hop:1500 }";
    scene.supervise("--term-grace 20ms --reap-timeout 300ms", steps).wait();
    let finished = scene.event("finished");
    let is_running = (0..50).any(|_| !scene.running().is_empty());
    assert!(!is_running || finished["tree"] != "exited");
}

#[test]
fn orphans_that_look_like_escapees_get_no_signal() {
    let scene = Scene::new();
    let mut run = scene.supervise("--term-grace 10ms", "note:SIGTERM up hang");
    let (root, [guard, _]) = (scene.saw("root", "up"), scene.supervisors());
    let id = scene.event("started")["id"].as_str().expect("an id").to_owned();
    let steps = "fork { setsid fork { name:marked note-all up hang } } \
                 daemon { name:bare note-all up hang }";
    let mut maker = scene.command(&scene.standin(steps));
    assert!(maker.env("ORPHANLESS_ID", format!("{id}0")).status().expect("a start").success());
    let strangers = ["marked", "bare"].map(|who| scene.saw(who, "up"));
    strangers.into_iter().for_each(|stranger| await_orphan(&scene, stranger));

    guard.signal(Signal::SIGTERM);
    run.wait();
    assert!(!root.is_alive());
    assert!(strangers.iter().all(|stranger| stranger.is_alive() && !stranger.is_stopped()));
    let journal = scene.journal();
    assert_eq!(journal.iter().filter(|entry| strangers.contains(&entry.process)).count(), 2);
    assert_tree_gone(&scene.event("finished")["tree"]);
}

/// In a pid namespace of its own no other test's orphan casts a doubt.
#[cfg(target_os = "linux")]
#[test]
fn a_tree_that_was_seen_to_go_is_exited_where_no_stranger_casts_a_doubt() {
    let scene = Scene::new();
    let Some(mut apart) = crate::support::unshare(crate::support::CONTAINER) else { return };
    apart.extend(["sh", "-c", r#""$@"; exit"#, "sh"].map(String::from));
    for (options, steps, verdict) in [
        ("", "fork { setsid fork { up hang } }", "exited"),
        ("--spare standin", "daemon { up hang }", "exited"),
    ] {
        let words = scene.supervised(options, &scene.standin(steps));
        assert!(scene.run(&[&apart[..], &words].concat()).status.success());
        assert_eq!(scene.event("finished")["tree"], verdict, "after {steps}");
    }
}
