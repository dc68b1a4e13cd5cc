//! Containers: a `/proc` that is missing or is another's, and the place of the first process.

use nix::sys::signal::Signal;

use crate::support::{CONTAINER, ENDLESS, OWN_MOUNTS, Process, Scene, Started, unshare, until};

const ESCAPEES: &str = "fork { setsid note:SIGTERM fork { setsid up hang } up hang } \
                        fork { setsid note:SIGTERM up hang }";

/// Starts `words` in the namespaces of these options, or skips the test.
fn unshared(scene: &Scene, options: &str, words: &[String]) -> Option<Started> {
    Some(scene.start(&[&unshare(options)?, words].concat()))
}

/// The pids in the journal and the report are those of the namespace, and no use out here.
#[track_caller]
fn first_child(Process(parent): Process) -> Process {
    let list = || std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).ok();
    Process(until("a child", || list()?.split(' ').next()?.parse().ok()))
}

#[track_caller]
fn assert_root_left_nothing(scene: &Scene, kept: &[Process]) {
    let finished = scene.event("finished");
    assert_eq!((&finished["code"], &finished["tree"]), (&7.into(), &"exited".into()), "{finished}");
    assert_eq!(scene.all("helper", "up").len(), 3);
    scene.await_none_but(kept);
}

fn leaving_helpers(scene: &Scene) -> Vec<String> {
    let provider = scene.standin(&format!("{ESCAPEES} out:hello exit:7"));
    scene.supervised("--term-grace 50ms --reap-timeout 100s", &provider)
}

#[test]
fn without_proc_the_escapees_are_still_stopped() {
    let scene = Scene::new();
    let hide = ["sh", "-c", r#"mount -t tmpfs none /proc && exec "$@""#, "sh"].map(String::from);
    let words = [&hide[..], &leaving_helpers(&scene)].concat();
    let Some(mut run) = unshared(&scene, OWN_MOUNTS, &words) else { return };
    assert_root_left_nothing(&scene, &[]);
    let output = run.finish();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"hello"[..]));
}

#[test]
fn the_proc_of_another_pid_namespace_is_not_believed() {
    let scene = Scene::new();
    // The first process stays, or the kernel would clear the namespace itself.
    let first = scene.standin("name:first note-all own:null {");
    let words = [first, leaving_helpers(&scene), vec!["}".into(), "hang".into()]].concat();
    let Some(run) = unshared(&scene, "--map-root-user --pid --fork --kill-child", &words) else {
        return;
    };
    assert_root_left_nothing(&scene, &[run.process(), first_child(run.process())]);
    assert_eq!(scene.all("first", "SIGTERM"), []);
}

#[test]
fn as_the_first_process_it_exits_with_the_roots_code_or_128_and_its_signal() {
    for (ending, code) in [("exit:0", 0), ("exit:7", 7), ("raise:SIGKILL", 137)] {
        let scene = Scene::new();
        let words = scene.supervised("", &scene.standin(&format!("out:hello {ending}")));
        let Some(mut run) = unshared(&scene, CONTAINER, &words) else { return };
        let output = run.finish();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(code), &b"hello"[..]));
        let started = scene.event("started");
        assert!(started["supervisor_pid"] == 1 && started["owner_pid"].is_null(), "{started}");
    }
}

/// The kernel gives a first process only the signals that it has asked for.
#[test]
fn as_the_first_process_it_passes_signals_on_and_stops_politely() {
    for stop in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP] {
        let scene = Scene::new();
        let steps = "note:SIGUSR1 fork { setsid note:SIGTERM up await:SIGTERM } up hang";
        let words = scene.supervised(&format!("--term-grace {ENDLESS}"), &scene.standin(steps));
        let Some(mut run) = unshared(&scene, CONTAINER, &words) else { return };
        scene.saw("root", "up");
        let guard = first_child(run.process());
        guard.signal(Signal::SIGUSR1);
        scene.saw("root", "SIGUSR1");
        guard.signal(stop);
        // The root gets each as itself, and a first process cannot die by a signal of its own.
        assert_eq!(run.wait().code(), Some(128 + stop as i32), "after {stop}");
        assert_eq!(scene.all("helper", "SIGTERM").len(), 1);
        assert_eq!(scene.event("finished")["tree"], "exited");
    }
}

/// What `docker exec` leaves behind falls to the first process, and is no part of the tree.
#[test]
fn as_the_first_process_it_reaps_the_orphans_of_the_tree_and_of_others() {
    let scene = Scene::new();
    let before = scene.standin("fork { name:other fork { up hang } up hang } exec {");
    let supervised = scene.supervised("", &scene.standin("daemon { up hang } up hang"));
    let words = [before, supervised, vec!["}".into()]].concat();
    let Some(run) = unshared(&scene, CONTAINER, &words) else { return };
    scene.saw("root", "up");
    let guard = first_child(run.process());
    let is_helper = |process: &Process| {
        let words = std::fs::read(format!("/proc/{}/cmdline", process.0)).unwrap_or_default();
        ["name:helper", "name:other"]
            .iter()
            .any(|name| String::from_utf8_lossy(&words).contains(name))
    };
    let mut helpers: Vec<Process> = scene
        .running()
        .into_iter()
        .filter(is_helper)
        .filter(|&process| process != run.process())
        .collect();
    assert_eq!(helpers.len(), 3, "the other, its child and the daemon");
    // Parents first, so that the other's child is an orphan when it ends.
    helpers.sort_by_key(|helper| helper.parent() != guard);
    for helper in helpers {
        helper.signal(Signal::SIGKILL);
        until("the reaping", || (!helper.exists()).then_some(()));
    }
    assert_eq!(scene.events().len(), 1, "the run goes on");
}

#[test]
fn as_the_first_process_it_takes_over_from_a_killed_supervisor() {
    let scene = Scene::new();
    let steps = "fork { setsid note:SIGTERM up await:SIGTERM } up hang";
    let words = scene.supervised(&format!("--term-grace {ENDLESS}"), &scene.standin(steps));
    let Some(mut run) = unshared(&scene, CONTAINER, &words) else { return };
    scene.saw("root", "up");
    first_child(first_child(run.process())).signal(Signal::SIGKILL);
    assert_eq!(run.wait().code(), Some(125));
    assert_eq!(scene.all("helper", "SIGTERM").len(), 1);
    let finished = scene.event("finished");
    assert!(finished["cause"] == "supervisor-lost" && finished["tree"] == "exited", "{finished}");
}
