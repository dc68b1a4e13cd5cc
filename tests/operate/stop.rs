//! `stop`.

use std::os::unix::process::ExitStatusExt;

use serde_json::json;

use crate::desk::{Said, WITH_ESCAPEE, cell, json, write};
use crate::support::{ENDLESS, Scene, Started, assert_tree_gone, within};

#[test]
fn stop_takes_an_id_a_label_or_all_across_projects() {
    let scene = Scene::new();
    let options = ["", "--label ci", "--label ci --project other", "--label cie"];
    let [mut first, second, third, last] = options.map(|options| scene.live(options, "up hang"));

    let mut rows = scene.ask(&format!("stop {}", first.id));
    let mut finished = first.event("finished");
    let fields = finished.as_object_mut().expect("an object");
    fields.retain(|name, _| !["v", "event", "elapsed_ms"].contains(&name.as_str()));
    fields.extend([("id".into(), json!(first.id)), ("label".into(), json!(null))]);
    assert_eq!((&finished["cause"], &finished["signal"]), (&json!("close"), &json!("SIGTERM")));
    assert_eq!(rows.take(), json!([finished]));
    assert_eq!(first.guard.wait().signal(), Some(libc::SIGTERM));

    assert_eq!(scene.column("stop --label ci", "id"), [&*second.id, &*third.id]);
    assert!(!second.root.is_alive() && !third.root.is_alive() && last.root.is_alive());

    let table = scene.cli("stop --all").success();
    let row = ["ID", "LABEL", "ROOT", "FORCED"].map(|title| cell(&table, 1, title));
    assert_eq!(row, [&last.id, "cie", "exited", "no"]);
    assert_tree_gone(cell(&table, 1, "TREE"));
    assert_eq!(scene.running(), []);
}

#[test]
fn what_names_no_run_stops_nothing() {
    let scene = Scene::new();
    let run = scene.live("--label ci", "note-all up hang");
    scene.cli(&format!("stop {}", &run.id[..5])).assert_failure(1, &["no run has the id"]);
    let said = scene.cli("stop --label c --json");
    said.assert_failure(1, &["no run has the label \"c\""]);
    assert_eq!(said.stdout, "[]\n");
    scene.cli("stop").assert_failure(125, &["--all"]);
    scene.cli("stop --all --label ci").assert_failure(125, &["--all"]);
    scene.assert_untouched(run.root);
}

#[test]
fn runs_are_stopped_side_by_side() {
    // Each hook ends only once the other has begun.
    for flag in ["", "--now"] {
        let scene = Scene::new();
        let _runs = [("a", "b"), ("b", "a")].map(|(own, other)| {
            let hook = format!("touch {own}; until [ -e {other} ]; do sleep 0.01; done");
            scene
                .embedded(&scene.standin("hang"))
                .on_stop(format!("cd {:?}; {hook}", scene.folder()))
                .spawn()
                .expect("a child")
        });
        assert_eq!(
            scene.column(&format!("stop --all {flag}"), "error"),
            [json!(null), json!(null)]
        );
        assert!(scene.path("a").exists() && scene.path("b").exists());
    }
}

#[test]
fn a_stopped_supervisor_is_woken_for_its_polite_close() {
    let scene = Scene::new();
    let options = format!("--term-grace {ENDLESS} --on-stop >hooked");
    let mut run = scene.live(&options, "note:SIGTERM up await:SIGTERM exit:7");
    run.guard.process().freeze();
    run.supervisor.freeze();
    assert_eq!(scene.column("list", "state"), ["running"]);

    assert_eq!(scene.column("stop --all", "code"), [7]);
    assert_eq!(run.guard.wait().code(), Some(7));
    assert!(scene.path("hooked").exists());
}

#[test]
fn progress_shows_at_a_terminal_and_nowhere_else() {
    let scene = Scene::new();
    let run = scene.live(&format!("--term-grace {ENDLESS}"), WITH_ESCAPEE);
    let mut quiet = Started(scene.binary("stop --all").spawn().expect("a start"));
    scene.saw("helper", "SIGTERM");

    let terminal = nix::pty::openpty(None, None).expect("a terminal");
    let _watched =
        Started(scene.binary("stop --all").stderr(terminal.slave).spawn().expect("a start"));
    let screen = std::io::BufReader::new(std::fs::File::from(terminal.master));
    let line = within("a line", || std::io::BufRead::lines(screen).next()).expect("a line");
    assert_eq!(line.expect("text"), format!("orphanless: stopping {}: sigterm", run.id));

    scene.ask("stop --all --now");
    assert_eq!(Said::from(quiet.finish()).stderr, "");
}

#[test]
fn an_abandoned_run_gets_sigterm_before_sigkill() {
    let scene = Scene::new();
    let (path, mut record) = scene.past_record("");
    let (left, identity) = scene.stranger();
    (record["root"], record["stop_time_ms"]) = (identity, json!(2000));
    write(&path, record);
    assert_eq!(scene.column("list", "state"), [json!("abandoned")]);

    assert_eq!(scene.column("stop --all", "forced"), [json!(true)]);
    assert_eq!(scene.all("stranger", "SIGTERM"), [left.process()]);
    assert!(!left.process().is_alive());
}

#[test]
fn a_report_that_is_read_late_is_not_cut_off_by_stop() {
    let scene = Scene::new();
    nix::unistd::mkfifo(&scene.path("fifo"), nix::sys::stat::Mode::S_IRWXU).expect("a FIFO");
    let options = format!("--report fifo --drain-timeout {ENDLESS}");
    let mut guard = scene.supervise(&options, "note:SIGTERM up await:SIGTERM");
    scene.saw("root", "up");
    let closer = crate::support::until("a record", || scene.registry().list().ok()?.pop()).closer();
    closer.begin_close();
    // Longer than a supervisor otherwise gets for its exit.
    assert_eq!(closer.wait_timeout(std::time::Duration::from_millis(1500)).expect("a wait"), None);

    let fifo = scene.path("fifo");
    assert!(
        within("the report", || std::fs::read_to_string(fifo)).expect("text").contains("finished")
    );
    assert_eq!(guard.wait().code(), Some(0));
    assert_eq!(within("the stop", move || closer.close()).expect("a report").error, None);
}

#[test]
fn a_run_that_ends_by_itself_between_list_and_stop_is_no_failure() {
    let scene = Scene::new();
    let (mut ending, mut killed) = (scene.live("", "up eof"), scene.live("", "up hang"));
    let runs = scene.registry().list().expect("a list");
    ending.guard.stdin = None;
    ending.guard.wait();
    killed.abandon();
    let errors: Vec<_> = runs.iter().map(|run| run.stop().expect("a report").error).collect();
    assert_eq!(errors, [None, Some("the supervisor ended without a report".into())]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn an_id_with_an_unknown_part_is_stopped_by_its_supervisor_or_not_at_all() {
    for is_supervised in [true, false] {
        let scene = Scene::new();
        scene.write_script("kept", "name:kept note-all up hang");
        let steps = "fork { setsid up exec { bash -c ./kept&wait kept } } up hang";
        let mut run = scene.live("--spare bash", steps);
        let (kept, path) = (scene.saw("kept", "up"), run.record());
        let mut record = crate::desk::read(&path);
        record["id"] = json!(format!("{}-x1", run.id));
        if !is_supervised {
            run.abandon();
            record["survivors"] = json!([survivor(kept.parent())]);
        }
        write(&path, record);

        if !is_supervised {
            let listed = scene.column("reclaim", "pid");
            assert_eq!(listed, [kept.parent().0], "only what the record names");
        }
        let row = json(scene.cli("stop --all --now --json").stdout.as_bytes())[0].take();
        assert_eq!(
            row["error"].as_str().is_some_and(|text| text.contains("later version")),
            !is_supervised,
            "{row}"
        );
        run.root.await_end();
        scene.assert_untouched(kept);
    }
}

/// As a record names it. The time of its start is taken from where Linux has it.
fn survivor(process: crate::support::Process) -> serde_json::Value {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.0)).expect("a process");
    let start: u64 = stat.split(' ').nth(21).expect("a start").parse().expect("a number");
    json!({"pid": process.0, "name": "bash", "why": "EPERM", "start": start})
}
