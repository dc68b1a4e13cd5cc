//! The options that only Unix has.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::process::CommandExt;

use orphanless::{Signal, Stdio};

use crate::stage::{ENDLESS, alone, assert_all_gone, program, shell};
use crate::support::{NOBODY, can_act_as_nobody};

#[test]
fn the_child_alone_gets_the_user_and_the_group_as_std_gives_them() {
    if !can_act_as_nobody() {
        return;
    }
    alone(|scene| {
        assert!(scene.run(&["chmod", "755", "."]).status.success());
        #[cfg(target_os = "linux")]
        nix::unistd::setgroups(&[7.into()]).unwrap();
        for (uid, gid) in [(Some(NOBODY), Some(1)), (Some(NOBODY), None), (None, Some(1))] {
            let (mut ours, mut bare) = (program(scene, &["id"]), scene.command(&["id"]));
            uid.map(|id| (ours.uid(id), bare.uid(id)));
            gid.map(|id| (ours.gid(id), bare.gid(id)));
            let output = ours.on_stop("id -u >hook").output().unwrap();
            assert_eq!(output.stdout, bare.output().unwrap().stdout);
            assert_eq!(std::fs::read("hook").unwrap(), b"0\n");
        }
        let mut child = shell(scene, "sleep 100 & sleep 100").uid(NOBODY).spawn().unwrap();
        assert_all_gone(&child.close().unwrap());
    });
}

#[test]
fn a_user_that_cannot_be_taken_is_a_failed_spawn() {
    alone(|scene| {
        let error = shell(scene, ">ran").uid(u32::MAX).spawn().unwrap_err();
        assert!(error.to_string().contains("as that user"), "{error}");
        assert!(!scene.path("ran").exists());
    });
}

#[test]
fn arg0_replaces_only_the_first_argument() {
    alone(|scene| {
        let output = shell(scene, "echo $0").arg0("other").output().unwrap();
        assert_eq!(output.stdout, b"other\n");
        let error = shell(scene, "").arg0("a\0").spawn().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    });
}

#[test]
fn bash_gets_job_control_on_a_terminal_of_its_own() {
    alone(|scene| {
        let terminal = nix::pty::openpty(None, None).unwrap();
        // The shell must not inherit the master side, which `openpty` leaves open on exec.
        let [master, slave] = [terminal.master, terminal.slave].map(|end| end.try_clone().unwrap());
        let mut command = program(scene, &["bash", "--norc", "--noediting", "-i"]);
        command.stdout(slave.try_clone().unwrap()).stderr(slave.try_clone().unwrap()).stdin(slave);
        command.env("HISTFILE", "").controlling_terminal().stop_signal(Signal::HUP);
        let mut child = command.term_grace(ENDLESS).spawn().unwrap();
        drop(command);
        let mut keyboard = File::from(master);
        let mut screen = BufReader::new(keyboard.try_clone().unwrap()).lines().map(Result::unwrap);

        let job = scene.standin("name:job note:SIGCONT up hang").join(" ");
        writeln!(keyboard, "{job}").unwrap();
        let job = scene.saw("job", "up");
        keyboard.write_all(b"\x1a").unwrap();
        assert!(screen.any(|line| line.contains("Stopped")) && job.is_stopped());
        writeln!(keyboard, "fg").unwrap();
        scene.saw("job", "SIGCONT");
        keyboard.write_all(b"\x03").unwrap();
        job.await_end();

        writeln!(keyboard, "{} &", scene.standin("name:left up hang").join(" ")).unwrap();
        scene.saw("left", "up");
        assert_eq!(child.try_wait().unwrap(), None);
        assert_all_gone(&child.close().unwrap());
    });
}

#[test]
fn a_stdin_that_is_no_terminal_cannot_be_the_controlling_one() {
    alone(|scene| {
        let error =
            shell(scene, "").stdin(Stdio::null()).controlling_terminal().spawn().unwrap_err();
        assert!(error.to_string().contains("stdin as its terminal"), "{error}");
    });
}
