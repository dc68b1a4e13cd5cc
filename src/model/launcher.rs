//! Tells a launcher from an owner, by its command line.
//!
//! A launcher is a shell that runs a command string, a subshell, or a program that was told to
//! start this orphanless. What a command string says is never interpreted.

use std::ffi::OsStr;

const NAME: &str = "orphanless";
/// What a package manager or Windows puts behind the name of a program.
const ENDINGS: [&str; 8] = ["exe", "cmd", "bat", "ps1", "js", "mjs", "cjs", "py"];
/// The shells that take a command string with `-c`.
const UNIX_SHELLS: [&str; 16] = [
    "sh", "ash", "bash", "rbash", "dash", "zsh", "ksh", "mksh", "oksh", "yash", "posh", "csh",
    "tcsh", "fish", "nu", "elvish",
];

/// How this orphanless was started.
#[derive(Debug)]
pub(crate) struct Us {
    /// A bundler renames its copy, as in `orphanless-x86_64-apple-darwin`.
    name: String,
    /// Without the program's name.
    arguments: Vec<String>,
}

impl Us {
    pub fn new(command_line: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Us {
        let mut words =
            command_line.into_iter().map(|it| it.as_ref().to_string_lossy().into_owned());
        let name = words.next().map(|path| program_name(&path)).filter(|it| it.starts_with(NAME));
        Us { name: name.unwrap_or(NAME.into()), arguments: words.collect() }
    }

    /// With or without a version, as in `orphanless@latest` or `orphanless==1.2`.
    fn is_named(&self, word: &str) -> bool {
        let name = program_name(word);
        let is_a_version = |rest: &str| rest.is_empty() || rest.starts_with(['@', '=', '~']);
        name == self.name || name.strip_prefix(NAME).is_some_and(is_a_version)
    }
}

/// What is known of a process above this one.
#[derive(Debug)]
pub(crate) struct Ancestor {
    /// Its command line, with the program's name.
    arguments: Vec<String>,
    /// Whether it is a copy of its parent that has started no program of its own.
    is_fork: bool,
}

impl Ancestor {
    pub fn new(arguments: &[impl AsRef<[u8]>], is_fork: bool) -> Ancestor {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ancestor { arguments: arguments.iter().map(AsRef::as_ref).map(text).collect(), is_fork }
    }

    pub fn is_launcher(&self, us: &Us) -> bool {
        let arguments = match &self.arguments[..] {
            [first, applet @ ..] if program_name(first) == "busybox" => applet,
            all => all,
        };
        let Some((program, rest)) = arguments.split_first() else { return false };
        if us.is_named(program) {
            // A shim that bears our name hands on just what it was given. With other arguments it
            // is an outer run, which is an owner: it stops an inner run itself.
            return rest == us.arguments;
        }
        let is_shell_launcher = match shell_name(program).as_str() {
            "cmd" => cmd_has_command(rest),
            "pwsh" => powershell_has_command(rest, false),
            "powershell" => powershell_has_command(rest, true),
            name if UNIX_SHELLS.contains(&name) => self.is_fork || shell_has_command(rest),
            _ => false,
        };
        is_shell_launcher || is_npx_with_command(arguments) || names_our_start(arguments, us)
    }
}

/// Whether `-c` is among the options. One that follows a script's name is the script's.
fn shell_has_command(arguments: &[String]) -> bool {
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        let has_value = match argument {
            "-" | "--" => return false,
            "--rcfile" | "--init-file" | "--emulate" => true,
            long if long == "--command" || long.starts_with("--command=") => return true,
            long if long.starts_with("--") => false,
            letters if letters.starts_with('-') && letters.contains('c') => return true,
            letters if letters.starts_with(['-', '+']) => letters.ends_with(['o', 'O']),
            _ => return false,
        };
        if has_value {
            arguments.next();
        }
    }
    false
}

/// Switches may be written together, as in `/d/s/c`. After `/k` the shell stays for its user.
fn cmd_has_command(arguments: &[String]) -> bool {
    let switches = arguments.iter().take_while(|argument| argument.starts_with('/'));
    let letters =
        switches.flat_map(|switches| switches.split('/')).filter_map(|it| it.chars().next());
    let mode = letters.map(|letter| letter.to_ascii_lowercase()).find(|it| "crk".contains(*it));
    matches!(mode, Some('c' | 'r'))
}

/// A parameter may be cut short. The first word that is none begins a command in Windows
/// PowerShell, and names a script in later ones.
fn powershell_has_command(arguments: &[String], takes_bare_command: bool) -> bool {
    const WITH_VALUE: &str = "configurationname configurationfile custompipename executionpolicy ep \
        inputformat if outputformat of psconsolefile settingsfile version windowstyle \
        workingdirectory wd";
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        if !argument.starts_with(['-', '/']) {
            return takes_bare_command;
        }
        let given = argument.trim_start_matches(['-', '/']).to_ascii_lowercase();
        let is_one_of = |names: &str| names.split(' ').any(|name| name.starts_with(&given));
        // An editor's terminal is started with `-NoExit -Command`, and stays for its user.
        if is_one_of("file") || (given.len() > 2 && is_one_of("noexit")) {
            return false;
        }
        if is_one_of("commandwithargs cwa encodedcommand ec") {
            return arguments.next().is_some_and(|command| command != "-");
        }
        if is_one_of(WITH_VALUE) && !is_one_of("interactive sta") {
            arguments.next();
        }
    }
    false
}

/// npm writes its verb and operands over its command line. `npx -c COMMAND` has no operand.
fn is_npx_with_command(arguments: &[String]) -> bool {
    let title = arguments.join(" ");
    ["npm exec", "npm x"].contains(&title.trim_end())
}

/// Whether our name stands there with our first argument right behind it, a `--` aside.
fn names_our_start(arguments: &[String], us: &Us) -> bool {
    let Some(first) = words(&us.arguments).into_iter().next() else { return false };
    let words = words(arguments);
    let places = words.iter().enumerate().filter(|(_, word)| us.is_named(word));
    places.map(|(at, _)| &words[at + 1..]).any(|behind| match behind {
        [next, ..] if is_same(next, &first) => true,
        [dashes, next, ..] => dashes == "--" && is_same(next, &first),
        _ => false,
    })
}

/// An argument may hold a whole command, so each is cut at white space and punctuation, and loses
/// its quotes. A comma stays: a list of strings in a program's source is not a command.
fn words(arguments: &[String]) -> Vec<String> {
    let is_break = |character: char| character.is_whitespace() || ";&|()<>`".contains(character);
    let pieces = arguments.iter().flat_map(|argument| argument.split(is_break));
    pieces.map(|piece| piece.replace(['"', '\'', '^'], "")).filter(|it| !is_same(it, "")).collect()
}

/// A backslash quotes on Unix, and has to stay in a word only to part a Windows path.
fn is_same(one: &str, other: &str) -> bool {
    one.split('\\').flat_map(str::bytes).eq(other.split('\\').flat_map(str::bytes))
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

/// Also without the dash of a login shell, and without a version as in `zsh-5.9` or `ksh93`.
fn shell_name(word: &str) -> String {
    program_name(word).trim_matches(|it: char| it.is_ascii_digit() || "-.".contains(it)).to_owned()
}

#[cfg(any(test, fuzzing))]
pub(crate) mod tests;
