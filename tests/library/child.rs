//! What a `Child` tells and does, short of a close.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use orphanless::{Cause, Child, Closer, Command, Error, Report, Signal, Stdio};

use crate::stage::{BRIEF, ENDLESS, alone, spawn_up, standin};
use crate::support::until;

pub fn is_readable(watched: &impl AsFd, limit: PollTimeout) -> bool {
    poll(&mut [PollFd::new(watched.as_fd(), PollFlags::POLLIN)], limit).unwrap() == 1
}

const _: () = {
    const fn crosses_threads<T: Send + Sync + std::fmt::Debug>() {}
    crosses_threads::<(Command, Child, Closer, Report, Error, orphanless::OwnerWatch)>();
};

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
