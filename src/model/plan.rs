//! Everything that a supervisor is told about a run.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error::Error;
use super::native;
use super::policy::{Policy, StdioMode};

/// The version of the messages between a host and its supervisor, which may be another build.
pub(crate) const PROTOCOL: u32 = 1;
/// The longest plan: six times what Linux lets arguments and environment be, as JSON escapes them.
pub(crate) const PLAN_LIMIT: usize = 40 << 20;
/// The id of a run is part of a file name, which has room for this many spared names.
pub(crate) const MOST_SPARED: usize = 24;
/// The longest label, key or ready text.
pub(crate) const TEXT_LIMIT: usize = 1024;

/// Bytes that need not be UTF-8. JSON holds them as a string with one character for each byte.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub(crate) struct Bytes(pub Vec<u8>);

impl Bytes {
    pub fn of(text: impl AsRef<OsStr>) -> Bytes {
        Bytes(text.as_ref().as_encoded_bytes().to_vec())
    }

    pub fn to_path(&self) -> PathBuf {
        self.to_os_string().into()
    }

    pub fn to_os_string(&self) -> OsString {
        native::os_string(&self.0)
    }
}

impl std::fmt::Debug for Bytes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.to_path().fmt(f)
    }
}

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> String {
        bytes.0.into_iter().map(char::from).collect()
    }
}

impl From<String> for Bytes {
    fn from(text: String) -> Bytes {
        Bytes(text.chars().map(|character| character as u8).collect())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Plan {
    pub protocol: u32,
    pub program: Bytes,
    pub args: Vec<Bytes>,
    pub env_clear: bool,
    /// Changes to the environment, in order; `None` removes the variable.
    pub env: Vec<(Bytes, Option<Bytes>)>,
    pub cwd: Option<Bytes>,
    pub policy: Policy,
    pub stdio: StdioMode,
    pub keep_tail: bool,
    pub owner_pid: Option<u32>,
    pub timeout: Option<Duration>,
    pub max_output: Option<u64>,
    pub label: Option<String>,
    pub report: Option<Bytes>,
    pub report_fd: Option<i32>,
    pub ready_line: Option<String>,
    pub ready_timeout: Option<Duration>,
    pub key: Option<String>,
    pub key_wait: Duration,
    pub spare: Vec<Bytes>,
    pub on_stop: Option<Bytes>,
    pub project: Option<Bytes>,
    pub state_dir: Option<Bytes>,
    pub unregistered: bool,
}

impl Plan {
    /// Refuses what cannot work, before anything is started.
    pub fn check(&self) -> Result<(), Error> {
        let refuse = |wrong: bool, option, problem: &str| match wrong {
            true => Err(Error::InvalidOption { option, problem: problem.to_owned() }),
            false => Ok(()),
        };
        let direct = self.stdio == StdioMode::Direct;
        let needs_relay = "it needs to see the output, which direct stdio hands over unseen";
        refuse(direct && self.max_output.is_some(), "max_output", needs_relay)?;
        refuse(direct && self.ready_line.is_some(), "ready_line", needs_relay)?;
        let texts = [("label", &self.label), ("key", &self.key), ("ready_line", &self.ready_line)];
        for (option, text) in texts {
            let Some(text) = text else { continue };
            refuse(text.len() > TEXT_LIMIT, option, "it is longer than 1024 bytes")?;
            refuse(text.is_empty() && option != "label", option, "it is empty")?;
        }
        let line_break = self.ready_line.as_ref().is_some_and(|text| text.contains(['\n', '\r']));
        refuse(line_break, "ready_line", "it holds a line break, so no line can hold it")?;
        let no_line = self.ready_timeout.is_some() && self.ready_line.is_none();
        refuse(no_line, "ready_timeout", "it needs a ready line to wait for")?;
        let no_registry = self.key.is_some() && self.unregistered;
        refuse(no_registry, "key", "it needs the registry, which is turned off")?;
        let no_key = self.key.is_none() && !self.key_wait.is_zero();
        refuse(no_key, "key_wait", "it needs a key to wait for")?;
        let no_pid = self.owner_pid.is_some_and(|pid| pid == 0 || pid > i32::MAX as u32);
        refuse(no_pid, "owner_pid", "expected a process id, such as 4242")?;
        let no_name = self.spare.iter().any(|name| name.0.is_empty() || name.0.contains(&b'/'));
        refuse(no_name, "spare", "expected a name without a folder, such as tmux")?;
        refuse(self.spare.len() > MOST_SPARED, "spare", "at most 24 names can be spared")?;

        let has_nul = |bytes: &Bytes| bytes.0.contains(&0);
        let nul = "it holds a NUL byte";
        refuse(has_nul(&self.program), "program", nul)?;
        refuse(self.args.iter().any(has_nul), "arg", nul)?;
        refuse(self.cwd.iter().any(has_nul), "current_dir", nul)?;
        refuse(self.on_stop.iter().any(has_nul), "on_stop", nul)?;
        let nul_in_env = self.env.iter().any(|(k, v)| has_nul(k) || v.iter().any(has_nul));
        refuse(nul_in_env, "env", nul)
    }
}

#[cfg(any(test, fuzzing))]
pub(crate) mod tests;
