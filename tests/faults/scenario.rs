//! The runs whose calls are made to fail.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::thread::{self, JoinHandle};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::injector::{Injector, Log, Rule};
use crate::outcome::Outcome;
use crate::support::{Process, Scene, pattern};
use crate::trial::{Promise, Trial};

/// Enough for a relay to change to its way for bulk data.
const BULK: usize = 400_000;
/// A helper in a session of its own with a child, and a daemon. Each outlasts SIGTERM.
pub const ESCAPEES: &str =
    "note:SIGTERM fork { setsid fork { up hang } up hang } daemon { note:SIGTERM up hang }";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scenario {
    /// A session copies its input to its output through pipes, and exits.
    Pipes,
    Sockets,
    /// As `Pipes`, with `--stdio splice`.
    Spliced,
    /// As `Pipes`, with a log, and with more than half of what `--trim-output` lets pass.
    Logged,
    /// A command whose output is captured returns, and the helpers that it has left are stopped.
    Background,
    /// A run with a key, a temporary folder and a hook, whose root exits and leaves helpers.
    Keyed,
    OwnerKilled,
    SupervisorKilled,
    GuardKilled,
    Terminated,
    /// A daemon that is probed for its port, and then stopped by a signal of the user's choice.
    Daemon,
    /// As `Terminated`, with the helpers inside an inner run.
    Nested,
}

use Scenario::*;

impl Trial for Scenario {
    fn run(self, rule: Rule, reap_timeout: &str, promise: Promise) -> Log {
        let outcome = self.play(rule, false, reap_timeout);
        match promise {
            Promise::Unharmed => outcome.assert_unharmed(),
            Promise::Stopped => outcome.assert_stopped(),
            Promise::Honest => outcome.assert_honest(),
            Promise::TrueVerdict => outcome.assert_true_verdict(),
        }
        outcome.log
    }
}

impl Scenario {
    /// The guard's exit code where nothing fails, if it exits.
    pub fn exit_code(self) -> Option<i32> {
        match self {
            Pipes | Sockets | Spliced | Logged | Keyed | Background => Some(0),
            SupervisorKilled => Some(125),
            OwnerKilled | GuardKilled | Terminated | Daemon | Nested => None,
        }
    }

    pub fn cause(self) -> &'static str {
        match self {
            Pipes | Sockets | Spliced | Logged => "stdin-end",
            Keyed => "provider-exited",
            OwnerKilled => "owner-gone",
            SupervisorKilled | GuardKilled => "supervisor-lost",
            Terminated | Daemon | Nested | Background => "signal",
        }
    }

    pub fn output(self) -> Vec<u8> {
        pattern(match self {
            Pipes | Sockets | Spliced | Logged => BULK,
            Background => 1000,
            _ => 0,
        })
    }

    fn command(self, scene: &Scene, reap_timeout: &str) -> Command {
        let (options, steps) = match self {
            Spliced => ("--lifetime session --stdin-grace 100s --stdio splice", "up cat".into()),
            Pipes | Sockets => ("--lifetime session --stdin-grace 100s", "up cat".into()),
            Logged => {
                ("--lifetime session --stdin-grace 100s --log --trim-output 500KB", "up cat".into())
            }
            Background => ("--background --lifetime tree", format!("{ESCAPEES} out-bytes:1000 up")),
            Keyed => ("--key k --temp-dir --on-stop echo>>hooked", format!("{ESCAPEES} up")),
            OwnerKilled => ("--lifetime session --stdin-grace 10ms", format!("{ESCAPEES} up hang")),
            Daemon => (
                "--lifetime tree --ready-port any --idle-timeout 100s --stop-signal USR1 --stop-order all",
                format!("listen:127.0.0.1:0 {ESCAPEES} daemon {{ note:SIGUSR1 up hang }} up hang"),
            ),
            _ => ("", format!("{ESCAPEES} up hang")),
        };
        let options = format!("{options} --term-grace 30ms --reap-timeout {reap_timeout}");
        let mut provider = scene.standin(&steps);
        if self == Nested {
            provider =
                scene.supervised("--report inner --no-register --term-grace 30ms", &provider);
        }
        let run = scene.supervised(&options, &provider);
        if self != OwnerKilled {
            return scene.command(&run);
        }
        let owner = scene.standin("name:owner setsid own:pipe {");
        scene.command(&[owner, run, vec!["}".into(), "hang".into()]].concat())
    }

    /// Plays it to the end of guard and supervisor. Where its start is like that of another
    /// scenario, `rule` holds from the start only if `from_the_start` says so.
    pub fn play(self, rule: Rule, from_the_start: bool, reap_timeout: &str) -> Outcome {
        let scene = Scene::new();
        let mut command = self.command(&scene, reap_timeout);
        command.env("TMPDIR", scene.folder());
        let sockets = (self == Sockets).then(|| {
            let [(input, stdin), (output, stdout)] = [(); 2].map(|()| UnixStream::pair().unwrap());
            command.stdin(OwnedFd::from(stdin)).stdout(OwnedFd::from(stdout));
            (input, output)
        });
        let starts_alike = matches!(self, SupervisorKilled | GuardKilled | Terminated | Nested);
        let (mut first, injector) = Injector::start(command, rule, starts_alike && !from_the_start);
        let stderr = read_all(first.stderr.take().unwrap());
        let stdout = match sockets {
            Some((input, output)) => self.converse(input, output),
            None => self.converse(first.stdin.take().unwrap(), first.stdout.take().unwrap()),
        };

        let has_ended = || {
            let Log { processes, front, .. } = injector.log().clone();
            // A supervisor that has made no call yet has a guard that waits for it.
            let mut all = processes.iter().take(2).chain(&front).peekable();
            all.peek().is_some() && !all.any(|process| process.is_alive())
        };
        if self == Background {
            let is_reaped = || scene.all("root", "up").first().is_some_and(|root| !root.exists());
            injector.await_while_it_works(|| is_reaped() || has_ended());
            let guard = injector.log().processes.first().copied().filter(|it| it.is_alive());
            let _may_have_ended = guard.map(|it| kill(Pid::from_raw(it.0), Signal::SIGTERM));
        } else if self.exit_code() != Some(0) {
            let is_up = || !scene.all("root", "up").is_empty();
            injector.await_while_it_works(|| is_up() || has_ended());
            injector.log().is_paused = false;
            let (victim, signal) = match (self, &injector.log().processes[..]) {
                (SupervisorKilled, &[_, supervisor, ..]) => (supervisor, Signal::SIGKILL),
                (Terminated | Daemon | Nested, _) => (first.process(), Signal::SIGTERM),
                _ => (first.process(), Signal::SIGKILL),
            };
            let _may_have_ended = kill(Pid::from_raw(victim.0), signal);
        }
        injector.await_while_it_works(has_ended);

        let mut tree: Vec<Process> = ["root", "helper"].map(|who| scene.all(who, "up")).concat();
        tree.retain(|process| process.is_alive());
        let (log, report) = (injector.log().clone(), scene.lines("report"));
        let hook_runs = scene.lines("hooked").len();
        let has_started = scene.journal().iter().any(|entry| entry.who != "owner");
        let logs = std::fs::read_dir(scene.path("state/orphanless-logs")).into_iter().flatten();
        let logged = logs.flatten().find_map(|log| std::fs::read(log.path().join("0.log")).ok());
        // Survivors may hold the streams.
        drop(scene);
        let (stdout, stderr) = (stdout.join().unwrap(), stderr.join().unwrap());
        let stderr = String::from_utf8_lossy(&stderr).into_owned();
        Outcome {
            scenario: self,
            log,
            has_started,
            survivors: tree,
            report,
            logged: logged.unwrap_or_default(),
            hook_runs,
            stdout,
            stderr,
        }
    }

    fn converse(
        self,
        mut input: impl Write + Send + 'static,
        output: impl Read + Send + 'static,
    ) -> JoinHandle<Vec<u8>> {
        thread::spawn(move || input.write_all(&self.output()));
        read_all(output)
    }
}

pub fn read_all(mut stream: impl Read + Send + 'static) -> JoinHandle<Vec<u8>> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        let _a_reset_is_an_end_too = stream.read_to_end(&mut bytes);
        bytes
    })
}
