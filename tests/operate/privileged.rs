//! What takes a second user, or a namespace, to set up.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use serde_json::json;

use crate::bad_state::assert_only_a_key_needs_the_registry;
use crate::desk::{Said, entries, json, process, read};
use crate::format::{SAMPLE, shape};
use crate::support::{
    NOBODY, ORPHANLESS, OWN_MOUNTS, Scene, assert_tree_gone, can_act_as_nobody, can_run, unshare,
};

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).expect("a mode");
}

#[test]
fn another_user_cannot_stop_a_run_even_with_a_copy_of_its_record() {
    let Some(scene) = Scene::new().shared() else { return };
    let run = scene.live("--term-grace 0 --reap-timeout 0 --drain-timeout 0", "note-all up hang");
    Said::by(&mut scene.as_nobody("state", "stop --all")).assert_failure(125, &["state folder"]);

    let script = "cp -R state/. theirs && chown -R 65534 theirs";
    assert!(scene.run(&["sh", "-c", script]).status.success());
    let said = Said::by(&mut scene.as_nobody("theirs", "stop --all --now --json"));
    assert_eq!((said.code, &json(said.stdout.as_bytes())[0]["tree"]), (Some(1), &json!("live")));
    scene.assert_untouched(run.root);
    assert_eq!(scene.column("list", "state"), ["running"]);
}

#[test]
fn match_passes_over_the_orphans_of_another_user() {
    let Some(scene) = Scene::new().shared() else { return };
    scene.start(&scene.standin("fork { up hang }")).wait();
    let words = format!("reclaim --match {} --json", scene.path("journal").display());
    assert_eq!(Said::by(&mut scene.as_nobody("theirs", &words)).success(), "[]\n");
    assert_ne!(scene.cli(&words).success(), "[]\n");
}

#[test]
fn a_state_folder_that_another_user_made_first_is_refused_and_left_as_it_is() {
    let Some(scene) = Scene::new().shared() else { return };
    fs::rename(scene.path("theirs"), scene.path("state")).expect("a move");
    set_mode(&scene.path("state"), 0o1777);
    assert_only_a_key_needs_the_registry(|words| scene.binary(words), "another user");
    scene.cli("list").assert_failure(125, &["another user"]);
    assert!(entries(&scene.path("state")).is_empty());
}

#[test]
fn a_folder_of_roots_serves_whoever_can_write_to_it() {
    let Some(scene) = Scene::new().shared() else { return };
    fs::create_dir(scene.path("state")).expect("a folder");
    set_mode(&scene.path("state"), 0o555);
    assert_only_a_key_needs_the_registry(|words| scene.as_nobody("state", words), "denied");

    set_mode(&scene.path("state"), 0o777);
    let run = scene.live("--key web", "up hang");
    let roots = run.record().parent().expect("a folder").to_owned();
    Said::by(&mut scene.as_nobody("state", "--key web -- true")).success();
    scene.ask("stop --all");
    scene.cli("--key web -- true").success();

    chown(roots, Some(NOBODY), None).expect("an owner");
    assert_only_a_key_needs_the_registry(|words| scene.binary(words), "not a folder of this user");
    assert_eq!(scene.ask("sweep")["folders"], 0);
}

#[test]
fn a_record_of_another_user_or_an_unreadable_one_is_neither_believed_nor_removed() {
    let Some(scene) = Scene::new().shared() else { return };
    // A sidecar, since a supervisor would write its record again.
    let _sidecar = scene.start(&scene.standin("publish:own:1 hang"));
    scene.saw("root", "published");
    assert_eq!(scene.column("list", "key"), [json!("own")]);
    chown(&scene.records()[0], Some(NOBODY), None).expect("an owner");
    assert_eq!(scene.ask("list"), json!([]));
    assert_eq!(scene.ask("sweep")["kept"], 1);

    let script = "cp -R state/. theirs && chown -R 65534 theirs && chmod 0 theirs/*/run-*";
    assert!(scene.run(&["sh", "-c", script]).status.success());
    let swept = Said::by(&mut scene.as_nobody("theirs", "sweep --json")).success();
    assert_eq!(json(swept.as_bytes())["kept"], 1);
    let listed = Said::by(&mut scene.as_nobody("theirs", "list"));
    assert!(listed.code == Some(1) && listed.stderr.contains("/run-"), "{listed:?}");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs capabilities")]
fn a_supervisor_that_gives_up_leaves_its_survivors_holding_the_key() {
    let (powerless, other) =
        ("setpriv --bounding-set -kill --inh-caps -kill", "setpriv --reuid 65534");
    if !can_act_as_nobody() || !can_run(&format!("{powerless} {other} true")) {
        return;
    }
    let scene = Scene::new();
    let script = format!("setsid {other} sh -c 'echo; exec sleep 100' | (read _; kill $$)");
    let options = "--key web --term-grace 0 --reap-timeout 200ms";
    let words = scene.supervised(options, &["sh", "-c", &script]);
    let without_power =
        |words: &[String]| {
            Said::from(scene.run(
                &powerless.split(' ').chain(words.iter().map(|word| &**word)).collect::<Vec<_>>(),
            ))
        };
    without_power(&words).assert_failure(125, &["EPERM"]);
    let survivor = process(&scene.event("finished")["survivors"][0]["pid"]);
    let record = read(&scene.records()[0]);
    assert_eq!(shape(&record["survivors"][0]), shape(&json(SAMPLE.as_bytes())["survivors"][0]));
    let still_runs = format!("process {} still runs", survivor.0);
    scene.cli("--key web -- true").assert_failure(125, &[&still_runs]);
    let stopped = &json(
        without_power(&[ORPHANLESS, "stop", "--all", "--json"].map(String::from)).stdout.as_bytes(),
    )[0];
    assert_eq!((&stopped["tree"], &stopped["error"]), (&json!("live"), &json!(null)));

    let said =
        without_power(&[ORPHANLESS, "reclaim", "--kill", "--term-grace=0"].map(String::from));
    assert!(said.code == Some(1) && said.stdout.contains("live (EPERM)"), "{said:?}");
    assert_eq!(scene.column("reclaim --kill", "verdict"), ["exited"]);
    scene.cli("--key web -- true").success();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs namespaces")]
fn a_run_in_another_pid_namespace_is_unknown_holds_its_key_and_can_be_stopped() {
    let Some(apart) = unshare("--map-current-user --pid --fork --kill-child --mount-proc") else {
        return;
    };
    let scene = Scene::new();
    let run = scene.supervised("--key web", &scene.standin("up hang"));
    let mut run = scene.start(&[apart, run].concat());
    scene.event("started");
    assert_eq!(scene.column("list", "state"), ["unknown"]);
    assert_eq!(scene.ask("sweep")["kept"], 1);
    assert_eq!(scene.ask("reclaim"), json!([]));
    scene.cli("--key web -- true").assert_failure(125, &["of another pid namespace has it"]);

    assert_tree_gone(&scene.ask("stop --all")[0]["tree"]);
    run.wait();
    scene.cli("--key web -- true").success();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs namespaces")]
fn a_full_state_folder_stops_only_a_keyed_run() {
    let Some(apart) = unshare(OWN_MOUNTS) else { return };
    let scene = Scene::new();
    fs::create_dir(scene.path("state")).expect("a folder");
    let fill = "mount -t tmpfs -o size=4k none state; cat /dev/zero >state/all 2>&-; exec \"$@\"";
    let on_full_disk = |words: &str| {
        let mut command = scene.command(&apart);
        command.args(["sh", "-c", fill, "sh", ORPHANLESS]).args(words.split_whitespace());
        command
    };
    assert_only_a_key_needs_the_registry(on_full_disk, "No space left");
}
