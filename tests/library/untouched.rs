//! The host is left as it was, and may be in any state itself. That it gets no zombie and keeps
//! no descriptor is checked after every test.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use nix::sys::signal::SigSet;
use orphanless::{Cause, Lifetime, Stdio};

use crate::stage::{BRIEF, alone, assert_all_gone, program, spawn_up, standin};
use crate::support::{Scene, until};
use crate::sys;

#[test]
fn no_thread_handler_mask_subreaper_flag_or_logger_is_added() {
    alone(|scene| {
        let state = || {
            #[cfg(target_os = "linux")]
            let of_linux = (
                std::fs::read_dir("/proc/self/task").unwrap().count(),
                nix::sys::prctl::get_child_subreaper().unwrap(),
            );
            #[cfg(not(target_os = "linux"))]
            let of_linux = ();
            (sys::handlers(), SigSet::thread_get_mask().unwrap(), log::max_level(), of_linux)
        };
        let before = state();
        assert_eq!(before.0[libc::SIGCHLD as usize - 1], libc::SIG_DFL, "`init` installs none");
        let mut command = standin(scene, "fork { setsid up hang } up hang");
        let mut child = spawn_up(scene, command.stdout(Stdio::piped()).stderr(Stdio::piped()));
        assert_eq!(state(), before);
        assert_all_gone(&child.close().unwrap());
        assert!(standin(scene, "out:x").output().unwrap().report.success());
        assert_eq!(state(), before);
    });
}

/// The search makes an orphan to see who adopts it, and here the host does.
#[test]
#[cfg(target_os = "linux")]
fn a_search_for_orphans_leaves_a_subreaper_no_zombie() {
    alone(|scene| {
        nix::sys::prctl::set_child_subreaper(true).unwrap();
        let text = scene.path("in no command line");
        let found = orphanless::Registry::at(scene.path("state")).orphans(Some(text.as_ref()));
        assert!(found.unwrap().is_empty());
    });
}

#[test]
fn the_hosts_own_children_stay_its_to_reap() {
    alone(|scene| {
        let mut own = scene.start(&scene.standin("exit:6"));
        own.process().await_end();
        assert!(standin(scene, "").status().unwrap().success());
        program(scene, &["no-such-program"]).spawn().unwrap_err();
        assert_eq!(own.wait().code(), Some(6));
    });
}

#[test]
fn a_child_spawned_at_the_same_moment_inherits_nothing() {
    alone(|scene| {
        let list = ["ls", "/dev/fd"];
        let bare = || std::process::Command::new(list[0]).arg(list[1]).output().unwrap().stdout;
        let ours = || program(scene, &list).stdin(Stdio::piped()).output().unwrap().stdout;
        let (expected, is_done) = (bare(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            let spawners = [(); 3].map(|()| scope.spawn(|| (0..15).all(|_| ours() == expected)));
            let neighbour = scope.spawn(|| {
                let lists = std::iter::repeat_with(bare);
                lists.take_while(|_| !is_done.load(SeqCst)).all(|list| list == expected)
            });
            let are_clean = spawners.map(|spawner| spawner.join().is_ok_and(|is_clean| is_clean));
            is_done.store(true, SeqCst);
            assert_eq!((are_clean, neighbour.join().unwrap()), ([true; 3], true));
        });
    });
}

#[test]
fn the_owner_is_the_process_and_not_the_thread_that_spawned() {
    alone(|scene| {
        let mut command = standin(scene, "cat");
        command.lifetime(Lifetime::Session).stdin(Stdio::piped()).stdout(Stdio::null());
        let mut child = std::thread::spawn(move || command.spawn().unwrap()).join().unwrap();
        assert_eq!(child.wait_timeout(BRIEF).unwrap(), None);
        child.stdin.as_ref().unwrap().write_all(b"still there").unwrap();
        assert_eq!(child.close().unwrap().cause, Cause::Close);
    });
}

fn assert_every_way_works(scene: &Scene) {
    let output = standin(scene, "eof out:one err:two exit:3").output().unwrap();
    assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"one"[..], &b"two"[..]));
    assert_eq!(output.report.status.unwrap().code(), Some(3));
    assert_all_gone(&standin(scene, "hang").spawn().unwrap().close().unwrap());
    program(scene, &["no-such-program"]).spawn().unwrap_err();
}

#[test]
fn a_host_may_ignore_sigchld() {
    alone(|scene| {
        sys::ignore_sigchld();
        // A wait for any child would then last as long as this one.
        let own = scene.start(&scene.standin("hang"));
        assert_every_way_works(scene);
        let process = own.process();
        drop(own);
        until("the kernel's reaping", || (!process.exists()).then_some(()));
    });
}

#[test]
fn a_host_may_block_every_signal() {
    alone(|scene| {
        SigSet::all().thread_block().unwrap();
        assert_every_way_works(scene);
        assert!(!standin(scene, "hang").spawn().unwrap().close().unwrap().forced);
    });
}

#[test]
fn a_host_may_have_closed_its_standard_streams() {
    alone(|scene| {
        let still_closed = sys::with_standard_streams_closed(|| {
            assert_every_way_works(scene);
            let _child = standin(scene, "hang").stdin(Stdio::piped()).spawn().unwrap();
            !(0..3).any(sys::is_open)
        });
        assert!(still_closed);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_pid_that_the_host_has_reaped_and_reused_is_left_alone() {
    crate::stage::alone_unshared(crate::support::CONTAINER, |scene| {
        let mut child = standin(scene, "hang").timeout(BRIEF).spawn().unwrap();
        let guard = nix::sys::wait::wait().unwrap().pid().unwrap().as_raw();
        if std::fs::write("/proc/sys/kernel/ns_last_pid", (guard - 1).to_string()).is_err() {
            return crate::support::skip("the next pid cannot be chosen here");
        }
        let mut own = scene.start(&scene.standin("eof exit:6"));
        assert_eq!(own.process().0, guard);
        assert_eq!(child.wait().unwrap().cause, Cause::Timeout);
        own.stdin = None;
        assert_eq!(own.wait().code(), Some(6));
    });
}
