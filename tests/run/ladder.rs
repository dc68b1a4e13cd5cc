//! The rungs, their order and their waits, for each lifetime.

use std::fs::File;
use std::io::Write;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::Signal::{SIGKILL, SIGTERM, SIGUSR1};

use crate::common::{STUBBORN, Staging, endless};
use crate::support::{Scene, Started, pattern, until};

#[test]
fn a_socket_that_is_shut_down_closes_a_session() {
    for stdio in ["relay", "direct"] {
        let scene = Scene::new();
        let (ours, theirs) = UnixStream::pair().unwrap();
        let options = format!("--lifetime session --stdin-grace 10ms --stdio {stdio}");
        let words = scene.words(&endless(&options), "up hang");
        let _run = Started(scene.command(&words).stdin(OwnedFd::from(theirs)).spawn().unwrap());
        scene.saw("root", "up");

        ours.shutdown(Shutdown::Write).unwrap();
        assert_eq!(scene.finished("stdin-end")["signal"], "SIGTERM");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_socket_of_packets_is_handed_over_and_its_close_ends_a_session() {
    use nix::sys::socket::{AddressFamily::Unix, SockFlag, SockType::SeqPacket, socketpair};

    let scene = Scene::new();
    let (ours, theirs) = socketpair(Unix, SeqPacket, None, SockFlag::SOCK_CLOEXEC).unwrap();
    let script = "test -S /dev/fd/0 && echo socket >kind; exec sleep 100";
    let options = endless("--lifetime session --stdin-grace 10ms");
    let words = scene.supervised(&options, &["sh", "-c", script]);
    let _run = Started(scene.command(&words).stdin(theirs).spawn().unwrap());
    until("its look at stdin", || (scene.lines("kind") == ["socket"]).then_some(()));

    drop(ours);
    assert_eq!(scene.finished("stdin-end")["signal"], "SIGTERM");
}

/// With no grace at all, a stop that began at the end of input would come before the SIGUSR1.
#[track_caller]
fn assert_end_of_input_is_no_stop(lifetime: &str, stdin: impl FnOnce(&Scene) -> Stdio) {
    let scene = Scene::new();
    let options = format!("--lifetime {lifetime} --stdin-grace 0 --term-grace 0");
    let words = scene.words(&options, "note:SIGUSR1 eof await:SIGUSR1 exit:5");
    let mut run = Started(scene.command(&words).stdin(stdin(&scene)).spawn().unwrap());
    drop(run.stdin.take());
    scene.saw("root", "eof");

    run.process().signal(SIGUSR1);
    assert_eq!(run.wait().code(), Some(5));
    scene.finished("provider-exited");
}

#[test]
fn the_end_of_input_is_no_stop_outside_a_session() {
    assert_end_of_input_is_no_stop("command", |_| Stdio::piped());
    assert_end_of_input_is_no_stop("one-shot", |_| Stdio::piped());
}

#[test]
fn the_end_of_a_file_or_of_null_is_no_stop_in_a_session() {
    assert_end_of_input_is_no_stop("session", |_| Stdio::null());
    assert_end_of_input_is_no_stop("session", |scene| {
        std::fs::write(scene.path("input"), "text").unwrap();
        File::open(scene.path("input")).unwrap().into()
    });
}

#[test]
fn the_grace_begins_at_the_close_and_queued_input_arrives_during_it() {
    let scene = Scene::new();
    let mut run = scene.launch(&endless("--lifetime session"), "up await-file:go cat");
    scene.saw("root", "up");
    let (mut stdin, input, mut sent) = (run.stdin.take().unwrap(), pattern(1 << 22), 0);
    fcntl(&stdin, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
    // More than the provider's own pipe takes, so that the close lies behind unread input.
    until("full pipes", || {
        while let Ok(count) = stdin.write(&input[sent..]) {
            sent += count;
        }
        (sent > 80_000).then_some(())
    });

    drop(stdin);
    scene.rung("stdin-end");
    scene.go();
    assert!(run.finish().stdout == input[..sent]);
    assert_eq!(scene.finished("stdin-end")["code"], 0);
}

#[test]
fn a_stop_from_sigterm_ends_a_relayed_stdin_too() {
    let scene = Scene::new();
    let mut run = scene.launch(&endless("--lifetime session"), "note:SIGTERM up eof exit:5");
    scene.saw("root", "up");

    run.process().signal(SIGTERM);
    assert_eq!(run.wait().code(), Some(5));
    assert_eq!(scene.rungs(), ["sigterm"]);
}

#[test]
fn each_process_gets_one_sigterm_and_one_sigcont_even_as_its_parent_goes() {
    let scene = Scene::new();
    let helper = "fork { note:SIGTERM note:SIGCONT up await:SIGCONT await-file:go }";
    let steps = format!("{helper} fork {{ setsid {helper} name:middle up hang }} up hang");
    let run = scene.launch(&endless(""), &steps);
    scene.saw("root", "up");

    run.process().signal(SIGTERM);
    scene.event("root-exited");
    scene.saw("middle", "up").await_end();
    run.process().signal(SIGTERM);
    // Long enough for the searches that follow an exit, which nothing announces.
    std::thread::sleep(std::time::Duration::from_millis(100));
    scene.go();
    scene.finished("signal");
    for signal in ["SIGTERM", "SIGCONT"] {
        let [mut heard, mut helpers] = [signal, "up"].map(|what| scene.all("helper", what));
        heard.sort();
        helpers.sort();
        assert_eq!(heard, helpers, "{signal}");
    }
}

#[test]
fn stopped_processes_are_continued_to_take_their_sigterm() {
    let scene = Scene::new();
    let steps = "note:SIGTERM fork { setsid up await:SIGTERM } up await:SIGTERM reap exit:5";
    let mut run = scene.launch(&endless("--stop-order all"), steps);
    scene.saw("root", "up").freeze();
    scene.saw("helper", "up").freeze();

    run.process().signal(SIGTERM);
    assert_eq!(run.wait().code(), Some(5));
}

#[test]
fn what_a_provider_starts_to_clean_up_with_is_left_to_finish() {
    let scene = Scene::new();
    let tidy = "fork { name:tidy up await-file:go say:done }";
    let steps = format!("fork {{ up hang }} note:SIGTERM up await:SIGTERM {tidy} reap");
    let run = scene.launch(&endless("--stop-order all"), &steps);
    scene.saw("root", "up");

    run.process().signal(SIGTERM);
    scene.saw("tidy", "up");
    scene.go();
    assert_eq!(scene.finished("signal")["code"], 0);
    scene.saw("tidy", "done");
}

#[test]
fn the_grace_ends_the_moment_that_the_last_process_goes() {
    let scene = Scene::new();
    let mut run = scene.launch(&endless(""), "fork { note:SIGTERM up hang } exit:5");
    let helper = scene.saw("helper", "SIGTERM");
    assert!(run.process().is_alive());

    helper.signal(SIGKILL);
    assert_eq!(run.wait().code(), Some(5));
    assert_eq!(scene.finished("provider-exited")["forced"], false);
}

#[test]
fn sigterms_without_end_do_not_restart_the_grace() {
    let scene = Scene::new();
    let mut run = scene.launch("--term-grace 500ms", STUBBORN);
    scene.saw("root", "up");

    until("the end of the run", || {
        run.process().signal(SIGTERM);
        run.try_wait().unwrap()
    });
    assert_eq!(scene.rungs(), ["sigterm", "sigkill"]);
    assert!(scene.rung("sigkill") >= 500, "nor do they end it");
    assert!(scene.all("root", "SIGTERM").len() <= 1);
}

#[cfg(target_os = "linux")]
fn await_lasting_sleep(scene: &Scene) {
    let supervisors = scene.supervisors();
    let activity = || {
        supervisors.map(|one| {
            let status = std::fs::read_to_string(format!("/proc/{}/status", one.0)).unwrap();
            let is_telling = |line: &&str| line.starts_with("State") || line.contains("switches");
            status.lines().filter(is_telling).collect::<String>()
        })
    };

    let mut last = (activity(), std::time::Instant::now());
    until("1.5 s without a wake-up", || {
        if activity() != last.0 {
            last = (activity(), std::time::Instant::now());
        }
        (last.1.elapsed().as_millis() > 1500).then_some(())
    });
    assert!(last.0.iter().all(|seen| seen.contains("(sleeping)voluntary")), "{:?}", last.0);
}

#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(orphanless_force_portable, ignore = "without pidfds it has to look")]
fn an_idle_run_never_wakes_also_after_a_burst() {
    use std::io::Read;

    let scene = Scene::new();
    let mut run = scene.launch("--lifetime session --timeout 1h", "out-bytes:4000000 up hang");
    run.stdout.as_mut().unwrap().read_exact(&mut vec![0; 4_000_000]).unwrap();
    scene.saw("root", "up");
    await_lasting_sleep(&scene);
}

#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(orphanless_force_portable, ignore = "without pidfds it has to look")]
fn a_run_sleeps_again_after_a_rapid_exchange() {
    use std::io::Read;

    let scene = Scene::new();
    let mut run = scene.launch("--lifetime session", "up cat");
    scene.saw("root", "up");
    let (mut input, mut output) = (run.stdin.take().unwrap(), run.stdout.take().unwrap());
    let _still_open = crate::support::within("the answers", move || {
        for message in (0..5000_u32).map(u32::to_le_bytes) {
            let mut answer = [0; 4];
            input.write_all(&message).and_then(|()| output.read_exact(&mut answer)).unwrap();
            assert_eq!(answer, message);
        }
        (input, output)
    });
    await_lasting_sleep(&scene);
}
