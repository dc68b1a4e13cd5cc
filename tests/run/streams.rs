//! The provider's three streams while it runs: their bytes, their order, their kind and their end.

use std::fs::File;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::os::unix::process::ExitStatusExt;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::common::{Staging, endless, read_all, shell, text};
use crate::support::{Scene, Started, pattern, within};

/// More than all the pipes and buffers on the way can hold.
const BULK: usize = 6_000_000;

#[test]
fn every_byte_arrives_while_the_relay_tries_out_its_ways_and_afterwards() {
    const LONGER_THAN_THE_TRIAL: usize = 64 << 20;
    let scene = Scene::new();
    let output = scene.launch("", &format!("out-bytes:{LONGER_THAN_THE_TRIAL}")).finish();
    assert!(output.status.success() && output.stdout == pattern(LONGER_THAN_THE_TRIAL));
}

#[test]
fn every_byte_arrives_both_ways_through_one_socket_whose_flags_stay_as_they_are() {
    for (lifetime, is_blocking) in [("command", true), ("session", true), ("session", false)] {
        let scene = Scene::new();
        let (ours, theirs) = UnixStream::pair().unwrap();
        theirs.set_nonblocking(!is_blocking).unwrap();
        let copy = || OwnedFd::from(theirs.try_clone().unwrap());
        let words = scene.words(&endless(&format!("--lifetime {lifetime}")), "cat");
        let mut run = Started(scene.command(&words).stdin(copy()).stdout(copy()).spawn().unwrap());
        let (mut writer, reader) = (ours.try_clone().unwrap(), ours.try_clone().unwrap());
        std::thread::spawn(move || writer.write_all(&pattern(BULK)));

        assert!(read_all(reader.take(BULK as u64)) == pattern(BULK));
        let flags = OFlag::from_bits_retain(fcntl(&theirs, FcntlArg::F_GETFL).unwrap());
        assert_eq!(flags.contains(OFlag::O_NONBLOCK), !is_blocking);
        ours.shutdown(Shutdown::Write).unwrap();
        assert!(run.wait().success());
    }
}

#[test]
fn two_outputs_to_one_place_keep_their_order() {
    let steps = "repeat:2000 { out:a err:b }";
    for options in ["", "--max-output 1MB"] {
        let scene = Scene::new();
        let words = scene.words(options, steps);
        assert_eq!(text(&scene.run(&shell(r#"exec "$@" 2>&1"#, &words)).stdout), "ab".repeat(2000));
        scene.run(&shell(r#"exec "$@" >file 2>&1"#, &words));
        assert_eq!(std::fs::read_to_string(scene.path("file")).unwrap(), "ab".repeat(2000));
    }
}

#[test]
fn lines_stay_whole_in_a_pipe_that_several_runs_share() {
    let scene = Scene::new();
    let writer = r#"read -r line <"$0"; set -- $(seq 3000); for n; do echo "$line"; done"#;
    let lines = ["a", "b", "c"].map(|name| {
        std::fs::write(scene.path(name), name.repeat(99) + "\n").unwrap();
        name.repeat(99)
    });
    let words = scene.supervised("--report /dev/null", &["sh", "-c", writer]);
    // A slow reader keeps the pipe full, which is when a long write is cut.
    let script = r#"{ "$@" a & "$@" b & "$@" c; wait; } | dd bs=64 2>/dev/null"#;
    let output = text(&scene.run(&shell(script, &words)).stdout);
    let whole = output.lines().filter(|&line| lines.iter().any(|known| known == line));
    assert_eq!(whole.count(), 9000);
}

#[test]
fn files_and_null_are_handed_over_unless_an_option_needs_the_bytes() {
    let kinds = "test -f /dev/fd/0 && test -f /dev/fd/1 && test -c /dev/fd/2 && echo same; cat";
    for (options, expected) in
        [("--lifetime session", "before\nsame\ninput"), ("--max-output 1MB", "before\ninput")]
    {
        let scene = Scene::new();
        std::fs::write(scene.path("in"), "input").unwrap();
        std::fs::write(scene.path("out"), "before\n").unwrap();
        let words = scene.supervised(options, &shell(kinds, &[]));
        scene.run(&shell(r#"exec "$@" <in >>out 2>/dev/null"#, &words));
        assert_eq!(std::fs::read_to_string(scene.path("out")).unwrap(), expected);
    }
}

#[test]
fn direct_stdio_hands_over_the_owners_own_sockets() {
    for (options, expected) in [("--stdio direct", "socket\n"), ("", "pipe\n")] {
        let scene = Scene::new();
        let (ours, theirs) = UnixStream::pair().unwrap();
        let script = "if test -S /dev/fd/1; then echo socket; else echo pipe; fi";
        let words = scene.supervised(options, &shell(script, &[]));
        let _run = Started(scene.command(&words).stdout(OwnedFd::from(theirs)).spawn().unwrap());
        assert_eq!(text(&read_all(ours)), expected);
    }
}

#[test]
fn datagrams_keep_their_boundaries() {
    let scene = Scene::new();
    let (ours, theirs) = UnixDatagram::pair().unwrap();
    let words = scene.words("", "repeat:5 { out:one }");
    Started(scene.command(&words).stdout(OwnedFd::from(theirs)).spawn().unwrap()).wait();
    ours.set_nonblocking(true).unwrap();
    let sizes: Vec<_> = std::iter::from_fn(|| ours.recv(&mut [0; 64]).ok()).take(5).collect();
    assert_eq!(sizes, [3; 5]);
}

#[test]
fn unread_input_stays_for_the_next_command() {
    let scene = Scene::new();
    let words = scene.supervised("", &shell("read -r line; echo first $line", &[]));
    let output = scene.run(&shell(r#"printf 'a\nb\n' | { "$@"; cat; }"#, &words));
    assert_eq!(text(&output.stdout), "first a\nb\n");
}

#[test]
fn a_reader_that_closes_reaches_the_provider_as_a_closed_pipe() {
    let scene = Scene::new();
    let mut run = scene.launch("", "flood");
    assert!(read_all(run.stdout.take().unwrap().take(500_000)) == pattern(500_000));
    assert_eq!(run.wait().signal(), Some(libc::SIGPIPE));
    scene.finished("provider-exited");
}

#[test]
fn a_reader_that_has_closed_before_the_start_fails_the_very_first_write() {
    let scene = Scene::new();
    let closed = r#"mkfifo fifo; exec 3<>fifo >fifo 3<&-; exec "$@""#;
    let output = scene.run(&shell(closed, &scene.words("", "out:a")));
    assert_eq!(output.status.signal(), Some(libc::SIGPIPE));
}

#[test]
fn closed_streams_stay_closed_and_nothing_of_ours_takes_their_place() {
    let probe = "for n in 0 1 2; do if test -e /dev/fd/$n; then echo $n >&3; fi; done; exit 5";
    for (closed, open) in [("<&-", "1 2"), (">&-", "0 2"), ("2>&-", "0 1"), ("<&- >&- 2>&-", "")] {
        let scene = Scene::new();
        let words = scene.supervised("--lifetime session", &shell(probe, &[]));
        let output = scene.run(&shell(&format!(r#"exec "$@" 3>open {closed}"#), &words));
        assert_eq!(output.status.code(), Some(5), "{closed}");
        assert_eq!(scene.lines("open").join(" "), open);
        scene.finished("provider-exited");
    }
}

#[test]
fn a_further_descriptor_is_the_providers_alone_to_close() {
    let scene = Scene::new();
    nix::unistd::mkfifo(&scene.path("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let provider = shell(r#"echo hello >&7; exec "$@" 7>&-"#, &scene.standin("up hang"));
    let _run = scene.start(&shell(r#"exec "$@" 7>fifo"#, &scene.supervised("", &provider)));

    let path = scene.path("fifo");
    assert_eq!(read_all(within("the writer", || File::open(path).unwrap())), b"hello\n");
    assert!(scene.saw("root", "up").is_alive());
}
