//! The processes of the live proof. This executable plays them all, so that the proof needs no
//! other program: `orphanless doctor --play PART [ARG]...`.
//!
//! ```text
//! doctor ── owner ── guard ── supervisor ── provider ── (launcher, which exits) ── helper
//! ```
//!
//! All share the doctor's two pipes. They say `PART PID` on one, and exit at the end of the other:
//! so none outlives the doctor, even where the proof fails.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::windows::process::CommandExt;
use std::process::{self, Command};

use orphanless::OwnerWatch;
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, DETACHED_PROCESS};

const PLAY: [&str; 2] = ["doctor", "--play"];

/// Those that say their pid, from the top down.
pub const ANNOUNCED: [&str; 5] = ["owner", "guard", "supervisor", "provider", "helper"];

/// The command that starts them all, with these options for `run`.
pub fn owner(options: &[String]) -> io::Result<Command> {
    let mut owner = playing("owner")?;
    owner.args(options).arg("--").arg(std::env::current_exe()?).args(PLAY).arg("provider");
    Ok(owner)
}

/// Plays the part that the command line names, if it names one.
pub fn play_part(words: &[OsString]) -> Option<io::Result<()>> {
    let [_, subcommand, option, part, args @ ..] = words else { return None };
    Some(match part.to_str()? {
        _ if [subcommand, option] != PLAY => return None,
        "owner" => own(args),
        "provider" => provide(),
        "launcher" => launch(),
        "helper" => announce("helper", process::id()).and_then(|()| await_dismissal()),
        _ => return None,
    })
}

fn own(run: &[OsString]) -> io::Result<()> {
    let mut guard = Command::new(std::env::current_exe()?).args(run).spawn()?;
    announce("owner", process::id())?;
    announce("guard", guard.id())?;
    Err(io::Error::other(format!("the run ended before its owner, with {}", guard.wait()?)))
}

fn provide() -> io::Result<()> {
    // Once it has exited, the helper is an orphan.
    if !playing("launcher")?.env_remove("ORPHANLESS_ID").status()?.success() {
        return Err(io::Error::other("the helper could not be started"));
    }
    announce("supervisor", OwnerWatch::parent()?.owner_pid().unwrap_or(0))?;
    announce("provider", process::id())?;
    await_dismissal()
}

/// With no console and no window, the helper cannot be asked to stop.
fn launch() -> io::Result<()> {
    playing("helper")?.creation_flags(DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP).spawn().map(drop)
}

fn playing(part: &str) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(PLAY).arg(part);
    Ok(command)
}

/// In one write, since the others write to the same pipe.
fn announce(part: &str, pid: u32) -> io::Result<()> {
    io::stdout().write_all(format!("{part} {pid}\n").as_bytes())
}

fn await_dismissal() -> io::Result<()> {
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}
