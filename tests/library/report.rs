//! What a report says of a failure, and reading one that a later version has written.

use orphanless::{Cause, Report, SpawnFailure, Verdict};
use serde_json::{Value, json};

use crate::stage::{alone, program, shell};

fn read(changes: Value) -> Report {
    let mut finished = json!({
        "cause": "provider-exited", "root": "exited", "tree": "exited", "code": 0, "signal": null,
        "forced": false, "leftovers": {"count": 0, "names": []}, "survivors": [], "spared": [],
        "dropped_bytes": 0, "error": null,
    });
    finished.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    serde_json::from_value(finished).unwrap()
}

#[test]
fn a_lost_supervisor_is_no_success() {
    assert!(read(json!({})).success());
    assert!(!read(json!({"cause": "supervisor-lost"})).success());
}

#[test]
fn words_of_a_later_version_lose_only_themselves() {
    let report = read(json!({"cause": "new", "tree": "new", "error_kind": "new", "new": 1}));
    assert_eq!((report.cause, report.tree), (Cause::Unknown, Some(Verdict::Unverifiable)));
    assert_eq!((report.root, report.error_kind), (Verdict::Exited, Some(SpawnFailure::Other)));
    assert!(report.status.is_some_and(|status| status.success()) && !report.success());
}

#[test]
fn a_refusal_of_a_later_supervisor_arrives_in_its_words() {
    alone(|scene| {
        let mut report = serde_json::to_value(read(json!({"error": "no moon tonight"}))).unwrap();
        report["cause"] = json!("new");
        let said =
            format!("\"hello\"\n{}\n{}", json!({"refused": "new"}), json!({"finished": report}));
        std::fs::write(scene.path("said"), said + "\n").unwrap();
        let script = format!("#!/bin/bash\ncat {:?} >&${{ORPHANLESS_HOST%:*}}", scene.path("said"));
        scene.write_program("later", script);
        let error = shell(scene, "").supervisor(scene.path("later")).spawn().unwrap_err();
        assert!(error.to_string().contains("no moon tonight"), "{error}");
    });
}

#[test]
fn a_failed_spawn_is_reported_with_its_errno_and_its_kind() {
    alone(|scene| {
        scene.write_program("script", "#!/no/such/shell");
        for (name, folder, errno, kind) in [
            ("./missing", ".", "ENOENT", SpawnFailure::ProgramNotFound),
            ("./script", ".", "ENOENT", SpawnFailure::InterpreterNotFound),
            ("/", ".", "EACCES", SpawnFailure::CannotStart),
            ("true", "missing", "ENOENT", SpawnFailure::CwdNotFound),
            ("true", "script", "ENOTDIR", SpawnFailure::CwdUnusable),
        ] {
            let mut command = program(scene, &[name]);
            command.current_dir(scene.path(folder)).report(scene.path("report"));
            command.spawn().unwrap_err();
            let finished = scene.event("finished");
            assert_eq!(finished["error_kind"], kind.to_string());
            let report: Report = serde_json::from_value(finished).unwrap();
            assert_eq!((report.errno.as_deref(), report.error_kind), (Some(errno), Some(kind)));
        }
    });
}
