//! The `orphanless` command: words in, text out. It uses the library's public API alone.

#![cfg_attr(all(target_os = "linux", target_env = "gnu", not(test)), no_main)]

mod doctor;
mod grammar;
mod manual;
mod options;
mod reclaim;
mod registry;
mod run;
mod stop;
mod sys;
mod text;
mod units;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use clap::ArgMatches;
use clap::error::{ContextKind, ContextValue, ErrorKind};

/// A bad option, or a failure of our own. `env` and `timeout` use the same number.
const FAILURE: u8 = 125;
/// What was asked for is not there, or has not gone.
const UNFULFILLED: u8 = 1;

// Before `main`, so that the provider gets SIGPIPE and closed streams as we did.
orphanless::init_before_main!();

fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    let outcome = match (doctor::parts::play(&words), &words[..]) {
        (Some(played), _) => played.map(|()| ExitCode::SUCCESS),
        // With no option there is nothing to parse, and the grammar costs time and memory.
        (None, [_, dashes, program, args @ ..]) if dashes == "--" => {
            Err(orphanless::Command::new(program).args(args).exec().into())
        }
        (None, _) => match grammar::for_words(&words).try_get_matches_from(&words) {
            Ok(matches) => dispatch(&matches),
            // Help, or the version.
            Err(asked) if !asked.use_stderr() => asked.print().map(|()| ExitCode::SUCCESS),
            Err(error) => return explain(&error, &words),
        },
    };
    match outcome {
        Ok(code) => code,
        // Whoever read our output, such as `head`, has all that it wanted.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(error) => {
            text::remark(&error.to_string());
            ExitCode::from(FAILURE)
        }
    }
}

fn dispatch(matches: &ArgMatches) -> io::Result<ExitCode> {
    let (name, matches) = matches.subcommand().unwrap_or(("run", matches));
    if name == "run" {
        return Err(run::become_supervisor(matches));
    }
    // A supervisor has a logger of its own, which cannot block.
    env_logger::init_from_env(env_logger::Env::new().filter_or("ORPHANLESS_LOG", "off"));
    match name {
        "list" => registry::list(matches),
        "discover" => registry::discover(matches),
        "sweep" => registry::sweep(matches),
        "stop" => stop::stop(matches),
        "reclaim" => reclaim::reclaim(matches),
        "doctor" => doctor::doctor(matches),
        "completions" => manual::completions(matches),
        _ => manual::man(),
    }
}

fn explain(error: &clap::Error, words: &[OsString]) -> ExitCode {
    let message = missing_dashes(error, words).or_else(|| option_without_utf8(error, words));
    let message = message.unwrap_or_else(|| error.render().to_string());
    match message.strip_prefix("error: ") {
        Some(problem) => text::remark(problem.trim_end()),
        None => drop(error.print()),
    }
    ExitCode::from(FAILURE)
}

/// The parser does not say which option it is.
fn option_without_utf8(error: &clap::Error, words: &[OsString]) -> Option<String> {
    if error.kind() != ErrorKind::InvalidUtf8 {
        return None;
    }
    let fault_up_to = |last: usize| {
        Some(grammar::for_words(words).try_get_matches_from(&words[..=last]).err()?.kind())
    };
    let fails_at = |&at: &usize| {
        words[at].to_str().is_none() && fault_up_to(at) == Some(ErrorKind::InvalidUtf8)
    };
    let at = (1..words.len()).find(fails_at)?;
    let is_awaited_value = fault_up_to(at - 1) == Some(ErrorKind::InvalidValue);
    let word = words[at - usize::from(is_awaited_value)].to_string_lossy();
    let option = word.split('=').next().filter(|option| option.starts_with("--"))?;
    Some(format!("error: bad {option}: expected text in UTF-8"))
}

/// For `orphanless npm run dev`: the line that was meant.
fn missing_dashes(error: &clap::Error, words: &[OsString]) -> Option<String> {
    let stray = match (
        error.kind(),
        error.get(ContextKind::InvalidArg),
        error.get(ContextKind::InvalidSubcommand),
    ) {
        (
            ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand | ErrorKind::ArgumentConflict,
            Some(ContextValue::String(word)),
            _,
        )
        | (_, _, Some(ContextValue::String(word))) => word,
        _ => return None,
    };
    if stray.starts_with('-') || grammar::names_subcommand(words) {
        return None;
    }
    // The same word may have been an option's value before.
    let is_stray = |&at: &usize| {
        words[at].to_string_lossy() == **stray && grammar::are_whole_options(&words[..at])
    };
    let at = (1..words.len()).find(is_stray)?;
    let quoted = |words: &[OsString]| {
        words.iter().map(|word| format!(" {}", text::shell_word(word))).collect::<String>()
    };
    let meant = format!("orphanless{} --{}", quoted(&words[1..at]), quoted(&words[at..]));
    let otherwise = match grammar::similar_subcommand(stray).filter(|_| at == 1) {
        Some(similar) => format!("Or did you mean `orphanless {similar}`?"),
        None => "`orphanless --help` lists the options and subcommands.".into(),
    };
    Some(format!("error: the program goes after `--`:\n\n    {meant}\n\n{otherwise}"))
}
