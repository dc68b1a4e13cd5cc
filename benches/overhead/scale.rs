//! Large trees, and many runs at once.

use std::io;
use std::process::Stdio;

use orphanless::{Child, Error, Registry, Report, Verdict};

use crate::contender::Field;
use crate::figure::{Figure, in_turns, race};
use crate::life::run_true;
use crate::procs::{self, Running, millis, timed};

const SIZES: [usize; 4] = [10, 100, 1000, 5000];
const RUNS: usize = 1000;

pub fn trees(field: &Field) -> io::Result<Vec<Figure>> {
    // Ten branches in sessions of their own, so that no one signal to a group can do the work.
    const BRANCH: &str =
        "i=1; while [ $i -lt $0 ]; do sleep 600 & i=$((i+1)); done; echo; exec sleep 600";
    const TRUNK: &str = "{ for i in 0 1 2 3 4 5 6 7 8 9; do setsid sh -c \"$0\" $1 & done; } | head -n 10 >/dev/null; echo up; exec sleep 600";
    let stop = |size: usize, how: fn(&mut Child) -> Result<Report, Error>| {
        let mut command = orphanless::Command::new("sh");
        command
            .args(["-c", TRUNK, BRANCH, &(size / 10).to_string()])
            .supervisor(&field.binary)
            .state_dir(field.path("state"));
        let mut child = command.ready_line("up").stdout(orphanless::Stdio::null()).spawn()?;
        child.wait_ready()?;
        std::thread::sleep(std::time::Duration::from_millis(50));
        match timed(|| Ok(how(&mut child)?))? {
            (time, report) if report.tree == Some(Verdict::Exited) => Ok(time.as_secs_f64() * 1e3),
            (_, report) => Err(io::Error::other(format!("the tree is not gone: {report:?}"))),
        }
    };
    let figure = |name, how| {
        let samples = |size| {
            let rounds = if size > 1000 { 1 } else { 3 };
            (0..rounds).map(|_| stop(size, how)).collect::<io::Result<Vec<f64>>>()
        };
        let rows = SIZES.iter().map(|&size| Ok((format!("{size} processes"), samples(size)?)));
        Ok::<_, io::Error>(Figure::new(name, "ms", rows.collect::<io::Result<Vec<_>>>()?))
    };
    Ok(vec![
        figure("from the SIGKILL rung to the verdict", Child::kill)?,
        figure("from the SIGTERM rung to the verdict", Child::terminate)?,
    ])
}

pub fn many_runs(field: &Field) -> io::Result<Vec<Figure>> {
    let [none, crowded] = [("no other run", "empty"), ("1,000 live runs", "crowded")]
        .map(|(name, folder)| field.orphanless("").with_state(name, field.path(folder)));
    let registry = Registry::at(field.path("crowded"));
    let (starting, runs) = timed(|| {
        let runs = (0..RUNS)
            .map(|_| crowded.command(&["sleep", "600"]).spawn().map(Running))
            .collect::<io::Result<Vec<_>>>()?;
        procs::until("every record", || registry.sweep().is_ok_and(|swept| swept.kept == RUNS))
            .map(|()| runs)
    })?;
    let subcommand = |name: &&str| {
        let mut command =
            crowded.run(&[field.binary.as_os_str(), name.as_ref(), "--json".as_ref()]);
        let (time, output) = timed(|| command.stdout(Stdio::piped()).output())?;
        let answer: serde_json::Value = serde_json::from_slice(&output.stdout)?;
        match answer.as_array().map_or(answer["kept"] == RUNS, |rows| rows.len() == RUNS) {
            true => Ok(time.as_secs_f64() * 1e3),
            false => Err(io::Error::other(format!("`{name}` has not seen every run"))),
        }
    };
    let names = ["list", "sweep"];
    let subcommands = Figure::new(
        "with 1,000 live runs",
        "ms",
        names.iter().zip(in_turns(7, &names, subcommand)?),
    );
    let start = race(
        "start to exit of /bin/true, by what is in its registry",
        "ms",
        201,
        &[none, crowded],
        run_true,
    )?;
    let pids: Vec<u32> = runs.iter().flat_map(|running| running.wrapper("sleep")).collect();
    let memory = Figure::of(
        "private memory of 1,000 runs' guards and supervisors",
        "MiB",
        [("together", procs::private_memory(&pids) / 1024.0)],
    );
    let stopping = millis(|| {
        for running in &runs {
            nix::sys::signal::kill(
                nix::unistd::Pid::from_raw(running.0.id() as i32),
                nix::sys::signal::SIGTERM,
            )?;
        }
        runs.into_iter().try_for_each(|mut running| running.0.wait().map(drop))
    })?;
    let rows =
        [("starting them all", starting.as_secs_f64() * 1e3), ("stopping them all", stopping)];
    Ok(vec![Figure::of("1,000 runs at once", "ms", rows), memory, subcommands, start])
}
