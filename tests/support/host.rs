//! Gives each test a host process of its own. There a call that hangs can be ended, the process
//! can be changed at will, and whatever the library leaves behind shows.

#![allow(dead_code, reason = "each test crate uses a part of it")]

use std::process::Stdio;
use std::time::Duration;

use orphanless::{Child, Command, Report, Verdict};

use crate::support::{Process, Scene, Started, assert_tree_gone, rerun};

/// A host that does what its arguments say.
#[cfg(unix)]
pub const HOST: &str = env!("CARGO_BIN_EXE_standin_host");

/// Longer than a test may take: one that ends has not sat through it.
pub const ENDLESS: Duration = Duration::from_secs(100);
pub const BRIEF: Duration = Duration::from_millis(100);
/// A root and a helper in a session of its own, which both outlast SIGTERM.
pub const STUBBORN: &str = "note:SIGTERM fork { setsid up hang } up hang";

/// Runs the calling test again in a new process, and `test` only there. No process, zombie or
/// descriptor may be left after it.
pub fn alone(test: impl FnOnce(&Scene)) {
    alone_under(&[], test);
}

/// The same, in the namespaces that these options of `unshare` make.
#[cfg(target_os = "linux")]
pub fn alone_unshared(options: &str, test: impl FnOnce(&Scene)) {
    if rerun::is_inside() {
        alone(test);
    } else if let Some(apart) = crate::support::unshare(options) {
        alone_under(&apart, test);
    }
}

fn alone_under(wrapper: &[String], test: impl FnOnce(&Scene)) {
    let scene = Scene::new();
    if rerun::is_inside() {
        leaving_no_trace(|| test(&scene));
        return assert_eq!(scene.running(), [], "a process is left");
    }

    let mut command = scene.command(&[wrapper, &rerun::words()].concat());
    let started = command.env(rerun::VARIABLE, "1").stdin(Stdio::null()).spawn().expect("a start");
    rerun::adopt_outcome(&Started(started).finish());
    scene.await_none();
}

#[cfg(unix)]
fn leaving_no_trace(test: impl FnOnce()) {
    use nix::sys::wait::{WaitPidFlag, waitpid};

    #[allow(unsafe_code)]
    // SAFETY: the call takes no pointer, and fails on a number that is not open.
    let is_open = |number| unsafe { libc::fcntl(number, libc::F_GETFD) } != -1;
    let open_descriptors = || Vec::from_iter((0..256).filter(|&number| is_open(number)));
    let before = open_descriptors();
    test();
    let child = waitpid(None, Some(WaitPidFlag::WNOHANG));
    assert_eq!(child, Err(nix::errno::Errno::ECHILD), "a child is left");
    assert_eq!(open_descriptors(), before, "a descriptor is left");
}

/// There are no zombies, and the test itself keeps handles.
#[cfg(windows)]
fn leaving_no_trace(test: impl FnOnce()) {
    test();
}

/// Any program, with its folder and its record in the scene.
pub fn program(scene: &Scene, words: &[impl AsRef<std::ffi::OsStr>]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).current_dir(scene.folder()).state_dir(scene.path("state"));
    command
}

pub fn shell(scene: &Scene, script: &str) -> Command {
    program(scene, &["sh", "-c", script])
}

pub fn standin(scene: &Scene, steps: &str) -> Command {
    program(scene, &scene.standin(steps))
}

/// Spawns a stand-in, and waits until its root has said `up`.
#[track_caller]
pub fn spawn_up(scene: &Scene, command: &mut Command) -> Child {
    let child = command.spawn().expect("a start");
    scene.saw("root", "up");
    child
}

/// The guard and the supervisor, while the root lives.
pub fn supervisors(child: &Child) -> [Process; 2] {
    let supervisor = Process(child.id() as i32).parent();
    [supervisor.parent(), supervisor]
}

#[track_caller]
pub fn assert_all_gone(report: &Report) {
    assert_eq!(report.root, Verdict::Exited, "{report:?}");
    assert_tree_gone(report.tree.expect("a verdict"));
}

/// For a look from outside, after guard and supervisor. That cannot tell the orphans of tests
/// that run alongside from one that it has missed, and then says `unverifiable`.
#[track_caller]
pub fn assert_none_seen_alive(report: &Report) {
    assert_eq!((report.root, &report.survivors[..]), (Verdict::Exited, &[][..]), "{report:?}");
    assert!(matches!(report.tree, Some(Verdict::Exited | Verdict::Unverifiable)), "{report:?}");
}

pub fn session(scene: &Scene, steps: &str) -> Command {
    let mut command = standin(scene, steps);
    command
        .lifetime(orphanless::Lifetime::Session)
        .stdin(orphanless::Stdio::piped())
        .report(scene.path("report"));
    command.stdin_grace(ENDLESS).term_grace(ENDLESS);
    command
}

pub fn steps(scene: &Scene) -> Vec<String> {
    scene.events().iter().filter_map(|event| Some(event["step"].as_str()?.to_owned())).collect()
}
