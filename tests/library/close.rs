//! The close, where the supervisor does its work.

use std::os::unix::process::ExitStatusExt;

use orphanless::{Close, Stdio};

use crate::stage::{BRIEF, ENDLESS, alone, session, spawn_up, standin, steps};

#[test]
fn terminate_starts_from_sigterm_and_kill_from_sigkill() {
    alone(|scene| {
        let signal = |report: orphanless::Report| report.status.unwrap().signal().unwrap();
        let mut command = session(scene, "hang");
        assert_eq!(signal(command.spawn().unwrap().terminate().unwrap()), libc::SIGTERM);
        assert_eq!(steps(scene), ["sigterm"]);
        assert_eq!(signal(command.spawn().unwrap().kill().unwrap()), libc::SIGKILL);
        assert_eq!(steps(scene), ["sigkill"]);
        command.close(Close::StdinEndAndSigterm);
        assert_eq!(signal(command.spawn().unwrap().close().unwrap()), libc::SIGTERM);
    });
}

#[test]
fn a_thread_that_takes_the_news_does_not_leave_another_asleep() {
    alone(|scene| {
        for _ in 0..20 {
            let mut command = crate::stage::shell(scene, "sleep 0.01; echo ready; exec sleep 100");
            let mut child = command.ready_line("ready").stdout(Stdio::null()).spawn().unwrap();
            let closer = child.closer();
            let sleeper = std::thread::spawn(move || child.wait_ready().map(drop));
            while !sleeper.is_finished() {
                closer.step();
                std::thread::yield_now();
            }
            sleeper.join().unwrap().unwrap();
        }
    });
}

#[test]
fn a_close_is_not_held_up_by_output_that_nobody_reads() {
    alone(|scene| {
        let mut command = session(scene, "eof out-bytes:3000000 err-bytes:3000000");
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).drain_timeout(ENDLESS);
        let report = command.spawn().unwrap().close().unwrap();
        assert!(report.status.unwrap().success() && report.dropped_bytes > 0);

        let mut command = standin(scene, "out-bytes:1 up flood");
        let mut child = spawn_up(scene, command.stdout(Stdio::piped()).drain_timeout(BRIEF));
        let _taken_and_unread = child.stdout.take();
        assert_eq!(child.close().unwrap().error, None);
    });
}

#[test]
fn a_close_waits_for_the_stop_hook() {
    alone(|scene| {
        let mut command = standin(scene, "hang");
        // The hook takes longer than the rest of the stop time.
        command.term_grace(BRIEF).reap_timeout(BRIEF).drain_timeout(BRIEF);
        command.on_stop(format!("sleep 1; echo $ORPHANLESS_CAUSE >{:?}", scene.path("hook")));
        assert_eq!(command.spawn().unwrap().close().unwrap().error, None);
        assert_eq!(scene.lines("hook"), ["close"]);
    });
}

#[test]
fn a_report_that_is_read_late_gets_the_whole_drain_timeout() {
    alone(|scene| {
        nix::unistd::mkfifo("fifo", nix::sys::stat::Mode::S_IRWXU).unwrap();
        let mut child =
            spawn_up(scene, standin(scene, "up hang").report("fifo").drain_timeout(ENDLESS));
        child.begin_close();
        // Longer than a supervisor otherwise gets for its exit.
        assert_eq!(child.wait_timeout(std::time::Duration::from_millis(1500)).unwrap(), None);
        assert!(std::fs::read_to_string("fifo").unwrap().contains("finished"));
        assert_eq!(child.wait().unwrap().error, None);
    });
}
