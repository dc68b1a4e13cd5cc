//! What a `Child` tells and does, short of a close.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use orphanless::{Cause, Child, Closer, Command, Error, Lifetime, Report, Signal, Stdio};

use crate::stage::{BRIEF, ENDLESS, alone, assert_all_gone, spawn_up, standin};
use crate::support::{Process, pattern, until};

const TAIL: usize = 8 << 10;

pub fn is_readable(watched: &impl AsFd, limit: PollTimeout) -> bool {
    poll(&mut [PollFd::new(watched.as_fd(), PollFlags::POLLIN)], limit).unwrap() == 1
}

const _: () = {
    const fn crosses_threads<T: Send + Sync + std::fmt::Debug>() {}
    crosses_threads::<(Command, Child, Closer, Report, Error, orphanless::OwnerWatch)>();
};

#[test]
fn the_id_is_the_roots_and_every_wait_gives_the_same_report() {
    alone(|scene| {
        let mut child = spawn_up(scene, standin(scene, "up eof exit:3").stdin(Stdio::piped()));
        assert_eq!(Process(child.id() as i32), scene.saw("root", "up"));
        assert_eq!(child.try_wait().unwrap(), None);
        assert_eq!(child.wait_timeout(BRIEF).unwrap(), None);
        assert!(child.stdin.is_some() && child.root_status().is_none());

        let report = child.wait().unwrap();
        assert_eq!((report.cause, report.status.unwrap().code()), (Cause::ProviderExited, Some(3)));
        assert_all_gone(&report);
        assert_eq!(child.wait().unwrap(), report);
        assert_eq!(child.try_wait().unwrap().unwrap(), report);
        assert_eq!(child.wait_timeout(std::time::Duration::MAX).unwrap().unwrap(), report);
        assert_eq!(child.root_status(), report.status);
    });
}

#[test]
fn waiting_never_closes_a_sessions_stdin() {
    alone(|scene| {
        let mut command = standin(scene, "eof");
        command.lifetime(Lifetime::Session).stdin(Stdio::piped()).timeout(BRIEF * 3);
        let mut child = command.spawn().unwrap();
        assert_eq!(child.wait().unwrap().cause, Cause::Timeout);
        assert!(child.stdin.is_some());
    });
}

#[test]
fn dropping_a_sessions_stdin_ends_it_and_its_answer_is_delivered() {
    alone(|scene| {
        let mut command = standin(scene, "cat");
        command.lifetime(Lifetime::Session).stdin_grace(ENDLESS);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(b"last words").unwrap();
        assert_eq!(child.wait().unwrap().cause, Cause::StdinEnd);
        assert_eq!(std::io::read_to_string(child.stdout.take().unwrap()).unwrap(), "last words");
    });
}

#[test]
fn the_roots_status_is_known_before_the_tree_is_gone() {
    alone(|scene| {
        let mut command = standin(scene, "fork { note:SIGTERM up hang } exit:5");
        let mut child = command.term_grace(ENDLESS).spawn().unwrap();
        assert_eq!(until("the root's status", || child.root_status()).code(), Some(5));
        assert_eq!(child.try_wait().unwrap(), None);
        assert!(scene.saw("helper", "up").is_alive());
        assert!(matches!(child.signal(Signal::TERM), Err(Error::RootExited)));
        assert_eq!(child.kill().unwrap().cause, Cause::ProviderExited);
    });
}

#[test]
fn a_signal_reaches_the_root_alone() {
    alone(|scene| {
        let steps =
            "note:SIGUSR1 note:SIGTERM fork { up hang } up await:SIGUSR1 await:SIGTERM hang";
        let mut child = spawn_up(scene, standin(scene, steps).term_grace(BRIEF));
        child.signal(Signal::USR1).unwrap();
        // With a process table that cannot be read, it goes by way of the supervisor.
        crate::sys::with_no_descriptor_left(|| child.signal(Signal::TERM)).unwrap();
        scene.saw("root", "SIGUSR1");
        scene.saw("root", "SIGTERM");
        assert_eq!(child.closer().step(), None, "a signal is no stop");
        assert!(matches!(child.signal(Signal::from(0)), Err(Error::InvalidOption { .. })));

        child.signal(Signal::KILL).unwrap();
        assert_eq!(child.wait().unwrap().status.unwrap().signal(), Some(libc::SIGKILL));
        assert_eq!(scene.all("helper", "SIGUSR1"), []);
    });
}

#[test]
fn the_descriptor_is_readable_when_there_is_news() {
    alone(|scene| {
        let steps = "note:SIGUSR1 up await:SIGUSR1 out:listening exec { sh -c echo;cat }";
        let mut command = standin(scene, steps);
        command.ready_line("listening").stdin(Stdio::piped()).stdout(Stdio::null());
        let mut child = spawn_up(scene, &mut command);
        assert!(!is_readable(&child, PollTimeout::ZERO));

        child.signal(Signal::USR1).unwrap();
        assert!(is_readable(&child, PollTimeout::NONE));
        assert!(child.wait_ready_timeout(std::time::Duration::ZERO).unwrap().is_some());
        assert!(!is_readable(&child, PollTimeout::ZERO), "the news has been taken");

        child.stdin = None;
        while child.try_wait().unwrap().is_none() {
            is_readable(&child, PollTimeout::NONE);
        }
        assert!(is_readable(&child, PollTimeout::ZERO), "for good, at the end");
    });
}

#[test]
fn wait_ready_gives_the_port_and_leaves_the_line_in_the_output() {
    alone(|scene| {
        let mut command = crate::stage::shell(scene, "read go; echo up at localhost:4096; cat");
        command.ready_line("up at").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        assert_eq!(child.wait_ready_timeout(BRIEF).unwrap(), None);
        child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        assert_eq!(child.wait_ready().unwrap().port, Some(4096));
        let mut start = [0; 5];
        child.stdout.as_mut().unwrap().read_exact(&mut start).unwrap();
        assert_eq!(&start, b"up at");
    });
}

#[test]
fn an_exit_before_ready_is_reported_at_once_with_the_tail() {
    alone(|scene| {
        let mut command = standin(scene, "fork { note:SIGTERM up hang } err:port-in-use exit:1");
        command.ready_line("listening").term_grace(ENDLESS).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let error = child.wait_ready().unwrap_err();
        assert!(error.to_string().ends_with("port-in-use"), "{error}");
        let Error::NotReady { report, .. } = error else { panic!("{error}") };
        assert_eq!((report.status.unwrap().code(), report.tree), (Some(1), None));
        child.kill().unwrap();
    });
}

#[test]
fn the_tail_is_the_last_8_kib_of_a_flood_that_it_never_blocks() {
    alone(|scene| {
        const FLOOD: usize = 2_500_001;
        let expected = &pattern(FLOOD)[FLOOD - TAIL..];
        let mut command = standin(scene, &format!("err-bytes:{FLOOD} up eof"));
        let mut child = spawn_up(scene, command.stdin(Stdio::piped()).stderr(Stdio::null()));
        until("the end of the flood", || (child.stderr_tail() == expected).then_some(()));
        assert!(child.wait().unwrap().success());
        assert!(child.stderr_tail() == expected);

        let mut unread = command.stderr(Stdio::piped()).spawn().unwrap();
        assert!(unread.wait().unwrap().dropped_bytes > 0);
        assert!(unread.stderr_tail() == expected);
    });
}

#[test]
fn the_tail_takes_nothing_from_the_reader_and_is_empty_for_a_file() {
    alone(|scene| {
        let mut command = standin(scene, "err:oops up hang");
        let mut child = spawn_up(scene, command.stderr(Stdio::piped()));
        until("the tail", || (child.stderr_tail() == b"oops").then_some(()));
        child.close().unwrap();
        assert_eq!(std::io::read_to_string(child.stderr.take().unwrap()).unwrap(), "oops");

        let file = std::fs::File::create(scene.path("log")).unwrap();
        let mut child = standin(scene, "err:oops").stderr(file).spawn().unwrap();
        assert!(child.wait().unwrap().success());
        assert_eq!(child.stderr_tail(), b"");
    });
}

#[test]
fn a_named_owners_death_ends_the_child_while_the_host_lives() {
    alone(|scene| {
        let mut owner = scene.start(&scene.standin("name:owner hang"));
        let mut command = standin(scene, "up hang");
        let mut child = spawn_up(scene, command.owner_pid(owner.id()));
        owner.kill();
        assert_eq!(child.wait().unwrap().cause, Cause::OwnerGone);
        assert!(matches!(command.spawn(), Err(Error::OwnerGone)));
    });
}
