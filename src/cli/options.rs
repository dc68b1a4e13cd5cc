//! The options of `run`, in the groups of the help.
//!
//! To add one, give its group a field. The field's doc comment is its help, and the group's `apply`
//! does not compile until it passes the field on to the [`Command`]. Defaults are the library's,
//! so the help only quotes them.

#![deny(unused_variables)]

use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::time::Duration;

use clap::{ArgMatches, Args, ValueHint};
use orphanless::{Close, Command, Lifetime, ReadyPort, Signal, StdioMode, StopOrder};

use crate::native;
use crate::partial::PartialGrammar;
use crate::units::{duration, size};
use crate::values::{assignment, one_of, pid, port, refusal, variable_name};

#[derive(Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten, next_help_heading = "When it is stopped")]
    when: When,
    #[command(flatten, next_help_heading = "How it is stopped")]
    how: How,
    #[command(flatten, next_help_heading = "What it starts with")]
    start: Start,
    #[command(flatten, next_help_heading = "When it is ready")]
    ready: Readiness,
    #[command(flatten, next_help_heading = "Knowing of it")]
    knowing: Knowing,
    #[command(flatten, next_help_heading = "Driving it from a program")]
    control: Control,
}

impl Options {
    /// Parses words that are all options and their values, with as little of the grammar as will do.
    pub fn parse_quickly(words: &[OsString]) -> Option<(Options, ArgMatches)> {
        let mut grammar = PartialGrammar::new(words);
        let (when, how, start) = (grammar.offer(), grammar.offer(), grammar.offer());
        let (ready, knowing, control) = (grammar.offer(), grammar.offer(), grammar.offer());
        let matches = grammar.parse()?;
        let options = Options {
            when: when(&matches).ok()?,
            how: how(&matches).ok()?,
            start: start(&matches).ok()?,
            ready: ready(&matches).ok()?,
            knowing: knowing(&matches).ok()?,
            control: control(&matches).ok()?,
        };
        Some((options, matches))
    }

    /// Becomes the supervisor of `command`, and returns only if nothing could be started.
    /// `matches` is what these were parsed from. Only it knows their order.
    pub fn exec(self, command: &mut Command, matches: &ArgMatches) -> io::Result<Infallible> {
        let Options { when, how, start, ready, knowing, control } = self;
        // First, since the copy that is made of another descriptor could get its number.
        let channel = control.control_fd.map(native::take_inherited).transpose();
        let channel = channel.map_err(|error| {
            io::Error::other(format!("bad --control-fd: expected an inherited socket: {error}"))
        })?;
        when.apply(command);
        how.apply(command);
        start.apply(command, matches);
        ready.apply(command);
        knowing.apply(command)?;
        Err(refusal(match channel {
            Some(channel) => command.exec_with_control(channel, control.stderr_tail),
            None => command.exec(),
        }))
    }
}

#[derive(Args, Default)]
#[group(skip)]
struct When {
    /// A session also ends with its owner's stdin; a one-shot's
    /// leftovers get no grace; a tree runs on after its root has
    /// exited, as a daemon does [default: command]
    #[arg(long, value_name = "KIND", verbatim_doc_comment, value_parser = one_of([
        ("command", Lifetime::Command),
        ("one-shot", Lifetime::OneShot),
        ("session", Lifetime::Session),
        ("tree", Lifetime::Tree),
    ]))]
    lifetime: Option<Lifetime>,
    /// The process whose end stops it [default: the parent,
    /// or the process behind a launcher such as npx]
    #[arg(long, value_name = "PID", value_parser = pid, verbatim_doc_comment)]
    owner_pid: Option<u32>,
    /// Stop it after this long, and exit with 124; 0 stops it
    /// at once, so leave the option out for no limit
    #[arg(long, value_name = "DURATION", value_parser = duration, verbatim_doc_comment)]
    timeout: Option<Duration>,
    /// Stop it once no byte has passed for this long,
    /// and exit with 124
    #[arg(long, value_name = "DURATION", value_parser = duration, verbatim_doc_comment)]
    idle_timeout: Option<Duration>,
    /// Stop it once stdout and stderr together pass this size,
    /// and exit with 124
    #[arg(long, value_name = "SIZE", value_parser = size, verbatim_doc_comment)]
    max_output: Option<u64>,
}

impl When {
    fn apply(self, command: &mut Command) {
        let When { lifetime, owner_pid, timeout, idle_timeout, max_output } = self;
        pass(lifetime, command, Command::lifetime);
        pass(owner_pid, command, Command::owner_pid);
        pass(timeout, command, Command::timeout);
        pass(max_output, command, Command::max_output);
        pass(idle_timeout, command, Command::idle_timeout);
    }
}

#[derive(Args, Default)]
#[group(skip)]
struct How {
    /// How a session is asked to end [default: stdin-end]
    #[arg(long, value_name = "HOW", value_parser = one_of([
        ("stdin-end", Close::StdinEnd),
        ("stdin-end-and-sigterm", Close::StdinEndAndSigterm),
    ]))]
    close: Option<Close>,
    /// Time between the end of a session's input and SIGTERM
    /// [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = duration, verbatim_doc_comment)]
    stdin_grace: Option<Duration>,
    /// The signal that asks it to end, such as QUIT [default: TERM]
    #[arg(long, value_name = "SIGNAL")]
    stop_signal: Option<Signal>,
    /// Ask each process once its parent is gone, or all at once
    /// [default: top-down]
    #[arg(long, value_name = "ORDER", verbatim_doc_comment, value_parser = one_of([
        ("top-down", StopOrder::TopDown),
        ("all", StopOrder::All),
    ]))]
    stop_order: Option<StopOrder>,
    /// Time for the rest to end by itself after the root has
    /// [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = duration, verbatim_doc_comment)]
    linger: Option<Duration>,
    /// Time between the stop signal and SIGKILL [default: 3s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    term_grace: Option<Duration>,
    /// Time for the tree to go after SIGKILL [default: 1.5s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    reap_timeout: Option<Duration>,
    /// Time for the last output to be read after a stop [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    drain_timeout: Option<Duration>,
    /// Leave descendants of this name running, such as tmux; repeatable
    #[arg(long, value_name = "NAME")]
    spare: Vec<OsString>,
    /// Run this once the tree is gone, for 5s at most
    #[arg(long, value_name = "SHELL_COMMAND", value_hint = ValueHint::CommandString)]
    on_stop: Option<OsString>,
}

impl How {
    fn apply(self, command: &mut Command) {
        let How {
            close,
            stdin_grace,
            stop_signal,
            stop_order,
            linger,
            term_grace,
            reap_timeout,
            drain_timeout,
            spare,
            on_stop,
        } = self;
        pass(close, command, Command::close);
        pass(stdin_grace, command, Command::stdin_grace);
        pass(stop_signal, command, Command::stop_signal);
        pass(stop_order, command, Command::stop_order);
        pass(linger, command, Command::linger);
        pass(term_grace, command, Command::term_grace);
        pass(reap_timeout, command, Command::reap_timeout);
        pass(drain_timeout, command, Command::drain_timeout);
        pass(spare, command, Command::spare);
        pass(on_stop, command, Command::on_stop);
    }
}

#[derive(Args, Default)]
#[group(skip)]
struct Start {
    /// Its working folder
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    cwd: Option<OsString>,
    /// Set a variable; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment())]
    env: Vec<(OsString, OsString)>,
    /// Remove a variable; repeatable
    #[arg(long, value_name = "NAME", value_parser = variable_name())]
    env_remove: Vec<OsString>,
    /// Remove all variables so far
    #[arg(long)]
    env_clear: bool,
    /// Relay pipes and sockets, or hand them over directly; splice relays
    /// faster, but can deliver wrong bytes from a program that reuses
    /// a sendfile or vmsplice buffer [default: relay]
    #[arg(long, value_name = "MODE", verbatim_doc_comment, value_parser = one_of([
        ("relay", StdioMode::Relay),
        ("direct", StdioMode::Direct),
        ("splice", StdioMode::Splice),
    ]))]
    stdio: Option<StdioMode>,
}

impl Start {
    fn apply(self, command: &mut Command, matches: &ArgMatches) {
        let Start { cwd, env, env_remove, env_clear, stdio } = self;
        pass(cwd, command, Command::current_dir);
        pass(stdio, command, Command::stdio);

        // A partial grammar may lack this group, and clap then refuses to be asked about it.
        if env.is_empty() && env_remove.is_empty() && !env_clear {
            return;
        }
        // The three options for variables count in the order in which they were given.
        let places = |option| matches.indices_of(option).into_iter().flatten();
        let sets = places("env").zip(env.into_iter().map(|(name, value)| (name, Some(value))));
        let removals = places("env_remove").zip(env_remove.into_iter().map(|name| (name, None)));
        let mut changes: Vec<_> = sets.chain(removals).collect();
        if env_clear {
            command.env_clear();
            changes.retain(|&(place, _)| Some(place) > places("env_clear").last());
        }
        changes.sort_unstable_by_key(|&(place, _)| place);
        for (_, (name, value)) in changes {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }
}

#[derive(Args, Default)]
#[group(skip)]
struct Readiness {
    /// It is ready once a line of its output holds this;
    /// the address there is published
    #[arg(long, value_name = "TEXT", verbatim_doc_comment)]
    ready_line: Option<String>,
    /// It is ready once it listens on this TCP port, or with `any`
    /// on whichever; the port is published
    #[arg(long, value_name = "PORT", value_parser = port, verbatim_doc_comment)]
    ready_port: Option<ReadyPort>,
    /// It is ready once this http:// URL gives a status below 400
    #[arg(long, value_name = "URL", value_hint = ValueHint::Url)]
    ready_url: Option<String>,
    /// Stop it if it is not ready by then, and exit with 124
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    ready_timeout: Option<Duration>,
    /// Exit with 0 once it is ready, and leave it running
    /// until its owner ends
    #[arg(long, verbatim_doc_comment)]
    background: bool,
}

impl Readiness {
    fn apply(self, command: &mut Command) {
        let Readiness { ready_line, ready_port, ready_url, ready_timeout, background } = self;
        pass(ready_line, command, Command::ready_line);
        pass(ready_port, command, Command::ready_port);
        pass(ready_url, command, Command::ready_url);
        pass(ready_timeout, command, Command::ready_timeout);
        if background {
            command.background();
        }
    }
}

#[derive(Args, Default)]
#[group(skip)]
struct Knowing {
    /// Who started it, for the log, the report and `list`
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Write its events to this file, as JSON Lines
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    report: Option<OsString>,
    #[command(flatten)]
    native: native::Options,
    /// Allow one tree at a time under this name in the project,
    /// and let `discover` find it
    #[arg(long, value_name = "NAME", verbatim_doc_comment)]
    key: Option<String>,
    /// Wait this long for the key [default: refuse at once]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    key_wait: Option<Duration>,
    /// The folder that the key belongs to [default: the working folder]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    project: Option<OsString>,
    /// Stay out of the registry
    #[arg(long)]
    no_register: bool,
}

impl Knowing {
    fn apply(self, command: &mut Command) -> io::Result<()> {
        let Knowing { label, report, native, key, key_wait, project, no_register } = self;
        pass(label, command, Command::label);
        pass(report, command, Command::report);
        pass(key, command, Command::key);
        pass(key_wait, command, Command::key_wait);
        pass(project, command, Command::project);
        if no_register {
            command.no_register();
        }
        native.apply(command)
    }
}

#[derive(Args, Default)]
#[group(skip)]
struct Control {
    /// Send its events to this socket, and take requests from there
    #[arg(long, value_name = "N", value_parser = native::descriptor)]
    control_fd: Option<i32>,
    /// Keep the last 8 KiB of stderr, to be asked for there
    #[arg(long, requires = "control_fd")]
    stderr_tail: bool,
}

/// Calls `set` with each value that an option was given.
fn pass<T>(
    values: impl IntoIterator<Item = T>,
    command: &mut Command,
    set: fn(&mut Command, T) -> &mut Command,
) {
    for value in values {
        set(command, value);
    }
}
