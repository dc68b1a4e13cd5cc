//! A grammar with no more groups of options than some words need. Building the whole grammar
//! would make every start about a tenth slower.

use std::ffi::OsString;

use clap::{ArgMatches, Args, Command};

/// Takes a group's values out of what was parsed.
pub type Reader<Group> = fn(&ArgMatches) -> Result<Group, clap::Error>;

pub struct PartialGrammar<'a> {
    command: Command,
    words: &'a [OsString],
}

impl<'a> PartialGrammar<'a> {
    /// `words` are options and their values, without the program.
    pub fn new(words: &'a [OsString]) -> Self {
        let command = Command::default().no_binary_name(true).disable_help_flag(true);
        PartialGrammar { command: command.args_override_self(true), words }
    }

    /// Adds the group, unless the earlier ones know every option among the words.
    pub fn offer<Group: Args + Default>(&mut self) -> Reader<Group> {
        if self.words.iter().all(|word| self.knows(word.as_encoded_bytes())) {
            return |_| Ok(Group::default());
        }
        self.command = Group::augment_args(std::mem::take(&mut self.command));
        Group::from_arg_matches
    }

    fn knows(&self, word: &[u8]) -> bool {
        let Some(option) = word.strip_prefix(b"--") else { return true };
        let name = option.split(|&byte| byte == b'=').next();
        self.command.get_arguments().any(|arg| arg.get_long().map(str::as_bytes) == name)
    }

    /// `None` leaves the words to the whole grammar. That explains a mistake, and also takes a
    /// value that begins with a hyphen.
    pub fn parse(self) -> Option<ArgMatches> {
        self.command.try_get_matches_from(self.words).ok()
    }
}
