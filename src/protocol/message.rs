//! What a supervisor says, in the report and over a control socket, and what it can be asked.
//!
//! Every message is one line of JSON.

use std::process::ExitStatus;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::run_id::RunId;
use crate::model::identity::{Identity, Pid};
use crate::model::report::{Cause, Ready, Report, Step, status_fields};
use crate::model::share::{Denial, Share};
use crate::model::start_error::StartError;

/// The `v` of every line of the report and of the control channel.
pub(crate) const VERSION: u32 = 1;
/// The longest line of news. The largest, a report with both lists full, stays well below it.
pub(crate) const MESSAGE_LIMIT: usize = 256 << 10;
/// The longest request.
pub(crate) const REQUEST_LIMIT: usize = 256;
/// How much of the end of stderr is kept.
pub(crate) const TAIL_LIMIT: usize = 8 << 10;

/// One line of the report, less its version and time.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub(crate) enum ReportEvent<'a> {
    Started {
        id: &'a str,
        label: Option<&'a str>,
        owner_pid: Option<i32>,
        supervisor_pid: i32,
        root_pid: i32,
    },
    Ready {
        line: Option<&'a str>,
        url: Option<&'a str>,
        port: Option<u16>,
    },
    RootExited(RootExit),
    Stopping {
        cause: Cause,
        step: Step,
    },
    Finished(&'a Report),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RootExit {
    #[serde(flatten, with = "status_fields")]
    pub status: Option<ExitStatus>,
}

/// The three processes that a run begins with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunProcesses {
    pub id: String,
    pub guard: Identity,
    pub supervisor: Identity,
    /// `None` only in the record of a keyed run that is about to start its provider.
    pub root: Option<Identity>,
    /// Whether guard and supervisor inherit every orphan of the tree.
    pub adopts_orphans: bool,
    /// At a terminal, the session of the shell's job, which the provider is part of.
    pub job_session: Option<Pid>,
}

impl RunProcesses {
    /// For a process that is in the registry by itself, with no supervisor.
    pub fn alone(id: &RunId) -> RunProcesses {
        let (guard, supervisor, root) = (id.guard, id.guard, Some(id.guard));
        RunProcesses {
            id: id.to_string(),
            guard,
            supervisor,
            root,
            adopts_orphans: false,
            job_session: None,
        }
    }
}

/// From a supervisor to a peer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Message {
    /// The first word to a host: the process that it started is a supervisor.
    Hello,
    Started(RunProcesses),
    /// The answer to [`Request::Register`].
    Registered,
    Refused(StartError),
    Ready(Ready),
    RootExited(RootExit),
    Stopping {
        cause: Cause,
        step: Step,
    },
    /// The first word to a peer that connects: the run's full stop time.
    StopTime(Duration),
    /// Runs inside this one put off its last word, to at most this long from now.
    Postponed(Duration),
    /// The tree is gone, and its temporary folder is being removed. It is said again within this
    /// time for as long as that goes on. Unlike [`Message::Postponed`], it holds after a kill too.
    Removing(Duration),
    /// The default grace is over, and these, listed for a person, are about to be killed.
    OutlastedGrace(String),
    /// The end of stderr, and how many times that it has been asked for.
    Tail {
        asked: u64,
        bytes: crate::model::plan::Bytes,
    },
    /// The answers to [`Request::Join`].
    Admitted(Admission),
    Denied(Denial),
    /// The start of a shared run has succeeded.
    Up,
    /// The peer's share has ended.
    Released,
    /// To those with a share: what the command line would exit with, and say.
    Exiting {
        exit: RootExit,
        messages: Vec<String>,
    },
    Finished(Report),
}

/// A share has been granted, by a run that has not begun to stop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Admission {
    pub processes: RunProcesses,
    pub ready: Option<Ready>,
    /// Once the start has succeeded, with the root's status if it has exited.
    pub up: Option<RootExit>,
    /// Whether the share has no holder, and lasts as long as its owner.
    pub is_for_good: bool,
}

/// From a peer to a supervisor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Request {
    Close,
    Terminate,
    Kill,
    Signal(i32),
    Tail,
    /// Nobody will read this output, 1 or 2, any more: the provider is not to block on it.
    Abandon(i32),
    Publish(u16),
    /// Its record is missing, and is to be written again.
    Register,
    Join(Share),
}

/// `event` as a line of the report or of the control channel, `elapsed` after the run began.
pub(crate) fn event_line(event: &impl Serialize, elapsed: Duration) -> Vec<u8> {
    #[derive(Serialize)]
    struct Line<E> {
        v: u32,
        #[serde(flatten)]
        event: E,
        elapsed_ms: u64,
    }

    to_line(&Line { v: VERSION, event, elapsed_ms: elapsed.as_millis() as u64 })
}

/// `message` as one line.
pub(crate) fn to_line(message: &impl Serialize) -> Vec<u8> {
    // Our messages hold no map with odd keys and no path, so they always serialize.
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}

/// Cuts a stream into messages, in bounded memory.
#[derive(Debug)]
pub(crate) struct Decoder {
    partial: Vec<u8>,
    limit: usize,
    overlong: bool,
}

impl Decoder {
    pub fn new(limit: usize) -> Decoder {
        Decoder { partial: Vec::new(), limit, overlong: false }
    }

    /// The messages that `bytes` completes. A line that is too long or not understood is skipped:
    /// it is from a newer version, or its writer was killed in the middle of it.
    pub fn feed<T: for<'de> Deserialize<'de>>(&mut self, bytes: &[u8]) -> Vec<T> {
        let lines = self.lines(bytes).into_iter().flatten();
        lines.filter_map(|line| serde_json::from_slice(&line).ok()).collect()
    }

    /// The lines that `bytes` completes, with `None` for one that is too long.
    pub fn lines(&mut self, bytes: &[u8]) -> Vec<Option<Vec<u8>>> {
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.overlong |= self.partial.len() + piece.len() > self.limit;
            if !self.overlong {
                self.partial.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.partial);
                lines.push((!std::mem::take(&mut self.overlong)).then_some(line));
            }
        }
        lines
    }
}

#[cfg(any(test, fuzzing))]
pub(crate) mod tests;
