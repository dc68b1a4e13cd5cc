//! A program that embeds the library, and does what its arguments say, step by step. It writes
//! to the journal in its working folder as `host`.
//!
//! `standin_host STEP... [-- PROGRAM ARG...]`; a step that fails is journalled as `failed`, with
//! its message on stderr, and the exit status is 2.
//!
//! | step | what it does |
//! |---|---|
//! | `init`, `init-on-thread` | calls `init` |
//! | `thread` | starts a thread that sleeps; with `THREAD_FIRST` set, one is started before `init` too |
//! | `exec` | becomes the program's supervisor |
//! | `say:WHAT` | journals WHAT |
//! | `line` | reads a line of stdin, or its end |
//! | `echo` | reads a line of stdin, and journals it |
//! | `hang` | waits, for two minutes at most |
//! | `exit`, `panic` | ends like that |
//! | `become:UID` | becomes that user |
//! | `join-parents-group` | moves to its parent's process group |
//! | `supervisor:PATH` | names the supervisor |
//! | `spawn` | starts the program as a session on pipes, with short graces and a report |
//! | `close` | closes it, and journals the root's verdict |
//! | `detach` | gives it up |
//! | `into-std` | starts the program through the standard library instead |
//! | `await-adoption` | journals `up`, and waits until it has another parent |
//! | `watch`, `watch:PID`, `with-stdin` | makes an `OwnerWatch` |
//! | `ask`, `wait` | journals `owner-lives` or `owner-gone`, at once or once it is gone |
//! | `exit-when-gone:HOW` | prepares the exit, with a clean-up that `returns`, `hangs` or `panics` |
//! | `arm` | arms that exit |

#[path = "../../support/standin/journal.rs"]
mod journal;
#[allow(dead_code)]
#[path = "../../support/harness/wait.rs"]
mod wait;

use std::io;
use std::os::unix::process::parent_id;
use std::process::exit;
use std::time::Duration;

use nix::unistd::{Pid, getpgid, setpgid, setuid};
use orphanless::{BoundedExit, Child, Command, Lifetime, OwnerWatch, Stdio};

/// Nothing that a broken test leaves behind lasts longer.
const LIFE: Duration = Duration::from_secs(120);
const BRIEF: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Host {
    command: Option<Command>,
    child: Option<Child>,
    watch: Option<OwnerWatch>,
    exit: Option<BoundedExit>,
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    if std::env::var_os("THREAD_FIRST").is_some() {
        start_thread();
    }
    // As a supervisor it gets none of the steps, only an option.
    if args[0] == "init" || args[0].starts_with("--") {
        orphanless::init();
    }
    journal::open("journal");
    journal::set_name("host");
    let mut parts = args.splitn(2, |arg| arg == "--");
    let steps = parts.next().expect("steps");
    let mut host = Host { command: parts.next().map(session), ..Host::default() };
    for step in steps {
        let (verb, value) = step.split_once(':').unwrap_or((step, ""));
        if let Err(error) = host.step(verb, value) {
            journal::write("failed");
            eprintln!("{error}\n{error:?}");
            exit(2);
        }
    }
}

fn start_thread() {
    std::thread::spawn(|| std::thread::sleep(LIFE));
}

fn session(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).lifetime(Lifetime::Session).stdin_grace(BRIEF).term_grace(BRIEF);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).report("report").state_dir("state");
    command
}

impl Host {
    fn step(&mut self, verb: &str, value: &str) -> io::Result<()> {
        let number = || value.parse::<u32>().expect("a number");
        match verb {
            "init" => {}
            "init-on-thread" => std::thread::spawn(orphanless::init).join().expect("no panic"),
            "thread" => start_thread(),
            "exec" => {
                let command = self.command.as_mut().expect("a program");
                return Err(command.stdin(Stdio::null()).stdout(Stdio::null()).exec().into());
            }
            "say" => journal::write(value),
            "line" => drop(io::stdin().read_line(&mut String::new())?),
            "echo" => journal::write(&io::stdin().lines().next().expect("a line")?),
            "hang" => std::thread::sleep(LIFE),
            "exit" => exit(0),
            "panic" => panic!("as told"),
            "become" => setuid(number().into())?,
            "join-parents-group" => setpgid(Pid::this(), getpgid(Some(Pid::parent()))?)?,
            "supervisor" => drop(self.command.as_mut().expect("a program").supervisor(value)),
            "spawn" => self.child = Some(self.command.as_mut().expect("a program").spawn()?),
            "close" => {
                journal::write(&self.child.as_mut().expect("a child").close()?.root.to_string())
            }
            "detach" => self.child.take().expect("a child").detach(),
            "into-std" => {
                std::mem::forget(self.command.as_ref().expect("a program").into_std()?.spawn()?)
            }
            "await-adoption" => {
                let first = parent_id();
                journal::write("up");
                wait::poll(LIFE, wait::CLOSELY, || (parent_id() != first).then_some(()))
                    .expect("an adoption");
            }
            "watch" if value.is_empty() => self.watch = Some(OwnerWatch::parent()?),
            "watch" => self.watch = Some(OwnerWatch::pid(number())?),
            "with-stdin" => self.watch = Some(self.watch.take().expect("a watch").with_stdin()?),
            "ask" | "wait" => {
                let limit = if verb == "wait" { LIFE } else { Duration::ZERO };
                let is_gone = self.watch.as_ref().expect("a watch").wait_timeout(limit)?;
                journal::write(if is_gone { "owner-gone" } else { "owner-lives" });
            }
            "exit-when-gone" => {
                let (watch, how) = (self.watch.take().expect("a watch"), value.to_owned());
                let limit = if how == "hangs" { BRIEF } else { LIFE };
                self.exit = Some(watch.exit_when_gone(limit, move || clean_up(&how))?);
            }
            "arm" => self.exit.as_ref().expect("an exit").arm(),
            _ => return Err(io::Error::other("no such step")),
        }
        Ok(())
    }
}

fn clean_up(how: &str) {
    journal::write("cleaning");
    assert_ne!(how, "panics");
    if how == "hangs" {
        // With a lock that an orderly exit might wait for.
        let _held = io::stdout().lock();
        std::thread::sleep(LIFE);
    }
}
