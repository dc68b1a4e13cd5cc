//! What a start and a stop take.

use std::hint::black_box;
use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use orphanless::OwnerWatch;

use crate::contender::{BARE, Contender, Field};
use crate::figure::{Figure, race};
use crate::procs::{self, Running, millis};
use crate::roles;

pub const START: &str = "start to exit of /bin/true";
pub const LIBRARY: &str = "`output` of /bin/true from a small host";
pub const STD: &str = "std::process::Command";
pub const OWN_SUPERVISOR: &str = "orphanless::Command";
const NAMED_SUPERVISOR: &str = "the same, with the binary as its `supervisor`";
/// What it costs to start the host again, before anything is supervised.
const HOST_AGAIN: &str = "std, through a copy of the host";
const WAYS: [&str; 4] = [STD, OWN_SUPERVISOR, NAMED_SUPERVISOR, HOST_AGAIN];
pub const DEATH: &str = "owner's SIGKILL to the provider's end";

/// With both outputs piped, as an owner that wants them has it.
pub fn run_true(contender: &Contender) -> io::Result<f64> {
    let mut command = contender.command(&["/bin/true"]);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    millis(|| Running(command.spawn()?).succeed())
}

pub fn start_to_exit(field: &Field) -> io::Result<Vec<Figure>> {
    let options = ["", crate::relay::SESSION, "--term-grace 5s --label benchmark"];
    let lineup = field.lineup(&["tini", BARE, "dumb-init", "bubblewrap"], &options);
    Ok(vec![race(START, "ms", 301, &lineup, run_true)?])
}

pub fn owners_death(field: &Field) -> io::Result<Vec<Figure>> {
    /// What is reported of a wrapper that lets its provider live.
    const NEVER: Duration = Duration::from_millis(100);
    // The first field of `stat` is the pid that we see, even from inside a pid namespace.
    let provider = ["sh", "-c", "read pid rest </proc/self/stat; echo $pid; exec sleep 60"];
    let kill = |contender: &Contender| {
        let owner = ["sh", "-c", "\"$@\"; :", "sh"].map(String::from);
        let mut owner =
            Running::piped(contender.run(&[&owner, &contender.words(&provider)[..]].concat()))?;
        let (_input, output) = owner.pipes()?;
        let (mut output, mut line) = (BufReader::new(output), String::new());
        output.read_line(&mut line)?;
        let pid: u32 = line.trim().parse().map_err(io::Error::other)?;
        let watch = OwnerWatch::pid(pid)?;
        // Until everything is asleep, as it is when an owner dies in the middle of a day.
        std::thread::sleep(Duration::from_millis(15));
        let time =
            millis(|| owner.0.kill().and_then(|()| Ok(watch.wait_timeout(NEVER).map(drop)?)))?;
        if !watch.is_gone() {
            nix::sys::signal::kill(
                nix::unistd::Pid::from_raw(pid as i32),
                nix::sys::signal::SIGKILL,
            )?;
        }
        io::copy(&mut output, &mut io::sink()).map(|_| time)
    };
    Ok(vec![race(DEATH, "ms", 81, &field.lineup(&["bubblewrap"], &[""]), kill)?])
}

pub fn library_spawn(field: &Field) -> io::Result<Vec<Figure>> {
    let command = |program: &str| {
        let mut command = orphanless::Command::new(program);
        command.state_dir(field.path("state")).stdin(orphanless::Stdio::null());
        command
    };
    let starter = roles::words("starter", &[])?;
    let run = |way: &&str| {
        millis(|| {
            let success = match *way {
                STD => Command::new("/bin/true").output()?.status.success(),
                HOST_AGAIN => {
                    Command::new(&starter[0]).args(&starter[1..]).output()?.status.success()
                }
                OWN_SUPERVISOR => command("/bin/true").output()?.report.success(),
                _ => command("/bin/true").supervisor(&field.binary).output()?.report.success(),
            };
            if success { Ok(()) } else { Err(io::Error::other("/bin/true has failed")) }
        })
    };
    let supervisors_memory = || {
        let child = command("sleep").arg("60").spawn()?;
        let runs = orphanless::Registry::at(field.path("state")).list()?;
        let guard = runs
            .iter()
            .find(|run| run.id == child.run_id())
            .ok_or(io::ErrorKind::NotFound)?
            .supervisor_pid;
        Ok::<_, io::Error>(procs::private_memory(&procs::wrapper_from(guard, "sleep")))
    };
    let small = (race(LIBRARY, "ms", 201, &WAYS, run)?, supervisors_memory()?);
    let ballast = black_box(vec![1u8; 1 << 30]);
    let large = (
        race("`output` of /bin/true from a 1 GiB host", "ms", 201, &WAYS, run)?,
        supervisors_memory()?,
    );
    drop(ballast);
    let memory = Figure::of(
        "private memory of a host's guard and supervisor",
        "KiB",
        [("small host", small.1), ("1 GiB host", large.1)],
    );
    Ok(vec![small.0, large.0, memory.against_first()])
}
