//! Tells a launcher from an owner, by its command line.
//!
//! A launcher is an ancestor whose own command line starts orphanless with this provider. The
//! question is only ever put to a process that has started us, so no shell's grammar is needed:
//! both sides are cut into the same [pieces](pieces), whatever their quoting, and compared.

use std::borrow::Cow;

const NAME: &str = "orphanless";
/// What a package manager or Windows puts behind the name of a program.
const ENDINGS: [&str; 8] = ["exe", "cmd", "bat", "ps1", "js", "mjs", "cjs", "py"];
/// Programs that take a script as an argument, and may build our command line from variables.
const SHELLS: [&str; 14] = [
    "sh",
    "bash",
    "dash",
    "ash",
    "zsh",
    "ksh",
    "mksh",
    "fish",
    "csh",
    "tcsh",
    "busybox",
    "cmd",
    "powershell",
    "pwsh",
];
/// The piece that stands for whatever ends a command in a script.
const END: &str = ";";
/// Commands after which a script has made no use of a server.
const IDLE_COMMANDS: [&str; 9] = [":", "true", "echo", "printf", "exit", "fi", "esac", "done", "}"];

/// How this orphanless was started.
#[derive(Debug)]
pub(crate) struct Invocation {
    /// Its arguments before the provider.
    options: Vec<String>,
    provider: Vec<String>,
    /// As how many commands its arguments read, since they may hold a script themselves.
    commands: usize,
}

impl Invocation {
    /// `arguments` are this process's own, without the first. They end with `provider`, which is
    /// the program and its arguments.
    pub fn new(arguments: &[impl AsRef<[u8]>], provider: &[impl AsRef<[u8]>]) -> Invocation {
        let options = &arguments[..arguments.len().saturating_sub(provider.len())];
        Invocation {
            options: pieces(&texts(options)),
            provider: pieces(&texts(provider)),
            commands: commands(&texts(arguments)).len(),
        }
    }

    /// Whether an ancestor with these arguments, the first included, is a launcher.
    pub fn is_launched_by(&self, command_line: &[impl AsRef<[u8]>]) -> bool {
        let words = texts(command_line);
        let Some((first, rest)) = words.split_first() else { return false };
        if names_us(first) {
            // A shim that bears our name hands on its own arguments. An outer run has our whole
            // command line among them, and is an owner.
            return self.ends_line(rest);
        }
        if is_shell(first) {
            return self.is_in_script(&pieces(rest));
        }
        let is_in_argument = |(before, word): (&Cow<str>, &Cow<str>)| {
            // Any other text, such as an agent's prompt, may merely speak of us.
            let script = pieces(&[word]);
            (["-c", "--command"].contains(&&**before)
                || script.first().is_some_and(|it| names_us(it)))
                && self.is_in_script(&script)
        };
        (0..rest.len()).any(|at| names_us(&rest[at]) && self.ends_line(&rest[at + 1..]))
            || words.iter().zip(rest).any(is_in_argument)
            || (first.starts_with("npm ") && self.is_in_npm_title(&pieces(&words)))
    }

    /// Whether a launcher with these arguments is a shell that has more to do after a background
    /// start. Such a script is what the run is for. Any other launcher exits with us.
    pub fn is_followed_by_work(&self, command_line: &[impl AsRef<[u8]>]) -> bool {
        let words = texts(command_line);
        let Some((first, script)) = words.split_first() else { return false };
        let is_ours = |command: &Vec<String>| command.iter().any(|piece| piece == "--background");
        let rest = commands(script).into_iter().skip_while(|it| !is_ours(it)).skip(self.commands);
        let mut programs = rest.filter(|it| !is_ours(it)).filter_map(|it| it.into_iter().next());
        is_shell(first) && programs.any(|program| !IDLE_COMMANDS.contains(&&*program))
    }

    /// Whether these arguments, which follow our name, are our options and then just the provider.
    fn ends_line(&self, arguments: &[Cow<str>]) -> bool {
        // First by one word alone, since a long list of files may name us again and again.
        let first = pieces(&arguments[..arguments.len().min(1)]);
        if !first.first().is_some_and(|piece| self.is_option(piece)) {
            return false;
        }
        let given = pieces(arguments);
        let Some(split) = given.len().checked_sub(self.provider.len()) else { return false };
        let (options, provider) = given.split_at(split);
        !options.is_empty()
            && options.iter().all(|piece| self.is_option(piece))
            && provider.iter().zip(&self.provider).all(|(one, other)| are_same(one, other))
    }

    /// A launcher may add options of its own, and may swallow a `--`.
    fn is_option(&self, piece: &str) -> bool {
        piece == "--" || self.options.iter().any(|option| are_same(option, piece))
    }

    fn is_in_script(&self, script: &[String]) -> bool {
        script.iter().enumerate().any(|(at, piece)| {
            let rest = &script[at + 1..];
            if names_us(piece) {
                return self.continues_command(rest);
            }
            // As in `"$ORPHANLESS" -- server`, where the rest has to be spelled out.
            let options = rest.iter().take_while(|piece| self.is_option(piece));
            piece.contains(['$', '%'])
                && options.enumerate().any(|(index, option)| {
                    option == "--"
                        && rest.get(index + 1).is_some_and(|program| !is_expanded(program))
                        && self.begins_with_provider(&rest[index + 1..])
                })
        })
    }

    /// Whether the pieces that follow our name in a script can have become our arguments.
    fn continues_command(&self, rest: &[String]) -> bool {
        for (at, piece) in rest.iter().enumerate() {
            if is_expanded(piece) && !self.is_option(piece) {
                let mut command = rest[at..].iter().take_while(|piece| *piece != END);
                let dashes = command.position(|piece| piece == "--");
                let is_past_options = rest[..at].iter().any(|piece| piece == "--");
                return is_past_options
                    || dashes
                        .is_none_or(|index| self.begins_with_provider(&rest[at + index + 1..]));
            }
            if !self.is_option(piece) {
                return false;
            }
            if self.begins_with_provider(&rest[at + 1..]) {
                return true;
            }
        }
        false
    }

    /// From the first piece that the shell expands, the rest cannot be compared.
    fn begins_with_provider(&self, script: &[String]) -> bool {
        let differs =
            |&at: &usize| !script.get(at).is_some_and(|it| are_same(it, &self.provider[at]));
        match (0..self.provider.len()).find(differs) {
            None => true,
            // It may as well be an option's value: that is for the caller to decide.
            Some(0) if script.iter().take_while(|it| *it != END).any(|it| it == "--") => false,
            Some(at) => script.get(at).is_some_and(|piece| is_expanded(piece)),
        }
    }

    /// npm writes `npm exec PROGRAM...` over its command line. That leaves out options, hides
    /// what looks like a secret, and may be cut short.
    fn is_in_npm_title(&self, title: &[String]) -> bool {
        let [_, verb, words @ ..] = title else { return false };
        let names_provider =
            |rest: &[String]| self.provider.first().is_some_and(|it| rest.contains(it));
        let place = words.iter().position(|word| names_us(word));
        ["exec", "x"].contains(&&**verb)
            && place.is_some_and(|at| at == 0 || names_provider(&words[at + 1..]))
    }
}

fn texts(words: &[impl AsRef<[u8]>]) -> Vec<Cow<'_, str>> {
    words.iter().map(|word| String::from_utf8_lossy(word.as_ref())).collect()
}

/// Cuts words at white space and at a shell's operators, and drops the marks that quote. A word
/// then gives the same pieces as any quoting of it does, however many shells it is quoted for.
fn pieces(words: &[impl AsRef<str>]) -> Vec<String> {
    let mut plain = String::new();
    for character in words.iter().flat_map(|word| word.as_ref().chars().chain([' '])) {
        match character {
            '"' | '\'' | '^' => {}
            '\n' if plain.ends_with('\\') => plain.push(' '),
            ';' | '&' | '|' | '\n' => plain.push_str(" ; "),
            '(' | ')' | '<' | '>' => plain.push(' '),
            '`' => plain.push_str(" $ "),
            other => plain.push(other),
        }
    }
    let is_something = |piece: &&str| !are_same(piece, "");
    plain.split_ascii_whitespace().filter(is_something).map(String::from).collect()
}

/// The pieces of each command. What follows `||` runs only after a failure, and counts as `:`.
fn commands(words: &[Cow<str>]) -> Vec<Vec<String>> {
    let script = words.join(" ").replace(">&", ">").replace("&>", ">").replace("||", "; :");
    pieces(&[script]).split(|piece| piece == END).map(<[String]>::to_vec).collect()
}

fn is_shell(word: &str) -> bool {
    SHELLS.contains(&program_name(word).trim_start_matches('-'))
}

/// A backslash quotes on Unix, and has to stay in a piece only to part a Windows path.
fn are_same(one: &str, other: &str) -> bool {
    one.split('\\').flat_map(str::bytes).eq(other.split('\\').flat_map(str::bytes))
}

/// Whether a shell may put something else in its place.
fn is_expanded(piece: &str) -> bool {
    piece.contains(['$', '%', '*', '?', '[', '{', '~', '!'])
}

/// Without its folder or its ending, and in lower case.
fn program_name(word: &str) -> String {
    let file = word.trim_end_matches('\\').rsplit(['/', '\\']).next().unwrap_or_default();
    let file = file.to_ascii_lowercase();
    match file.rsplit_once('.') {
        Some((name, ending)) if ENDINGS.contains(&ending) => name.to_owned(),
        _ => file,
    }
}

/// With or without a version, as in `orphanless@latest` or `orphanless==1.2`.
fn names_us(word: &str) -> bool {
    let name = program_name(word);
    name.strip_prefix(NAME).is_some_and(|rest| {
        rest.is_empty() || (rest.starts_with(['@', '=', '>', '~']) && !rest.contains(' '))
    })
}

#[cfg(any(test, fuzzing))]
pub(crate) mod tests;
