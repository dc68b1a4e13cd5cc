//! The command line, described once for parsing, help, completions and the manual page.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue};
use clap::{Arg, ArgGroup, Command, ValueHint, value_parser};

use crate::options::{self, bytes, duration, flag, folder, option};

pub const NAME: &str = "orphanless";
const SUBCOMMANDS: [&str; 10] =
    ["run", "list", "stop", "discover", "sweep", "reclaim", "doctor", "completions", "man", "help"];

pub const USAGE: &str = "orphanless [run] [OPTIONS] -- PROGRAM [ARG]...
       orphanless COMMAND [OPTIONS]";

const RUN_NOTES: &str = "\
Durations read 250ms, 1.5s, 2m, 1h, or bare seconds. Sizes read 4096, 64KiB, 1MiB, 10MB.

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
  124  the timeout, the output limit or the ready timeout
  125  a bad option, the owner gone, the key held, a survivor, or a failure of orphanless
  126  the program cannot be started
  127  the program was not found

Environment:
  ORPHANLESS_LOG        log to stderr at this level: warn, info or debug
  ORPHANLESS_STATE_DIR  the registry's folder [default: /tmp/orphanless-<uid>]";

/// Whether the first argument is a subcommand. It is never taken for a program.
pub fn names_subcommand(words: &[OsString]) -> bool {
    words.get(1).is_some_and(|first| SUBCOMMANDS.iter().any(|name| first == name))
}

/// The subcommand that `word` may be a slip for.
pub fn similar_subcommand(word: &str) -> Option<String> {
    let names = Command::new(NAME).disable_help_subcommand(true);
    let error = names
        .subcommands(SUBCOMMANDS.map(Command::new))
        .try_get_matches_from([NAME, word])
        .err()?;
    match error.get(ContextKind::SuggestedSubcommand)? {
        ContextValue::Strings(least_similar_first) => least_similar_first.last().cloned(),
        _ => None,
    }
}

/// Whether `words` ends between two options, and not before an option's value.
pub fn are_whole_options(words: &[OsString]) -> bool {
    let with_program = words.iter().cloned().chain(["--".into(), "program".into()]);
    top().try_get_matches_from(with_program).is_ok()
}

/// No more of the grammar than these words can need: it is built at every start.
pub fn for_words(words: &[OsString]) -> Command {
    let mut options = words.iter().skip(1).take_while(|word| *word != "--");
    match words.len() < 2
        || names_subcommand(words)
        || options.any(|word| word == "-h" || word == "--help")
    {
        true => whole(),
        false => top(),
    }
}

pub fn whole() -> Command {
    top()
        .subcommands(subcommands())
        .args_conflicts_with_subcommands(true)
        .subcommand_negates_reqs(true)
}

/// Without the program after `--`, which the shells' scripts would expect before a subcommand.
pub fn for_completion() -> Command {
    without_program().subcommands(subcommands())
}

fn subcommands() -> [Command; 9] {
    [run(), list(), stop(), discover(), sweep(), reclaim(), doctor(), completions(), man()]
}

fn program() -> Arg {
    let program =
        Arg::new("program").value_name("PROGRAM").help("The program to run, and its arguments");
    program.required(true).num_args(1..).value_parser(value_parser!(OsString))
}

fn top() -> Command {
    without_program().arg(program().last(true))
}

fn without_program() -> Command {
    Command::new(NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .about("Run a program so that it, and all that it started, ends when its owner does")
        .override_usage(USAGE)
        .after_help(RUN_NOTES)
        .arg_required_else_help(true)
        .args_override_self(true)
        .args(options::all())
}

fn run() -> Command {
    Command::new("run")
        .about("Run a program under supervision; the default")
        .after_help(RUN_NOTES)
        .args(options::all())
        .arg(program().trailing_var_arg(true).value_hint(ValueHint::CommandWithArguments))
}

fn reporting(name: &'static str, about: &'static str, example: &'static str) -> Command {
    Command::new(name)
        .about(about)
        .after_help(example)
        .arg(flag("json", "Print one JSON value").display_order(100))
}

fn list() -> Command {
    reporting(
        "list",
        "Show this user's runs, in every project",
        "Example:\n  orphanless list --label ci",
    )
    .arg(option("label", "TEXT", "Only those with this label"))
}

fn stop() -> Command {
    let notes = "The status is 1 if no run has that id or label, or a process has survived.\n\n\
                 Example:\n  orphanless stop --label ci";
    reporting("stop", "Give runs their own close, and show the verdicts", notes)
        .arg(Arg::new("id").value_name("ID").help("The run with this id, as `list` shows it"))
        .arg(option("label", "TEXT", "Those with this label"))
        .arg(flag("all", "All of this user's"))
        .group(ArgGroup::new("which").args(["id", "label", "all"]).required(true))
        .arg(flag("now", "Skip the graces, and send SIGKILL at once"))
}

fn discover() -> Command {
    let notes = "The status is 1 if there is none.\n\nExample:\n  orphanless discover web --wait 30s --json";
    reporting("discover", "Show the ready run that holds a key", notes)
        .arg(
            Arg::new("key")
                .value_name("KEY")
                .required(true)
                .help("The name that it was given with --key"),
        )
        .arg(folder("project", "The folder that the key belongs to [default: the working folder]"))
        .arg(duration("wait", "Wait this long for it"))
}

fn sweep() -> Command {
    reporting(
        "sweep",
        "Remove stale records from the registry; it never signals",
        "Example:\n  orphanless sweep --json",
    )
}

fn reclaim() -> Command {
    let notes = "Without --kill it only lists. With it, the status is 1 if a process has survived.\n\n\
                 Examples:\n  orphanless reclaim --match server-everything\n  \
                 orphanless reclaim --match server-everything --kill";
    reporting(
        "reclaim",
        "Show, and on request stop, what runs with a dead supervisor have left",
        notes,
    )
    .arg(bytes(
        "match",
        "TEXT",
        "Also orphans that never had a supervisor,\nwhose command line holds this",
    ))
    .arg(flag("kill", "Stop what is listed"))
    .arg(duration("term-grace", "Time between SIGTERM and SIGKILL [default: 3s]").requires("kill"))
}

fn doctor() -> Command {
    let notes = "It starts an owner with a helper that escapes and ignores SIGTERM, kills the owner,\n\
                 and shows what went and how fast. The status is 1 if that proof fails.\n\n\
                 Example:\n  orphanless doctor";
    reporting("doctor", "Show what this system offers, and prove the guarantee on it", notes)
}

fn completions() -> Command {
    let notes = "Examples:
  eval \"$(orphanless completions bash)\"    # in ~/.bashrc
  source <(orphanless completions zsh)     # in ~/.zshrc, after compinit
  orphanless completions fish | source     # in config.fish";
    Command::new("completions")
        .about("Print the completion script for a shell")
        .after_help(notes)
        .arg(
            Arg::new("shell")
                .value_name("SHELL")
                .help("The shell to complete for")
                .required(true)
                .value_parser(value_parser!(clap_complete::Shell)),
        )
}

fn man() -> Command {
    Command::new("man")
        .about("Print the manual page")
        .after_help("Example:\n  orphanless man | man -l -")
}
