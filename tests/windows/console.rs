//! Who shares which console, and who gets Ctrl-C and `WM_CLOSE`.

use std::os::windows::process::CommandExt;

use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, DETACHED_PROCESS,
};

use crate::common::{Staging, endless};
use crate::support::{Process, Scene, Started, died_of_the_request, was_killed};

/// Starts an owner that has a console of its own. It takes the steps `before`, starts `words` with
/// `stdio`, and takes the steps `after`.
fn shell(scene: &Scene, before: &str, stdio: &str, words: &[String], after: &str) -> Started {
    let before = scene.standin(&format!("name:owner note:SIGTERM {before} own:{stdio} {{"));
    let after: Vec<String> =
        format!("}} {after} hang").split_whitespace().map(String::from).collect();
    let mut command = scene.command(&[&before, words, &after].concat());
    Started(command.creation_flags(CREATE_NO_WINDOW).spawn().unwrap())
}

fn sharers(scene: &Scene) -> Vec<Process> {
    let pid = |what: &str| what.strip_prefix("shares with ")?.parse().ok().map(Process);
    scene.journal().iter().filter_map(|entry| pid(&entry.what)).collect()
}

#[test]
fn at_a_console_the_provider_keeps_it_and_ctrl_c_is_its_own_business() {
    let scene = Scene::new();
    let steps =
        "note:SIGTERM is-console:0 is-console:1 sharers up await:SIGTERM await-file:on exit:5";
    let owner =
        shell(&scene, "use-console", "inherit", &scene.words("", steps), "await-file:go ctrl-c");
    scene.saw("root", "up");
    assert_eq!(scene.all("root", "console").len(), 2);
    assert!(sharers(&scene).contains(&owner.process()));

    scene.go();
    scene.saw("root", "SIGTERM");
    scene.saw("owner", "SIGTERM");
    std::fs::write(scene.path("on"), "").unwrap();
    assert_eq!(scene.finished("provider-exited")["code"], 5);
    assert_eq!((scene.rungs().len(), scene.all("root", "SIGTERM").len()), (0, 1));
}

#[test]
fn no_ctrl_c_is_sent_to_a_console_that_the_owner_shares() {
    let scene = Scene::new();
    let steps = "note:SIGTERM fork { setsid up await:SIGTERM } up hang";
    let words = scene.words("--term-grace 3s --stop-order all", steps);
    let owner = shell(&scene, "use-console", "inherit", &words, "");
    scene.saw("root", "up");

    scene.ask("stop --all");
    assert!(was_killed(&scene.finished("close")));
    assert_eq!(
        scene.all("helper", "SIGTERM").len(),
        1,
        "the one with a console of its own is asked"
    );
    assert!(scene.all("owner", "SIGTERM").is_empty() && owner.process().is_alive());
}

#[test]
fn a_console_that_its_owner_has_left_to_the_tree_gets_ctrl_c() {
    let scene = Scene::new();
    let mut owner =
        shell(&scene, "use-console", "inherit", &scene.words(&endless(""), "up hang"), "");
    scene.saw("root", "up");
    owner.kill();
    assert!(died_of_the_request(&scene.finished("owner-gone")));
}

#[test]
fn on_pipes_the_provider_has_a_console_of_its_own_and_the_owners_ctrl_c_stops_it() {
    let scene = Scene::new();
    let words = scene.words(&endless(""), "note:SIGTERM sharers up hang");
    let _owner = shell(&scene, "", "pipe", &words, "await-file:go ctrl-c await-file:on ctrl-c");
    let root = scene.saw("root", "up");
    assert_eq!(sharers(&scene), [root]);

    scene.go();
    scene.saw("root", "SIGTERM");
    std::fs::write(scene.path("on"), "").unwrap();
    assert!(was_killed(&scene.finished("signal")), "the second one ends the grace");
    assert_eq!(scene.all("root", "SIGTERM"), [root]);
}

#[test]
fn a_run_in_the_background_is_deaf_to_the_shells_ctrl_c() {
    let scene = Scene::new();
    let words =
        scene.words(&endless("--background"), "note:SIGTERM up await-file:on out:still exit:5");
    let _owner = shell(&scene, "use-console", "inherit", &words, "await-file:go ctrl-c");
    scene.saw("root", "up");
    scene.guard().await_end();

    scene.go();
    scene.saw("owner", "SIGTERM");
    std::fs::write(scene.path("on"), "").unwrap();
    let finished = scene.finished("provider-exited");
    assert_eq!((&finished["code"], &finished["dropped_bytes"]), (&5.into(), &0.into()));
    assert_eq!(scene.all("root", "SIGTERM"), []);
}

#[test]
fn the_tree_is_asked_however_its_guard_was_started() {
    for flags in [DETACHED_PROCESS, CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW] {
        let scene = Scene::new();
        let mut command = scene.command(&scene.words(&endless(""), "up hang"));
        let mut guard = Started(command.creation_flags(flags).spawn().unwrap());
        scene.saw("root", "up");
        guard.kill();
        assert!(died_of_the_request(&scene.finished("supervisor-lost")));
    }
}

#[test]
fn a_window_of_the_tree_is_asked_to_close_and_a_strangers_is_not() {
    let scene = Scene::new();
    let stranger = scene.start(&scene.standin("name:stranger window"));
    scene.saw("stranger", "up");
    let mut owner = scene.owner("pipe", &scene.words(&endless(""), "ignore:SIGTERM window exit:5"));
    scene.saw("root", "up");

    owner.kill();
    assert_eq!(scene.finished("owner-gone")["code"], 5);
    assert!(stranger.process().is_alive() && scene.all("stranger", "closed").is_empty());
}

#[test]
fn output_that_is_relayed_to_a_console_keeps_its_letters() {
    let scene = Scene::new();
    let words = scene.words("--max-output 1MiB", "out:été✓ hang");
    let _owner = shell(&scene, "use-console", "inherit", &words, "await-screen:été✓ say:shown");
    scene.saw("owner", "shown");
}
