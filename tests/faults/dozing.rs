//! A dozing run whose calls fail: its server is listed, dozes, is woken by a call, and is closed.

use std::io::{BufRead, BufReader, Write};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::injector::{Injector, Log, Rule};
use crate::scenario::read_all;
use crate::support::Scene;
use crate::trial::{Promise, Trial};

#[derive(Clone, Copy, Debug)]
pub struct Dozing;

impl Trial for Dozing {
    const SPAWNS_A_GUARD: bool = true;

    fn run(self, rule: Rule, reap_timeout: &str, promise: Promise) -> Log {
        let scene = Scene::new();
        // A daemon that has been missed holds the server's output, so the proxy has to be stopped.
        let grace = if promise.leaves_nothing() { "100s" } else { "1s" };
        let options = format!(
            "--lifetime session --doze 1ms --stdin-grace {grace} --linger 0 --term-grace 30ms \
             --reap-timeout {reap_timeout}"
        );
        let server = scene.standin("daemon { note:SIGTERM up hang } up mcp");
        let command = scene.command(&scene.supervised(&options, &server));
        let (mut guard, injector) = Injector::start(command, rule, false);
        let (mut input, output) = (guard.stdin.take().unwrap(), guard.stdout.take().unwrap());
        let stderr = read_all(guard.stderr.take().unwrap());
        let answers = Arc::new(Mutex::new(Vec::<Value>::new()));
        let heard = Arc::clone(&answers);
        let reader = std::thread::spawn(move || {
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                heard.lock().unwrap().push(serde_json::from_str(&line).unwrap_or_default());
            }
        });

        // A client is never left waiting: it gets its answer, or sees the end of the stream.
        let mut ask = |id: Option<u64>, method: &str| {
            let mut message = json!({"jsonrpc": "2.0", "method": method});
            id.inspect(|id| message["id"] = json!(id));
            let _it_may_have_ended = input.write_all(format!("{message}\n").as_bytes());
            let answer =
                || answers.lock().unwrap().iter().find(|it| it["id"] == json!(id)).cloned();
            injector.await_while_it_works(|| {
                id.is_none() || answer().is_some() || reader.is_finished()
            });
            answer().unwrap_or_default()
        };
        ask(Some(1), "initialize");
        ask(None, "notifications/initialized");
        ask(Some(2), "tools/list");
        // A proxy that cannot see whether its server has a listener must keep it awake.
        let may_stay_awake = || promise != Promise::Unharmed && !injector.log().failed.is_empty();
        let has_dozed = || scene.all("root", "up").first().is_some_and(|root| !root.is_alive());
        injector.await_while_it_works(|| has_dozed() || may_stay_awake() || reader.is_finished());
        let answer = ask(Some(3), "tools/call");
        drop(input);
        injector.await_while_it_works(|| !guard.process().is_alive());
        injector.await_while_it_works(|| !injector.log().has_a_supervisor());

        let (log, left) = (injector.log().clone(), scene.running());
        let (calls, starts) =
            (scene.all("root", "tools/call").len(), scene.all("root", "up").len());
        drop(scene);
        let stderr = String::from_utf8_lossy(&stderr.join().unwrap()).into_owned();
        assert!(!stderr.contains("panicked"), "a panic: {stderr}");
        assert!(left.is_empty() || !promise.leaves_nothing(), "{left:?} are left: {stderr}");
        assert!(calls <= 1, "the call was made twice");
        if promise == Promise::Unharmed {
            let seen = (&answer["result"]["calls"], starts >= 2, log.guard_exit_code);
            assert_eq!(seen, (&json!(1), true, Some(0)), "{answer} {stderr}");
        }
        log
    }
}
