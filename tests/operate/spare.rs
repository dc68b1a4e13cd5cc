//! `--spare`.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::desk::{Said, process};
use crate::support::{Process, STANDIN, Scene, assert_tree_gone, can_run};

fn spared(finished: &Value) -> Vec<Process> {
    let listed = finished["spared"].as_array().expect("a list").iter();
    let mut spared: Vec<Process> = listed.map(|one| process(&one["pid"])).collect();
    spared.sort();
    spared
}

/// A scene in which `./builder JOURNAL STEP...` is the stand-in under another name, and the steps
/// that start it.
fn with_builder(steps: &str) -> (Scene, String) {
    let scene = Scene::new();
    std::os::unix::fs::symlink(STANDIN, scene.path("builder")).expect("a link");
    (scene, format!("own:inherit {{ ./builder journal name:builder {steps} }}"))
}

#[test]
fn a_tmux_server_outlives_its_run_whoever_is_killed() {
    if !can_run("tmux -V") {
        return;
    }
    for victim in ["root", "guard", "supervisor", "both"] {
        let scene = Scene::new();
        let tmux = "tmux -S tmux.socket -f /dev/null";
        scene.write_script("pane", "name:pane note-all up hang");
        let start = format!("own:null {{ env SHELL=/bin/sh {tmux} new-session -d ./pane x }} reap");
        let mut run =
            scene.live("--key web --spare tmux", &format!("{start} fork {{ up hang }} up hang"));
        let pane = scene.saw("pane", "up");
        let mut kept = [pane.parent(), pane];
        kept.sort();
        match victim {
            "root" => run.root.signal(Signal::SIGKILL),
            "guard" => run.guard.kill(),
            "supervisor" => run.supervisor.signal(Signal::SIGKILL),
            _ => run.kill_both(),
        }
        if victim == "both" {
            let reclaimed = scene.column("reclaim --kill", "pid");
            assert!(!reclaimed.iter().any(|pid| kept.contains(&process(pid))), "{reclaimed:?}");
        } else {
            let finished = run.event("finished");
            assert_eq!(spared(&finished), kept, "after the {victim}");
            assert_tree_gone(&finished["tree"]);
        }
        scene.await_none_but(&kept);
        scene.assert_untouched(pane);
        assert_eq!(scene.ask("reclaim"), json!([]));
        scene.cli(&format!("--key web -- {tmux} has-session")).success();
    }
}

#[test]
fn a_spared_process_in_the_roots_group_outlasts_sigkill_and_holds_up_no_output() {
    let (scene, builder) = with_builder("note-all fork { name:worker up hang } up hang");
    let steps = format!("{builder} note:SIGTERM out:done up hang");
    let mut run = scene.live("--spare other --spare builder --term-grace 0 --on-stop true", &steps);
    let kept = [scene.saw("builder", "up"), scene.saw("worker", "up")];

    let table = scene.cli("stop --all").success();
    assert!(table.contains(&format!("{} builder is spared", kept[0].0)), "{table}");
    assert_eq!(Said::from(run.guard.finish()).stdout, "done");
    let finished = run.event("finished");
    assert_eq!((&finished["forced"], &finished["survivors"]), (&json!(true), &json!([])));
    assert_eq!(spared(&finished).len(), 2);
    kept.into_iter().for_each(|process| scene.assert_untouched(process));
}

#[test]
fn a_name_is_that_of_the_process_its_executable_or_its_first_argument() {
    let long = "a-daemon-with-a-long-name";
    for (name, command, is_spared) in [
        ("standin", "./builder journal name:daemon up hang", true),
        ("builder", "./builder journal name:daemon up hang", true),
        ("alias", "bash aliased", true),
        ("script", "./script", true),
        ("script", "sh script", true),
        (long, &format!("./{long}"), true),
        (&long[..15], &format!("./{long}"), false),
        ("fifteen-letters", "./fifteen-letters", true),
        ("build", "./builder journal name:daemon up hang", false),
        ("journal", "./builder journal name:daemon up hang", false),
        ("later", "sh script later", false),
    ] {
        if command.starts_with("bash") && !can_run("bash --version") {
            continue;
        }
        let (scene, _) = with_builder("");
        let daemon = scene.shell_words("name:daemon up hang");
        scene.write_program("script", format!("#!/bin/sh\n{daemon}; :"));
        scene.write_program(long, format!("#!/bin/sh -e\n{daemon}; :"));
        scene.write_program("fifteen-letters", format!("#!/bin/sh -e\n{daemon}; :"));
        scene.write_program("aliased", format!("exec -a /opt/alias {daemon}"));
        let steps = format!("own:null {{ {command} }} up eof");
        let mut run = scene.live(&format!("--spare {name}"), &steps);
        let daemon = scene.saw("daemon", "up");
        run.guard.stdin = None;
        assert!(run.guard.wait().success());
        assert_eq!(daemon.is_alive(), is_spared, "--spare {name} for {command}");
    }
}

#[test]
fn the_root_is_never_spared() {
    for loses_supervisor in [false, true] {
        let scene = Scene::new();
        let mut run = scene.live("--spare standin", "up hang");
        match loses_supervisor {
            true => run.supervisor.signal(Signal::SIGKILL),
            false => run.guard.process().signal(Signal::SIGTERM),
        }
        run.guard.wait();
        assert_eq!(scene.running(), []);
    }
}

#[test]
fn what_a_root_leaves_gets_time_to_become_the_daemon() {
    let scene = Scene::new();
    let options = "--spare builder --lifetime one-shot";
    assert!(scene.supervise(options, "fork { up hang }").wait().success());
    let [exit, stop] =
        ["root-exited", "stopping"].map(|name| scene.event(name)["elapsed_ms"].as_f64());
    assert!(stop.expect("a time") - exit.expect("a time") >= 99.0, "{exit:?} and {stop:?}");
    assert_eq!(scene.event("finished")["cause"], "provider-exited");
    assert_eq!(scene.running(), []);
}

#[test]
#[cfg_attr(any(orphanless_force_portable, not(target_os = "linux")), ignore = "it has no backstop")]
fn the_backstop_spares_only_what_has_left_the_roots_group() {
    let (scene, inside) = with_builder("say:inside hang");
    let outside = inside.replace("say:inside", "setsid note-all say:outside");
    let mut run = scene.live("--spare builder", &format!("{inside} {outside} up hang"));
    let [inside, outside] = ["inside", "outside"].map(|place| scene.saw("builder", place));
    run.kill_both();
    inside.await_end();
    scene.await_none_but(&[outside]);
    scene.assert_untouched(outside);
}
