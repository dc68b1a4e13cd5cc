//! A program that is built on either version of the library. It does what its arguments say, step by
//! step, and prints what it learns.
//!
//! `host SUPERVISOR STEP... -- PROGRAM ARG...`; an error is printed with its kind, and is the end.

use std::io::{self, Write};
use std::time::Duration;

use orphanless::{Child, Command, Error, Lifetime, Registry, Report, Stdio};

const BRIEF: Duration = Duration::from_millis(200);
/// Nothing that a broken test leaves behind lasts longer.
const LIFE: Duration = Duration::from_secs(120);

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (steps, program) = args.split_at(args.iter().position(|arg| arg == "--").expect("`--`"));
    let mut command = Command::new(&program[1]);
    command.args(&program[2..]).supervisor(&steps[0]).report("report");
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut host = Host { command, child: None };
    if let Err(error) = steps[1..].iter().try_for_each(|step| host.step(step)) {
        println!("error {:?}", error.kind());
        eprintln!("{error}");
    }
}

struct Host {
    command: Command,
    child: Option<Child>,
}

impl Host {
    fn step(&mut self, step: &str) -> Result<(), Error> {
        let (verb, value) = step.split_once(':').unwrap_or((step, ""));
        let command = &mut self.command;
        match verb {
            "session" => _ = command.lifetime(Lifetime::Session).stdin_grace(LIFE),
            "brief" => _ = command.term_grace(BRIEF),
            "timeout" => _ = command.timeout(BRIEF),
            "max-output" => _ = command.max_output(value.parse().expect("a number")),
            "cwd" => _ = command.current_dir(value),
            "env" => _ = command.env_clear().env("ONLY", value),
            "label" => _ = command.label(value),
            "key" => _ = command.key(value),
            "ready-line" => _ = command.ready_line(value),
            "spare" => _ = command.spare(value),
            "on-stop" => _ = command.on_stop(value),
            "spawn" => self.child = Some(command.spawn()?),
            "output" => {
                let output = command.stdout(Stdio::piped()).output()?;
                println!("{}", String::from_utf8_lossy(&output.stdout).trim_end());
                print(&output.report);
            }
            "publish" => {
                std::mem::forget(Registry::new().publish(value, 4096)?);
                std::thread::sleep(LIFE);
            }
            "pause" => _ = io::stdin().read_line(&mut String::new()),
            "ready" => println!("port {:?}", self.child().wait_ready()?.port),
            "write" => {
                write!(self.child().stdin.as_ref().expect("a pipe"), "{value}").expect("a reader")
            }
            "signal" => self.child().signal(value.parse::<i32>().expect("a number"))?,
            "wait" => print(&self.child().wait()?),
            "close" => print(&self.child().close()?),
            "terminate" => print(&self.child().terminate()?),
            "kill" => print(&self.child().kill()?),
            "tail" => println!("{}", String::from_utf8_lossy(&self.child().stderr_tail())),
            _ => panic!("no such step: {step}"),
        }
        Ok(())
    }

    fn child(&mut self) -> &mut Child {
        self.child.as_mut().expect("a `spawn` first")
    }
}

fn print(report: &Report) {
    let Report { cause, root, forced, leftovers, spared, .. } = report;
    let status = report.status.map(|status| status.to_string()).unwrap_or_default();
    let (leftovers, spared) = (leftovers.count, spared.len());
    println!("{cause}, root {root}, {status}, forced {forced}, {leftovers} left, {spared} spared");
    assert!(report.tree.is_some() && report.survivors.is_empty(), "{report:?}");
}
