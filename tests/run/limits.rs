//! `--timeout` and `--max-output`.

use crate::common::{Staging, complaint, endless, shell, text};
use crate::support::{Scene, pattern};

#[test]
fn the_timeout_stops_the_tree_from_sigterm_and_says_so() {
    for options in ["--lifetime command", "--lifetime session", "--stdio direct"] {
        let scene = Scene::new();
        let mut run = scene.launch(&endless(&format!("{options} --timeout 200ms")), "hang");
        assert!(complaint(&run.finish(), 124).contains("timeout of 200ms"));
        assert_eq!(scene.finished("timeout")["signal"], "SIGTERM");
        assert_eq!(scene.rungs(), ["sigterm"]);
        assert!(scene.rung("sigterm") >= 200);
    }
}

#[test]
fn a_timeout_is_124_even_if_the_provider_then_succeeds() {
    let scene = Scene::new();
    let words = scene.words(&endless("--timeout 0"), "await-file:go");
    // It ignores SIGTERM from its first instruction.
    let mut run = scene.start(&scene.after("ignore:SIGTERM", &words));
    scene.rung("sigterm");
    scene.go();
    complaint(&run.finish(), 124);
    assert_eq!(scene.finished("timeout")["code"], 0);
}

#[test]
fn limits_that_are_not_reached_change_nothing_and_are_not_waited_for() {
    let scene = Scene::new();
    let steps = "out-bytes:600 err-bytes:400 exit:5";
    let output = scene.run(&scene.words("--timeout 1h --max-output 1000", steps));
    assert_eq!(output.status.code(), Some(5));
    assert!(output.stdout == pattern(600) && output.stderr == pattern(400));
}

#[test]
fn a_flood_does_not_starve_the_timeout() {
    let scene = Scene::new();
    let words = scene.words("--timeout 100ms --term-grace 50ms", "ignore:SIGTERM flood");
    let output = scene.run(&shell(r#"{ "$@"; echo $? >status; } | cat >/dev/null"#, &words));
    assert!(text(&output.stderr).contains("timeout"));
    assert_eq!(scene.lines("status"), ["124"]);
}

#[test]
fn the_timeout_cuts_off_a_stalled_reader() {
    let scene = Scene::new();
    let (mut run, _unread) = scene.stalled("--timeout 200ms --drain-timeout 50ms", "flood");
    complaint(&run.finish(), 124);
    scene.finished("timeout");
}

#[test]
fn exactly_the_allowed_output_is_delivered() {
    for (limit, size) in [("0", 0), ("1", 1), ("4097", 4097), ("64kib", 65_536), ("3MB", 3_000_000)]
    {
        let scene = Scene::new();
        let output = scene.run(&scene.words(&endless(&format!("--max-output {limit}")), "flood"));
        assert!(complaint(&output, 124).contains(&format!("output limit of {size} bytes")));
        assert!(output.stdout == pattern(size), "{} for {limit}", output.stdout.len());
        let finished = scene.finished("output-limit");
        assert_eq!(finished["signal"], "SIGTERM", "and not SIGPIPE");
        assert!(finished["dropped_bytes"].as_u64() > Some(0));
    }
}

#[test]
fn both_outputs_count_together_and_the_notice_has_a_line_of_its_own() {
    let scene = Scene::new();
    let output = scene.run(&scene.words("--max-output 7", "out:aaaaa err:bbbbb hang"));
    assert_eq!(output.status.code(), Some(124));
    let stderr = text(&output.stderr);
    let (delivered, notice) = stderr.split_once('\n').unwrap();
    assert_eq!(output.stdout.len() + delivered.len(), 7);
    assert!(notice.starts_with("orphanless: "), "{stderr:?}");
}

#[test]
fn the_limit_holds_for_a_provider_that_has_exited_and_for_a_file() {
    let scene = Scene::new();
    let words = scene.words("--max-output 1000", "out-bytes:1001");
    complaint(&scene.run(&shell(r#"exec "$@" >file"#, &words)), 124);
    assert!(std::fs::read(scene.path("file")).unwrap() == pattern(1000));
    assert_eq!(scene.finished("output-limit")["dropped_bytes"], 1);
}
