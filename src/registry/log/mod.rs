//! The runs' logs.
//!
//! ```text
//! STATE/orphanless-logs/ID/N.log   the bytes from N * 16 MiB on; only the last two are kept
//! STATE/orphanless-logs/key-MARK   the id of the latest run with that key, if it keeps a log
//! ```
//!
//! A file is only ever added to or removed, and its name says where in the log it starts. So a
//! reader needs no lock, and an offset means the same for as long as the log exists.

pub(crate) mod expiry;
pub(crate) mod writer;

use std::fs::{DirEntry, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::record::{self, Content, Standing};
use super::state::{self, State};
use crate::platform::contract::connection::Connection as _;
use crate::platform::contract::files::{Files as _, Open};
use crate::platform::contract::processes::Processes as _;
use crate::platform::{Connection, Files, Processes};
use crate::protocol::run_id::RunId;

/// The size of one of a log's files.
const SEGMENT: u64 = 16 << 20;
const KEY_PREFIX: &str = "key-";
/// More than any id takes.
const LONGEST_ID: u64 = 1024;

/// Where one run's log is, or would be: it is made at its first byte.
#[derive(Clone, Debug)]
pub(crate) struct LogFolder {
    state: State,
    id: RunId,
    path: PathBuf,
}

impl LogFolder {
    pub fn new(state: &State, id: RunId) -> LogFolder {
        LogFolder { path: state.logs_folder().join(id.to_string()), state: state.clone(), id }
    }

    /// That of the latest run with this key, if it keeps a log that has not expired.
    pub fn of_key(state: &State, key_mark: u64) -> io::Result<Option<LogFolder>> {
        let read = || {
            check_logs_folder(state)?;
            let file = Files::open(&key_file(state, key_mark), Open::Read)?;
            io::read_to_string(file.take(LONGEST_ID))
        };
        let id = if_found(read())?.and_then(|id| id.parse().ok());
        Ok(id.map(|id| LogFolder::new(state, id)))
    }

    /// Every log that has been made, and has not expired.
    pub fn all(state: &State) -> io::Result<Vec<LogFolder>> {
        let entries = list(state, &state.logs_folder())?;
        let ids = entries.iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        Ok(ids.map(|id| LogFolder::new(state, id)).collect())
    }

    /// When it was last added to, or when its run ended.
    pub fn modified(&self) -> io::Result<Option<SystemTime>> {
        self.open_segments()?.pop().map(|(_, file)| file.metadata()?.modified()).transpose()
    }

    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// Whether its run has used this state folder, as far as that can be told.
    pub fn is_known(&self) -> bool {
        self.id.scope == self.state.scope() || self.path.exists()
    }

    /// Whether nothing will be added any more.
    pub fn has_ended(&self) -> bool {
        let LogFolder { state, id, .. } = self;
        if id.scope == state.scope() && !Processes::is_gone(id.guard) {
            return false;
        }
        // The supervisor may outlive its guard. Its record says so, or without one its socket.
        let may_run = |folder: &PathBuf| match record::read(&record::path_of(folder, id)) {
            Content::Record(record) => {
                matches!(
                    record.standing(&state.pid_scope),
                    Standing::Supervised | Standing::Unknown
                )
            }
            _ => false,
        };
        state.folders().is_ok_and(|folders| !folders.iter().any(may_run))
            && Connection::connect(&state.path, &id.socket_name()).is_err()
    }

    /// All that is kept from `offset` on, and where that starts.
    pub fn read_from(&self, offset: u64) -> io::Result<(u64, Vec<u8>)> {
        let files = self.open_segments()?;
        let start = files.first().map_or(offset, |&(first, _)| offset.max(first));
        let mut bytes = Vec::new();
        for (first, mut file) in files {
            file.seek(SeekFrom::Start(start.saturating_sub(first).min(SEGMENT)))?;
            file.take(SEGMENT).read_to_end(&mut bytes)?;
        }
        Ok((start, bytes))
    }

    /// The last `count` lines, or all that is kept, and where that starts.
    pub fn read_last_lines(&self, count: usize) -> io::Result<(u64, Vec<u8>)> {
        let (end, mut length) = (self.end()?, 64 << 10);
        loop {
            let wanted = end.saturating_sub(length);
            let (start, mut bytes) = self.read_from(wanted)?;
            let lines = bytes.split_inclusive(|&byte| byte == b'\n').rev();
            let cut = bytes.len() - lines.take(count).map(<[u8]>::len).sum::<usize>();
            // Where nothing is cut off, the first line may begin before what has been read.
            if cut > 0 || wanted == 0 || start > wanted {
                return Ok((start + cut as u64, bytes.split_off(cut)));
            }
            length *= 8;
        }
    }

    /// The offset of the first byte that is kept.
    pub fn start(&self) -> io::Result<u64> {
        Ok(self.open_segments()?.first().map_or(0, |&(first, _)| first))
    }

    /// The offset of the next byte.
    pub fn end(&self) -> io::Result<u64> {
        let last = self.open_segments()?.pop();
        last.map_or(Ok(0), |(first, file)| Ok(first + file.metadata()?.len()))
    }

    /// The files that are kept, in order, each with the offset of its first byte.
    fn open_segments(&self) -> io::Result<Vec<(u64, File)>> {
        let open = |number: u64| {
            let file = if_found(Files::open(&self.segment(number), Open::Read))?;
            io::Result::Ok(file.map(|file| (number * SEGMENT, file)))
        };
        loop {
            let Some(number) = self.last_segment()? else { return Ok(Vec::new()) };
            // If it is gone, the writer has moved on since the folder was listed.
            let Some(last) = open(number)? else { continue };
            let before = number.checked_sub(1).map_or(Ok(None), open)?;
            let is_full =
                |(_, file): &(u64, File)| file.metadata().is_ok_and(|it| it.len() == SEGMENT);
            return Ok(before.filter(is_full).into_iter().chain([last]).collect());
        }
    }

    fn last_segment(&self) -> io::Result<Option<u64>> {
        let entries = list(&self.state, &self.path)?;
        Ok(entries.iter().filter_map(|entry| segment_number(&entry.path())).max())
    }

    fn segment(&self, number: u64) -> PathBuf {
        self.path.join(format!("{number}.log"))
    }
}

/// `None` for any name that [`LogFolder::segment`] would not give.
fn segment_number(path: &Path) -> Option<u64> {
    let digits = path.file_name()?.to_str()?.strip_suffix(".log")?;
    digits.parse::<u32>().ok().filter(|number| number.to_string() == digits).map(u64::from)
}

fn key_file(state: &State, key_mark: u64) -> PathBuf {
    state.logs_folder().join(format!("{KEY_PREFIX}{key_mark:x}"))
}

/// A folder that is not there is empty.
fn list(state: &State, folder: &Path) -> io::Result<Vec<DirEntry>> {
    let entries = check_logs_folder(state).and_then(|()| Files::list_folder(folder)?.collect());
    Ok(if_found(entries)?.unwrap_or_default())
}

fn check_logs_folder(state: &State) -> io::Result<()> {
    state.check().and_then(|()| state::check_folder(&state.logs_folder()))
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
pub(super) mod tests;
