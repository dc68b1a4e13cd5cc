//! `OwnerWatch`, in a sidecar that has no supervisor.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use nix::poll::PollTimeout;
use orphanless::{Error, OwnerWatch};

use crate::child::is_readable;
use crate::stage::{BRIEF, HOST, alone};
use crate::support::{Scene, Started};

fn sidecar(steps: &str) -> Vec<String> {
    [HOST].into_iter().chain(steps.split_whitespace()).map(String::from).collect()
}

fn said(scene: &Scene) -> Vec<String> {
    let entries = scene.journal().into_iter().filter(|entry| entry.who == "host");
    entries.map(|entry| entry.what).collect()
}

#[test]
fn the_parents_death_is_seen_whatever_stdin_is() {
    for stdio in ["pipe", "socket", "null"] {
        for watch in ["watch", "watch with-stdin"] {
            let scene = Scene::new();
            let mut owner = scene.owner(stdio, &sidecar(&format!("{watch} ask wait")));
            scene.saw("host", "owner-lives");
            owner.kill();
            scene.await_none();
            assert_eq!(said(&scene), ["owner-lives", "owner-gone"], "{watch} on {stdio}");
        }
    }
}

#[test]
fn an_owner_that_died_before_the_watch_began_is_gone() {
    for stdio in ["pipe", "socket", "null"] {
        let scene = Scene::new();
        let mut owner = scene.owner(stdio, &sidecar("await-adoption watch with-stdin ask"));
        scene.saw("host", "up");
        owner.kill();
        scene.await_none();
        assert_eq!(said(&scene), ["up", "owner-gone"], "on {stdio}");
    }
}

#[test]
fn a_stdin_that_closed_before_the_start_counts_only_on_request() {
    for (watch, answer) in [("watch", "owner-lives"), ("watch with-stdin", "owner-gone")] {
        let scene = Scene::new();
        let stdin = OwnedFd::from(UnixStream::pair().unwrap().0);
        let words = sidecar(&format!("{watch} line ask"));
        Started(scene.command(&words).stdin(stdin).spawn().unwrap()).wait();
        assert_eq!(said(&scene), [answer]);
    }
}

#[test]
fn stdin_is_never_read_and_its_close_is_seen_behind_unread_input() {
    for is_socket in [false, true] {
        let scene = Scene::new();
        let (ours, theirs) = UnixStream::pair().unwrap();
        let mut command = scene.command(&sidecar("watch with-stdin line ask wait echo"));
        if is_socket {
            command.stdin(OwnedFd::from(theirs));
        }
        let mut sidecar = Started(command.spawn().unwrap());
        let stdin = sidecar.stdin.take().map_or(ours.into(), OwnedFd::from);
        let mut stdin = std::fs::File::from(stdin);
        stdin.write_all(b"first\n").unwrap();
        scene.saw("host", "owner-lives");
        stdin.write_all(b"second\n").unwrap();
        drop(stdin);
        assert!(sidecar.wait().success());
        assert_eq!(said(&scene), ["owner-lives", "owner-gone", "second"]);
    }
}

#[test]
fn a_null_or_a_file_on_stdin_never_counts() {
    for stdin in [Stdio::null(), std::fs::File::open(HOST).unwrap().into()] {
        let scene = Scene::new();
        Started(scene.command(&sidecar("watch with-stdin ask")).stdin(stdin).spawn().unwrap())
            .wait();
        assert_eq!(said(&scene), ["owner-lives"]);
    }
}

#[test]
fn a_watch_of_a_named_pid_is_pollable_and_has_no_thread() {
    alone(|scene| {
        let threads = || std::fs::read_dir("/proc/self/task").map(Iterator::count).ok();
        let (before, mut owner) = (threads(), scene.start(&scene.standin("hang")));
        let watch = OwnerWatch::pid(owner.id()).unwrap();
        assert!(!watch.wait_timeout(BRIEF).unwrap());
        assert_eq!(threads(), before);

        owner.kill();
        assert!(is_readable(&watch, PollTimeout::NONE) && watch.is_gone());
        assert!(is_readable(&watch, PollTimeout::ZERO), "it stays so");
        watch.wait().unwrap();

        let late = OwnerWatch::pid(owner.id()).unwrap();
        assert!(is_readable(&late, PollTimeout::ZERO) && late.is_gone());
        assert!(matches!(OwnerWatch::pid(0), Err(Error::InvalidOption { .. })));
    });
}

#[test]
fn the_clean_up_runs_once_the_owner_is_gone_and_cannot_hold_up_the_exit() {
    for (clean_up, code) in [("returns", 0), ("hangs", 1), ("panics", 1)] {
        let scene = Scene::new();
        let mut owner = scene.start(&scene.standin("hang"));
        let steps = format!("watch:{} exit-when-gone:{clean_up} say:up hang", owner.id());
        let mut sidecar = scene.start(&sidecar(&steps));
        scene.saw("host", "up");
        owner.kill();
        assert_eq!(sidecar.wait().code(), Some(code), "it {clean_up}");
        assert_eq!(said(&scene), ["up", "cleaning"]);
    }
}

#[test]
fn the_program_can_arm_the_same_exit_itself() {
    for (clean_up, code) in [("returns", 0), ("hangs", 1)] {
        let scene = Scene::new();
        let steps = format!("watch exit-when-gone:{clean_up} say:up arm arm hang");
        assert_eq!(scene.start(&sidecar(&steps)).wait().code(), Some(code));
        assert_eq!(said(&scene), ["up", "cleaning"]);
    }
}
