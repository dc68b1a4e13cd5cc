//! What removing a temporary folder leaves alone, and when it has to wait.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use nix::sys::signal::Signal;

use crate::desk::{Said, WITH_ESCAPEE, entries, read};
use crate::support::{
    CONTAINER, IS_PORTABLE, NOBODY, ORPHANLESS, Scene, Started, can_run, unshare,
};

/// The one that a lease names.
fn temp_dir(scene: &Scene) -> PathBuf {
    let mut files = scene.state_files().into_iter();
    let lease = files.find(|path| path.extension().is_some_and(|it| it == "lease"));
    read(&lease.expect("a lease"))["temp_dir"].as_str().expect("a path").into()
}

#[test]
#[cfg_attr(any(orphanless_force_portable, not(target_os = "linux")), ignore = "needs a subreaper")]
fn an_ordinary_user_gets_rid_of_locked_folders_and_no_link_is_followed() {
    let Some(scene) = Scene::new().shared() else { return };
    let script = r#"set -e; cd theirs; mkdir precious; touch precious/file; chmod 500 precious
        stat -c %a "$TMPDIR"; cd "$TMPDIR"; ln -s "$OLDPWD/precious" link
        mkdir -p a/b/c; touch a/b/c/file; chmod 0 a/b/c a/b; chmod 500 a ."#;
    let mut run = scene.as_nobody("theirs/state", "--temp-dir sh -c");
    fs::create_dir(scene.path("theirs/tmp")).expect("a folder");
    std::os::unix::fs::chown(scene.path("theirs/tmp"), Some(NOBODY), None).expect("an owner");
    assert_eq!(
        Said::by(run.arg(script).env("TMPDIR", scene.path("theirs/tmp"))).success(),
        "700\n"
    );
    assert!(entries(&scene.path("theirs/tmp")).is_empty());
    assert!(scene.path("theirs/precious/file").exists());
    assert_eq!(
        fs::metadata(scene.path("theirs/precious")).expect("a folder").mode() & 0o777,
        0o500
    );
}

#[test]
#[cfg_attr(any(orphanless_force_portable, not(target_os = "linux")), ignore = "needs a subreaper")]
fn a_folder_that_has_been_replaced_by_a_link_takes_only_the_link() {
    let scene = Scene::new();
    let script =
        r#"mkdir precious; touch precious/file; rmdir "$0"; ln -s "$PWD/precious" "$0"; echo "$0""#;
    let said =
        Said::from(scene.run(&scene.supervised("--temp-dir", &["sh", "-c", script, "{tmp}"])));
    assert!(fs::symlink_metadata(said.success().trim_end()).is_err());
    assert!(scene.path("precious/file").exists());
}

#[test]
fn what_is_mounted_in_it_stays_and_a_sweep_takes_the_rest_later() {
    let (scene, Some(unshare)) = (Scene::new(), unshare(CONTAINER)) else { return };
    // The same file system, so the device number does not show the mount.
    let script = r#"set -e; mkdir precious tmp; touch precious/file; export TMPDIR=$PWD/tmp
        "$0" --temp-dir sh -c 'cd "$TMPDIR"; mkdir m; touch a z; mount --bind "$OLDPWD/precious" m'
        "$0" sweep >/dev/null; ls tmp/*/; ls tmp/*/m; umount tmp/*/m; "$0" sweep >/dev/null; ls tmp"#;
    let words = [&unshare[..], &["sh", "-c", script, ORPHANLESS].map(String::from)].concat();
    assert_eq!(Said::from(scene.run(&words)).success(), "m\nfile\n");
}

#[test]
fn it_stays_for_as_long_as_a_leftover_of_a_killed_run_lives() {
    let scene = Scene::new();
    let mut run = scene.live("--temp-dir", WITH_ESCAPEE);
    let (folder, helper) = (temp_dir(&scene), scene.saw("helper", "up"));
    run.abandon();
    scene.ask("sweep");
    assert!(folder.is_dir());
    helper.signal(Signal::SIGKILL);
    helper.await_end();
    scene.ask("sweep");
    assert!(!folder.exists());
}

#[test]
fn it_stays_for_as_long_as_a_spared_process_lives() {
    let scene = Scene::new();
    // The portable backend cannot follow an orphan that has neither its session nor its id.
    let program = if IS_PORTABLE { "sleep" } else { "env -i sleep" };
    let steps = format!("fork {{ setsid up exec {{ {program} 100 }} }} up await-file:go");
    let mut run = scene.live("--temp-dir --spare sleep", &steps);
    let (folder, helper) = (temp_dir(&scene), scene.saw("helper", "up"));
    fs::write(scene.path("go"), "").expect("a file");
    run.guard.wait();
    scene.ask("sweep");
    let has_stayed = folder.is_dir();
    helper.signal(Signal::SIGKILL);
    helper.await_end();
    scene.ask("sweep");
    assert!(has_stayed && !folder.exists());
}

#[test]
fn it_is_made_beside_that_of_an_outer_run_and_for_the_providers_user() {
    let Some(scene) = Scene::new().shared() else { return };
    let script = r#"touch "$TMPDIR/file" && dirname "$TMPDIR""#;
    let inner = format!("--temp-dir {ORPHANLESS} --temp-dir --uid {NOBODY} sh -c");
    let said = Said::by(scene.binary(&inner).arg(script).env("TMPDIR", scene.folder()));
    assert_eq!(PathBuf::from(said.success().trim_end()), scene.folder());
}

/// Stops a run whose folder takes 5 s to remove, against a stop time of 2 s.
fn assert_a_slow_removal_is_waited_for(outer_run: &str, stop: &str) {
    if !can_run("strace -o /dev/null true") {
        return;
    }
    let scene = Scene::new();
    let slow = "strace -fo /dev/null --seccomp-bpf -e trace=unlinkat \
        -e inject=unlinkat:delay_exit=100ms";
    let options = "--key k --temp-dir --term-grace 0 --reap-timeout 1s --drain-timeout 1s";
    let words = slow.split_whitespace().chain(outer_run.split_whitespace()).map(String::from);
    let run = scene.supervised(options, &scene.standin("up hang"));
    let mut traced = scene.command(&words.chain(run).collect::<Vec<_>>());
    let _traced = Started(traced.env("TMPDIR", scene.folder()).spawn().expect("a start"));
    scene.saw("root", "up");
    scene.event("started");
    let folder = temp_dir(&scene);
    (0..50).for_each(|name| fs::create_dir(folder.join(name.to_string())).expect("a folder"));
    let stopped = &scene.ask(stop)[0];
    assert!(stopped["tree"] == "exited" && stopped["error"].is_null(), "{stopped}");
    assert!(!folder.exists());
}

#[test]
#[cfg_attr(any(orphanless_force_portable, not(target_os = "linux")), ignore = "needs a subreaper")]
fn a_stop_waits_for_a_slow_removal() {
    assert_a_slow_removal_is_waited_for("", "stop --key k");
}

#[test]
#[cfg_attr(any(orphanless_force_portable, not(target_os = "linux")), ignore = "needs a subreaper")]
fn a_kill_waits_for_a_slow_removal() {
    assert_a_slow_removal_is_waited_for("", "stop --key k --now");
}

#[test]
#[cfg_attr(any(orphanless_force_portable, not(target_os = "linux")), ignore = "needs a subreaper")]
fn an_outer_run_waits_for_a_slow_removal() {
    let outer = format!("{ORPHANLESS} --key outer --term-grace 0 --");
    assert_a_slow_removal_is_waited_for(&outer, "stop --key outer");
}
