//! A shared run whose calls fail: it is started, joined, and ended by its one owner's death.

use crate::injector::{Injector, Log, Rule};
use crate::scenario::{ESCAPEES, read_all};
use crate::support::Scene;
use crate::trial::{Promise, Trial};

#[derive(Clone, Copy, Debug)]
pub struct Shared;

impl Trial for Shared {
    const SPAWNS_A_GUARD: bool = true;

    fn run(self, rule: Rule, reap_timeout: &str, promise: Promise) -> Log {
        let scene = Scene::new();
        let mut owner = scene.start(&scene.standin("name:owner hang"));
        let options = format!(
            "--share --key k --owner-pid {} --share-linger 0 --ready-line listening --temp-dir \
             --term-grace 30ms --reap-timeout {reap_timeout}",
            owner.id()
        );
        let server = scene.standin(&format!("{ESCAPEES} up args {{ listening }} hang"));
        let mut command = scene.command(&scene.supervised(&options, &server));
        std::fs::create_dir(scene.path("tmp")).expect("a folder");
        command.env("TMPDIR", scene.path("tmp"));
        let (mut joiner, injector) = Injector::start(command, rule, false);
        let stderr = read_all(joiner.stderr.take().unwrap());

        injector.await_while_it_works(|| !joiner.process().is_alive());
        let has_joined = joiner.wait().success();
        let root = scene.all("root", "up").pop();
        let was_serving = root.is_some_and(|root| root.is_alive());
        owner.kill();
        injector.await_while_it_works(|| !injector.log().has_a_supervisor());
        if promise.leaves_nothing() {
            injector.await_while_it_works(|| scene.running().is_empty());
        }

        let log = injector.log().clone();
        let folders = std::fs::read_dir(scene.path("tmp")).expect("a folder").count();
        drop(scene);
        let stderr = String::from_utf8_lossy(&stderr.join().unwrap()).into_owned();
        assert!(!stderr.contains("panicked"), "a panic: {stderr}");
        assert!(!has_joined || root.is_some(), "a join without a server: {stderr}");
        if promise == Promise::Unharmed {
            assert!(has_joined && was_serving, "it has not served its owner: {stderr}");
            assert_eq!(folders, 0, "the temporary folder is left");
        }
        log
    }
}
