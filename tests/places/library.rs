//! A host is its own supervisor, which takes finding and starting its own executable.

use orphanless::{Cause, Command, Stdio, Verdict};

use crate::support::{Scene, assert_tree_gone, within};

fn command(scene: &Scene, steps: &str) -> Command {
    let words = scene.standin(steps);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).current_dir(scene.folder()).state_dir(scene.path("state"));
    command
}

#[test]
fn a_host_gets_the_output_and_the_status() {
    let scene = Scene::new();
    let mut command = command(&scene, "out:hello exit:5");
    let output = within("the output", move || command.output()).expect("a start");
    assert_eq!(output.stdout, b"hello");
    assert_eq!(output.report.status.and_then(|status| status.code()), Some(5));
}

#[test]
fn a_close_stops_the_tree() {
    let scene = Scene::new();
    let mut command = command(&scene, "fork { setsid up hang } up hang");
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = within("the start", move || command.spawn()).expect("a start");
    scene.saw("root", "up");
    let report = within("the close", move || child.close()).expect("a report");
    assert_eq!((report.cause, report.root), (Cause::Close, Verdict::Exited));
    assert_tree_gone(report.tree.expect("a verdict"));
    assert!(!scene.saw("helper", "up").is_alive());
}
