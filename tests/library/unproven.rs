//! The close, where the tree cannot be killed or seen.

#![cfg(target_os = "linux")]

use std::process::ChildStdin;

use nix::sys::signal::Signal::SIGKILL;
use nix::unistd::{Uid, setresuid};
use orphanless::{Child, Lifetime, Stdio, Verdict};

use crate::force::{hasty, kill_both};
use crate::stage::{
    BRIEF, HOST, STUBBORN, alone, alone_unshared, assert_none_seen_alive, spawn_up, standin,
    supervisors,
};
use crate::support::{NOBODY, Process, Scene, can_act_as_nobody, require};
use crate::sys;

fn can_have_survivors() -> bool {
    can_act_as_nobody()
        && require(sys::give_up_signalling_others(), "CAP_KILL cannot be given up here")
}

/// A child with a helper that may not be signalled, and that ends when its stdin is dropped.
fn with_survivor(scene: &Scene) -> Option<(Child, Process, ChildStdin)> {
    can_have_survivors().then(|| {
        let steps = format!("fork {{ setsid exec {{ {HOST} become:65534 say:up line }} }} up hang");
        let mut command = standin(scene, &steps);
        command.stdin(Stdio::piped()).term_grace(BRIEF * 5).reap_timeout(BRIEF * 5);
        let mut child = spawn_up(scene, &mut command);
        let stdin = child.stdin.take().unwrap();
        (child, scene.saw("host", "up"), stdin)
    })
}

#[test]
fn with_both_killed_a_daemon_that_cannot_be_traced_is_never_called_gone() {
    alone(|scene| {
        let mut child = spawn_up(scene, &mut standin(scene, "daemon { up hang } up hang"));
        kill_both(&child);
        let (report, daemon) = (child.wait().unwrap(), scene.saw("helper", "up"));
        assert_eq!((report.root, report.tree), (Verdict::Exited, Some(Verdict::Unverifiable)));
        daemon.signal(SIGKILL);
        daemon.await_end();
    });
}

#[test]
fn an_unreadable_table_is_unverifiable_and_the_close_can_be_asked_again() {
    alone(|scene| {
        let mut child = spawn_up(scene, &mut standin(scene, STUBBORN));
        kill_both(&child);
        let blind = sys::with_no_descriptor_left(|| child.close()).unwrap();
        assert_eq!(blind.tree, Some(Verdict::Unverifiable));
        assert!(blind.error.unwrap().contains("process table"));
        assert!(scene.saw("helper", "up").is_alive());
        assert_none_seen_alive(&child.close().unwrap());
    });
}

#[test]
fn a_survivor_is_named_and_kept_until_it_is_seen_gone() {
    alone(|scene| {
        let Some((mut child, survivor, its_stdin)) = with_survivor(scene) else { return };
        let first = child.close().unwrap();
        assert_eq!((first.root, first.tree), (Verdict::Exited, Some(Verdict::Live)));
        let named: Vec<_> = first.survivors.iter().map(|one| (one.pid as i32, &*one.why)).collect();
        assert_eq!(named, [(survivor.0, "EPERM")]);

        let blind = sys::with_no_descriptor_left(|| child.close()).unwrap();
        for later in [blind, child.close().unwrap()] {
            assert_eq!((later.tree, &later.survivors), (first.tree, &first.survivors));
            assert_eq!((later.root, later.status), (first.root, first.status));
        }

        drop(its_stdin);
        survivor.await_end();
        assert_none_seen_alive(&child.close().unwrap());
    });
}

#[test]
fn a_root_that_may_not_be_signalled_is_live_after_the_force() {
    alone(|scene| {
        if !can_have_survivors() {
            return;
        }
        // In its own group it would be the kernel that kills it, on behalf of root.
        let steps = format!("exec {{ {HOST} join-parents-group become:65534 say:up line }}");
        let mut command = hasty(scene, &steps);
        command.lifetime(Lifetime::Command).stdin(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (root, its_stdin) = (scene.saw("host", "up"), child.stdin.take());
        let refused = child.signal(orphanless::Signal::TERM).unwrap_err();
        assert_eq!(refused.kind(), std::io::ErrorKind::PermissionDenied);
        supervisors(&child)[1].freeze();

        let report = child.close().unwrap();
        assert_eq!((report.root, report.tree), (Verdict::Live, Some(Verdict::Live)));
        assert_eq!(report.survivors[0].why, "EPERM");
        drop(its_stdin);
        root.await_end();
        assert_none_seen_alive(&child.close().unwrap());
    });
}

#[test]
fn a_guard_that_only_a_later_close_can_kill_leaves_no_zombie() {
    if !can_act_as_nobody() {
        return;
    }
    alone(|scene| {
        let mut child = spawn_up(scene, &mut hasty(scene, "up hang"));
        supervisors(&child).into_iter().for_each(Process::freeze);
        let act_as = |user: u32| setresuid(user.into(), user.into(), Uid::from_raw(0));
        act_as(NOBODY).unwrap();
        assert_eq!(child.close().unwrap().tree, Some(Verdict::Live));
        act_as(0).unwrap();
        assert_none_seen_alive(&child.close().unwrap());
    });
}

#[test]
fn a_survivor_that_the_table_hides_later_is_kept() {
    alone_unshared("--mount", |scene| {
        let Some((mut child, survivor, its_stdin)) = with_survivor(scene) else { return };
        let first = child.close().unwrap();
        let entry = format!("/proc/{}", survivor.0);
        let run = |words: &[&str]| assert!(scene.run(words).status.success());
        run(&["mount", "--bind", ".", &entry]);

        let later = child.close().unwrap();
        assert_eq!((later.tree, later.survivors), (Some(Verdict::Live), first.survivors));
        run(&["umount", &entry]);
        drop(its_stdin);
        survivor.await_end();
    });
}
