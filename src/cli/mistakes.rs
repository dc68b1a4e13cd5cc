//! What is said about a command line that cannot be parsed.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Command, Error};

use crate::grammar::{self, NAME};
use crate::text;

/// Whole lines for stderr.
pub fn explanation(error: Error, words: &[OsString]) -> String {
    let error = missing_value(words).unwrap_or(error);
    let message = missing_dashes(&error, words).or_else(|| option_without_utf8(&error, words));
    let message = message.unwrap_or_else(|| in_the_parsers_words(error));
    match message.strip_prefix("error: ") {
        Some(problem) => format!("{NAME}: {}\n", problem.trim_end()),
        None => message,
    }
}

fn in_the_parsers_words(mut error: Error) -> String {
    // One of its tips is to put an unknown option behind `--`, where it would be run.
    if let Some(ContextValue::StyledStrs(mut tips)) = error.remove(ContextKind::Suggested) {
        tips.retain(|tip| !tip.to_string().contains("as a value"));
        if !tips.is_empty() {
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
        }
    }
    // Once it is rendered, a line break in what it quotes cannot be told from its own.
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand]
    {
        if let Some(ContextValue::String(word)) = error.get(kind) {
            error.insert(kind, ContextValue::String(text::escaped(word)));
        }
    }
    error.render().to_string()
}

/// For `orphanless --timeout -- make`, where the parser takes the `--` for the value and then
/// stumbles over the program.
fn missing_value(words: &[OsString]) -> Option<Error> {
    let options = &words[..words.iter().position(|word| word == "--")?];
    let error = grammar::for_words(options).try_get_matches_from(options).err()?;
    (error.kind() == ErrorKind::InvalidValue).then_some(error)
}

/// The parser does not say which option it is.
fn option_without_utf8(error: &Error, words: &[OsString]) -> Option<String> {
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
fn missing_dashes(error: &Error, words: &[OsString]) -> Option<String> {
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
    let is_stray =
        |&at: &usize| words[at].to_string_lossy() == **stray && are_whole_options(&words[..at]);
    let at = (1..words.len()).find(is_stray)?;
    let quoted = |words: &[OsString]| {
        words.iter().map(|word| format!(" {}", text::shell_word(word))).collect::<String>()
    };
    let meant = format!("orphanless{} --{}", quoted(&words[1..at]), quoted(&words[at..]));
    let otherwise = match similar_subcommand(stray).filter(|_| at == 1) {
        Some(similar) => format!("Or did you mean `orphanless {similar}`?"),
        None => "`orphanless --help` lists the options and subcommands.".into(),
    };
    Some(format!("error: the program goes after `--`:\n\n    {meant}\n\n{otherwise}"))
}

/// Whether `words` ends between two options, and not before an option's value.
fn are_whole_options(words: &[OsString]) -> bool {
    let with_program = words.iter().cloned().chain(["--".into(), "program".into()]);
    grammar::without_subcommands().try_get_matches_from(with_program).is_ok()
}

/// The subcommand that `word` may be a slip for.
fn similar_subcommand(word: &str) -> Option<String> {
    let names = grammar::with_subcommands(Command::new(NAME));
    match names.try_get_matches_from([NAME, word]).err()?.get(ContextKind::SuggestedSubcommand)? {
        ContextValue::Strings(least_similar_first) => least_similar_first.last().cloned(),
        _ => None,
    }
}
