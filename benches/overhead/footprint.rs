//! Memory, wake-ups and pipe pages.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use crate::contender::{Contender, Field, NODE};
use crate::figure::{Figure, in_turns};
use crate::procs::{self, Running, await_word};
use crate::roles::{self, PIECE, receive};

pub const MEMORY: &str = "private memory of the wrapper";
pub const WAKE_UPS: &str = "wake-ups while idle";
pub const BEFORE_BURST: &str = "private memory before any output";
pub const AFTER_GIB: &str = "private memory after 1 GiB";
const STALLED: &str = "private memory behind a stalled reader";
pub const AFTER_TEN_GIB: &str = "private memory after 10 GiB";
pub const AFTER_BURST: &str = "private memory once the output has ceased";

/// Long enough for a wrapper to have done all that follows a start or a burst.
const SETTLE: Duration = Duration::from_millis(700);
const NOBODY: u32 = 65534;
const BURSTING: usize = 200;

pub fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let ends = nix::unistd::pipe()?;
    [&ends.0, &ends.1]
        .iter()
        .try_for_each(|end| fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).map(drop))?;
    Ok(ends)
}

pub fn while_idle(field: &Field) -> io::Result<Vec<Figure>> {
    let lineup =
        field.lineup(&["tini", "dumb-init", "bubblewrap", NODE], &["", crate::relay::SESSION]);
    let (mut memory, mut wake_ups) =
        (vec![Vec::new(); lineup.len()], vec![Vec::new(); lineup.len()]);
    let provider = roles::words("flood", &[0, 1])?;
    let mut all = in_turns(5, &lineup, |contender| {
        let mut command = contender.command(&provider);
        command.stderr(Stdio::piped());
        let mut running = Running::piped(command)?;
        running.0.stdout.iter_mut().try_for_each(await_word).map(|()| running)
    })?;
    sleep(SETTLE);
    let look = |measure: fn(&[u32]) -> f64, into: &mut [Vec<f64>]| {
        for (runs, into) in all.iter().zip(into) {
            *into = runs.iter().map(|running| measure(&running.wrapper(&provider[0]))).collect();
        }
    };
    look(procs::private_memory, &mut memory);
    look(procs::wake_ups, &mut wake_ups);
    let before = wake_ups.clone();
    sleep(Duration::from_secs(3));
    look(procs::wake_ups, &mut wake_ups);
    wake_ups
        .iter_mut()
        .flatten()
        .zip(before.iter().flatten())
        .for_each(|(after, before)| *after -= before);
    all.iter_mut().flatten().for_each(|running| running.0.stdin = None);
    Ok(vec![
        Figure::new(MEMORY, "KiB", lineup.iter().zip(memory)).against_first(),
        Figure::new(WAKE_UPS, "in 3 s", lineup.iter().zip(wake_ups)),
    ])
}

pub fn under_load(field: &Field) -> io::Result<Vec<Figure>> {
    const MOMENTS: [&str; 5] = [BEFORE_BURST, AFTER_GIB, STALLED, AFTER_TEN_GIB, AFTER_BURST];
    let lineup = field.lineup(&[NODE], &["", crate::relay::SPLICE]);
    let samples = lineup.iter().map(memory_through_a_burst).collect::<io::Result<Vec<_>>>()?;
    let figure = |(moment, name): (usize, &str)| {
        Figure::new(name, "KiB", lineup.iter().zip(samples.iter().map(|all| vec![all[moment]])))
    };
    Ok(MOMENTS.into_iter().enumerate().map(figure).collect())
}

fn memory_through_a_burst(contender: &Contender) -> io::Result<[f64; 5]> {
    /// Whole periods of the pattern and whole reads, so that the stream can be taken in parts.
    const PART: usize = 251 * PIECE;
    const GIB: usize = 66 * PART;
    let provider = roles::words("flood", &[10 * GIB + PART, PIECE])?;
    let mut running = Running::piped(contender.command(&provider))?;
    let (mut input, mut output) = running.pipes()?;
    await_word(&mut output)?;
    let wrapper = running.wrapper(&provider[0]);
    let mut memory_after = |bytes: usize, pause: Duration| {
        receive(&mut io::Read::take(&mut output, bytes as u64), bytes, false)?;
        sleep(pause);
        Ok::<_, io::Error>(procs::private_memory(&wrapper))
    };
    // Long enough for the relay to run into the full pipe, and too short for it to give anything back.
    let moment = Duration::from_millis(20);
    let before = memory_after(0, SETTLE)?;
    input.write_all(b".")?;
    let samples = [
        before,
        memory_after(GIB, moment)?,
        memory_after(0, 2 * SETTLE)?,
        memory_after(9 * GIB, moment)?,
        memory_after(PART, 2 * SETTLE)?,
    ];
    drop(input);
    running.succeed().map(|()| samples)
}

/// In another process, since root has no budget.
pub fn pipe_budget(field: &Field) -> io::Result<Vec<Figure>> {
    let (copy, state) = (field.path("benchmark"), field.path("unprivileged"));
    fs::copy(std::env::current_exe()?, &copy)?;
    fs::create_dir(&state)?;
    let mut command = Command::new(copy);
    command
        .args([roles::FLAG, "budget"])
        .arg(&field.binary)
        .env("ORPHANLESS_STATE_DIR", &state)
        .current_dir(&state);
    if nix::unistd::geteuid().is_root() {
        std::os::unix::fs::chown(&state, Some(NOBODY), Some(NOBODY))?;
        command.uid(NOBODY).gid(NOBODY);
    }
    Ok(serde_json::from_slice(&command.stderr(Stdio::inherit()).output()?.stdout)?)
}

pub fn spend_pipe_budget(binary: &[String]) -> io::Result<()> {
    const BURST: usize = 4 << 20;
    let provider = roles::words("flood", &[BURST, PIECE])?;
    let burst = |_| {
        let mut command = Command::new(&binary[0]);
        command.arg("--").args(&provider).stderr(Stdio::null());
        let mut running = Running::piped(command)?;
        running.0.stdin.iter_mut().try_for_each(|input| input.write_all(b"."))?;
        running.0.stdout.iter_mut().try_for_each(|output| {
            await_word(output).and_then(|()| receive(output, BURST, false))
        })?;
        Ok(running)
    };
    let runs = (0..BURSTING).map(burst).collect::<io::Result<Vec<Running>>>()?;
    let pids: Vec<u32> = runs
        .iter()
        .flat_map(|running| running.wrapper(&provider[0]))
        .chain([std::process::id()])
        .collect();
    let (at_once, new_pipe) = (pipe_pages(&pids), size_of_pipe(&pipe()?.0));
    sleep(SETTLE);
    let budget = fs::read_to_string("/proc/sys/fs/pipe-user-pages-soft")?
        .trim()
        .parse()
        .map_err(io::Error::other)?;
    let rows = [
        ("the user's budget", budget),
        ("in use right after the bursts", at_once),
        ("in use a moment later", pipe_pages(&pids)),
        ("the size of a new pipe; 16 is whole", new_pipe),
    ];
    let figure = Figure::of(
        "an unprivileged user's pipes, after a burst through each of 200 runs",
        "pages",
        rows,
    );
    Ok(serde_json::to_writer(io::stdout(), &[figure])?)
}

#[cfg(target_os = "linux")]
fn size_of_pipe(pipe: &impl AsFd) -> f64 {
    f64::from(fcntl(pipe, FcntlArg::F_GETPIPE_SZ).unwrap_or(0) / 4096)
}

#[cfg(not(target_os = "linux"))]
fn size_of_pipe(_: &impl AsFd) -> f64 {
    0.0
}

/// Of every pipe that these processes hold, the owner's own included.
fn pipe_pages(pids: &[u32]) -> f64 {
    let descriptors =
        pids.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd"))).flatten().flatten();
    let pipe = |entry: fs::DirEntry| {
        let found = fs::metadata(entry.path()).ok().filter(|found| found.file_type().is_fifo())?;
        let opened =
            File::options().read(true).custom_flags(libc::O_NONBLOCK).open(entry.path()).ok()?;
        Some((found.ino(), size_of_pipe(&opened)))
    };
    descriptors.filter_map(pipe).collect::<HashMap<_, _>>().values().sum()
}
