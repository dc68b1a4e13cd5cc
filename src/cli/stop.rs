//! `orphanless stop`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use clap::ArgMatches;
use orphanless::{Closer, Registry, Report, Run, Verdict};
use serde::Serialize;

use crate::text::{self, cell};
use crate::{UNFULFILLED, registry};

/// This many runs are closed side by side. Each takes a descriptor, of which there may be 256.
const AT_ONCE: usize = 200;
const PROGRESS_EVERY: Duration = Duration::from_millis(50);

#[derive(Serialize)]
struct Stopped<'a> {
    id: &'a str,
    label: Option<&'a str>,
    #[serde(flatten)]
    report: Report,
}

pub fn stop(matches: &ArgMatches) -> io::Result<ExitCode> {
    let mut runs = registry::labelled(&Registry::new(), matches)?;
    let id = matches.get_one::<String>("id");
    runs.retain(|run| id.is_none_or(|id| run.id == *id));
    let is_json = matches.get_flag("json");
    let mut stopped = Vec::new();
    for batch in runs.chunks(AT_ONCE) {
        let closers: Vec<Closer> = batch.iter().map(Run::closer).collect();
        let reports = match matches.get_flag("now") {
            true => kill_all(&closers),
            false => {
                closers.iter().for_each(Closer::begin_close);
                batch.iter().zip(&closers).map(|(run, closer)| see_through(run, closer)).collect()
            }
        };
        for (run, report) in batch.iter().zip(reports?) {
            stopped.push(Stopped { id: &run.id, label: run.label.as_deref(), report });
        }
    }

    let missing = id
        .map(|id| ("id", id))
        .or(matches.get_one::<String>("label").map(|label| ("label", label)));
    let missing = missing.filter(|_| stopped.is_empty());
    if let Some((what, name)) = missing {
        text::remark(&format!("no run has the {what} {name:?}; `orphanless list` shows what runs"));
    }
    match missing {
        _ if is_json => text::json(&stopped)?,
        None if stopped.is_empty() => {
            text::line("Nothing is running under orphanless, so there is nothing to stop.")?
        }
        None => show(&stopped)?,
        Some(_) => {}
    }
    let is_left = |one: &Stopped| one.report.tree.is_none_or(|tree| tree == Verdict::Live);
    Ok(if missing.is_some() || stopped.iter().any(is_left) {
        UNFULFILLED.into()
    } else {
        ExitCode::SUCCESS
    })
}

/// Side by side, since each kill waits for its run's stop hook.
fn kill_all(closers: &[Closer]) -> io::Result<Vec<Report>> {
    std::thread::scope(|scope| {
        for closer in closers.iter().skip(1) {
            let _killed_below_if_not_here =
                std::thread::Builder::new().spawn_scoped(scope, || closer.kill());
        }
        closers.iter().map(|closer| Ok(closer.kill()?)).collect()
    })
}

/// Waits for the close, and at a terminal says how far it has got.
fn see_through(run: &Run, closer: &Closer) -> io::Result<Report> {
    let (has_watcher, mut shown) = (io::stderr().is_terminal(), None);
    loop {
        if let Some(report) =
            closer.wait_timeout(if has_watcher { PROGRESS_EVERY } else { Duration::MAX })?
        {
            return Ok(report);
        }
        if let Some(step) = closer.step().filter(|&step| shown.replace(step) != Some(step)) {
            text::remark(&format!("stopping {}: {step}", text::escaped(&run.id)));
        }
    }
}

fn show(stopped: &[Stopped]) -> io::Result<()> {
    let row = |Stopped { id, label, report }: &Stopped| {
        let survivors = report
            .survivors
            .iter()
            .map(|one| format!("{} {} survives ({})", one.pid, one.name, one.why));
        let spared = report.spared.iter().map(|one| format!("{} {} is spared", one.pid, one.name));
        let notes: Vec<String> = survivors.chain(spared).chain(report.error.clone()).collect();
        [
            id.to_string(),
            cell(*label),
            report.root.to_string(),
            cell(report.tree),
            cell(report.status),
            if report.forced { "yes" } else { "no" }.into(),
            notes.join("; "),
        ]
    };
    text::table(
        ["ID", "LABEL", "ROOT", "TREE", "STATUS", "FORCED", "NOTES"],
        stopped.iter().map(row),
    )
}
