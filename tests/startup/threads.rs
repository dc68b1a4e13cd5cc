//! Threads beside a guard, which forks.

use nix::sys::signal::Signal::{SIGTERM, SIGUSR1};

use crate::support::{Process, Scene, can_run, require, until};
use crate::{HOST, before, without_proc};

/// A library that starts a thread, which blocks no signal.
const LIBRARY: &str = r#"
#include <pthread.h>
#include <signal.h>
#include <unistd.h>
static void *idle(void *unused) {
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, 0);
    for (;;) pause();
}
__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    pthread_create(&thread, 0, idle, 0);
}
"#;

fn threads(process: Process) -> Vec<i32> {
    let entries = std::fs::read_dir(format!("/proc/{}/task", process.0)).unwrap();
    entries.map(|entry| entry.unwrap().file_name().to_str().unwrap().parse().unwrap()).collect()
}

/// The words that preload it into what follows.
fn preloading(scene: &Scene) -> Option<String> {
    let loads_libraries = require(cfg!(target_env = "gnu"), "a static program preloads nothing");
    (loads_libraries && can_run("cc --version")).then(|| {
        std::fs::write(scene.path("thread.c"), LIBRARY).unwrap();
        let build = before("cc -shared -fPIC -pthread -o thread.so thread.c", &[]);
        assert!(scene.run(&build).status.success());
        format!("env LD_PRELOAD={}", scene.path("thread.so").display())
    })
}

#[test]
fn a_preloaded_librarys_thread_neither_stops_the_start_nor_swallows_a_signal() {
    let scene = Scene::new();
    let Some(preload) = preloading(&scene) else { return };
    let provider = scene.standin("note:SIGUSR1 up hang");
    let mut run = scene.start(&before(&preload, &scene.supervised("", &provider)));
    scene.saw("root", "up");
    let guard = run.process();
    let foreign = threads(guard).into_iter().find(|&thread| thread != guard.0).unwrap();
    until("the guard's handlers", || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", guard.0)).unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:\t"))?;
        (u64::from_str_radix(caught, 16).unwrap() >> (SIGTERM as i32 - 1) & 1 == 1).then_some(())
    });

    // The kernel gives a signal that is sent to a thread's id to that thread, where it can.
    Process(foreign).signal(SIGUSR1);
    scene.saw("root", "SIGUSR1");
    Process(foreign).signal(SIGTERM);
    run.wait();
    assert_eq!(scene.event("finished")["cause"], "signal");
}

#[test]
fn a_host_with_a_preloaded_librarys_thread_is_its_own_supervisor() {
    let scene = Scene::new();
    let Some(preload) = preloading(&scene) else { return };
    let host = format!("{preload} {HOST} init spawn close --");
    assert!(scene.run(&before(&host, &scene.standin("up eof"))).status.success());
    scene.saw("root", "eof");
}

#[test]
fn the_threads_that_main_starts_before_init_are_not_in_the_guard() {
    for is_blind in [false, true] {
        let scene = Scene::new();
        let place = if is_blind { without_proc(&scene) } else { Some(String::new()) };
        let Some(place) = place else { return };
        let host = format!("{place} env THREAD_FIRST=1 {HOST} init spawn hang --");
        let host = scene.start(&before(&host, &scene.standin("up hang")));
        let environment = format!("/proc/{}/environ", scene.saw("root", "up").0);

        assert_eq!(threads(host.process()).len(), 2);
        assert_eq!(threads(scene.supervisors()[0]).len(), 1);
        let environment = std::fs::read(environment).unwrap();
        assert!(!String::from_utf8_lossy(&environment).contains("ORPHANLESS_RESTARTED"));
    }
}

#[test]
fn exec_refuses_a_program_with_a_thread_also_where_there_is_no_proc() {
    for is_blind in [false, true] {
        let scene = Scene::new();
        let place = if is_blind { without_proc(&scene) } else { Some(String::new()) };
        let Some(place) = place else { return };
        let run =
            |steps| scene.run(&before(&format!("{place} {HOST} {steps} --"), &scene.standin("up")));

        let refusal = String::from_utf8(run("thread exec").stderr).unwrap();
        assert!(refusal.contains("this process has other threads"), "{refusal}");
        assert!(scene.all("root", "up").is_empty());
        assert!(run("exec").status.success());
        scene.saw("root", "up");
    }
}
