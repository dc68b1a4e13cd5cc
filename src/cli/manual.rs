//! `completions` and `man`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Arg, ArgMatches, Command};
use clap_complete::Shell;

use crate::grammar;

const DESCRIPTION: [&str; 4] = [
    "orphanless runs PROGRAM and stops it, with every process that it has started, when its \
     owner ends. The owner is the process that started orphanless. It may exit, crash or be \
     killed with SIGKILL, and the program's descendants may fork twice or leave their session. \
     No privilege is needed.",
    "Until then the program runs as it would by itself, with the same arguments, environment, \
     streams, terminal and exit status. Its environment gains ORPHANLESS_ID.",
    "A stop climbs a ladder. A session's input is ended first. Then every process of the tree \
     gets SIGTERM, and what is left after the grace gets SIGKILL. Each wait ends as soon as the \
     tree is gone. SIGTERM, SIGINT and SIGHUP start a stop too, and so does the program's own \
     exit, for whatever it leaves behind.",
    "Out of reach are processes that the user may not signal, and work handed to a service \
     outside the tree, such as dockerd. `orphanless doctor` says what this system offers.",
];

pub fn completions(matches: &ArgMatches) -> io::Result<ExitCode> {
    let shell = matches.get_one::<Shell>("shell").copied().unwrap_or(Shell::Bash);
    // Into memory first: the generator panics where a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar::for_completion(), grammar::NAME, &mut script);
    if shell == Shell::Fish {
        script = mended_for_fish(&String::from_utf8_lossy(&script)).into();
    }
    io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS)
}

/// The generated script gives up if the word before the cursor is an option without its value,
/// which is when the values are to be offered. And it knows nothing of positional arguments.
fn mended_for_fish(script: &str) -> String {
    script.replacen("or return\n", "or return 0\n", 1)
        + "complete -c orphanless -n '__fish_orphanless_using_subcommand completions' \
           -f -a 'bash elvish fish powershell zsh'\n"
}

/// One page for everything, since there is nowhere to put a page for each subcommand.
pub fn man() -> io::Result<ExitCode> {
    let mut top = grammar::whole().disable_help_subcommand(true);
    top.build();
    let (name, version) = (grammar::NAME, env!("CARGO_PKG_VERSION"));
    let mut page = Page(format!(".TH ORPHANLESS 1 \"\" \"{name} {version}\"\n.nh\n.ad l\n"));
    page.titled(".SH", "NAME").text(&format!("{name} - {}", about(&top)));
    page.titled(".SH", "SYNOPSIS").lines(grammar::USAGE.lines().map(str::trim));
    page.titled(".SH", "DESCRIPTION");
    for paragraph in DESCRIPTION {
        page.request(".PP").text(paragraph);
    }
    page.titled(".SH", "OPTIONS");
    let mut options: Vec<&Arg> = top.get_arguments().filter(|arg| !arg.is_positional()).collect();
    options.sort_by_key(|arg| arg.get_help_heading().is_some());
    for group in options.chunk_by(|one, next| one.get_help_heading() == next.get_help_heading()) {
        if let Some(heading) = group[0].get_help_heading() {
            page.titled(".SS", heading);
        }
        group.iter().for_each(|option| page.argument(option));
    }
    page.notes(&top, true);
    page.titled(".SH", "COMMANDS");
    top.get_subcommands_mut().for_each(|command| page.subcommand(command));
    page.titled(".SH", "SEE ALSO").text("env(1), timeout(1), kill(1)");
    io::stdout().write_all(page.0.as_bytes()).map(|()| ExitCode::SUCCESS)
}

fn about(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

/// A manual page in roff.
struct Page(String);

impl Page {
    fn request(&mut self, request: &str) -> &mut Page {
        self.0.extend([request, "\n"]);
        self
    }

    fn titled(&mut self, request: &str, title: &str) -> &mut Page {
        self.request(&format!("{request} \"{}\"", escaped(title)))
    }

    /// `\&` keeps a leading dot from being read as a request.
    fn text(&mut self, text: &str) -> &mut Page {
        self.request(&format!("\\&{}", escaped(text)))
    }

    fn lines<'a>(&mut self, lines: impl Iterator<Item = &'a str>) {
        self.request(".nf");
        for line in lines {
            self.text(line);
        }
        self.request(".fi");
    }

    fn argument(&mut self, arg: &Arg) {
        let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
        self.request(".TP").titled(".B", &arg.to_string()).text(help.replace('\n', " ").trim_end());
        let values = arg.get_possible_values();
        if !values.is_empty() {
            let names: Vec<&str> = values.iter().map(|value| value.get_name()).collect();
            self.request(".br").text(&format!("One of: {}", names.join(", ")));
        }
    }

    fn subcommand(&mut self, command: &mut Command) {
        let usage = command.render_usage().to_string();
        self.titled(".SS", usage.trim_start_matches("Usage: ")).text(&(about(command) + "."));
        if command.get_name() == "run" {
            self.text("Its options are those above, and the -- may be left out.");
            return;
        }
        let arguments = command.get_arguments().filter(|arg| arg.get_id() != "help");
        arguments.for_each(|arg| self.argument(arg));
        self.notes(command, false);
    }

    /// What `--help` has after the options: sentences, and blocks of lines under a title.
    fn notes(&mut self, command: &Command, as_sections: bool) {
        let notes = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        for block in notes.split("\n\n") {
            match block.split_once(":\n") {
                Some((title, body)) if as_sections => {
                    self.titled(".SH", &title.to_uppercase());
                    self.lines(body.lines().map(|line| line.strip_prefix("  ").unwrap_or(line)));
                }
                Some(_) => self.request(".PP").lines(block.lines()),
                None => _ = self.request(".PP").text(&block.replace('\n', " ")),
            }
        }
    }
}

/// So that what is copied from the page can be typed: roff would set these typographically.
fn escaped(text: &str) -> String {
    let plain = [("\\", "\\e"), ("-", "\\-"), ("'", "\\(aq"), ("`", "\\(ga"), ("~", "\\(ti")];
    plain.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
}
