//! `--key` and `--key-wait`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::fcntl::{Flock, FlockArg};
use nix::sys::signal::Signal;
use orphanless::Error;

use crate::desk::{Said, WITH_ESCAPEE, set_age, write};
use crate::support::{ENDLESS, Scene, Started, until, within};

const SECOND: &str = "--key web -- touch ran";

#[track_caller]
fn assert_refused(scene: &Scene, phrases: &[&str]) {
    scene.cli(SECOND).assert_failure(125, phrases);
    assert!(!scene.path("ran").exists());
}

fn lock_file(scene: &Scene) -> PathBuf {
    let is_lock = |path: &PathBuf| path.extension().is_some_and(|suffix| suffix == "lock");
    scene.state_files().into_iter().find(is_lock).expect("a lock file")
}

/// A start that has logged that it waits for the key, and the reason that it has given.
fn waiting(scene: &Scene, options: &str) -> (Started, String) {
    let mut command = scene.binary(&format!("{options} {SECOND}"));
    let mut started = Started(command.env("ORPHANLESS_LOG", "info").spawn().expect("a start"));
    let mut log = BufReader::new(started.stderr.take().expect("a pipe"));
    let (line, log) = within("a line of the log", move || {
        let mut line = String::new();
        log.read_line(&mut line).expect("text");
        (line, log)
    });
    started.stderr = Some(log.into_inner());
    assert!(line.contains("waiting for the key"), "{line}");
    (started, line)
}

#[test]
fn of_fifty_starts_at_once_exactly_one_runs() {
    let scene = Scene::new();
    let (gate, opener) = std::os::unix::net::UnixStream::pair().expect("a pair");
    let mut words = scene.standin("name:gate up eof exec {");
    words.extend(scene.supervised("--key web --report /dev/null", &scene.standin("up hang")));
    words.push("}".into());
    let start = |_| {
        let gate = std::os::fd::OwnedFd::from(gate.try_clone().expect("a copy"));
        Started(scene.command(&words).stdin(gate).spawn().expect("a start"))
    };
    let mut starts: Vec<Started> = (0..50).map(start).collect();
    until("all at the gate", || (scene.all("gate", "up").len() == 50).then_some(()));
    drop(opener);

    until("49 refusals", || {
        starts.retain_mut(|start| {
            let has_ended = start.try_wait().expect("a child").is_some();
            if has_ended {
                Said::from(start.finish()).assert_failure(125, &["key \"web\" is held"]);
            }
            !has_ended
        });
        (starts.len() <= 1).then_some(())
    });
    scene.saw("root", "up");
    assert_eq!(scene.all("root", "up").len(), 1);
    assert_eq!(scene.column("list", "supervisor_pid"), [starts[0].id()]);
}

#[test]
fn waiting_starts_take_turns() {
    let scene = Scene::new();
    let options = format!("--key web --key-wait {ENDLESS} --report /dev/null");
    let words = scene.supervised(&options, &["sh", "-c", "mkdir turn && sleep 0.02 && rmdir turn"]);
    let mut starts: Vec<Started> = (0..8).map(|_| scene.start(&words)).collect();
    starts.iter_mut().for_each(|start| drop(Said::from(start.finish()).success()));
}

#[test]
fn a_refusal_names_the_holder_and_the_way_out() {
    let scene = Scene::new();
    let run = scene.live("--key web --label ide", "note-all up hang");
    let (stop, pid) = (format!("`orphanless stop {}`", run.id), format!("pid {}", run.guard.id()));
    assert_refused(&scene, &[&stop, &pid, "label \"ide\"", "--key-wait"]);

    let began = Instant::now();
    let said = scene.cli(&format!("--report report --on-stop >ran --key-wait 100ms {SECOND}"));
    said.assert_failure(125, &[&stop]);
    assert!(began.elapsed() >= Duration::from_millis(100) && !scene.path("ran").exists());
    let finished = scene.event("finished");
    assert_eq!([&finished["cause"], &finished["root"]], ["key-held", "never-started"]);

    let error = scene.embedded(&["true".into()]).key("web").spawn().expect_err("a refusal");
    assert!(matches!(&error, Error::KeyHeld { reason, .. } if reason.contains(&stop)), "{error}");
    assert!(!error.to_string().contains("--"), "{error}");
    assert_eq!(error.kind(), std::io::ErrorKind::ResourceBusy);
    scene.assert_untouched(run.root);
    assert_eq!(scene.column("list", "id"), [&*run.id]);
}

#[test]
fn a_key_is_of_one_name_project_and_state_folder() {
    let scene = Scene::new();
    let _run = scene.live("--key web", "up hang");
    scene.cli("--key db -- true").success();
    scene.cli("--key web --project other -- true").success();
    Said::by(scene.binary("--key web -- true").env("ORPHANLESS_STATE_DIR", "other")).success();
    assert_refused(&scene, &["is held"]);
}

#[test]
fn a_wait_lasts_until_the_whole_tree_is_gone() {
    let scene = Scene::new();
    let run = scene.live(&format!("--key web --term-grace {ENDLESS}"), WITH_ESCAPEE);
    run.root.signal(Signal::SIGKILL);
    let helper = scene.saw("helper", "SIGTERM");
    let (mut next, _) = waiting(&scene, &format!("--key-wait {ENDLESS}"));
    helper.signal(Signal::SIGKILL);
    assert!(next.wait().success() && scene.path("ran").exists());
}

#[test]
fn a_wait_ends_at_a_signal_or_with_its_owner() {
    let scene = Scene::new();
    let _run = scene.live("--key web", "up hang");
    let (mut next, _) = waiting(&scene, &format!("--key-wait {ENDLESS}"));
    // The first is no request to stop, and the wait would end by it if it were taken for one.
    next.process().signal(Signal::SIGUSR1);
    next.process().signal(Signal::SIGTERM);
    assert_eq!(next.wait().signal(), Some(libc::SIGTERM));

    let mut owner = scene.bystander();
    let (mut next, _) =
        waiting(&scene, &format!("--key-wait {ENDLESS} --owner-pid {}", owner.id()));
    owner.kill();
    assert_eq!(next.wait().code(), Some(125));
    assert!(!scene.path("ran").exists());
}

#[test]
fn the_guard_holds_the_key_after_the_supervisor_is_killed() {
    for loses_record in [false, true] {
        let scene = Scene::new();
        // With an empty environment, so that only the record can hold the key.
        let steps =
            "exec { env -i".to_owned() + " " + &scene.standin("note:SIGTERM up hang }").join(" ");
        let mut run = scene.live(&format!("--key web --term-grace {ENDLESS}"), &steps);
        if loses_record {
            fs::remove_dir_all(scene.path("state")).expect("a removal");
        }
        run.supervisor.signal(Signal::SIGKILL);
        scene.saw("root", "SIGTERM");
        assert_refused(&scene, &[&format!("`orphanless stop {}`", run.id)]);

        scene.ask("stop --all --now");
        run.guard.wait();
        scene.cli(SECOND).success();
    }
}

#[test]
fn what_dead_supervisors_have_left_holds_the_key_until_it_is_reclaimed() {
    let scene = Scene::new();
    let mut run = scene.live("--key web", WITH_ESCAPEE);
    run.abandon();
    let helper = format!("process {} still runs", scene.saw("helper", "up").0);
    assert_refused(&scene, &["could not be confirmed gone", &run.id, &helper, "reclaim"]);
    fs::remove_dir_all(scene.path("state")).expect("a removal");
    assert_refused(&scene, &[&helper]);

    scene.ask("reclaim --kill --term-grace 0");
    scene.cli(SECOND).success();
}

#[test]
fn a_live_run_keeps_its_key_without_its_record_or_its_lock() {
    let scene = Scene::new();
    let run = scene.live("--key web", "up hang");
    let (lock, kill) = (lock_file(&scene), format!("`kill {}`", run.guard.id()));
    fs::remove_file(run.record()).expect("a removal");
    assert_refused(&scene, &[&run.id, &kill]);
    fs::remove_file(lock).expect("a removal");
    assert_refused(&scene, &[&run.id, &kill]);
}

#[test]
fn a_run_does_not_remove_a_lock_that_has_replaced_its_own() {
    let scene = Scene::new();
    scene.postpone_sweep();
    let mut run = scene.live("--key web", "up eof");
    let lock = lock_file(&scene);
    fs::remove_file(&lock).expect("a removal");
    write(&lock, "");
    run.guard.stdin = None;
    run.guard.wait();
    assert!(lock.exists());
}

#[test]
fn a_sweep_that_has_a_dead_holders_lock_does_not_get_a_start_refused() {
    for keeps_record in [true, false] {
        let scene = Scene::new();
        let mut run = scene.live("--key web", "up hang");
        run.abandon();
        if !keeps_record {
            fs::remove_file(run.record()).expect("a removal");
        }
        let file = File::open(lock_file(&scene)).expect("a lock file");
        let held = Flock::lock(file, FlockArg::LockExclusive).expect("a lock");
        let (mut next, reason) = waiting(&scene, &format!("--key-wait {ENDLESS}"));
        assert!(reason.contains("another start has it"), "{reason}");
        drop(held);
        assert!(next.wait().success());
    }
}

#[test]
fn a_lock_that_is_held_from_another_pid_namespace_is_held() {
    let scene = Scene::new();
    let mut run = scene.live("--key web", "up hang");
    run.abandon();
    write(&lock_file(&scene), "zzzz-1-elsewhere");
    let file = File::open(lock_file(&scene)).expect("a lock file");
    let _held = Flock::lock(file, FlockArg::LockExclusive).expect("a lock");
    assert_refused(&scene, &["run zzzz-1-elsewhere of another pid namespace"]);
}

#[test]
fn what_a_nested_run_has_left_holds_the_outer_runs_key() {
    let scene = Scene::new();
    let inner = scene.supervised("--report /dev/null", &scene.standin(WITH_ESCAPEE));
    let _guard = scene.start(&scene.supervised("--key web", &inner));
    let root = scene.saw("root", "up");
    until("both records", || (scene.records().len() == 2).then_some(()));
    let line = std::iter::successors(Some(root), |one| Some(one.parent()));
    let line: Vec<_> = line.take(5).collect();
    line.iter().rev().for_each(|one| one.freeze());
    // The end of one makes the kernel kill or wake another, so all go in one command.
    let pids = line.iter().map(|one| format!(" {}", one.0)).collect::<String>();
    scene.run(&["sh", "-c", &format!("kill -KILL{pids}")]);
    line.iter().for_each(|one| one.await_end());

    let helper = format!("process {} still runs", scene.saw("helper", "up").0);
    assert_refused(&scene, &[&helper]);
    scene.ask("sweep");
    assert_refused(&scene, &[&helper]);
    scene.ask("reclaim --kill --term-grace 0");
    scene.cli(SECOND).success();
}

#[test]
fn two_deleted_working_folders_are_two_projects() {
    let scene = Scene::new();
    let in_deleted = |name: &str, then: &str| {
        let script = format!("mkdir {name} && cd {name} && rmdir ../{name} && {then}");
        scene.start(&["sh", "-c", &script, crate::support::ORPHANLESS])
    };
    let twice = r#""$0" --key web -- sh -c '"$0" --key web -- true; echo $? >"$1"; cat' "$0" "#;
    let _first = in_deleted("one", &format!("{twice} {:?}", scene.path("same")));
    assert_eq!(until("the second start", || scene.lines("same").pop()), "125");
    Said::from(in_deleted("two", r#""$0" --key web -- true"#).finish()).success();
}

#[test]
fn a_state_path_that_is_a_file_is_called_that() {
    let scene = Scene::new();
    write(&scene.path("state"), "");
    let said = scene.cli(SECOND);
    said.assert_failure(125, &["[ENOTDIR]", "it is not a folder"]);
    assert!(!said.stderr.contains("denied") && !said.stderr.contains("os error"), "{said:?}");
}

#[test]
fn a_refusal_escapes_the_id_of_a_record() {
    let scene = Scene::new();
    let mut run = scene.live("--key web", "up hang");
    let (path, mut record) = (run.record(), crate::desk::read(&run.record()));
    run.abandon();
    let (_stranger, identity) = scene.stranger();
    (record["id"], record["root"]) = ("\x1b[2J".into(), identity);
    write(&path, record);
    assert_refused(&scene, &["run \\u{1b}[2J"]);
    let error = scene.embedded(&["true".into()]).key("web").spawn().expect_err("a refusal");
    assert!(error.to_string().contains("run \\u{1b}[2J"), "{error:?}");
}

/// Runs `true` under the key, and returns its status.
fn try_key(scene: &Scene) -> Option<i32> {
    scene.cli("--key web true").code
}

fn lock_files(scene: &Scene) -> Vec<PathBuf> {
    let mut files = scene.state_files();
    files.retain(|path| path.extension().is_some_and(|suffix| suffix == "lock"));
    files
}

#[test]
fn the_note_of_a_holder_that_ended_well_does_not_outlast_the_next_holder() {
    for loses_the_lock_too in [false, true] {
        let scene = Scene::new();
        assert_eq!(try_key(&scene), Some(0));
        let note = fs::read(&lock_files(&scene)[0]).expect("a note");
        let mut run = scene.live("--key web", WITH_ESCAPEE);
        let (record, lock) = (run.record(), lock_files(&scene).remove(0));
        run.abandon();
        fs::remove_file(record).expect("a record");
        if loses_the_lock_too {
            fs::remove_file(&lock).expect("a lock");
        }
        assert_eq!(try_key(&scene), Some(125));

        // It is the note that spares the search: with one put back, the leftover is not found.
        fs::create_dir_all(lock.parent().expect("a folder")).expect("a folder");
        fs::write(&lock, note).expect("a note");
        assert_eq!(try_key(&scene), Some(0));
    }
}

#[test]
fn the_note_outlasts_the_sweep_of_a_starting_run_but_not_the_users() {
    let scene = Scene::new();
    assert_eq!(try_key(&scene), Some(0));
    let abandoned = lock_files(&scene)[0].with_file_name("run-abandoned.tmp");
    write(&abandoned, "");
    set_age(&abandoned, 120);
    set_age(&scene.path("state/.swept"), 120);
    let _sweeps = scene.live("", "up hang");
    until("the sweep", || (!abandoned.exists()).then_some(()));
    assert_eq!(lock_files(&scene).len(), 1);
    assert_eq!(scene.ask("sweep")["temporary"], 0);
    assert!(lock_files(&scene).is_empty());
}
