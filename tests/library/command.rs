//! `Command` and `Stdio` mean what they do in the standard library.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use orphanless::{Command, Error, Lifetime, Stdio, StdioMode};

#[cfg(target_os = "linux")]
use crate::stage::spawn_up;
use crate::stage::{BRIEF, ENDLESS, alone, assert_all_gone, program, shell, standin};
use crate::support::Scene;

fn stdout_of(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.report.success(), "{output:?}");
    output.stdout
}

fn write_file(scene: &Scene, name: &str, text: &str, mode: u32) -> String {
    fs::write(scene.path(name), text).unwrap();
    fs::set_permissions(scene.path(name), fs::Permissions::from_mode(mode)).unwrap();
    scene.path(name).to_str().unwrap().to_owned()
}

#[test]
fn arguments_and_variables_arrive_whatever_their_size_and_bytes() {
    alone(|scene| {
        let every_byte: Vec<u8> = (1..=255).collect();
        let large: Vec<u8> = every_byte.iter().copied().cycle().take(120 << 10).collect();
        let mut command = shell(scene, r#"printf '%s|' "$0" "$@" "$ODD""#);
        command.arg("zero").args([&large[..], b"", b"--", b"\xff\n"].map(OsStr::from_bytes));
        command.env("ODD", OsStr::from_bytes(&every_byte));
        let expected = [b"zero|", &large[..], b"||--|\xff\n|", &every_byte, b"|"].concat();
        assert!(stdout_of(&mut command) == expected);
    });
}

#[test]
fn the_environment_is_what_std_gives_with_the_id_added() {
    alone(|scene| {
        let variables = |bytes: Vec<u8>| {
            let mut lines: Vec<_> = bytes.split(|&byte| byte == b'\n').map(Vec::from).collect();
            lines.sort();
            lines
        };
        macro_rules! compare {
            ($($change:tt)*) => {
                let bare = std::process::Command::new("env")$($change)*.output().unwrap();
                let mut ours = variables(stdout_of(program(scene, &["env"])$($change)*));
                let id = ours.iter().position(|line| line.starts_with(b"ORPHANLESS_ID="));
                ours.remove(id.expect("an id"));
                assert_eq!(ours, variables(bare.stdout), stringify!($($change)*));
            };
        }
        compare!(.env("A", "1").envs([("B", "2"), ("A", "3")]));
        compare!(.env("A", "1").env_remove("A").env_remove("HOME").env_remove("B").env("B", ""));
        compare!(.env("A", "1").env_clear().env(OsStr::from_bytes(b"\xfe"), "2"));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn the_providers_environment_never_applies_to_the_supervisor() {
    alone(|scene| {
        let mut command = standin(scene, "up hang");
        command.env("LD_PRELOAD", "/no/such.so").env("ORPHANLESS_LOG", "debug");
        let mut child = spawn_up(scene, command.stderr(Stdio::null()));
        let has_it = |pid: i32| {
            String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/environ")).unwrap())
                .contains("/no/such.so")
        };
        assert!(has_it(child.id() as i32));
        assert!(!crate::stage::supervisors(&child).iter().any(|one| has_it(one.0)));
        child.close().unwrap();
        assert!(!String::from_utf8_lossy(&child.stderr_tail()).contains("stopping"));
    });
}

#[test]
fn a_program_is_found_from_the_childs_folder_and_on_its_path() {
    alone(|scene| {
        write_file(scene, "where", "#!/bin/sh\npwd -P", 0o755);
        let folder = format!("{}\n", scene.folder().display()).into_bytes();
        assert_eq!(stdout_of(&mut program(scene, &["./where"])), folder);
        assert_eq!(stdout_of(program(scene, &["where"]).env("PATH", scene.folder())), folder);
    });
}

#[test]
fn a_failed_spawn_is_typed_and_has_the_kind_that_std_gives() {
    alone(|scene| {
        let forbidden = write_file(scene, "forbidden", "#!/bin/sh", 0o644);
        let script = write_file(scene, "script", "#!/no/such/shell", 0o755);
        let too_long = "x".repeat(if cfg!(target_os = "linux") { 128 << 10 } else { 2 << 20 });
        let cases = [
            (["no-such-program", ""], "/", "ProgramNotFound", "no-such-program"),
            (["", ""], "/", "ProgramNotFound", "not found"),
            (["true", ""], "/no/such/folder", "WorkingDirectory", "/no/such/folder"),
            (["true", ""], &script, "WorkingDirectory", &script),
            ([&script, ""], "/", "InterpreterNotFound", "/no/such/shell"),
            ([&forbidden, ""], "/", "CannotStart", &forbidden),
            (["/", ""], "/", "CannotStart", "cannot be started"),
            (["true", &too_long], "/", "CannotStart", "too long"),
            (["true", "a\0b"], "/", "InvalidOption", "NUL"),
        ];
        // A folder on the PATH that may not be searched would make a missing program forbidden.
        let path = [("PATH", "/usr/bin:/bin")];
        for (words, folder, variant, named) in cases {
            let error = program(scene, &words).envs(path).current_dir(folder).spawn().unwrap_err();
            assert!(format!("{error:?}").starts_with(variant), "{error:?}");
            assert!(error.to_string().contains(named), "{error}");
            let bare = std::process::Command::new(words[0])
                .arg(words[1])
                .envs(path)
                .current_dir(folder)
                .status();
            assert_eq!(io::Error::from(error).kind(), bare.unwrap_err().kind(), "{named}");
        }
    });
}

#[test]
fn a_bad_option_is_named_and_starts_nothing() {
    alone(|scene| {
        let new = || standin(scene, "up");
        let cases = [
            (new().stdio(StdioMode::Direct).max_output(1).spawn(), "max_output"),
            (new().ready_timeout(BRIEF).spawn(), "ready_timeout"),
            (new().key("k").no_register().spawn(), "key"),
            (new().report_fd(File::open("/dev/null").unwrap()).spawn(), "report_fd"),
        ];
        for (spawned, name) in cases {
            assert!(matches!(spawned, Err(Error::InvalidOption { option, .. }) if option == name));
        }
        assert_eq!(scene.journal(), []);
    });
}

#[test]
fn a_spawn_with_no_descriptor_left_is_an_error() {
    alone(|scene| {
        let spawned = crate::sys::with_no_descriptor_left(|| standin(scene, "up").spawn());
        let Err(Error::System { source, .. }) = spawned else { panic!("{spawned:?}") };
        assert_eq!(source.raw_os_error(), Some(libc::EMFILE));
    });
}

#[test]
fn output_does_not_wait_for_a_helper_that_holds_the_pipes() {
    alone(|scene| {
        let mut command = standin(scene, "fork { note:SIGTERM up hang } out:answer");
        let output = command.lifetime(Lifetime::OneShot).term_grace(ENDLESS).output().unwrap();
        assert_eq!(output.stdout, b"answer");
        assert_eq!((output.report.leftovers.count, output.report.forced), (1, true));
        assert_all_gone(&output.report);
    });
}

#[test]
fn status_never_waits_on_pipes_that_nobody_can_reach() {
    alone(|scene| {
        let mut command = standin(scene, "eof out-bytes:3000000 err-bytes:3000000 exit:3");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        assert_eq!(command.status().unwrap().status.unwrap().code(), Some(3));
    });
}

#[test]
fn a_command_can_be_spawned_again_with_the_same_file() {
    alone(|scene| {
        let mut command = standin(scene, "out:once");
        command.stdout(File::create(scene.path("out")).unwrap());
        assert!(command.status().unwrap().success());
        assert_eq!(stdout_of(command.arg("out:twice")), b"");
        assert_eq!(fs::read(scene.path("out")).unwrap(), b"onceoncetwice");
    });
}

#[test]
fn a_stream_can_be_a_socket_or_another_childs() {
    alone(|scene| {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        let mut first = standin(scene, "cat").stdin(theirs).stdout(Stdio::piped()).spawn().unwrap();
        ours.write_all(b"passed on").unwrap();
        drop(ours);
        let passed = stdout_of(standin(scene, "cat").stdin(first.stdout.take().unwrap()));
        assert_eq!(passed, b"passed on");
        assert!(first.wait().unwrap().success());
    });
}

#[test]
fn the_report_is_the_finished_event() {
    alone(|scene| {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        let mut command = standin(scene, "fork { up hang } raise:SIGUSR1");
        let report = command.label("mine").report_fd(theirs).status().unwrap();
        drop(command);
        let mut lines = String::new();
        ours.read_to_string(&mut lines).unwrap();
        assert!(lines.lines().next().unwrap().contains(r#""label":"mine""#));
        let mut finished: serde_json::Map<_, _> =
            serde_json::from_str(lines.lines().last().unwrap()).unwrap();
        finished.retain(|field, _| !["v", "event", "elapsed_ms"].contains(&field.as_str()));
        assert_eq!(finished["signal"], "SIGUSR1");
        assert_eq!(serde_json::to_value(report).unwrap(), serde_json::Value::Object(finished));
    });
}
