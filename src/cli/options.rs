//! The options of `run`.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ValueHint, value_parser};
use orphanless::{Close, Lifetime, StdioMode};

use crate::units;

pub fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).help(help).action(ArgAction::SetTrue)
}

/// A value may begin with a hyphen, so that `-1s` is refused in the option's name.
pub fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help).allow_hyphen_values(true)
}

pub fn duration(name: &'static str, help: &'static str) -> Arg {
    option(name, "DURATION", help).value_parser(units::duration)
}

/// Any bytes, and not only UTF-8.
pub fn bytes(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    option(name, value, help).value_parser(value_parser!(OsString))
}

pub fn folder(name: &'static str, help: &'static str) -> Arg {
    bytes(name, "DIR", help).value_hint(ValueHint::DirPath)
}

fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    let pick = move |word: String| {
        choices.iter().find(|(name, _)| *name == word).map_or(choices[0].1, |choice| choice.1)
    };
    PossibleValuesParser::new(choices.map(|(name, _)| name)).map(pick)
}

fn variable_name(name: OsString) -> Result<OsString, &'static str> {
    match name.is_empty() || name.as_bytes().contains(&b'=') {
        true => Err("expected the name of a variable, such as RUST_LOG"),
        false => Ok(name),
    }
}

fn assignment(text: OsString) -> Result<(OsString, OsString), &'static str> {
    let mut name = text.into_vec();
    let at = name.iter().position(|&byte| byte == b'=').filter(|&at| at > 0);
    let value =
        name.split_off(at.ok_or("expected NAME=VALUE, such as RUST_LOG=debug")?)[1..].to_vec();
    Ok((OsString::from_vec(name), OsString::from_vec(value)))
}

fn pid(text: &str) -> Result<u32, &'static str> {
    text.parse::<i32>()
        .ok()
        .filter(|&pid| pid > 0)
        .map(|pid| pid as u32)
        .ok_or("expected a process id, such as 4242")
}

fn descriptor(text: &str) -> Result<i32, &'static str> {
    text.parse()
        .ok()
        .filter(|&number| number >= 0)
        .ok_or("expected the number of an open descriptor, such as 3")
}

pub fn all() -> impl Iterator<Item = Arg> {
    let group =
        |heading, args: Vec<Arg>| args.into_iter().map(move |arg| arg.help_heading(heading));
    let groups = [
        group("When it is stopped", when()),
        group("How it is stopped", how()),
        group("What it starts with", surroundings()),
        group("Knowing of it", knowing()),
    ];
    groups.into_iter().flatten()
}

fn when() -> Vec<Arg> {
    let lifetimes = [
        ("command", Lifetime::Command),
        ("one-shot", Lifetime::OneShot),
        ("session", Lifetime::Session),
    ];
    vec![
        option(
            "lifetime",
            "KIND",
            "A session also ends with its owner's stdin; a one-shot's\nleftovers get no grace [default: command]\n",
        )
        .value_parser(one_of(lifetimes)),
        option("owner-pid", "PID", "The process whose end stops it [default: the parent]").value_parser(pid),
        duration("timeout", "Stop it after this long, and exit with 124"),
        option("max-output", "SIZE", "Stop it once stdout and stderr together pass this size,\nand exit with 124")
            .value_parser(units::size),
        duration("ready-timeout", "Stop it if the ready line has not come by then,\nand exit with 124"),
    ]
}

fn how() -> Vec<Arg> {
    let closes =
        [("stdin-end", Close::StdinEnd), ("stdin-end-and-sigterm", Close::StdinEndAndSigterm)];
    vec![
        option("close", "HOW", "How a session is asked to end [default: stdin-end]\n")
            .value_parser(one_of(closes)),
        duration(
            "stdin-grace",
            "Time between the end of a session's input and SIGTERM\n[default: 1s]",
        ),
        duration("term-grace", "Time between SIGTERM and SIGKILL [default: 3s]"),
        duration("reap-timeout", "Time for the tree to go after SIGKILL [default: 1.5s]"),
        duration("drain-timeout", "Time for the last output to be read after a stop [default: 1s]"),
        bytes("spare", "NAME", "Leave descendants of this name running, such as tmux; repeatable")
            .action(ArgAction::Append),
        bytes("on-stop", "SHELL_COMMAND", "Run this once the tree is gone, for 5s at most")
            .value_hint(ValueHint::CommandString),
    ]
}

fn surroundings() -> Vec<Arg> {
    let modes = [("relay", StdioMode::Relay), ("direct", StdioMode::Direct)];
    vec![
        folder("cwd", "Its working folder"),
        option("env", "NAME=VALUE", "Set a variable; repeatable")
            .value_parser(OsStringValueParser::new().try_map(assignment))
            .action(ArgAction::Append),
        option("env-remove", "NAME", "Remove a variable; repeatable")
            .value_parser(OsStringValueParser::new().try_map(variable_name))
            .action(ArgAction::Append),
        flag("env-clear", "Remove all variables so far"),
        option(
            "stdio",
            "MODE",
            "Relay pipes and sockets, or hand them over directly [default: relay]\n",
        )
        .value_parser(one_of(modes)),
    ]
}

fn knowing() -> Vec<Arg> {
    vec![
        option("label", "TEXT", "Who started it, for the log, the report and `list`"),
        bytes("report", "PATH", "Write its events to this file, as JSON Lines")
            .value_hint(ValueHint::FilePath),
        option("report-fd", "N", "Write them to this descriptor")
            .value_parser(descriptor)
            .conflicts_with("report"),
        option(
            "ready-line",
            "TEXT",
            "It is ready once a line of its output holds this;\nthe address there is published",
        ),
        option(
            "key",
            "NAME",
            "Allow one tree at a time under this name in the project,\nand let `discover` find it",
        ),
        duration("key-wait", "Wait this long for the key [default: refuse at once]"),
        folder("project", "The folder that the key belongs to [default: the working folder]"),
        flag("no-register", "Stay out of the registry"),
    ]
}
