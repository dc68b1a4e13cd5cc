//! The library's close.

use std::time::Instant;

use orphanless::{Cause, StdioMode, Step};

use crate::stage::{
    BRIEF, ENDLESS, STUBBORN, alone, assert_all_gone, session, spawn_up, standin, steps,
};
use crate::support::until;

#[test]
fn a_session_that_exits_at_the_end_of_input_gets_no_signal() {
    alone(|scene| {
        for mode in [StdioMode::Relay, StdioMode::Direct] {
            let report = session(scene, "eof").stdio(mode).spawn().unwrap().close().unwrap();
            assert_eq!((report.cause, report.success()), (Cause::Close, true));
            assert_all_gone(&report);
            assert_eq!(steps(scene), ["stdin-end"]);
        }
    });
}

#[test]
fn a_close_ends_the_input_even_where_the_host_keeps_stdin() {
    alone(|scene| {
        let mut child = session(scene, "eof").spawn().unwrap();
        let _kept = child.stdin.take();
        assert!(child.close().unwrap().success());
    });
}

#[test]
fn a_stubborn_session_gets_the_whole_ladder() {
    alone(|scene| {
        let mut command = session(scene, STUBBORN);
        let mut child = spawn_up(scene, command.stdin_grace(BRIEF).term_grace(BRIEF));
        let began = Instant::now();
        let report = child.close().unwrap();
        assert!(began.elapsed() >= BRIEF * 2);
        assert_eq!(steps(scene), ["stdin-end", "sigterm", "sigkill"]);
        assert_eq!((report.forced, &report.error), (true, &None));
        assert_all_gone(&report);
    });
}

#[test]
fn begin_close_does_not_wait_and_a_kill_overtakes_it() {
    alone(|scene| {
        let mut child = spawn_up(scene, &mut session(scene, "up eof hang"));
        child.begin_close();
        scene.saw("root", "eof");
        assert_eq!(child.try_wait().unwrap(), None);
        let closer = child.closer();
        until("the first rung", || (closer.step() == Some(Step::StdinEnd)).then_some(()));
        let joined = std::thread::spawn(move || closer.close().unwrap());
        assert_eq!(child.kill().unwrap(), joined.join().unwrap());
        assert_eq!(steps(scene), ["stdin-end", "sigkill"]);
    });
}

#[test]
fn callers_on_many_threads_join_one_close() {
    alone(|scene| {
        let steps = "note:SIGTERM up await:SIGTERM await-file:go";
        let mut child = spawn_up(scene, standin(scene, steps).term_grace(ENDLESS));
        let closers = vec![child.closer(); 8].into_iter();
        let threads: Vec<_> =
            closers.map(|closer| std::thread::spawn(move || closer.close().unwrap())).collect();
        scene.saw("root", "SIGTERM");
        assert_eq!(child.wait_timeout(BRIEF).unwrap(), None);
        assert!(!threads.iter().any(|thread| thread.is_finished()));

        std::fs::write(scene.path("go"), "").unwrap();
        let report = child.wait().unwrap();
        assert_eq!((report.cause, report.success()), (Cause::Close, true));
        threads.into_iter().for_each(|thread| assert_eq!(thread.join().unwrap(), report));
        assert_eq!(scene.all("root", "SIGTERM").len(), 1);
    });
}

#[test]
fn a_later_close_changes_nothing_of_a_run_that_has_ended() {
    alone(|scene| {
        let mut child = standin(scene, "exit:4").spawn().unwrap();
        let (ended, closer) = (child.wait().unwrap(), child.closer());
        for later in [child.close(), child.terminate(), child.kill(), closer.close()] {
            let later = later.unwrap();
            assert_eq!((later.cause, later.status), (Cause::ProviderExited, ended.status));
            assert_eq!((later.forced, &later.error), (false, &None));
            assert_all_gone(&later);
        }
    });
}

#[test]
fn dropping_a_child_closes_it_politely_also_in_a_panic() {
    alone(|scene| {
        let child = spawn_up(scene, &mut session(scene, "fork { setsid up hang } up eof"));
        let closer = child.closer();
        let panics = std::thread::spawn(move || {
            let _held = child;
            std::panic::resume_unwind(Box::new(()))
        });
        panics.join().unwrap_err();
        assert_eq!(scene.running(), []);
        scene.saw("root", "eof");
        assert_eq!(closer.close().unwrap().cause, Cause::Close);
    });
}

#[test]
fn dropping_a_closer_closes_nothing() {
    alone(|scene| {
        let mut child = session(scene, "eof").spawn().unwrap();
        drop(child.closer());
        assert_eq!(child.wait_timeout(BRIEF).unwrap(), None);
        assert!(child.close().unwrap().success());
    });
}
