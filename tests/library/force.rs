//! The close, where guard or supervisor fail.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal::SIGKILL;
use orphanless::{Cause, Child, Command, Lifetime};

use crate::stage::{
    BRIEF, ENDLESS, HOST, STUBBORN, alone, assert_all_gone, assert_none_seen_alive, spawn_up,
    standin, supervisors,
};
use crate::support::{Scene, until};

/// For a supervisor that will not use its time.
pub fn hasty(scene: &Scene, steps: &str) -> Command {
    let mut command = standin(scene, steps);
    command.lifetime(Lifetime::Session).stdin_grace(BRIEF).term_grace(BRIEF);
    command.reap_timeout(BRIEF).drain_timeout(BRIEF);
    command
}

/// Neither gets to see the other go.
pub fn kill_both(child: &Child) {
    let [guard, supervisor] = supervisors(child);
    guard.freeze();
    for one in [supervisor, guard] {
        one.signal(SIGKILL);
        one.await_end();
    }
}

#[test]
fn a_stopped_supervisor_gets_its_full_time_and_then_the_tree_is_forced() {
    /// More than the slack that a close adds, so that a part that is left out shows.
    const PART: Duration = Duration::from_millis(450);
    alone(|scene| {
        let bystander = scene.start(&scene.standin("name:bystander note-all up hang"));
        scene.saw("bystander", "up");
        for stop_guard_too in [false, true] {
            let mut command = hasty(scene, STUBBORN);
            command.stdin_grace(PART).term_grace(PART).reap_timeout(PART).drain_timeout(PART);
            let mut child = command.spawn().unwrap();
            let root = crate::support::Process(child.id() as i32);
            until("the root", || scene.all("root", "up").contains(&root).then_some(()));
            let both = supervisors(&child);
            both[usize::from(!stop_guard_too)..].iter().for_each(|one| one.freeze());

            let began = Instant::now();
            let report = child.close().unwrap();
            assert!(began.elapsed() >= PART * 4);
            assert_eq!((report.cause, report.forced), (Cause::Close, true));
            assert!(report.error.as_ref().unwrap().contains("stop time"));
            assert_eq!(report.status, None, "nobody saw it");
            assert_all_gone(&report);
            assert_eq!(scene.running(), [bystander.process()]);
            assert!(!both.iter().any(|one| one.is_alive()));
        }
        assert_eq!(scene.journal().iter().filter(|entry| entry.who == "bystander").count(), 1);
    });
}

#[test]
#[cfg_attr(
    any(orphanless_force_portable, not(target_os = "linux")),
    ignore = "only a subreaper holds on to a daemon with an empty environment"
)]
fn the_force_takes_the_tree_before_the_supervisor_that_holds_it() {
    alone(|scene| {
        let mut child = spawn_up(scene, &mut hasty(scene, "daemon { up hang } up hang"));
        supervisors(&child)[1].freeze();
        assert_all_gone(&child.close().unwrap());
        assert!(!scene.saw("helper", "up").is_alive());
    });
}

#[test]
fn a_wait_that_is_already_asleep_sees_another_threads_close_through() {
    alone(|scene| {
        let mut child = spawn_up(scene, &mut hasty(scene, STUBBORN));
        supervisors(&child)[1].freeze();
        let closer = child.closer();
        let waiter = std::thread::spawn(move || child.wait().unwrap());
        // Time to fall asleep, which is all that could go wrong.
        assert_eq!(closer.wait_timeout(BRIEF).unwrap(), None);
        closer.begin_close();
        assert_all_gone(&waiter.join().unwrap());
    });
}

#[test]
fn polling_sees_a_close_through_and_a_drop_does() {
    alone(|scene| {
        let mut command = hasty(scene, "hang");
        let [mut polled, dropped] = [(); 2].map(|()| command.spawn().unwrap());
        [&polled, &dropped].iter().for_each(|child| supervisors(child)[1].freeze());
        polled.begin_close();
        drop(dropped);
        assert_all_gone(&until("the report", || polled.try_wait().unwrap()));
    });
}

#[test]
fn a_kill_gives_a_stopped_supervisor_no_grace() {
    alone(|scene| {
        let mut child = spawn_up(scene, hasty(scene, STUBBORN).term_grace(ENDLESS));
        supervisors(&child)[1].freeze();
        child.begin_close();
        assert_all_gone(&child.kill().unwrap());
    });
}

#[test]
fn the_force_leaves_what_is_spared() {
    alone(|scene| {
        let steps = format!("fork {{ setsid exec {{ {HOST} say:up hang }} }} up hang");
        let mut child = spawn_up(scene, hasty(scene, &steps).spare("standin_host"));
        let daemon = scene.saw("host", "up");
        supervisors(&child)[1].freeze();
        let report = child.close().unwrap();
        assert_eq!(report.spared.iter().map(|one| one.pid as i32).collect::<Vec<_>>(), [daemon.0]);
        assert_all_gone(&report);
        assert!(daemon.is_alive() && !daemon.is_stopped());
        daemon.signal(SIGKILL);
        daemon.await_end();
    });
}

#[test]
fn a_stopped_guard_costs_the_tree_nothing() {
    alone(|scene| {
        let mut child =
            spawn_up(scene, standin(scene, "note:SIGTERM up await:SIGTERM").term_grace(ENDLESS));
        supervisors(&child)[0].freeze();
        let report = child.close().unwrap();
        assert!(report.success() && !report.forced, "{report:?}");
    });
}

fn assert_the_other_stops_the_tree_politely(scene: &Scene, victim: usize) {
    let steps = "fork { setsid up hang } note:SIGTERM up await:SIGTERM";
    let mut child = spawn_up(scene, standin(scene, steps).term_grace(ENDLESS));
    supervisors(&child)[victim].signal(SIGKILL);
    let report = child.wait().unwrap();
    assert_eq!((report.cause, report.forced), (Cause::SupervisorLost, false));
    assert_all_gone(&report);
    scene.saw("root", "SIGTERM");
}

#[test]
fn a_killed_guard_is_a_close() {
    alone(|scene| assert_the_other_stops_the_tree_politely(scene, 0));
}

#[test]
fn a_killed_supervisor_is_a_close() {
    alone(|scene| assert_the_other_stops_the_tree_politely(scene, 1));
}

#[test]
fn with_both_killed_the_host_kills_what_has_left_the_group() {
    alone(|scene| {
        let mut child = spawn_up(scene, standin(scene, STUBBORN).term_grace(ENDLESS));
        kill_both(&child);
        assert!(scene.saw("helper", "up").is_alive());
        let report = child.close().unwrap();
        assert_eq!((report.cause, report.forced), (Cause::SupervisorLost, true));
        assert_none_seen_alive(&report);
    });
}
