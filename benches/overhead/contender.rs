//! The wrappers that are measured.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const BARE: &str = "no supervisor";
pub const CAT: &str = "| cat";
pub const NODE: &str = "Node's child.stdout.pipe";
/// The name of orphanless without options.
pub const DEFAULT: &str = "orphanless";

/// What an app does that passes a child's streams on by itself.
const NODE_RELAY: &str = "
const [program, ...words] = process.argv.slice(1);
const child = require('node:child_process').spawn(program, words, { stdio: ['pipe', 'pipe', 'inherit'] });
process.stdin.pipe(child.stdin).on('error', () => {});
child.stdout.pipe(process.stdout);
child.on('close', (code) => { process.exitCode = code ?? 1; process.stdin.destroy(); });";

/// A command that runs the words after it.
#[derive(Clone)]
pub struct Contender {
    pub name: String,
    words: Vec<String>,
    state: PathBuf,
}

impl Contender {
    pub fn words(&self, program: &[impl AsRef<str>]) -> Vec<String> {
        self.words
            .iter()
            .map(String::as_str)
            .chain(program.iter().map(AsRef::as_ref))
            .map(String::from)
            .collect()
    }

    /// With null streams.
    pub fn command(&self, program: &[impl AsRef<str>]) -> Command {
        self.run(&self.words(program))
    }

    /// Any words, in this contender's surroundings.
    pub fn run(&self, words: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&words[0]);
        // Cargo's library path would make every dynamically linked program slow to start.
        command
            .args(&words[1..])
            .env_remove("LD_LIBRARY_PATH")
            .env("ORPHANLESS_STATE_DIR", &self.state);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    pub fn named(self, name: &str) -> Contender {
        Contender { name: name.into(), ..self }
    }

    pub fn with_state(&self, name: &str, state: PathBuf) -> Contender {
        Contender { name: name.into(), state, words: self.words.clone() }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}

/// Everyone who takes part, and a scratch folder.
pub struct Field {
    pub binary: PathBuf,
    pub missing: Vec<String>,
    peers: Vec<Contender>,
    added: Vec<Contender>,
    folder: tempfile::TempDir,
}

impl Field {
    pub fn new(binary: &Path, wrappers: &[String]) -> io::Result<Field> {
        let folder = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o755))
            .tempdir_in("/tmp")?;
        // A copy, as an installed program is, and where an unprivileged user can run it.
        let copy = folder.path().join("orphanless");
        fs::copy(binary, &copy)?;
        fs::File::open(&copy)?.sync_all()?;
        let mut field = Field {
            binary: copy,
            missing: Vec::new(),
            peers: Vec::new(),
            added: Vec::new(),
            folder,
        };
        let peers: [(&str, &[&str]); 8] = [
            (BARE, &[]),
            ("tini", &["tini", "-s", "--"]),
            ("dumb-init", &["dumb-init", "--"]),
            (
                "bubblewrap",
                &["bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--die-with-parent", "--"],
            ),
            (CAT, &["sh", "-c", "\"$@\" | cat", "sh"]),
            ("cat | | cat", &["sh", "-c", "cat | \"$@\" | cat", "sh"]),
            (NODE, &["node", "-e", NODE_RELAY, "--"]),
            ("| pv", &["sh", "-c", "\"$@\" | pv -q", "sh"]),
        ];
        for (name, words) in peers {
            let peer = field.contender(name, words);
            if works(&peer) { field.peers.push(peer) } else { field.missing.push(name.into()) }
        }
        for wrapper in wrappers {
            // The shell splits the words here, so that it is no part of what is measured.
            let split = Command::new("sh")
                .args(["-c", &format!("printf '%s\\0' {wrapper}")])
                .output()?
                .stdout;
            let added = field.contender(
                wrapper,
                &String::from_utf8_lossy(&split).split_terminator('\0').collect::<Vec<_>>(),
            );
            if split.is_empty() || !works(&added) {
                return Err(io::Error::other(format!(
                    "`{wrapper} echo works` does not print that"
                )));
            }
            field.added.push(added);
        }
        Ok(field)
    }

    fn contender(&self, name: &str, words: &[&str]) -> Contender {
        let mut words: Vec<String> = words.iter().map(|word| word.to_string()).collect();
        // Found once, so that no start pays for a search of the PATH.
        if let Some(program) = words.first_mut() {
            let folders = std::env::var_os("PATH").unwrap_or_default();
            let found = std::env::split_paths(&folders)
                .map(|folder| folder.join(&program))
                .find(|path| path.is_file());
            *program = found.map_or(program.clone(), |path| path.to_string_lossy().into_owned());
        }
        Contender { name: name.into(), words, state: self.path("state") }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn orphanless(&self, options: &str) -> Contender {
        let binary = self.binary.to_string_lossy();
        let words: Vec<&str> =
            [&*binary].into_iter().chain(options.split_whitespace()).chain(["--"]).collect();
        self.contender(format!("orphanless {options}").trim_end(), &words)
    }

    /// Whether the build that is measured has this option.
    pub fn offers(&self, option: &str) -> io::Result<bool> {
        let help = Command::new(&self.binary).args(["run", "--help"]).output()?.stdout;
        Ok(String::from_utf8_lossy(&help).contains(option))
    }

    /// The named peers that are there, then orphanless with each of these options, then the user's own.
    pub fn lineup(&self, peers: &[&str], options: &[&str]) -> Vec<Contender> {
        let peers = peers
            .iter()
            .filter_map(|name| self.peers.iter().find(|peer| peer.name == *name))
            .cloned();
        // An older build lacks some options. Without any it has to work.
        let ours = options.iter().map(|options| self.orphanless(options)).filter(|ours| {
            let takes_part = ours.name == DEFAULT || works(ours);
            if !takes_part {
                eprintln!("{ours} is skipped: it does not work with this build");
            }
            takes_part
        });
        peers.chain(ours).chain(self.added.iter().cloned()).collect()
    }
}

fn works(contender: &Contender) -> bool {
    let output = contender.command(&["/bin/echo", "works"]).stdout(Stdio::piped()).output();
    output.is_ok_and(|output| output.status.success() && output.stdout == b"works\n")
}
