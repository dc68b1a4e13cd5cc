//! One tree at a time for a key.
//!
//! A lock decides between starts that come at once. It dies with its supervisor, which the tree
//! may not, so whoever gets it also has to find no trace of the last tree.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::orphans;
use super::record::{self, Record, Standing};
use super::state::State;
use crate::platform::contract::census::{Census as _, Search};
use crate::platform::contract::files::{Files as _, Open};
use crate::platform::contract::processes::Processes as _;
use crate::platform::{Census, Files, Processes};
use crate::protocol::run_id::RunId;

/// Held for as long as the value lives.
#[derive(Debug)]
pub(crate) struct KeyLock {
    file: File,
    path: PathBuf,
    taken_by: u32,
}

impl KeyLock {
    /// False in a fork of the process that took it, which has only a copy of this value.
    pub fn is_ours(&self) -> bool {
        self.taken_by == std::process::id()
    }
}

impl Drop for KeyLock {
    /// Removed while it is still locked; whoever opened it meanwhile sees that and starts over.
    fn drop(&mut self) {
        if self.is_ours() && Files::is_named(&self.file, &self.path) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

#[derive(Debug)]
pub(crate) enum Claim {
    Granted(KeyLock),
    /// Who has it, and what to do about that.
    Held(String),
    /// Another start or a sweep has the lock for a moment, and may not keep it.
    Contended,
}

pub(crate) fn claim(state: &State, project: &Path, key: &str, id: &RunId) -> io::Result<Claim> {
    let folder = &state.folder_of(project);
    let path = folder.join(format!("key-{:013x}.lock", id.key.unwrap_or(0)));
    let mut file = state.in_folder(folder, || Files::open(&path, Open::Create))?;
    // At once: until it is locked, a sweep takes the file for that of a killed holder.
    let is_locked = Files::try_lock(&file)?;
    let folders = state.folders_of(project)?;
    let records = || folders.iter().flat_map(|folder| record::all_in(folder));
    let holders = || records().filter(|record| record.key.as_deref() == Some(key));
    if !is_locked {
        let mut holder = String::new();
        let _unnamed_if_unreadable = (&file).take(256).read_to_string(&mut holder);
        // The lock says more than a record that cannot be judged: its holder lives.
        let is_telling = |record: &Record| record.standing(&state.pid_scope) != Standing::Unknown;
        let reason = match holders().find(|record| record.processes.id == holder).filter(is_telling)
        {
            Some(record) => objection(&record, state),
            None => holder.parse().ok().and_then(|holder| held_without_record(&holder, id)),
        };
        // A name without a reason is that of a killed holder, in a file that a sweep has locked.
        return Ok(reason.map_or(Claim::Contended, Claim::Held));
    }
    if !Files::is_named(&file, &path) {
        return Ok(Claim::Contended);
    }
    file.set_len(0)?;
    let lock = KeyLock { file: file.try_clone()?, path, taken_by: std::process::id() };
    let earlier: Vec<Record> = holders().collect();
    let by_record = earlier.iter().find_map(|record| objection(record, state));
    if let Some(reason) = by_record.or_else(|| trace(id, &earlier, state)) {
        return Ok(Claim::Held(reason));
    }
    file.write_all(id.to_string().as_bytes())?;
    Ok(Claim::Granted(lock))
}

pub(crate) const CONTENDED: &str = "another start has it; wait for it";
const WAIT: &str = "wait for it";
const RECLAIM: &str =
    "`orphanless reclaim` lists what is left, and `orphanless reclaim --kill` stops it";

fn held_by(record: &Record) -> String {
    let Record { processes, command, label, .. } = record;
    let label = label.as_ref().map(|label| format!("label {label:?}, ")).unwrap_or_default();
    let (id, pid) = (processes.id.escape_debug(), processes.guard.pid);
    format!(
        "run {id} ({label}pid {pid}, {command:?}) has it; end it with `orphanless stop {id}`, or {WAIT}"
    )
}

/// `stop` finds a run only by its record. `None` if the holder is dead.
fn held_without_record(holder: &RunId, own: &RunId) -> Option<String> {
    if holder.scope != own.scope {
        return Some(format!("run {holder} of another pid namespace has it; {WAIT}"));
    }
    let pid = holder.guard.pid;
    let reason = format!("run {holder} (pid {pid}) has it; end it with `kill {pid}`, or {WAIT}");
    (!Processes::is_gone(holder.guard)).then_some(reason)
}

fn unconfirmed(id: &str, pid: i32) -> String {
    let id = id.escape_debug();
    format!(
        "the last tree (run {id}) could not be confirmed gone: process {pid} still runs; {RECLAIM}"
    )
}

fn objection(record: &Record, state: &State) -> Option<String> {
    match record.standing(&state.pid_scope) {
        Standing::Dead => None,
        Standing::Supervised => Some(held_by(record)),
        Standing::Survived(running) => {
            Some(unconfirmed(&record.processes.id, running.first()?.pid))
        }
        Standing::Unknown => Some(format!(
            "the last tree (run {}) could not be confirmed gone: its processes cannot be seen from \
             here; if you know that it is, remove {:?}",
            record.processes.id.escape_debug(),
            record.read_from.clone().unwrap_or_default()
        )),
    }
}

/// Finds a tree that no record names. Where the process table cannot be read at all, the lock and
/// the records have to do.
fn trace(own: &RunId, killed: &[Record], state: &State) -> Option<String> {
    let census = Census::take().ok()?;
    let with_the_key =
        |id: &str| RunId::known_parts(id).filter(|id| (id.scope, id.key) == (own.scope, own.key));
    let marked = census.find(&Search::by_id(&|id| with_the_key(id).is_some())).ok()?;
    if let Some((id, process)) = marked.iter().find_map(|one| Some((one.run.as_ref()?, one))) {
        let holder = held_without_record(&with_the_key(id)?, own);
        return holder.or_else(|| Some(unconfirmed(id, process.identity.pid)));
    }
    killed.iter().find_map(|record| {
        let found = orphans::possible_leftover(record, state, &census)?;
        let (id, pid) = (&record.processes.id, found.identity.pid);
        Some(match found.run {
            Some(_) => unconfirmed(id, pid),
            None => format!(
                "the last tree (run {}) could not be confirmed gone: process {pid} {:?} may be \
                 part of it, and cannot be inspected; end that process or, if you know that it \
                 is a stranger, remove {:?}",
                id.escape_debug(),
                found.name,
                record.read_from.clone().unwrap_or_default()
            ),
        })
    })
}

pub(super) fn is_lock_name(name: &OsStr) -> bool {
    let mark =
        name.as_encoded_bytes().strip_prefix(b"key-").and_then(|rest| rest.strip_suffix(b".lock"));
    mark.is_some_and(|mark| mark.len() == 13 && mark.iter().all(u8::is_ascii_hexdigit))
}

/// Removes the lock file of a supervisor that was killed.
pub(super) fn remove_if_free(path: &Path) -> bool {
    let Ok(file) = Files::open(path, Open::Update) else { return false };
    Files::try_lock(&file).unwrap_or(false)
        && Files::is_named(&file, path)
        && fs::remove_file(path).is_ok()
}
