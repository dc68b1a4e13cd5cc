//! Who the owner is, and each way and moment of its end.

use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use nix::sys::signal::Signal::{SIGKILL, SIGUSR1};
use nix::sys::signal::killpg;
use nix::unistd::Pid;

use crate::common::{STUBBORN, Staging, complaint, endless, read_all, shell};
use crate::support::{Scene, Started};

#[test]
fn an_owner_that_simply_exits_is_gone_even_while_it_is_a_zombie() {
    let scene = Scene::new();
    let script = r#""$@" & read -r line"#;
    let mut owner = scene.start(&shell(script, &scene.words(&endless(""), "up hang")));
    scene.saw("root", "up");

    drop(owner.stdin.take());
    assert_eq!(scene.finished("owner-gone")["signal"], "SIGTERM");
    assert!(owner.process().exists(), "it has not been reaped");
}

#[test]
fn a_kill_of_the_owners_whole_group_still_stops_the_tree_politely() {
    let scene = Scene::new();
    let steps = "note:SIGTERM fork { setsid up await:SIGTERM } up await:SIGTERM reap exit:5";
    let owner = scene.owner("pipe", &scene.words(&endless("--stop-order all"), steps));
    scene.saw("root", "up");

    killpg(Pid::from_raw(owner.process().0), SIGKILL).unwrap();
    assert_eq!(scene.finished("owner-gone")["code"], 5);
    scene.await_none();
}

#[test]
fn a_death_is_told_from_a_close_though_the_pipes_close_first() {
    for stdio in ["pipe", "socket"].repeat(5) {
        let scene = Scene::new();
        let mut owner = scene.owner(stdio, &scene.words(&endless("--lifetime session"), "up eof"));
        scene.saw("root", "up");
        owner.kill();
        assert_eq!(scene.finished("owner-gone")["code"], 0);
    }
}

#[test]
fn the_end_of_the_spawning_thread_is_not_the_end_of_the_owner() {
    let scene = Scene::new();
    let mut run = std::thread::scope(|threads| {
        let spawner = threads.spawn(|| {
            let run = scene.launch("", "note-all up await:SIGUSR1 exit:5");
            scene.saw("root", "up");
            run
        });
        spawner.join().unwrap()
    });

    run.process().signal(SIGUSR1);
    assert_eq!(run.wait().code(), Some(5));
    scene.finished("provider-exited");
    assert_eq!(scene.journal().len(), 2, "`up` and SIGUSR1");
}

#[test]
fn a_named_owner_counts_in_place_of_the_parent() {
    let scene = Scene::new();
    let mut named = scene.start(&scene.standin("hang"));
    let options = endless(&format!("--owner-pid {}", named.id()));
    let mut parent = scene.owner("null", &scene.words(&options, "note:SIGUSR1 up hang"));
    scene.saw("root", "up");
    assert_eq!(scene.event("started")["owner_pid"], named.id());

    let guard = scene.guard();
    parent.kill();
    guard.signal(SIGUSR1);
    scene.saw("root", "SIGUSR1");
    assert!(scene.rungs().is_empty());
    named.kill();
    scene.finished("owner-gone");
}

#[track_caller]
fn assert_nothing_started(scene: &Scene) {
    let finished = scene.event("finished");
    assert_eq!(finished["cause"], "owner-gone");
    assert_eq!(finished["root"], "never-started");
    assert_eq!(scene.events().len(), 1);
    scene.await_none();
    assert!(scene.all("root", "up").is_empty());
}

#[test]
fn nothing_starts_for_a_named_owner_that_is_gone() {
    for is_reaped in [false, true] {
        let scene = Scene::new();
        let mut named = scene.start(&scene.standin(""));
        named.process().await_end();
        if is_reaped {
            named.wait();
        }
        let output = scene.run(&scene.words(&format!("--owner-pid {}", named.id()), "up"));
        assert!(complaint(&output, 125).contains("owner is already gone"));
        assert_nothing_started(&scene);
    }
}

#[test]
fn nothing_starts_for_an_unnamed_owner_that_has_left_evidence_of_its_death() {
    // An adopter in another session; and, for a session leader, three streams that are hung up.
    for (stdio, detach) in [("null", ""), ("pipe", "setsid"), ("socket", "setsid")] {
        let scene = Scene::new();
        let late = scene.after(&format!("{detach} up await-file:go"), &scene.words("", "up"));
        let mut owner = scene.owner(stdio, &late);
        scene.saw("before", "up");
        owner.kill();
        scene.go();
        assert_nothing_started(&scene);
    }
}

#[test]
fn a_detached_start_by_an_owner_that_has_nothing_to_send_is_no_evidence() {
    let scene = Scene::new();
    let [(_stdin, input), (stdout, output), (_stderr, errors)] = [(); 3].map(|()| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.shutdown(Shutdown::Write).unwrap();
        (ours, OwnedFd::from(theirs))
    });
    let words = scene.after("setsid", &scene.words("", "out:hello"));
    let run = scene.command(&words).stdin(input).stdout(output).stderr(errors).spawn();

    assert_eq!(Started(run.unwrap()).wait().code(), Some(0));
    assert_eq!(read_all(stdout), b"hello");
}

#[test]
fn an_owner_that_dies_at_any_moment_of_the_start_leaves_nothing() {
    let scene = Scene::new();
    let mut words = scene.standin("name:owner setsid own:pipe {");
    words.extend(scene.words("--term-grace 10ms", STUBBORN).into_iter().chain(["}".into()]));
    // Each hop of its child takes a millisecond or so, which the owner waits out.
    for hops in 0..12 {
        let last = format!("fork {{ hop:{hops} }} raise:SIGKILL");
        let last = last.split(' ').map(String::from).collect();
        scene.start(&[words.clone(), last].concat()).wait();
    }
    assert_eq!(scene.all("owner", "child").len(), 12);
    scene.await_none();
}
