//! The recipe for a container, with rootless podman and an image that is built on the spot.

use std::fs;

use crate::install;
use crate::recipes::{recipe, shell, write};
use crate::sandbox::{START_PATIENCE, Sandbox, sandboxed};
use crate::support::{AT_LEISURE, Started, can_run, poll};

/// It asks for nothing that the sandbox lacks. crun refuses a machine with both kinds of cgroups,
/// and the usual locks are in /dev/shm, where the user's own podman has them too.
const SETTINGS: &str = r#"
    containers = { default_ulimits = [], netns = "host" }
    [engine]
    runtime = "runc"
    cgroup_manager = "cgroupfs"
    events_logger = "file"
    lock_type = "file"
    pull_policy = "never"
"#;

/// The sandbox has no network, so this machine's Redis and its libraries get the recipe's name.
const BUILD_IMAGE: &str = r#"
    redis=$(realpath "$(command -v redis-server)")
    tar --owner=0 --group=0 -chP "$redis" $(ldd "$redis" | grep -o '/[^ ]*' | xargs realpath -s) |
        podman import --change "CMD [\"$redis\"]" \
            --change "ENV LD_LIBRARY_PATH=${redis%/bin/*}/lib" - docker.io/library/redis
"#;

/// `test` also gets the name of the one process that rootless podman keeps for good.
fn with_an_image(test: impl FnOnce(Sandbox, &str)) {
    if !can_run("podman --version")
        || !can_run("runc --version")
        || !install::server("redis-server")
    {
        return;
    }
    sandboxed(|sandbox| {
        fs::create_dir_all(".config/containers").expect("a folder");
        write(".config/containers/containers.conf", SETTINGS);
        write(".config/containers/storage.conf", "storage.driver = 'vfs'");
        shell(BUILD_IMAGE);
        let [pause] = <[String; 1]>::try_from(sandbox.names()).expect("one process");
        test(sandbox, &pause);
    });
}

/// Starts an owner of `command`, and waits for Redis.
fn start(sandbox: &Sandbox, command: &str) -> Started {
    write("script", &format!("echo ready\n{command}\nexit"));
    let owner = sandbox.owner(&["sh", "script"]);
    let is_up = poll(START_PATIENCE, AT_LEISURE, || has_said("Ready to accept").then_some(()));
    assert!(is_up.is_some(), "{:?}", sandbox.names());
    owner
}

fn has_said(text: &str) -> bool {
    fs::read_to_string("stdout").expect("its output").contains(text)
}

fn containers() -> usize {
    String::from_utf8_lossy(&shell("podman ps --all --quiet").stdout).lines().count()
}

#[test]
fn a_container_ends_politely_with_its_owner() {
    with_an_image(|sandbox, pause| {
        let mut owner = start(&sandbox, recipe("A container"));
        assert_eq!(containers(), 1);
        owner.kill();
        sandbox.assert_only_left(&[pause]);
        assert!(has_said("DB saved on disk"));
        assert_eq!(containers(), 0);
    });
}

#[test]
fn the_hook_removes_a_container_that_was_killed() {
    with_an_image(|sandbox, pause| {
        let command = recipe("A container").replacen("orphanless", "orphanless --key db", 1);
        for (command, left) in [(command.clone(), 0), (command.replace("podman rm", ":"), 1)] {
            let _owner = start(&sandbox, &command);
            shell("orphanless stop --key db --now");
            sandbox.assert_only_left(&[pause]);
            assert_eq!(containers(), left, "{command}");
        }
    });
}
