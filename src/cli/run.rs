//! `orphanless run`: from its options to a [`Command`].

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use clap::ArgMatches;
use orphanless::{Command, Error};

use crate::sys;

/// Returns only if nothing could be started.
pub fn become_supervisor(matches: &ArgMatches) -> io::Error {
    let mut command = command(matches);
    if let Some(&number) = matches.get_one("report-fd") {
        match sys::take_inherited(number) {
            Ok(descriptor) => command.report_fd(descriptor),
            Err(error) => {
                let problem = "expected a descriptor that is open for writing";
                return io::Error::other(format!("bad --report-fd: {problem}: {error}"));
            }
        };
    }
    match command.exec() {
        Error::InvalidOption { option, problem, .. } => {
            io::Error::other(format!("bad --{}: {problem}", option.replace('_', "-")))
        }
        other => other.into(),
    }
}

fn command(matches: &ArgMatches) -> Command {
    let mut words = matches.get_many::<OsString>("program").into_iter().flatten();
    let mut command = Command::new(words.next().cloned().unwrap_or_default());
    command.args(words);
    let mut options = Options { matches, command: &mut command };
    options.pass("lifetime", Command::lifetime);
    options.pass("close", Command::close);
    options.pass("stdio", Command::stdio);
    options.pass("owner-pid", Command::owner_pid);
    options.pass("max-output", Command::max_output);
    options.pass::<Duration>("stdin-grace", Command::stdin_grace);
    options.pass::<Duration>("term-grace", Command::term_grace);
    options.pass::<Duration>("reap-timeout", Command::reap_timeout);
    options.pass::<Duration>("drain-timeout", Command::drain_timeout);
    options.pass::<Duration>("timeout", Command::timeout);
    options.pass::<Duration>("ready-timeout", Command::ready_timeout);
    options.pass::<Duration>("key-wait", Command::key_wait);
    options.pass::<String>("label", Command::label);
    options.pass::<String>("ready-line", Command::ready_line);
    options.pass::<String>("key", Command::key);
    options.pass::<OsString>("cwd", Command::current_dir);
    options.pass::<OsString>("report", Command::report);
    options.pass::<OsString>("project", Command::project);
    options.pass::<OsString>("on-stop", Command::on_stop);
    options.pass::<OsString>("spare", Command::spare);
    options.pass_environment();
    if matches.get_flag("no-register") {
        command.no_register();
    }
    command
}

struct Options<'a> {
    matches: &'a ArgMatches,
    command: &'a mut Command,
}

impl Options<'_> {
    fn pass<T: Clone + Send + Sync + 'static>(
        &mut self,
        name: &str,
        set: fn(&mut Command, T) -> &mut Command,
    ) {
        for value in self.matches.get_many::<T>(name).into_iter().flatten() {
            set(self.command, value.clone());
        }
    }

    /// In the order in which they were given, across the three options.
    fn pass_environment(&mut self) {
        let places = |name| self.matches.indices_of(name).into_iter().flatten();
        let sets = self.matches.get_many::<(OsString, OsString)>("env").into_iter().flatten();
        let removals = self.matches.get_many::<OsString>("env-remove").into_iter().flatten();
        let mut changes: Vec<(usize, (&OsString, Option<&OsString>))> = places("env")
            .zip(sets.map(|(name, value)| (name, Some(value))))
            .chain(places("env-remove").zip(removals.map(|name| (name, None))))
            .collect();
        if self.matches.get_flag("env-clear") {
            self.command.env_clear();
            changes.retain(|&(place, _)| Some(place) > places("env-clear").last());
        }
        changes.sort_by_key(|&(place, _)| place);
        for (_, (name, value)) in changes {
            match value {
                Some(value) => self.command.env(name, value),
                None => self.command.env_remove(name),
            };
        }
    }
}
