//! One tree at a time for a key.
//!
//! A lock decides between starts that come at once. It dies with its supervisor, which the tree
//! may not, so whoever gets it also has to find no trace of the last tree.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::orphans;
use super::record::{self, Record, Standing};
use super::state::State;
use crate::platform::unix::sys::{fd, table};
use crate::protocol::run_id::RunId;

/// Held for as long as the value lives.
#[derive(Debug)]
pub(crate) struct KeyLock {
    file: File,
    path: PathBuf,
}

impl Drop for KeyLock {
    /// Removed while it is still locked; whoever opened it meanwhile sees that and starts over.
    fn drop(&mut self) {
        if is_still_named(&self.file, &self.path) {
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

pub(crate) fn claim(state: &State, folder: &Path, key: &str, id: &RunId) -> io::Result<Claim> {
    let path = folder.join(format!("key-{:013x}.lock", id.key.unwrap_or(0)));
    let mut file = state.in_folder(folder, || open(&path, true))?;
    let holders = || record::all_in(folder).filter(|record| record.key.as_deref() == Some(key));
    if !fd::try_lock(&file)? {
        let mut holder = String::new();
        let _unnamed_if_unreadable = (&file).take(256).read_to_string(&mut holder);
        // The lock says more than a record that cannot be judged: its holder lives.
        let is_telling = |record: &Record| record.standing(&state.pid_scope) != Standing::Unknown;
        let reason = match holders().find(|record| record.processes.id == holder).filter(is_telling)
        {
            Some(record) => objection(&record, state, folder),
            None => holder.parse().ok().and_then(|holder| held_without_record(&holder, id)),
        };
        // A name without a reason is that of a killed holder, in a file that a sweep has locked.
        return Ok(reason.map_or(Claim::Contended, Claim::Held));
    }
    if !is_still_named(&file, &path) {
        return Ok(Claim::Contended);
    }
    file.set_len(0)?;
    let lock = KeyLock { file: file.try_clone()?, path };
    if let Some(reason) =
        holders().find_map(|record| objection(&record, state, folder)).or_else(|| trace(id))
    {
        return Ok(Claim::Held(reason));
    }
    file.write_all(id.to_string().as_bytes())?;
    Ok(Claim::Granted(lock))
}

pub(crate) const CONTENDED: &str = "another start has it; wait for it with --key-wait";
const WAIT: &str = "wait for it with --key-wait";
const RECLAIM: &str = "`orphanless reclaim` lists what is left, and stops it with --kill";

fn held_by(record: &Record) -> String {
    let Record { processes, command, label, .. } = record;
    let label = label.as_ref().map(|label| format!("label {label:?}, ")).unwrap_or_default();
    let (id, pid) = (&processes.id, processes.guard.pid);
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
    (!table::is_gone(holder.guard)).then_some(reason)
}

fn unconfirmed(id: &str, pid: i32) -> String {
    format!(
        "the last tree (run {id}) could not be confirmed gone: process {pid} still runs; {RECLAIM}"
    )
}

fn objection(record: &Record, state: &State, folder: &Path) -> Option<String> {
    match record.standing(&state.pid_scope) {
        Standing::Dead => None,
        Standing::Supervised => Some(held_by(record)),
        Standing::Survived(running) => {
            Some(unconfirmed(&record.processes.id, running.first()?.pid))
        }
        Standing::Unknown => Some(format!(
            "the last tree (run {}) could not be confirmed gone: its processes cannot be seen from \
             here; if you know that it is, remove {:?}",
            record.processes.id,
            record.path_in(folder)
        )),
    }
}

/// Finds a tree whose record and lock are gone, by the id that its processes carry.
fn trace(own: &RunId) -> Option<String> {
    let has_the_key = |id: &RunId| id.scope == own.scope && id.key == own.key;
    let (process, id) = orphans::marked(has_the_key).ok()?.into_iter().next()?;
    held_without_record(&id, own).or_else(|| Some(unconfirmed(&id.to_string(), process.pid)))
}

fn open(path: &Path, create: bool) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(create).mode(0o600);
    options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}

fn is_still_named(file: &File, path: &Path) -> bool {
    let named = file.metadata().and_then(|held| Ok((held, fs::symlink_metadata(path)?)));
    named.is_ok_and(|(held, named)| (held.dev(), held.ino()) == (named.dev(), named.ino()))
}

pub(super) fn is_lock_name(name: &OsStr) -> bool {
    let mark = name.as_bytes().strip_prefix(b"key-").and_then(|rest| rest.strip_suffix(b".lock"));
    mark.is_some_and(|mark| mark.len() == 13 && mark.iter().all(u8::is_ascii_hexdigit))
}

/// Removes the lock file of a supervisor that was killed.
pub(super) fn remove_if_free(path: &Path) -> bool {
    let Ok(file) = open(path, false) else { return false };
    fd::try_lock(&file).unwrap_or(false)
        && is_still_named(&file, path)
        && fs::remove_file(path).is_ok()
}
