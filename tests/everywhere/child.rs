//! What the library's `Command` starts, and what its `Child` tells.

use std::io::Write;

use orphanless::{Cause, Error, Lifetime, Stdio, StdioMode};

use crate::stage::{BRIEF, ENDLESS, STUBBORN, alone, assert_all_gone, spawn_up, standin};
use crate::support::{Process, Started, pattern, until};

const TAIL: usize = 8 << 10;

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

#[test]
fn a_held_key_is_an_error_until_its_holder_is_closed() {
    alone(|scene| {
        let mut command = standin(scene, "hang");
        let mut holder = command.key("server").spawn().unwrap();
        assert!(matches!(command.spawn(), Err(Error::KeyHeld { key, .. }) if key == "server"));
        holder.close().unwrap();
        command.spawn().unwrap();
    });
}

#[test]
fn output_cannot_deadlock_on_either_stream() {
    alone(|scene| {
        const MANY: usize = 3 << 20;
        for (first, second) in [("out", "err"), ("err", "out")] {
            for mode in [StdioMode::Relay, StdioMode::Direct] {
                let steps = format!("eof {first}-bytes:{MANY} {second}-bytes:{MANY} exit:7");
                let output = standin(scene, &steps).stdio(mode).stdin(Stdio::piped()).output();
                let output = output.unwrap();
                assert!(output.stdout == pattern(MANY) && output.stderr == output.stdout);
                assert_eq!(output.report.status.unwrap().code(), Some(7));
            }
        }
    });
}

#[test]
fn a_limit_ends_the_run_and_is_no_success() {
    alone(|scene| {
        let flooded = standin(scene, "flood").max_output(100_000).output().unwrap();
        assert!(flooded.stdout == pattern(100_000));
        assert_eq!((flooded.report.cause, flooded.report.success()), (Cause::OutputLimit, false));
        let late = standin(scene, "hang").timeout(BRIEF).status().unwrap();
        assert_eq!((late.cause, late.success()), (Cause::Timeout, false));
    });
}

#[test]
fn killing_what_into_std_started_stops_the_tree_politely() {
    alone(|scene| {
        let mut command = standin(scene, STUBBORN).term_grace(BRIEF * 30).into_std().unwrap();
        let mut child = Started(command.spawn().unwrap());
        scene.saw("root", "up");
        child.kill();
        scene.saw("root", "SIGTERM");
        scene.await_none();
    });
}

#[test]
fn wait_with_output_ends_the_input_and_collects_both_outputs() {
    alone(|scene| {
        let mut command = standin(scene, "cat err-bytes:300000 exit:3");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.as_mut().unwrap().write_all(b"echo").unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.stdout, b"echo");
        assert!(output.stderr == crate::support::pattern(300_000));
        assert_eq!(output.report.status.unwrap().code(), Some(3));
    });
}
