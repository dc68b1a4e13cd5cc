//! How a program becomes a host, and what its end does to its children.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;

use crate::stage::{HOST, STUBBORN, alone, standin};
use crate::support::{
    NOBODY, ORPHANLESS, Scene, Started, assert_tree_gone, can_act_as_nobody, require,
};

/// The words that run `host` with these steps, and with the stand-in as its provider.
fn hosting(scene: &Scene, host: &str, steps: &str, provider: &str) -> Vec<String> {
    let words = [host].into_iter().chain(steps.split_whitespace()).chain(["--"]);
    words.map(String::from).chain(scene.standin(provider)).collect()
}

fn start_up(scene: &Scene, steps: &str) -> Started {
    let host = scene.start(&hosting(scene, HOST, steps, STUBBORN));
    scene.saw("root", "up");
    scene.event("started");
    host
}

#[track_caller]
fn assert_nothing_is_left(scene: &Scene, cause: &str) {
    scene.await_none();
    let finished = scene.event("finished");
    assert_eq!(finished["cause"], cause);
    assert_tree_gone(&finished["tree"]);
    assert!(scene.events().iter().any(|event| event["step"] == "sigterm"), "polite first");
}

/// By another process: a fork of this one would hold the file open, and keep it from running.
fn copy_of_host(scene: &Scene) -> String {
    assert!(scene.run(&["cp", HOST, "host"]).status.success());
    scene.path("host").to_str().unwrap().to_owned()
}

#[test]
fn a_killed_host_leaves_nothing() {
    for supervisor in ["init".to_owned(), format!("supervisor:{ORPHANLESS}")] {
        let scene = Scene::new();
        let mut host = start_up(&scene, &format!("{supervisor} say:main spawn hang"));
        assert_eq!(scene.running().len(), 5, "host, guard, supervisor, root and helper");
        host.kill();
        assert_nothing_is_left(&scene, "owner-gone");
        assert_eq!(scene.all("host", "main").len(), 1);
    }
}

#[test]
fn a_host_killed_while_guard_or_supervisor_is_stopped_leaves_nothing() {
    for stopped in 0..2 {
        let scene = Scene::new();
        let mut host = start_up(&scene, "init spawn hang");
        scene.supervisors()[stopped].freeze();
        host.kill();
        assert_nothing_is_left(&scene, "owner-gone");
    }
}

#[test]
fn a_host_killed_in_the_middle_of_its_close_leaves_nothing() {
    let scene = Scene::new();
    let mut host = start_up(&scene, "init spawn line close hang");
    host.stdin = None;
    scene.event("stopping");
    host.process().signal(Signal::SIGKILL);
    assert_nothing_is_left(&scene, "close");
}

#[test]
fn a_host_that_exits_or_panics_leaves_nothing() {
    for (end, cause) in [("exit", "owner-gone"), ("panic", "close")] {
        let scene = Scene::new();
        let mut host = start_up(&scene, &format!("init spawn line {end}"));
        host.stdin = None;
        assert_nothing_is_left(&scene, cause);
    }
}

#[test]
fn without_init_spawn_says_what_to_add_and_never_starts_main_again() {
    for steps in ["say:main spawn", "init-on-thread say:main spawn"] {
        let scene = Scene::new();
        let message = String::from_utf8(scene.run(&hosting(&scene, HOST, steps, "up")).stderr);
        for remedy in ["orphanless::init()", "init_before_main!", "Command::supervisor"] {
            // Once as it is displayed, and once as `unwrap` would print it.
            assert_eq!(message.as_ref().unwrap().matches(remedy).count(), 2, "{message:?}");
        }
        let journal: Vec<_> = scene.journal().into_iter().map(|entry| entry.what).collect();
        assert_eq!(journal, ["main", "failed"]);
    }
}

#[test]
fn a_named_supervisor_that_is_missing_or_is_none_is_an_error() {
    alone(|scene| {
        std::os::unix::fs::symlink(ORPHANLESS, "only-here").unwrap();
        let cases = [
            ("/no/such/orphanless", "No such file"),
            ("only-here", "PATH"),
            ("true", "did not answer"),
        ];
        for (path, reason) in cases {
            let error = standin(scene, "up").supervisor(path).spawn().unwrap_err().to_string();
            assert!(error.contains(path) && error.contains(reason), "{error}");
        }
        assert_eq!(scene.journal(), []);
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux can run a file that has lost its name")]
fn a_host_spawns_after_its_executable_was_replaced() {
    let scene = Scene::new();
    let copy = copy_of_host(&scene);
    let mut host = scene.start(&hosting(&scene, &copy, "init say:up line spawn close", "eof"));
    scene.saw("host", "up");
    fs::remove_file(&copy).unwrap();
    fs::write(&copy, "a newer version").unwrap();
    host.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(host.wait().success());
    scene.saw("host", "exited");
}

#[test]
fn a_setuid_or_setgid_host_is_never_a_supervisor() {
    for (user, group, mode) in [(Some(NOBODY), None, 0o4500), (None, Some(NOBODY), 0o2510)] {
        let scene = Scene::new();
        let flags = nix::sys::statvfs::statvfs(scene.folder()).unwrap().flags();
        let allows_setuid = !flags.contains(nix::sys::statvfs::FsFlags::ST_NOSUID);
        if !can_act_as_nobody() || !require(allows_setuid, "/tmp allows no setuid programs") {
            return;
        }
        let copy = copy_of_host(&scene);
        std::os::unix::fs::chown(&copy, user, group).unwrap();
        fs::write(scene.path("journal"), "").unwrap();
        for (name, mode) in [("host", mode), ("journal", 0o666), ("", 0o711)] {
            fs::set_permissions(scene.path(name), fs::Permissions::from_mode(mode)).unwrap();
        }

        let spawning = scene.run(&hosting(&scene, &copy, "init spawn", "up"));
        let mut asked = scene.command(&[copy.as_str(), "init", "say:main"]);
        let asked = Started(asked.env("ORPHANLESS_HOST", "3:1").spawn().unwrap()).finish();
        for (output, said) in [(spawning, "Command::supervisor"), (asked, "setuid")] {
            assert!(!output.status.success());
            assert!(String::from_utf8_lossy(&output.stderr).contains(said), "{output:?}");
        }
        assert_eq!(scene.journal().len(), 1, "only the failed spawn");
    }
}

#[test]
fn a_provider_can_be_a_host_in_turn() {
    alone(|scene| {
        let words = hosting(scene, HOST, "init spawn hang", STUBBORN);
        let mut child = crate::stage::spawn_up(scene, &mut crate::stage::program(scene, &words));
        crate::stage::assert_all_gone(&child.kill().unwrap());
    });
}

#[test]
fn a_child_that_was_detached_or_started_through_std_still_ends_with_its_host() {
    for steps in ["spawn detach", "into-std"] {
        let scene = Scene::new();
        let mut host = start_up(&scene, &format!("init {steps} say:up hang"));
        scene.saw("host", "up");
        host.kill();
        assert_nothing_is_left(&scene, "owner-gone");
    }
}

#[test]
fn what_a_fork_of_the_host_drops_is_still_the_hosts() {
    alone(|scene| {
        let child = crate::stage::spawn_up(scene, &mut standin(scene, "up await-file:go"));
        let registry = orphanless::Registry::at("state");
        let published = registry.publish("own", 80).unwrap();
        let (mut child, _published) = crate::sys::in_a_fork((child, published), drop);
        assert!(registry.discover("own", std::time::Duration::ZERO).unwrap().is_some());
        fs::write(scene.path("go"), "").unwrap();
        assert_eq!(child.wait().unwrap().cause, orphanless::Cause::ProviderExited);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_host_with_file_capabilities_is_told_so() {
    use std::os::unix::process::CommandExt;

    let scene = Scene::new();
    let copy = copy_of_host(&scene);
    if !can_act_as_nobody() || !require(crate::sys::give_capability(&copy), "no file capabilities")
    {
        return;
    }
    fs::write(scene.path("journal"), "").unwrap();
    for (name, mode) in [("host", 0o755), ("journal", 0o666), ("", 0o711)] {
        fs::set_permissions(scene.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    let mut host = scene.command(&hosting(&scene, &copy, "init spawn", "up"));
    let said = Started(host.uid(NOBODY).gid(NOBODY).spawn().unwrap()).finish().stderr;
    let said = String::from_utf8_lossy(&said);
    assert!(said.contains("file capabilities") && said.contains("Command::supervisor"), "{said}");
}

#[test]
fn an_owner_that_is_gone_is_an_error_with_a_way_out() {
    alone(|scene| {
        let mut owner = scene.start(&["true"]);
        owner.wait();
        let error = standin(scene, "up").owner_pid(owner.id()).spawn().unwrap_err().to_string();
        assert!(error.contains("name a living process") && !error.contains("--"), "{error}");
        let words = scene.supervised(&format!("--owner-pid {}", owner.id()), &["true"]);
        let said = String::from_utf8(scene.run(&words).stderr).unwrap();
        assert!(said.contains("as the owner with --owner-pid"), "{said}");
    });
}
