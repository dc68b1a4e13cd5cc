//! `orphanless reclaim`.

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;
use std::time::Duration;

use clap::ArgMatches;
use orphanless::{Error, Orphan, Registry, Verdict};

use crate::text::{self, cell};
use crate::{UNFULFILLED, units};

const TERM_GRACE: Duration = Duration::from_secs(3);

pub fn reclaim(matches: &ArgMatches) -> io::Result<ExitCode> {
    let matching = matches.get_one::<OsString>("match").map(OsString::as_os_str);
    let is_kill = matches.get_flag("kill");
    let found = match is_kill {
        true => Registry::new()
            .reclaim(matching, matches.get_one("term-grace").copied().unwrap_or(TERM_GRACE)),
        false => Registry::new().orphans(matching),
    };
    let orphans = found.map_err(|error| match error {
        Error::InvalidOption { problem, .. } => io::Error::other(format!("bad --match: {problem}")),
        other => other.into(),
    })?;

    match matching {
        _ if matches.get_flag("json") => text::json(&orphans)?,
        None if orphans.is_empty() => {
            text::line(
                "No run has left anything behind. --match TEXT also finds orphans that never had a supervisor.",
            )?;
        }
        Some(matching) if orphans.is_empty() => {
            text::line(&format!(
                "No run has left anything behind, and no orphan's command line holds {matching:?}."
            ))?;
        }
        Some(_) | None => {
            show(&orphans)?;
            if !is_kill {
                text::remark("nothing was signalled; the same command with --kill stops these");
            }
        }
    }
    let has_survivor = is_kill && orphans.iter().any(|orphan| orphan.verdict != Verdict::Exited);
    Ok(if has_survivor { UNFULFILLED.into() } else { ExitCode::SUCCESS })
}

fn show(orphans: &[Orphan]) -> io::Result<()> {
    let row = |orphan: &Orphan| {
        let deleted = if orphan.folder_deleted { " (deleted)" } else { "" };
        let why = orphan.why.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
        [
            orphan.pid.to_string(),
            orphan.name.clone(),
            format!("{}{why}", orphan.verdict),
            units::show_age(orphan.age_ms),
            units::show_size(orphan.memory_bytes),
            cell(orphan.run.as_ref()),
            cell(orphan.folder.as_ref().map(|folder| folder.display())) + deleted,
            orphan.command.clone(),
        ]
    };
    text::table(
        ["PID", "NAME", "STATE", "AGE", "MEMORY", "RUN", "FOLDER", "COMMAND"],
        orphans.iter().map(row),
    )
}
