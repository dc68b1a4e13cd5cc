//! One version's library is the host, and the other version's binary is its supervisor.

use crate::support::{ORPHANLESS, Scene, Started, assert_tree_gone};
use crate::versions::Version;

both_ways!(
    a_provider_gets_its_settings_and_its_exit_is_reported,
    a_session_gets_ready_and_is_closed,
    a_signal_a_terminate_and_a_kill_arrive,
    the_limits_hold,
    a_spared_daemon_stays_and_the_hook_runs,
    a_refused_start_has_its_reason,
    the_tree_ends_with_a_killed_host,
);

/// A host's library and its supervisor, in a scene.
struct Pair<'a>(Scene, &'a Version, &'a Version);

impl Pair<'_> {
    fn start(&self, steps: &str, provider: &[impl AsRef<str>]) -> Started {
        let Pair(scene, library, supervisor) = self;
        let words =
            [&*library.host, &supervisor.binary].into_iter().chain(steps.split_whitespace());
        scene.start(
            &words.chain(["--"]).chain(provider.iter().map(AsRef::as_ref)).collect::<Vec<_>>(),
        )
    }

    /// What the host prints.
    #[track_caller]
    fn run(&self, steps: &str, provider: &[impl AsRef<str>]) -> Vec<String> {
        finish(self.start(steps, provider))
    }

    /// The same, with a `pause` that lasts until the stand-in is up.
    #[track_caller]
    fn run_when_up(&self, steps: &str, provider_steps: &str) -> Vec<String> {
        let host = self.start(steps, &self.0.standin(provider_steps));
        self.0.saw("root", "up");
        finish(host)
    }
}

#[track_caller]
fn finish(mut host: Started) -> Vec<String> {
    drop(host.stdin.take());
    let output = host.finish();
    assert!(output.status.success(), "{output:?}");
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).lines().map(String::from).collect()
}

fn a_provider_gets_its_settings_and_its_exit_is_reported(library: &Version, supervisor: &Version) {
    let pair = Pair(Scene::new(), library, supervisor);
    let script = r#"echo "$ONLY ${HOME-unset} $(pwd) $1"; exit 3"#;
    assert_eq!(
        pair.run("env:this cwd:/ label:mine output", &["/bin/sh", "-c", script, "sh", "ä  b"]),
        [
            "this unset / ä  b",
            "provider-exited, root exited, exit status: 3, forced false, 0 left, 0 spared"
        ]
    );
    assert_eq!(pair.0.event("started")["label"], "mine");
}

fn a_session_gets_ready_and_is_closed(library: &Version, supervisor: &Version) {
    let pair = Pair(Scene::new(), library, supervisor);
    let script = "echo http://127.0.0.1:4096/; cat >&2; exit 4";
    assert_eq!(
        pair.run(
            "session ready-line:http spawn ready write:words close tail",
            &["sh", "-c", script]
        ),
        [
            "port Some(4096)",
            "close, root exited, exit status: 4, forced false, 0 left, 0 spared",
            "words"
        ]
    );
}

fn a_signal_a_terminate_and_a_kill_arrive(library: &Version, supervisor: &Version) {
    for (step, cause, signal, forced) in [
        ("signal:14 wait", "provider-exited", "14 (SIGALRM)", false),
        ("terminate", "close", "15 (SIGTERM)", false),
        ("kill", "close", "9 (SIGKILL)", true),
    ] {
        let pair = Pair(Scene::new(), library, supervisor);
        assert_eq!(
            pair.run_when_up(&format!("session spawn pause {step}"), "up hang"),
            [format!("{cause}, root exited, signal: {signal}, forced {forced}, 0 left, 0 spared")]
        );
    }
}

fn the_limits_hold(library: &Version, supervisor: &Version) {
    let pair = Pair(Scene::new(), library, supervisor);
    let said = pair.run("timeout spawn wait", &pair.0.standin("hang"));
    assert!(said[0].starts_with("timeout, root exited"), "{said:?}");
    let said = pair.run("max-output:4 output", &pair.0.standin("out:abcdefgh hang"));
    assert!(said[0] == "abcd" && said[1].starts_with("output-limit, root exited"), "{said:?}");
}

fn a_spared_daemon_stays_and_the_hook_runs(library: &Version, supervisor: &Version) {
    let pair = Pair(Scene::new(), library, supervisor);
    pair.0.write_program("hook", "#!/bin/sh\necho \"$ORPHANLESS_CAUSE\" >cause");
    assert_eq!(
        pair.run_when_up(
            "brief spare:standin on-stop:./hook spawn pause close",
            "fork { setsid up hang } note:SIGTERM up hang"
        ),
        ["close, root exited, signal: 9 (SIGKILL), forced true, 0 left, 1 spared"]
    );
    assert!(pair.0.saw("helper", "up").is_alive());
    assert_eq!(pair.0.lines("cause"), ["close"]);
}

fn a_refused_start_has_its_reason(library: &Version, supervisor: &Version) {
    let pair = Pair(Scene::new(), library, supervisor);
    pair.0.write_program("script", "#!/no/such/interpreter\n");
    let _holder = pair.0.start(
        &[&[ORPHANLESS, "--key", "web", "--"].map(String::from)[..], &pair.0.standin("up hang")]
            .concat(),
    );
    pair.0.saw("root", "up");
    for (steps, program, kind, phrase) in [
        ("spawn", "./missing", "NotFound", "\"./missing\" was not found"),
        ("spawn", "./script", "NotFound", "/no/such/interpreter"),
        ("spawn", "./journal", "PermissionDenied", "cannot be started"),
        ("cwd:missing spawn", "true", "NotFound", "working folder"),
        ("key:web spawn", "true", "ResourceBusy", "is held"),
    ] {
        let output = pair.start(steps, &[program]).finish();
        assert_eq!(
            String::from_utf8_lossy(&output.stdout),
            format!("error {kind}\n"),
            "{output:?}"
        );
        assert!(String::from_utf8_lossy(&output.stderr).contains(phrase), "{output:?}");
    }
}

fn the_tree_ends_with_a_killed_host(library: &Version, supervisor: &Version) {
    let pair = Pair(Scene::new(), library, supervisor);
    let provider = pair.0.standin("fork { setsid note:SIGTERM up hang } up hang");
    let mut host = pair.start("brief spawn pause", &provider);
    pair.0.saw("root", "up");
    host.kill();
    let finished = pair.0.event("finished");
    assert_eq!(finished["cause"], "owner-gone");
    assert_tree_gone(&finished["tree"]);
    pair.0.await_none();
}
