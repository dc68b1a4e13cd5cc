//! What code written for `std::process` expects: its type, its getters, and its ways to let go.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::net::UnixStream;

use orphanless::{Cause, Command, Error, Lifetime, Stdio};

use crate::stage::{ENDLESS, alone, program, shell, spawn_up, standin};
use crate::support::{ORPHANLESS, Process, until};

#[test]
fn the_getters_answer_as_those_of_std_do() {
    macro_rules! described {
        ($command:expr, $clears:expr) => {{
            let mut command = $command;
            command.args(["a", ""]).env("Z", "0").current_dir("/srv");
            if $clears {
                command.env_clear();
            }
            command.env("B", "1").env("A", "2").env("B", "3").env_remove("A").env_remove("C");
            let (args, envs): (Vec<_>, Vec<_>) =
                (command.get_args().collect(), command.get_envs().collect());
            format!("{:?}", (command.get_program(), args, envs, command.get_current_dir()))
        }};
    }
    for clears in [false, true] {
        let theirs = described!(std::process::Command::new("x"), clears);
        assert_eq!(described!(Command::new("x"), clears), theirs);
    }
}

#[test]
fn a_command_of_std_runs_as_it_would_have() {
    alone(|scene| {
        for clears in [false, true] {
            let mut theirs = std::process::Command::new("/bin/sh");
            if clears {
                theirs.env_clear();
            }
            theirs.args(["-c", "pwd; echo $0 $SET ${HOME-no} ${ORPHANLESS_STATE_DIR-no}", "zero"]);
            theirs.env("SET", "set").env_remove("HOME").current_dir("/usr");
            let bare = theirs.output().unwrap().stdout;
            assert_eq!(bare.ends_with(b"no no\n"), clears);
            let output = Command::from(theirs).state_dir(scene.path("state")).output().unwrap();
            assert_eq!(output.stdout, bare);
        }
    });
}

#[test]
fn into_std_keeps_the_options_and_takes_more_arguments() {
    alone(|scene| {
        for supervisor in [None, Some(ORPHANLESS)] {
            let script =
                "sleep 100 & echo \"$0 $1 $OURS ${ORPHANLESS_HOST-}\"; echo lost >&2; exit 7";
            let mut ours = shell(scene, script);
            ours.env("OURS", "é")
                .stderr(Stdio::null())
                .report(scene.path("report"))
                .label("bridged");
            supervisor.map(|path| ours.supervisor(path));
            let output = ours.into_std().unwrap().args(["", "--b c"]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), " --b c é \n");
            assert_eq!((output.status.code(), &output.stderr[..]), (Some(7), &b""[..]));
            let started = scene.event("started");
            assert_eq!(started["label"], "bridged");
            assert_eq!(started["owner_pid"], std::process::id());
            assert_eq!(scene.event("finished")["leftovers"]["count"], 1);
        }
    });
}

#[test]
fn into_std_refuses_what_it_cannot_carry_and_tells_of_a_failed_start() {
    alone(|scene| {
        let socket = || UnixStream::pair().unwrap().0;
        let refused = |command: &mut Command| match command.into_std() {
            Err(Error::InvalidOption { option, .. }) => option,
            other => panic!("{other:?}"),
        };
        assert_eq!(refused(Command::new("true").pass_fd(3, socket())), "pass_fd");
        assert_eq!(refused(Command::new("true").report_fd(socket())), "report_fd");
        assert_eq!(refused(Command::new("true").key("")), "key");

        let output = program(scene, &["./missing"]).into_std().unwrap().output().unwrap();
        assert_eq!(output.status.code(), Some(127));
        assert!(String::from_utf8_lossy(&output.stderr).contains("ENOENT"), "{output:?}");
    });
}

#[test]
fn a_detached_session_runs_on_and_is_reaped_by_the_next_spawn() {
    alone(|scene| {
        let mut command = standin(scene, "note-all up out-bytes:1000000 say:wrote await-file:go");
        command.lifetime(Lifetime::Session).stdin_grace(ENDLESS).report(scene.path("report"));
        let child = spawn_up(scene, command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let [guard, _] = crate::stage::supervisors(&child);
        child.detach();
        scene.saw("root", "wrote");
        std::fs::write(scene.path("go"), "").unwrap();
        guard.await_end();
        assert_eq!(scene.event("finished")["cause"], Cause::ProviderExited.to_string());
        shell(scene, "true").status().unwrap();
        assert!(!guard.exists());
    });
}

#[test]
fn passed_descriptors_arrive_under_their_numbers_whatever_ours_are() {
    alone(|scene| {
        // These are the numbers that the library's own descriptors have in this process.
        let mut command =
            program(scene, &["bash", "-c", "for n in 3 {45..57}; do echo $n >&$n; done"]);
        let ends = (45..=57).chain([3]).map(|number| {
            let (ours, theirs) = UnixStream::pair().unwrap();
            command.pass_fd(number, theirs);
            (number, ours)
        });
        let ends: Vec<_> = ends.collect();
        let (mut events, report) = UnixStream::pair().unwrap();
        assert!(command.report_fd(report).output().unwrap().report.success());
        drop(command);
        for (number, ours) in ends {
            assert_eq!(std::io::read_to_string(ours).unwrap(), format!("{number}\n"));
        }
        let mut text = String::new();
        events.read_to_string(&mut text).unwrap();
        assert!(text.contains("finished"), "{text}");

        let error = shell(scene, "true").pass_fd(1, events).spawn().unwrap_err();
        assert!(matches!(error, Error::InvalidOption { option: "pass_fd", .. }), "{error}");
    });
}

#[test]
fn the_other_end_of_a_passed_descriptor_sees_the_childs_close() {
    alone(|scene| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let child = standin(scene, "close:40 up hang").pass_fd(40, theirs).spawn().unwrap();
        assert_eq!(std::io::read_to_string(ours).unwrap(), "");
        until("the root", || scene.all("root", "up").pop());
        assert!(Process(child.id() as i32).is_alive());
    });
}

#[test]
fn an_error_gives_its_reason_once() {
    alone(|scene| {
        let error = program(scene, &[OsStr::new("/")]).spawn().unwrap_err();
        assert!(
            matches!(&error, Error::CannotStart { source, .. } if source.raw_os_error() == Some(libc::EACCES))
        );
        assert!(error.to_string().contains("Permission denied"), "{error}");
        assert!(std::error::Error::source(&error).is_none());
    });
}
