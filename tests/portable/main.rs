//! What is particular to the portable backend: a tree that is tracked, and not inherited.

#![cfg(all(feature = "cli", any(orphanless_force_portable, target_os = "macos")))]

#[path = "../support/mod.rs"]
mod support;

mod finding;
mod stopping;
mod verdict;

use support::{Process, Scene, Started};

/// The supervisor looks at its tree from time to time, and would know a process by its parent. So
/// it is held still while the provider runs `steps`, which end once `helper` is up. The root exits
/// with 7 at the end of its input.
fn unobserved(scene: &Scene, options: &str, steps: &str) -> (Started, Process) {
    let run = scene.supervise(options, &format!("up await-file:go {steps} say:done eof exit:7"));
    scene.saw("root", "up");
    let [_, supervisor] = scene.supervisors();
    supervisor.freeze();
    std::fs::write(scene.path("go"), "").expect("a file");
    scene.saw("root", "done");
    let helper = scene.saw("helper", "up");
    await_orphan(scene, helper);
    supervisor.signal(nix::sys::signal::Signal::SIGCONT);
    (run, helper)
}

fn await_orphan(scene: &Scene, process: Process) {
    support::until("its adoption", || (!scene.running().contains(&process.parent())).then_some(()));
}

/// Steps that become a stand-in with no `ORPHANLESS_ID`, which runs `steps`.
fn without_id(scene: &Scene, steps: &str) -> String {
    format!("exec {{ env -u ORPHANLESS_ID {} }}", scene.standin(steps).join(" "))
}
