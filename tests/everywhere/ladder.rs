//! The rungs, their order and their waits, for each lifetime.

use std::io::Write;

use crate::common::{Staging, endless};
use crate::support::{Scene, died_of_the_request, was_killed};

#[test]
fn a_session_climbs_each_rung_after_its_default_wait() {
    let scene = Scene::new();
    let mut run = scene.launch("--lifetime session", "note:SIGTERM up eof hang");
    scene.saw("root", "up");

    drop(run.stdin.take());
    let finished = scene.finished("stdin-end");
    let [ended, asked, killed] = ["stdin-end", "sigterm", "sigkill"].map(|step| scene.rung(step));
    // A rung is reported once it has been climbed, which is a little after its wait has begun.
    assert!(asked - ended >= 700 && killed - asked >= 2700, "{ended}, {asked}, {killed}");
    assert!(asked >= 1000 && killed >= 4000);
    let heard: Vec<_> = scene.journal().into_iter().map(|entry| entry.what).collect();
    assert_eq!(heard, ["up", "eof", "SIGTERM"]);
    assert!(was_killed(&finished) && finished["forced"] == true, "{finished}");
}

#[test]
fn a_session_that_ends_with_its_input_gets_no_signal_and_no_wait() {
    for options in ["--lifetime session", "--lifetime session --stdio direct"] {
        let scene = Scene::new();
        let mut run = scene.launch(&endless(options), "up eof await-file:go out:bye exit:5");
        scene.saw("root", "up");

        drop(run.stdin.take());
        scene.rung("stdin-end");
        scene.go();
        let output = run.finish();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(5), &b"bye"[..]));
        assert_eq!(scene.finished("stdin-end")["forced"], false);
        assert_eq!(scene.rungs(), ["stdin-end"]);
    }
}

#[test]
fn a_provider_that_has_closed_its_stdin_does_not_hide_the_close() {
    let scene = Scene::new();
    let options = endless("--lifetime session --stdin-grace 10ms");
    let mut run = scene.launch(&options, "close:0 up hang");
    scene.saw("root", "up");

    run.stdin.take().unwrap().write_all(b"unwanted").unwrap();
    assert!(died_of_the_request(&scene.finished("stdin-end")));
}

#[test]
fn a_dead_owner_gets_the_close_that_it_would_have_asked_for() {
    for (options, first) in [
        ("--lifetime command", "sigterm"),
        ("--lifetime one-shot", "sigterm"),
        ("--lifetime session", "stdin-end"),
        ("--lifetime session --close stdin-end-and-sigterm", "sigterm"),
    ] {
        let scene = Scene::new();
        let steps = "note:SIGTERM up eof await-file:go exit:5";
        let mut owner = scene.owner("pipe", &scene.words(&endless(options), steps));
        scene.saw("root", "up");

        owner.kill();
        scene.rung(first);
        if first == "sigterm" {
            scene.saw("root", "SIGTERM");
        }
        scene.go();
        assert_eq!(scene.finished("owner-gone")["code"], 5, "{options}");
        assert_eq!(scene.rungs(), [first], "{options}");
        assert_eq!(scene.all("root", "SIGTERM").len(), usize::from(first == "sigterm"));
    }
}

#[test]
fn leftovers_get_their_grace_but_not_those_of_a_one_shot() {
    for (lifetime, rung) in
        [("command", "sigterm"), ("session", "sigterm"), ("one-shot", "sigkill")]
    {
        let scene = Scene::new();
        let steps = "fork { note:SIGTERM up await:SIGTERM say:tidy } exit:5";
        let mut run = scene.launch(&endless(&format!("--lifetime {lifetime}")), steps);

        assert_eq!(run.finish().status.code(), Some(5));
        let finished = scene.finished("provider-exited");
        assert_eq!(scene.rungs(), [rung], "{lifetime}");
        assert_eq!(scene.all("helper", "tidy").len(), usize::from(rung == "sigterm"));
        assert_eq!(finished["forced"], rung == "sigkill");
    }
}
