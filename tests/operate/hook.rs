//! `--on-stop`.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::desk::{Said, WITH_ESCAPEE};
use crate::support::{ENDLESS, Scene, assert_tree_gone};

/// Adds the cause to the file `causes`, after a write that a closed stderr would make fatal.
fn write_cause_hook(scene: &Scene) {
    scene.write_program("hook", "#!/bin/sh\necho cleaning && echo $ORPHANLESS_CAUSE >>causes");
}

#[test]
fn the_hook_runs_once_for_any_cause_and_leaves_the_status_alone() {
    let scene = Scene::new();
    write_cause_hook(&scene);
    for (options, steps, cause, code) in [
        ("", "exit:3", "provider-exited", 3),
        ("--timeout 1ms", "hang", "timeout", 124),
        ("--max-output 0", "flood", "output-limit", 124),
        ("--ready-line x --ready-timeout 1ms", "hang", "not-ready", 124),
        ("--cwd missing", "", "spawn-failed", 125),
        ("--lifetime session --stdin-grace 100s", "eof", "stdin-end", 0),
    ] {
        let mut run = scene.supervise(&format!("--on-stop ./hook;false {options}"), steps);
        run.stdin = None;
        let said = Said::from(run.finish());
        said.assert_failure(code, &["cleaning\n"]);
        assert_eq!((scene.lines("causes"), &*said.stdout), (vec![cause.to_owned()], ""));
        std::fs::remove_file(scene.path("causes")).expect("a removal");
    }
}

#[test]
fn the_marked_line_of_a_failed_spawn_begins_a_line_after_the_hooks_output() {
    let scene = Scene::new();
    scene.write_program("hook", "#!/bin/sh\nprintf cleaning");
    let said = Said::from(scene.run(&scene.supervised("--on-stop ./hook", &["./missing"])));
    said.assert_failure(127, &["cleaning\norphanless: spawn failed [ENOENT]"]);
}

#[test]
fn the_hook_runs_whoever_is_killed() {
    for victim in ["owner", "guard", "supervisor"] {
        let scene = Scene::new();
        write_cause_hook(&scene);
        let words = scene.supervised("--on-stop ./hook", &scene.standin("up hang"));
        let owner = scene.owner("pipe", &words);
        scene.saw("root", "up");
        let [guard, supervisor] = scene.supervisors();
        let (process, cause) = match victim {
            "owner" => (owner.process(), "owner-gone"),
            "guard" => (guard, "supervisor-lost"),
            _ => (supervisor, "supervisor-lost"),
        };
        process.signal(Signal::SIGKILL);
        scene.await_none_but(&[owner.process()]);
        assert_eq!(scene.lines("causes"), [cause], "after the {victim}");
    }
}

#[test]
fn the_hook_comes_after_the_tree_and_before_the_key_is_free() {
    let scene = Scene::new();
    let binary = crate::support::ORPHANLESS;
    let look = format!("'{binary}' list --json >list; '{binary}' --key web -- true; echo $? >key");
    scene.write_program(
        "hook",
        format!("#!/bin/sh\n{look}\nexec {}", scene.shell_words("name:hook up await-file:done")),
    );
    let mut run = scene.live("--key web --term-grace 0 --on-stop ./hook", WITH_ESCAPEE);
    run.guard.process().signal(Signal::SIGTERM);
    scene.saw("hook", "up");
    assert!(!run.root.is_alive() && !scene.saw("helper", "up").is_alive());
    assert_eq!(scene.lines("key"), ["125"]);
    assert!(scene.lines("list")[0].contains(&run.id));
    crate::desk::write(&scene.path("done"), "");
    run.guard.wait();
}

#[test]
fn the_providers_folder_and_environment_are_not_the_hooks() {
    let scene = Scene::new();
    let mut command = scene.binary("--cwd / --env-clear --env A=provider --on-stop");
    command.args(["echo $A $(pwd -P); cat", "--", "/bin/sh", "-c", ":"]).env("A", "owner");
    assert_eq!(Said::by(&mut command).stderr, format!("owner {}\n", scene.folder().display()));
}

#[test]
fn what_the_hook_leaves_is_stopped() {
    let scene = Scene::new();
    scene.write_script("hook", "fork { setsid note:SIGTERM up hang }");
    let options = format!("--term-grace {ENDLESS} --on-stop ./hook");
    assert!(scene.supervise(&options, "").wait().success());
    assert!(!scene.saw("helper", "up").is_alive());
    assert_tree_gone(&scene.event("finished")["tree"]);
}

#[test]
fn a_hook_that_hangs_is_stopped_after_its_time_also_by_the_guard() {
    // Side by side, since each takes the whole 5 s.
    let began = Instant::now();
    let runs = [false, true].map(|loses_supervisor| {
        let scene = Scene::new();
        scene.write_script(
            "hook",
            "name:hook note:SIGTERM fork { setsid up hang } up out-bytes:300000 hang",
        );
        let words = scene.supervised(
            &format!("--term-grace {ENDLESS} --on-stop ./hook"),
            &scene.standin("up eof"),
        );
        let mut run = scene.start(&words);
        let [_, supervisor] = scene.supervisors();
        (run.stdin, run.stderr) = (None, None);
        scene.saw("hook", "up");
        if loses_supervisor {
            supervisor.signal(Signal::SIGKILL);
        }
        (run, scene, loses_supervisor)
    });
    for (mut run, scene, loses_supervisor) in runs {
        let status = run.wait();
        assert!(began.elapsed() > Duration::from_millis(4500));
        let running_at_the_exit = scene.running();
        assert_eq!(scene.all("hook", "up").len(), 1);
        let finished = scene.event("finished");
        // The bound leaves 100 ms to see it go, which on a loaded machine may be too little.
        let was_slow_to_die = finished["survivors"][0]["why"] == "SIGKILL pending";
        match was_slow_to_die {
            true => scene.await_none(),
            false => assert_eq!(running_at_the_exit, []),
        }
        let code = if loses_supervisor || was_slow_to_die { 125 } else { 0 };
        let phrase = if loses_supervisor { "was lost" } else { "within 5 s" };
        assert!(finished["error"].to_string().contains(phrase), "{finished}");
        assert_eq!(status.code(), Some(code), "{finished}");
    }
}

#[test]
fn what_a_hook_writes_arrives_whole_or_is_counted_as_lost() {
    const WRITTEN: usize = 1_300_000;
    for is_read in [true, false] {
        let scene = Scene::new();
        scene.write_script("hook", &format!("name:hook err-bytes:{WRITTEN} say:done"));
        let drain = if is_read { ENDLESS } else { "0" };
        let options = format!("--drain-timeout {drain} --on-stop ./hook");
        let mut run = scene.start(&scene.supervised(&options, &["true"]));
        // Nothing has been read yet, and that has not held it back.
        scene.saw("hook", "done");
        if !is_read {
            run.wait();
        }
        let output = run.finish();
        let dropped = scene.event("finished")["dropped_bytes"].as_u64().unwrap() as usize;
        assert_eq!((dropped == 0, output.status.success()), (is_read, is_read));
        assert_eq!(output.stderr.len() + dropped, WRITTEN);
    }
}
