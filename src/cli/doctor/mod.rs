//! `doctor`: what this system offers, whether the registry works, and the guarantee tried live.

pub mod parts;
mod proof;

use std::io;
use std::process::ExitCode;

use clap::ArgMatches;
use orphanless::{Diagnosis, Mechanism, Registry};
use serde::Serialize;

use crate::UNFULFILLED;
use crate::text::{self, cell};
use proof::{Fate, Proof};

#[derive(Serialize)]
struct Findings {
    version: &'static str,
    #[serde(flatten)]
    diagnosis: Diagnosis,
    state: StateFolder,
    proof: Proof,
}

#[derive(Serialize)]
struct StateFolder {
    path: String,
    usable: bool,
    problem: Option<String>,
}

pub fn doctor(matches: &ArgMatches) -> io::Result<ExitCode> {
    let diagnosis = Diagnosis::of_this_system();
    // Without a subreaper, a helper that also drops its mark is beyond what is promised.
    let drops_mark = diagnosis.mechanisms.iter().any(|it| it.name == "subreaper" && it.available);
    let registry = Registry::new();
    let problem = registry.check().err().map(|error| error.to_string());
    let path = registry.path().to_string_lossy().into_owned();
    let findings = Findings {
        version: env!("CARGO_PKG_VERSION"),
        diagnosis,
        state: StateFolder { path, usable: problem.is_none(), problem },
        proof: Proof::attempt(drops_mark),
    };
    let shown = if matches.get_flag("json") { text::json(&findings) } else { show(&findings) };
    match findings.proof.holds {
        true => shown.map(|()| ExitCode::SUCCESS),
        // Also for a reader that has left early.
        false => Ok(ExitCode::from(UNFULFILLED)),
    }
}

fn show(Findings { version, diagnosis, state, proof }: &Findings) -> io::Result<()> {
    text::line(&format!("orphanless {version}, with the {} backend\n", diagnosis.backend))?;
    show_mechanisms(&diagnosis.mechanisms)?;
    text::line("")?;
    show_state(state)?;
    text::line("")?;
    show_proof(proof)
}

fn show_mechanisms(mechanisms: &[Mechanism]) -> io::Result<()> {
    let row = |mechanism: &Mechanism| match mechanism.available {
        true => [mechanism.name, "yes", ""].map(String::from),
        false => [mechanism.name, "no", mechanism.without_it].map(String::from),
    };
    let is_complete = mechanisms.iter().all(|mechanism| mechanism.available);
    let cost = if is_complete { "" } else { "WHAT THAT COSTS" };
    text::table(["MECHANISM", "OFFERED", cost], mechanisms.iter().map(row))
}

fn show_state(state: &StateFolder) -> io::Result<()> {
    text::line(&match &state.problem {
        None => format!("The state folder {} is usable.", text::escaped(&state.path)),
        Some(problem) => format!(
            "The state folder is NOT usable: {}\n\
             Runs are still supervised, but `list` and `stop` miss them and --key is refused.\n\
             ORPHANLESS_STATE_DIR names another folder.",
            text::escaped(problem)
        ),
    })
}

fn show_proof(proof: &Proof) -> io::Result<()> {
    if !proof.processes.is_empty() {
        let mark = if proof.helper_drops_mark { ", dropped ORPHANLESS_ID" } else { "" };
        text::line(&format!(
            "An owner ran a provider under orphanless. The provider's helper forked twice,\n\
             left the session{mark} and ignored SIGTERM, with a grace of {} ms.\n\
             Then the owner got SIGKILL.\n",
            proof.term_grace_ms
        ))?;
        let row = |fate: &Fate| {
            let gone = fate.gone_after_ms.map(|millis| format!("{millis} ms"));
            [fate.part.into(), fate.pid.to_string(), gone.unwrap_or("still running".into())]
        };
        text::table(["PROCESS", "PID", "GONE AFTER"], proof.processes.iter().map(row))?;
        text::line("")?;
    }
    text::line(&match &proof.problem {
        Some(problem) => format!("The proof FAILED: {}", text::escaped(problem)),
        None => format!(
            "The guarantee holds: nothing is left. The supervisor's verdict on the tree: {}.",
            cell(proof.report.as_ref().and_then(|report| report.tree))
        ),
    })
}
