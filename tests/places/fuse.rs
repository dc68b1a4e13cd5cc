//! An AppImage is a FUSE file system that goes away once the last holder of a pipe has closed it.
//! A program that runs on after that gets SIGBUS at the first page of its code that it has not read.

use std::path::Path;

use crate::GRACE;
use crate::support::{ORPHANLESS, Scene, assert_tree_gone, until};

#[test]
#[ignore = "it mounts a file system: `tests/places/run fuse`"]
fn a_tree_is_stopped_although_the_image_goes_with_the_last_holder_of_its_pipe() {
    let scene = Scene::new();
    let bindfs = std::env::var("BINDFS").expect("the path of bindfs");
    let built = Path::new(ORPHANLESS).parent().expect("a folder").to_str().expect("UTF-8");
    std::fs::create_dir(scene.path("image")).expect("a folder");
    assert!(scene.run(&["mkfifo", "pipe"]).status.success());
    let image = scene.path("image").to_string_lossy().into_owned();
    let daemon = scene.start(&[&*bindfs, "-f", "-r", "--no-allow-other", built, &image]);
    until("the mount", || scene.path("image/orphanless").exists().then_some(()));
    let unmount = format!("cat pipe; kill -KILL {}; umount --lazy image", daemon.id());
    let mut keeper = scene.start(&["sh", "-c", &unmount]);

    // The root is the only one of the tree that holds the pipe.
    let steps = "fork { setsid close:9 note:SIGTERM up hang } up await-file:end exit:3";
    let mut words = scene.supervised(GRACE, &scene.standin(steps));
    words[0] = format!("{image}/orphanless");
    let launcher = ["sh", "-c", "exec \"$@\" 9>pipe", "sh"].map(String::from);
    let mut run = scene.start(&[&launcher[..], &words].concat());
    scene.saw("root", "up");
    std::fs::write(scene.path("end"), "").expect("a file");

    let status = run.wait();
    assert!(keeper.wait().success(), "the image is still mounted");
    assert_eq!(status.code(), Some(3), "{status}");
    assert_tree_gone(&scene.event("finished")["tree"]);
    assert!(!scene.saw("helper", "up").is_alive());
}
