//! `list`, `discover` and `sweep`.

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;
use std::time::Duration;

use clap::ArgMatches;
use orphanless::{Registry, Run, RunState};

use crate::text::{self, cell};
use crate::{UNFULFILLED, units};

/// The runs that `--label` picks.
pub fn labelled(registry: &Registry, matches: &ArgMatches) -> io::Result<Vec<Run>> {
    let mut runs = registry.list()?;
    log::debug!("{} run(s) in {:?}", runs.len(), registry.path());
    if let Some(label) = matches.get_one::<String>("label") {
        runs.retain(|run| run.label.as_ref() == Some(label));
    }
    Ok(runs)
}

pub fn list(matches: &ArgMatches) -> io::Result<ExitCode> {
    let runs = labelled(&Registry::new(), matches)?;
    match matches.get_one::<String>("label") {
        _ if matches.get_flag("json") => text::json(&runs),
        _ if !runs.is_empty() => show(&runs),
        Some(label) => {
            text::line(&format!("No run has the label {label:?}. `orphanless list` shows all."))
        }
        None => {
            text::line("Nothing is running under orphanless. `orphanless -- PROGRAM` starts a run.")
        }
    }?;
    Ok(ExitCode::SUCCESS)
}

fn show(runs: &[Run]) -> io::Result<()> {
    let row = |run: &Run| {
        let state = match run.state {
            RunState::Running if run.ready => "ready",
            RunState::Running => "running",
            RunState::Abandoned => "abandoned",
            _ => "unknown",
        };
        [
            run.id.clone(),
            state.into(),
            cell(run.label.as_ref()),
            cell(run.key.as_ref()),
            cell(run.port),
            cell(run.owner_pid),
            run.supervisor_pid.to_string(),
            cell(run.root_pid),
            units::show_age(run.age_ms),
            cell(run.tree_size),
            run.command.clone(),
        ]
    };
    let header = [
        "ID",
        "STATE",
        "LABEL",
        "KEY",
        "PORT",
        "OWNER",
        "SUPERVISOR",
        "ROOT",
        "AGE",
        "TREE",
        "COMMAND",
    ];
    text::table(header, runs.iter().map(row))
}

pub fn discover(matches: &ArgMatches) -> io::Result<ExitCode> {
    let key = matches.get_one::<String>("key").map_or("", String::as_str);
    let registry = match matches.get_one::<OsString>("project") {
        Some(project) => Registry::new().project(project),
        None => Registry::new(),
    };
    let wait = matches.get_one::<Duration>("wait").copied().unwrap_or_default();
    let Some(run) = registry.discover(key, wait)? else {
        let hint = hint_for(&registry, key);
        text::remark(&format!("no ready run has the key {key:?} in this project; {hint}"));
        return Ok(ExitCode::from(UNFULFILLED));
    };
    if matches.get_flag("json") {
        text::json(&run)?;
    } else {
        let row = [run.id, cell(run.port), cell(run.url), cell(run.root_pid), run.command];
        text::table(["ID", "PORT", "URL", "ROOT", "COMMAND"], [row])?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Why `discover` may have found nothing.
fn hint_for(registry: &Registry, key: &str) -> String {
    let mut runs = registry.list().unwrap_or_default().into_iter();
    match runs.rfind(|run| run.state == RunState::Running && run.key.as_deref() == Some(key)) {
        Some(run) if run.ready => format!("one has it with --project {:?}", run.project),
        Some(run) => format!(
            "the one in {:?} is not ready: that takes a --ready-line, and --wait waits for it",
            run.project
        ),
        None => "`orphanless list` shows what runs, and --wait waits for one".into(),
    }
}

pub fn sweep(matches: &ArgMatches) -> io::Result<ExitCode> {
    let swept = Registry::new().sweep()?;
    let removed = [
        ("records of dead runs", swept.dead),
        ("corrupt records", swept.corrupt),
        ("temporary files", swept.temporary),
        ("empty folders", swept.folders),
    ];
    if matches.get_flag("json") {
        text::json(&swept)?;
    } else if removed.iter().all(|&(_, count)| count == 0) {
        text::line(&format!("Nothing was stale. Records kept: {}.", swept.kept))?;
    } else {
        text::table(
            ["REMOVED", "COUNT"],
            removed.map(|(what, count)| [what.into(), count.to_string()]),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
