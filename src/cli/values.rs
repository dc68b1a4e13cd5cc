//! The values of options, but for durations and sizes. Each refusal shows a good value.

use std::ffi::OsString;
use std::io;

use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use clap_lex::OsStrExt;
use orphanless::{Error, ReadyPort};

pub fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    let pick = move |word: String| {
        choices.iter().find(|(name, _)| *name == word).map_or(choices[0].1, |choice| choice.1)
    };
    PossibleValuesParser::new(choices.map(|(name, _)| name)).map(pick)
}

pub fn variable_name() -> impl TypedValueParser<Value = OsString> {
    OsStringValueParser::new().try_map(|name| match name.is_empty() || name.contains("=") {
        true => Err("expected the name of a variable, such as RUST_LOG"),
        false => Ok(name),
    })
}

pub fn assignment() -> impl TypedValueParser<Value = (OsString, OsString)> {
    OsStringValueParser::new().try_map(|text| match text.split_once("=") {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("expected NAME=VALUE, such as RUST_LOG=debug"),
    })
}

pub fn pid(text: &str) -> Result<u32, &'static str> {
    let pid = text.parse().ok().filter(|pid| (1..=i32::MAX as u32).contains(pid));
    pid.ok_or("expected a process id, such as 4242")
}

/// An error of the library in the words of the command line. The library judges what goes together.
pub fn refusal(error: Error) -> io::Error {
    let Error::InvalidOption { option, problem, .. } = error else { return error.into() };
    let good = match option {
        "idle_timeout" => "--stdio relay --idle-timeout 10m",
        "key" => "--key web",
        "key_wait" => "--key web --key-wait 10s",
        "label" => "--label ci",
        "match" => "--match server-everything",
        "max_output" => "--stdio relay --max-output 10MB",
        "ready_line" => "--stdio relay --ready-line Listening",
        "ready_port" => "--ready-port 5432",
        "ready_timeout" => "--ready-port any --ready-timeout 30s",
        "ready_url" => "--ready-url http://localhost:3000/health",
        "report" => "--report report.jsonl",
        "report_fd" => "--report-fd 3 3>report.jsonl",
        "stop_signal" => "--stop-signal QUIT",
        _ => "",
    };
    let example = if good.is_empty() { "" } else { "; for example: " };
    io::Error::other(format!("bad --{}: {problem}{example}{good}", option.replace('_', "-")))
}

pub fn port(text: &str) -> Result<ReadyPort, &'static str> {
    match (text, text.parse()) {
        ("any", _) => Ok(ReadyPort::Any),
        (_, Ok(port @ 1..)) => Ok(ReadyPort::Number(port)),
        _ => Err("expected a port such as 5432, or any"),
    }
}
