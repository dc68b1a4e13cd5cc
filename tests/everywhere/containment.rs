//! Nothing is left, whoever is killed, and nothing else is touched.

use crate::common::{STUBBORN, Staging, endless};
use crate::support::{IS_PORTABLE, KILLED, Scene};

const GUARD: usize = 0;
const SUPERVISOR: usize = 1;

#[test]
fn a_sibling_that_holds_the_owners_pipes_neither_hides_its_death_nor_holds_the_provider_back() {
    let scene = Scene::new();
    let words = scene.words(&endless("--lifetime session"), "up eof out-bytes:4000000 exit:5");
    let sibling = "} fork { name:sibling up hang } hang".split(' ').map(String::from).collect();
    let mut owner =
        scene.start(&[scene.standin("name:owner setsid own:pipe {"), words, sibling].concat());
    scene.saw("root", "up");
    let sibling = scene.saw("sibling", "up");

    owner.kill();
    assert_eq!(scene.finished("owner-gone")["code"], 5);
    assert!(sibling.is_alive());
}

#[test]
fn the_one_that_is_left_runs_the_whole_ladder() {
    for victim in [GUARD, SUPERVISOR] {
        let scene = Scene::new();
        let options = "--lifetime session --stdin-grace 50ms --term-grace 100ms";
        let mut run = scene.launch(options, STUBBORN);
        scene.saw("root", "up");

        scene.supervisors()[victim].kill();
        let finished = scene.finished("supervisor-lost");
        assert_eq!(scene.rungs(), ["stdin-end", "sigterm", "sigkill"]);
        assert_eq!(finished["forced"], true);
        assert_eq!(run.wait().code(), if victim == SUPERVISOR { Some(125) } else { KILLED });
        scene.await_none();
    }
}

#[test]
fn the_one_that_is_left_is_polite_and_waits_no_longer_than_the_tree() {
    for victim in [GUARD, SUPERVISOR] {
        let scene = Scene::new();
        let steps = "note:SIGTERM fork { setsid up await:SIGTERM } up await:SIGTERM reap exit:5";
        let _run = scene.launch(&endless("--stop-order all"), steps);
        scene.saw("root", "up");

        scene.supervisors()[victim].kill();
        let finished = scene.finished("supervisor-lost");
        assert_eq!(finished["forced"], false);
        // Without adoption, the root's status goes to whoever inherits the root.
        assert!(finished["code"] == 5 || (IS_PORTABLE && victim == SUPERVISOR), "{finished}");
    }
}

#[test]
#[cfg_attr(any(orphanless_force_portable, target_os = "macos"), ignore = "needs a subreaper")]
fn the_owners_death_ends_a_daemon_politely_and_no_sibling_notices() {
    let scene = Scene::new();
    let words =
        scene.words(&endless(""), "daemon { note:SIGTERM up await:SIGTERM say:tidy } up hang");
    let sibling = "} fork { name:sibling note:SIGTERM up hang } hang".split(' ').map(String::from);
    let mut owner =
        scene.start(&[scene.standin("name:owner own:pipe {"), words, sibling.collect()].concat());
    scene.saw("root", "up");
    let sibling = scene.saw("sibling", "up");

    owner.kill();
    assert_eq!(scene.finished("owner-gone")["forced"], false);
    scene.await_none_but(&[sibling]);
    assert_eq!(scene.all("helper", "tidy").len(), 1);
    assert!(sibling.is_alive() && scene.all("sibling", "SIGTERM").is_empty());
}

#[test]
fn the_root_is_asked_first_and_what_it_has_left_only_after_it() {
    let scene = Scene::new();
    let steps =
        "note:SIGTERM fork { setsid up await:SIGTERM } up await:SIGTERM await-file:go say:done";
    let mut owner = scene.owner("pipe", &scene.words(&endless(""), steps));
    scene.saw("root", "up");

    owner.kill();
    scene.saw("root", "SIGTERM");
    scene.go();
    assert_eq!(scene.finished("owner-gone")["leftovers"]["count"], 1);
    let heard =
        scene.journal().into_iter().filter(|entry| ["SIGTERM", "done"].contains(&&*entry.what));
    let heard: Vec<String> = heard.map(|entry| format!("{} {}", entry.who, entry.what)).collect();
    assert_eq!(heard, ["root SIGTERM", "root done", "helper SIGTERM"]);
}

#[test]
fn a_run_inside_a_run_keeps_its_own_grace_and_its_report() {
    let scene = Scene::new();
    let inner = scene.words("--term-grace 2s", "note:SIGTERM up hang");
    let mut owner =
        scene.owner("pipe", &scene.supervised("--report outer --term-grace 100ms", &inner));
    scene.saw("root", "up");

    owner.kill();
    assert_eq!(scene.finished("close")["forced"], true);
    assert!(scene.rung("sigkill") - scene.rung("sigterm") >= 1500);
    assert_eq!(scene.all("root", "SIGTERM").len(), 1);
    scene.await_none();
    assert!(scene.lines("outer").last().unwrap().contains(r#""forced":false"#));
}
