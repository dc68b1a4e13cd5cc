//! Emulators, the loader started by hand, and a file system that goes away.

use std::fs;

use nix::sys::signal::Signal::SIGKILL;
use serde_json::{Value, json};

use crate::support::{ORPHANLESS, OWN_MOUNTS, Process, Scene, can_run, require, unshare, until};
use crate::{HOST, before, without_proc};

/// A helper in a session of its own, and a root.
const TREE: &str = "fork { setsid up hang } up hang";

fn loader() -> Option<String> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let path = maps.split_whitespace().find(|word| word.contains("/ld-")).map(String::from);
    path.filter(|_| cfg!(target_env = "gnu"))
}

#[track_caller]
fn assert_hosts_a_child(scene: &Scene, start: &str) {
    let output =
        scene.run(&before(&format!("{start} init spawn close --"), &scene.standin("up eof")));
    assert!(output.status.success(), "{output:?}");
    scene.saw("root", "eof");
    scene.saw("host", "exited");
}

#[test]
fn a_host_under_valgrind_is_its_own_supervisor() {
    if can_run("valgrind --version") {
        assert_hosts_a_child(&Scene::new(), &format!("valgrind -q --tool=none {HOST}"));
    }
}

#[test]
fn a_host_that_only_the_loader_can_start_is_its_own_supervisor() {
    let loader = loader();
    if require(loader.is_some(), "this program has no loader of glibc's") {
        let (scene, loader) = (Scene::new(), loader.unwrap());
        assert!(scene.run(&["install", "-m", "644", HOST, "the host"]).status.success());
        std::os::unix::fs::symlink("the host", scene.path("host")).unwrap();
        assert_hosts_a_child(&scene, &format!("{loader} --library-path /nowhere ./host"));
    }
}

#[test]
fn a_host_without_proc_is_its_own_supervisor() {
    let scene = Scene::new();
    if let Some(blind) = without_proc(&scene) {
        assert_hosts_a_child(&scene, &format!("{blind} {HOST}"));
    }
}

#[test]
fn a_live_run_under_qemu_is_running_and_is_not_reclaimed() {
    let qemu = format!("qemu-{}", std::env::consts::ARCH);
    if !can_run(&format!("{qemu} --version")) {
        return;
    }
    let scene = Scene::new();
    let _run = scene.start(&before(&qemu, &scene.supervised("", &scene.standin("up hang"))));
    let root = scene.saw("root", "up");
    let ask = |words: &[&str]| -> Value {
        let output = scene.run(&[&[ORPHANLESS], words, &["--json"]].concat());
        serde_json::from_slice(&output.stdout).unwrap()
    };
    let listed = until("the run's record", || ask(&["list"]).get(0).cloned());
    assert_eq!(listed["state"], "running");
    assert_eq!(ask(&["reclaim", "--kill"]), json!([]));
    assert!(root.is_alive());
}

#[test]
fn a_tree_is_stopped_after_the_file_system_of_the_executable_has_gone() {
    let Some(namespace) = unshare(OWN_MOUNTS) else { return };
    let has_fuse = fs::File::options().read(true).write(true).open("/dev/fuse").is_ok();
    if !(require(has_fuse, "/dev/fuse cannot be opened") && can_run("which mksquashfs squashfuse"))
    {
        return;
    }
    // Without its debugging sections, which only take time to pack.
    let pack = "mkdir mount && strip -o orphanless \"$0\" && mksquashfs orphanless image -noD -noF";
    let serve = r#"squashfuse -f image mount & echo $! >server
        until [ -e mount/orphanless ]; do sleep 0.01; done; "$@"; :"#;
    for loses_supervisor in [false, true] {
        let scene = Scene::new();
        assert!(scene.run(&["sh", "-c", pack, ORPHANLESS]).status.success());
        fs::write(scene.path("serve"), serve).unwrap();
        let mut run = scene.supervised("", &scene.standin(TREE));
        run[0] = "mount/orphanless".into();
        let _above = scene.start(&[namespace.clone(), before("sh serve", &run)].concat());
        scene.saw("root", "up");
        let [guard, supervisor] = scene.supervisors();

        // As memory pressure would, this drops what the kernel has cached of the file.
        let file = format!("if=/proc/{}/exe", guard.0);
        assert!(scene.run(&["dd", &file, "iflag=nocache", "count=0"]).status.success());
        let server = Process(scene.lines("server")[0].parse().unwrap());
        server.signal(SIGKILL);
        server.await_end();
        if loses_supervisor { supervisor } else { guard.parent() }.signal(SIGKILL);

        let cause = if loses_supervisor { "supervisor-lost" } else { "owner-gone" };
        assert_eq!(scene.event("finished")["cause"], cause);
        scene.saw("helper", "up").await_end();
    }
}
