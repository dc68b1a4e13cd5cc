//! The processes of the live proof. This executable plays them all, so that the proof needs no
//! other program: `orphanless doctor --play PART [ARG]...`.
//!
//! ```text
//! doctor ── owner ── guard ── supervisor ── provider ── (launcher, which exits) ── helper
//! ```
//!
//! All have one socket to the doctor as their three streams. They say `PART PID` on it, and exit
//! at the end of its input: so none outlives the doctor, even where the proof fails.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::parent_id;
use std::process::{self, Command};

use nix::sys::signal::{SigSet, Signal};

const PLAY: [&str; 2] = ["doctor", "--play"];
/// The argument that has the helper start without `ORPHANLESS_ID`.
const UNMARKED: &str = "unmarked";

/// Those that say their pid, from the top down.
pub const ANNOUNCED: [&str; 5] = ["owner", "guard", "supervisor", "provider", "helper"];

/// The command that starts them all, with these options for `run`.
pub fn owner(options: &[String], drops_mark: bool) -> Command {
    let mut owner = playing("owner");
    owner.args(options).arg("--").args(own_words()).args(PLAY).arg("provider");
    owner.args(drops_mark.then_some(UNMARKED));
    owner
}

/// Plays the part that the command line names, if it names one.
pub fn play_part(words: &[OsString]) -> Option<io::Result<()>> {
    let [_, subcommand, option, part, args @ ..] = words else { return None };
    let part: fn(&[OsString]) -> io::Result<()> = match part.to_str()? {
        _ if [subcommand, option] != PLAY => return None,
        "owner" => own,
        "provider" => provide,
        "launcher" => launch,
        "helper" => escape,
        _ => return None,
    };
    Some(part(args))
}

fn own(run: &[OsString]) -> io::Result<()> {
    let mut guard = own_command().args(run).spawn()?;
    announce("owner", process::id())?;
    announce("guard", guard.id())?;
    Err(io::Error::other(format!("the run ended before its owner, with {}", guard.wait()?)))
}

fn provide(args: &[OsString]) -> io::Result<()> {
    let mut launcher = playing("launcher");
    if args.iter().any(|arg| arg == UNMARKED) {
        launcher.env_remove("ORPHANLESS_ID");
    }
    // Once it has exited, the helper is an orphan.
    if !launcher.status()?.success() {
        return Err(io::Error::other("the helper could not be started"));
    }
    announce("supervisor", parent_id())?;
    announce("provider", process::id())?;
    await_dismissal()
}

fn launch(_: &[OsString]) -> io::Result<()> {
    playing("helper").spawn().map(drop)
}

fn escape(_: &[OsString]) -> io::Result<()> {
    nix::unistd::setsid()?;
    // A signal that stays blocked is as good as ignored, and blocking needs no `unsafe`.
    SigSet::from(Signal::SIGTERM).thread_block()?;
    announce("helper", process::id())?;
    await_dismissal()
}

fn playing(part: &str) -> Command {
    let mut command = own_command();
    command.args(PLAY).arg(part);
    command
}

fn own_command() -> Command {
    let mut words = own_words();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    command
}

/// The words that start this program again. After `ld.so [OPTION]... orphanless` the executable is
/// the loader, and the words that it has taken for itself are only in the kernel's copy.
fn own_words() -> impl Iterator<Item = OsString> {
    // Where there is no /proc, the name that we were started by has to do.
    let executable = std::env::current_exe().map(OsString::from).ok();
    let executable = executable.or_else(|| std::env::args_os().next());
    let all = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let mut all: Vec<OsString> =
        all.split(|&byte| byte == 0).map(|word| OsString::from_vec(word.into())).collect();
    // Ours but the first are at its end, and an empty piece follows the last NUL.
    all.truncate(all.len().saturating_sub(std::env::args_os().len()));
    executable.into_iter().chain(all.into_iter().skip(1))
}

/// In one write, since the others write to the same socket.
fn announce(part: &str, pid: u32) -> io::Result<()> {
    io::stdout().write_all(format!("{part} {pid}\n").as_bytes())
}

fn await_dismissal() -> io::Result<()> {
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}
