//! The `orphanless` command: words in, text out. It uses the library's public API alone.
//!
//! An option of `run` is added in [`options`], and a subcommand in [`grammar`]. What differs
//! between systems is in the folder that `native` stands for.

#![cfg_attr(all(target_os = "linux", target_env = "gnu", not(test)), no_main)]

mod doctor;
mod grammar;
mod logs;
mod manual;
mod mcp;
mod mistakes;
mod option;
mod options;
mod reclaim;
mod registry;
mod run;
mod stop;
mod text;
mod units;
#[cfg(unix)]
mod unix;
mod values;
#[cfg(windows)]
mod windows;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{ArgMatches, FromArgMatches};

use grammar::Subcommand;
use run::{NoRun, RunRequest};
#[cfg(unix)]
use unix as native;
#[cfg(windows)]
use windows as native;

/// A bad option, or a failure of our own. `env` and `timeout` use the same number.
const FAILURE: u8 = 125;
/// What was asked for is not there, or has not gone.
const UNFULFILLED: u8 = 1;

// Before `main`, so that the provider inherits what we did, and not what the runtime made of it.
orphanless::init_before_main!();

fn main() -> ExitCode {
    #[cfg(unix)]
    orphanless::__starts_no_thread();
    let words: Vec<OsString> = std::env::args_os().collect();
    let outcome = match (doctor::serve_if_asked(&words), words.get(1)) {
        (Some(played), _) => played.map(|()| ExitCode::SUCCESS),
        (None, Some(first)) if first == "--proxy-for" => mcp::doze::serve(),
        (None, Some(first)) if first == "run" => supervise(&words[..2], &words[2..]),
        (None, Some(first)) if !grammar::is_subcommand(first) => {
            supervise(&words[..1], &words[1..])
        }
        (None, _) => parse_and_dispatch(&words),
    };
    outcome.unwrap_or_else(|error| {
        text::remark(&error.to_string());
        ExitCode::from(FAILURE)
    })
}

fn parse_and_dispatch(words: &[OsString]) -> io::Result<ExitCode> {
    match grammar::whole().try_get_matches_from(words) {
        Ok(matches) => dispatch(&matches),
        // Help, or the version.
        Err(asked) if !asked.use_stderr() => {
            text::print(&asked.render().to_string()).map(|()| ExitCode::SUCCESS)
        }
        Err(mistake) => {
            text::explain(&mistakes::explanation(mistake, words));
            Ok(ExitCode::from(FAILURE))
        }
    }
}

fn dispatch(matches: &ArgMatches) -> io::Result<ExitCode> {
    start_log();
    match Subcommand::from_arg_matches(matches).map_err(io::Error::other)? {
        Subcommand::List(list) => list.run(),
        Subcommand::Logs(logs) => logs.run(),
        Subcommand::Stop(stop) => stop.run(),
        Subcommand::Discover(discover) => discover.run(),
        Subcommand::Sweep(sweep) => sweep.run(),
        Subcommand::Reclaim(reclaim) => reclaim.run(),
        Subcommand::Mcp(mcp) => mcp.run(),
        Subcommand::Doctor(doctor) => doctor.run(),
        Subcommand::Completions { shell } => manual::completions(shell),
        Subcommand::Man => manual::man(),
    }
}

/// `front` is `orphanless` or `orphanless run`. It returns only if nothing could be started.
fn supervise(front: &[OsString], words: &[OsString]) -> io::Result<ExitCode> {
    match RunRequest::parse(words, front.len() > 1) {
        Ok(run) => match run.exec()? {},
        Err(NoRun::Mistake(mistake)) => Err(mistake),
        Err(NoRun::OtherOption(word)) => {
            parse_and_dispatch(&[front, std::slice::from_ref(word)].concat())
        }
    }
}

/// For the subcommands. A supervisor has a logger of its own, which cannot block.
fn start_log() {
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("ORPHANLESS_LOG", "off"))
        .format(|log, record| {
            let message = text::escaped(&record.args().to_string());
            writeln!(log, "[{:<5} {}] {message}", record.level(), record.target())
        })
        .init();
}
