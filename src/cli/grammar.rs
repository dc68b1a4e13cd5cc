//! The command line, described once for parsing, help, completions and the manual page.

use std::ffi::OsString;

use clap::{Arg, ArgMatches, Args, Command, Subcommand as _, ValueHint};
use clap_complete::Shell;

use crate::doctor::Doctor;
use crate::options::Options;
use crate::reclaim::Reclaim;
use crate::registry::{Discover, List, Sweep};
use crate::stop::Stop;

pub const NAME: &str = "orphanless";

const USAGE: &str = "orphanless [run] [OPTIONS] -- PROGRAM [ARG]...
       orphanless COMMAND [OPTIONS]";

const RUN_NOTES: &str = "\
Durations read 250ms, 1.5s, 2m, 1h, 1d, or bare seconds. Sizes read 4096, 64KiB, 1MiB, 10MB.

Examples:
  A dev server that ends with this shell, however that ends:
    orphanless -- npm run dev
  An MCP or language server, which also ends when its client closes stdin:
    orphanless --lifetime session -- npx -y @modelcontextprotocol/server-everything
  A test run with limits, which leaves nothing behind:
    orphanless --lifetime one-shot --timeout 10m --max-output 100MB -- make test
  One server for the project, which other programs can find:
    orphanless --key web --ready-line Local: -- npx vite &
    orphanless discover web --wait 30s

Exit status:
  The program's own code or signal, or else
  124  the timeout, the idle timeout, the output limit or the ready timeout
  125  a bad option, the owner gone, the key held, a survivor, or a failure of orphanless
  126  the program cannot be started
  127  the program was not found

Environment:
  ORPHANLESS_LOG        log to stderr at this level: warn, info or debug
  ORPHANLESS_STATE_DIR  the registry's folder [default: /tmp/orphanless-<uid>]";

const COMPLETIONS_NOTES: &str = "\
Examples:
  eval \"$(orphanless completions bash)\"    # in ~/.bashrc
  source <(orphanless completions zsh)     # in ~/.zshrc, after compinit
  orphanless completions fish | source     # in config.fish";

#[derive(clap::Subcommand)]
pub enum Subcommand {
    /// Run a program under supervision; the default
    #[command(after_help = RUN_NOTES)]
    Run(Box<Run>),
    List(List),
    Stop(Stop),
    Discover(Discover),
    Sweep(Sweep),
    Reclaim(Reclaim),
    Doctor(Doctor),
    /// Print the completion script for a shell
    #[command(after_help = COMPLETIONS_NOTES)]
    Completions {
        /// The shell to complete for
        shell: Shell,
    },
    /// Print the manual page
    #[command(after_help = "Example:\n  orphanless man | man -l -")]
    Man,
}

#[derive(Args)]
#[group(skip)]
pub struct Run {
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub program: Vec<OsString>,
    #[command(flatten)]
    pub options: Options,
}

impl Run {
    /// For the usual form, `[run] OPTIONS -- PROGRAM`, where it has no mistake.
    pub fn parse_quickly(words: &[OsString]) -> Option<(Run, ArgMatches)> {
        let words = &words[1 + usize::from(words.get(1)? == "run")..];
        let (options, program) = words.split_at(words.iter().position(|word| word == "--")?);
        let program = Some(program[1..].to_vec()).filter(|program| !program.is_empty())?;
        let (options, matches) = Options::parse_quickly(options)?;
        Some((Run { program, options }, matches))
    }
}

/// Whether the first argument is a subcommand. It is never taken for a program.
pub fn names_subcommand(words: &[OsString]) -> bool {
    let first = words.get(1).and_then(|first| first.to_str());
    first.is_some_and(|first| first == "help" || Subcommand::has_subcommand(first))
}

/// The grammar that these words are parsed by. A run does without the other subcommands.
pub fn for_words(words: &[OsString]) -> Command {
    let mut options = words.iter().skip(1).take_while(|word| *word != "--");
    match words.get(1) {
        _ if words.len() < 2 || options.any(|word| word == "-h" || word == "--help") => whole(),
        Some(first) if first == "run" => {
            let run = Run::augment_args(Command::new("run")).mut_args(with_common_rules);
            Command::new(NAME).bin_name(NAME).args_override_self(true).subcommand(run)
        }
        _ if names_subcommand(words) => whole(),
        _ => without_subcommands(),
    }
}

pub fn whole() -> Command {
    with_subcommands(without_subcommands())
        .args_conflicts_with_subcommands(true)
        .subcommand_negates_reqs(true)
}

/// `run` with its name left out, where the program has to come after `--`.
pub fn without_subcommands() -> Command {
    top::<Run>().mut_arg("program", |program| {
        program.trailing_var_arg(false).value_hint(ValueHint::Unknown).last(true)
    })
}

/// Without the program after `--`, which the shells' scripts would expect before a subcommand.
pub fn for_completion() -> Command {
    with_subcommands(top::<Options>())
}

pub fn with_subcommands(top: Command) -> Command {
    Subcommand::augment_subcommands(top)
        .mut_subcommands(|command| command.mut_args(with_common_rules))
}

fn top<A: Args>() -> Command {
    A::augment_args(Command::new(NAME))
        .mut_args(with_common_rules)
        .bin_name(NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .about("Run a program so that it, and all that it started, ends when its owner does")
        .override_usage(USAGE)
        .after_help(RUN_NOTES)
        .arg_required_else_help(true)
        .args_override_self(true)
}

/// What holds for every option that has a value.
fn with_common_rules(arg: Arg) -> Arg {
    if arg.is_positional() || !arg.get_action().takes_values() {
        return arg;
    }
    // So that `-1s` is refused in the option's name.
    let arg = arg.allow_hyphen_values(true);
    // The help gives a list of values a line of its own.
    match arg.get_help().filter(|_| !arg.get_possible_values().is_empty()) {
        Some(help) => {
            let help = format!("{help}\n");
            arg.help(help)
        }
        None => arg,
    }
}
