//! `orphanless reclaim`.

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use orphanless::{Orphan, Registry, Verdict};

use crate::text::{self, cell};
use crate::{UNFULFILLED, units, values};

const TERM_GRACE: Duration = Duration::from_secs(3);

/// Show, and on request stop, what runs with a dead supervisor have left
#[derive(Args)]
#[command(after_help = "\
Without --kill it only lists. With it, the status is 1 if a process has survived.

Examples:
  orphanless reclaim --match server-everything
  orphanless reclaim --match server-everything --kill")]
pub struct Reclaim {
    /// Also orphans that never had a supervisor,
    /// whose command line holds this; repeatable
    #[arg(long = "match", value_name = "TEXT", verbatim_doc_comment)]
    texts: Vec<OsString>,
    /// Stop what is listed
    #[arg(long)]
    kill: bool,
    /// Time between SIGTERM and SIGKILL [default: 3s]
    #[arg(long, value_name = "DURATION", value_parser = units::duration, requires = "kill")]
    term_grace: Option<Duration>,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
}

impl Reclaim {
    pub fn run(self) -> io::Result<ExitCode> {
        let Reclaim { texts, kill, term_grace, json } = self;
        let found = match kill {
            true => Registry::new().reclaim_matching(&texts, term_grace.unwrap_or(TERM_GRACE)),
            false => Registry::new().orphans_matching(&texts),
        };
        let orphans = found.map_err(values::refusal)?;

        if json {
            text::json(&orphans)?;
        } else if orphans.is_empty() {
            let rest = match texts.is_empty() {
                true => ". --match TEXT also finds orphans that never had a supervisor".into(),
                false => format!(", and no orphan's command line holds {}", text::any_of(&texts)),
            };
            text::line(&format!("No run has left anything behind{rest}."))?;
        } else {
            show(&orphans)?;
            if !kill {
                // One that could not be read may be a stranger, and is never signalled.
                let are_all_live = orphans.iter().all(|orphan| orphan.verdict == Verdict::Live);
                let which = if are_all_live { "these" } else { "those that are shown as live" };
                text::remark(&format!(
                    "nothing was signalled; the same command with --kill stops {which}"
                ));
            }
        }
        let has_survivor = kill && orphans.iter().any(|orphan| orphan.verdict != Verdict::Exited);
        Ok(if has_survivor { UNFULFILLED.into() } else { ExitCode::SUCCESS })
    }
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
