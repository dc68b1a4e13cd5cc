//! Nothing outlives its owner.

use crate::support::{Scene, assert_tree_gone};

#[test]
fn a_killed_owner_leaves_nothing_whatever_its_streams_are() {
    for stdio in ["pipe", "socket", "null"] {
        let scene = Scene::new();
        let provider = scene.standin("fork { setsid note:SIGTERM up hang } up hang");
        let mut owner = scene.owner(stdio, &scene.supervised("--term-grace 100ms", &provider));
        scene.saw("root", "up");
        assert_eq!(scene.running().len(), 5, "owner, guard, supervisor, root and helper");

        owner.kill();
        scene.await_none();
        let finished = scene.event("finished");
        assert_eq!(finished["cause"], "owner-gone", "with {stdio}");
        assert_eq!(finished["forced"], true);
        assert_tree_gone(&finished["tree"]);
    }
}
