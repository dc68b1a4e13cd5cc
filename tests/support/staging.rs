//! Ways to start a run, and to read its report, that several topics need.

#![allow(dead_code, reason = "each test crate uses a part of it")]

use std::io::Read;
use std::process::Output;

use serde_json::Value;

use crate::support::{
    ENDLESS, Process, Scene, Started, Unread, assert_tree_gone, full_stream, until, within,
};

/// A helper in a session of its own, and a root. Both journal SIGTERM and carry on.
pub const STUBBORN: &str = "note:SIGTERM fork { setsid up hang } up hang";

/// These options, with graces that a test cannot sit through where it names none.
pub fn endless(options: &str) -> String {
    let unnamed = ["--stdin-grace", "--term-grace"].into_iter().filter(|o| !options.contains(o));
    unnamed.fold(options.into(), |options, grace| format!("{options} {grace} {ENDLESS}"))
}

/// The words that run a script, in which `"$@"` is `words`.
pub fn shell(script: &str, words: &[String]) -> Vec<String> {
    [&["/bin/sh", "-c", script, "sh"].map(String::from), words].concat()
}

pub trait Staging {
    /// The words that run the stand-in under the binary.
    fn words(&self, options: &str, steps: &str) -> Vec<String>;
    /// Starts those words, with the test as their owner.
    fn launch(&self, options: &str, steps: &str) -> Started;
    /// The words of a stand-in that takes these steps and then becomes `words`.
    fn after(&self, steps: &str, words: &[String]) -> Vec<String>;
    /// Runs a script under the binary, to its end.
    fn run_script(&self, options: &str, script: &str) -> Output;
    /// Starts the stand-in under the binary, with a stdout that has no room and is not read.
    fn stalled(&self, options: &str, steps: &str) -> (Started, Unread);
    /// Makes the file that `await-file:go` waits for.
    fn go(&self);
    /// The process that the stand-in has started with `own`.
    fn guard(&self) -> Process;
    /// The step of each `stopping` event so far.
    fn rungs(&self) -> Vec<String>;
    /// Waits for a rung, and returns its time in milliseconds.
    fn rung(&self, step: &str) -> u64;
    /// Waits for the run to end. Checks that `finished` is said once and last, that it has this
    /// cause, and that the tree has gone.
    fn finished(&self, cause: &str) -> Value;
}

impl Staging for Scene {
    fn words(&self, options: &str, steps: &str) -> Vec<String> {
        // On a loaded machine the usual wait can pass before the killed have had a turn to exit.
        let patience = if options.contains("--reap-timeout") { "" } else { "--reap-timeout 20s" };
        self.supervised(&format!("{patience} {options}"), &self.standin(steps))
    }

    #[track_caller]
    fn launch(&self, options: &str, steps: &str) -> Started {
        self.start(&self.words(options, steps))
    }

    fn after(&self, steps: &str, words: &[String]) -> Vec<String> {
        [&self.standin(&format!("name:before {steps} exec {{")), words, &["}".into()]].concat()
    }

    #[track_caller]
    fn run_script(&self, options: &str, script: &str) -> Output {
        self.run(&self.supervised(options, &shell(script, &[])))
    }

    fn stalled(&self, options: &str, steps: &str) -> (Started, Unread) {
        let (unread, stdout) = full_stream();
        (Started(self.command(&self.words(options, steps)).stdout(stdout).spawn().unwrap()), unread)
    }

    fn go(&self) {
        std::fs::write(self.path("go"), "").unwrap();
    }

    #[track_caller]
    fn guard(&self) -> Process {
        self.saw("owner", "child")
    }

    fn rungs(&self) -> Vec<String> {
        self.events().iter().filter_map(|event| event["step"].as_str().map(String::from)).collect()
    }

    #[track_caller]
    fn rung(&self, step: &str) -> u64 {
        until(&format!("the rung `{step}`"), || {
            self.events().iter().find(|event| event["step"] == step)?["elapsed_ms"].as_u64()
        })
    }

    #[track_caller]
    fn finished(&self, cause: &str) -> Value {
        let finished = self.event("finished");
        if let Some(guard) = self.events()[0]["supervisor_pid"].as_i64() {
            Process(guard as i32).await_end();
        }
        let events = self.events();
        assert_eq!(events.iter().filter(|event| event["event"] == "finished").count(), 1);
        assert_eq!(events.last(), Some(&finished));
        assert_eq!(finished["cause"], cause);
        assert_tree_gone(&finished["tree"]);
        finished
    }
}

/// Reads a stream to its end.
#[track_caller]
pub fn read_all(mut stream: impl Read + Send + 'static) -> Vec<u8> {
    within("the end of a stream", move || {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).expect("bytes");
        bytes
    })
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Asserts the exit code, and returns the one line that is on stderr.
#[track_caller]
pub fn complaint(output: &Output, code: i32) -> String {
    let stderr = text(&output.stderr);
    assert_eq!(output.status.code(), Some(code), "{stderr}");
    assert!(stderr.starts_with("orphanless: ") && stderr.ends_with('\n'), "{stderr:?}");
    assert_eq!(stderr.lines().count(), 1, "{stderr}");
    stderr
}
