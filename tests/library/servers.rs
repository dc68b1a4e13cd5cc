//! Daemons and servers, as a host starts them.

use orphanless::{Cause, Error, Lifetime, ReadyPort, Signal};

use crate::stage::{BRIEF, ENDLESS, alone, assert_all_gone, spawn_up, standin};

#[test]
fn a_daemon_gets_ready_after_its_root_has_exited_and_ends_at_the_close() {
    alone(|scene| {
        let mut command =
            standin(scene, "fork { setsid up await-file:go listen:127.0.0.1:0 hang }");
        let mut child =
            command.lifetime(Lifetime::Tree).ready_port(ReadyPort::Any).spawn().unwrap();
        crate::support::until("the root's exit", || child.root_status());
        assert_eq!(child.wait_ready_timeout(BRIEF).unwrap(), None);
        std::fs::write(scene.path("go"), "").unwrap();
        let port = child.wait_ready().unwrap().port.unwrap();
        std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
        let report = child.close().unwrap();
        assert_eq!((report.cause, report.leftovers.count), (Cause::Close, 1));
        assert_all_gone(&report);
    });
}

#[test]
fn a_background_spawn_returns_once_the_start_has_succeeded_and_else_leaves_nothing() {
    alone(|scene| {
        let start = |end: &str| {
            let mut command = standin(scene, &format!("fork {{ setsid up hang }} {end}"));
            command.lifetime(Lifetime::Tree).background().spawn()
        };
        let Err(Error::NotReady { report, .. }) = start("exit:3") else { panic!("it has started") };
        assert_eq!((report.status.unwrap().code(), scene.running()), (Some(3), vec![]));
        let child = start("exit:0").unwrap();
        assert!(child.root_status().unwrap().success());
        assert!(scene.all("helper", "up")[1].is_alive());
    });
}

#[test]
fn a_close_sends_the_chosen_stop_signal() {
    alone(|scene| {
        let mut command = standin(scene, "note:SIGUSR2 up await:SIGUSR2 exit:5");
        let mut child = spawn_up(scene, command.stop_signal(Signal::USR2).term_grace(ENDLESS));
        assert_eq!(child.close().unwrap().status.unwrap().code(), Some(5));
    });
}
