//! Adds to a run's log. No failure reaches the run: what cannot be written is left out, and the log
//! says so once it can.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::time::{Duration, Instant};

use super::{LogFolder, SEGMENT, expiry, key_file, segment_number};
use crate::platform::Files;
use crate::platform::contract::files::{Files as _, Open};

/// How often a log that is being written makes sure that no cleaner of `/tmp` has removed it.
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// Measuring all logs would slow down a series of short runs, so a log that is smaller than this
/// leaves that to the next sweep.
const WORTH_MEASURING: u64 = 64 << 10;

#[derive(Debug)]
struct Segment {
    file: File,
    number: u64,
    length: u64,
    checked_at: Instant,
}

#[derive(Debug)]
pub(crate) struct LogWriter {
    folder: LogFolder,
    segment: Option<Segment>,
    is_mid_line: bool,
    /// How many bytes have been left out since the last that was written, and why.
    gap: Option<(u64, io::Error)>,
}

impl LogWriter {
    /// Touches nothing yet. Where the log exists already, as for a guard that takes over, the
    /// writer goes on at its end.
    pub fn new(folder: LogFolder) -> LogWriter {
        LogWriter { folder, segment: None, is_mid_line: false, gap: None }
    }

    /// For a run that has just been given its key, which no longer leads to an earlier run's log.
    pub fn take_over_key(&self, may_write: bool) {
        let LogFolder { state, id, .. } = &self.folder;
        let Some(path) = id.key.map(|mark| key_file(state, mark)) else { return };
        let _there_may_be_none = fs::remove_file(&path);
        let write = || Files::open(&path, Open::CreateNew)?.write_all(id.to_string().as_bytes());
        if let Some(Err(error)) = may_write.then(|| state.in_folder(&state.logs_folder(), write)) {
            log::warn!("after the run, its key will not lead to its log: {error}");
        }
    }

    pub fn write(&mut self, mut bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        if let Err(error) = self.explain_gap().and_then(|()| self.append(&mut bytes)) {
            if self.gap.is_none() {
                log::warn!("the run's log cannot be written: {error}");
            }
            self.gap.get_or_insert((0, error)).0 += bytes.len() as u64;
        }
    }

    /// Writes `text` from the start of a line.
    pub fn write_lines(&mut self, text: &str) {
        // Opening is what tells how an earlier writer has left the last line.
        let is_mid_line = !text.is_empty() && self.segment_with_room().is_ok() && self.is_mid_line;
        self.write(format!("{}{text}", if is_mid_line { "\n" } else { "" }).as_bytes());
    }

    fn explain_gap(&mut self) -> io::Result<()> {
        let Some((count, error)) = &self.gap else { return Ok(()) };
        let start = if self.is_mid_line { "\n" } else { "" };
        let line = format!("{start}orphanless: {count} bytes left out of the log: {error}\n");
        self.append(&mut line.as_bytes())?;
        self.gap = None;
        Ok(())
    }

    /// Leaves in `bytes` what it could not write.
    fn append(&mut self, bytes: &mut &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let segment = self.segment_with_room()?;
            let room = bytes.len().min((SEGMENT - segment.length) as usize);
            let count = match segment.file.write(&bytes[..room]) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                written => written?,
            };
            segment.length += count as u64;
            self.is_mid_line = bytes[count - 1] != b'\n';
            *bytes = &bytes[count..];
        }
        Ok(())
    }

    fn segment_with_room(&mut self) -> io::Result<&mut Segment> {
        loop {
            let number = match &mut self.segment {
                None => self.folder.last_segment()?.unwrap_or(0),
                Some(segment) => match segment.length < SEGMENT && segment.is_in(&self.folder) {
                    true => break,
                    false => segment.number + 1,
                },
            };
            self.segment = Some(self.open(number)?);
        }
        self.segment.as_mut().ok_or(io::ErrorKind::NotFound.into())
    }

    fn open(&mut self, number: u64) -> io::Result<Segment> {
        let LogFolder { state, path, .. } = &self.folder;
        // The oldest goes first, so that there are never three. On Windows a virus scanner may have
        // kept an earlier one from being removed in its turn.
        let paths = Files::list_folder(path).into_iter().flatten().flatten().map(|it| it.path());
        for old in paths.filter(|path| segment_number(path).is_some_and(|it| it + 2 <= number)) {
            let _tried_again_with_the_next = fs::remove_file(old);
        }
        let mut file = state.in_folder(&state.logs_folder(), || {
            state.in_folder(path, || Files::open(&self.folder.segment(number), Open::Create))
        })?;
        let length = file.metadata()?.len();
        if length > 0 {
            let mut last = [0];
            file.seek(SeekFrom::End(-1)).and_then(|_| file.read_exact(&mut last))?;
            self.is_mid_line = last != *b"\n";
        }
        Ok(Segment { file, number, length, checked_at: Instant::now() })
    }

    /// The run is over, and the log's day begins.
    pub fn close(&mut self) {
        let _still_cannot_be_written = self.explain_gap();
        let segment = self.segment.take();
        expiry::note_end(&self.folder);
        if segment.is_some_and(|it| it.number > 0 || it.length >= WORTH_MEASURING) {
            expiry::remove_expired(&self.folder.state, Some(&self.folder.id));
        }
    }
}

impl Segment {
    fn is_in(&mut self, folder: &LogFolder) -> bool {
        if self.checked_at.elapsed() < CHECK_EVERY {
            return true;
        }
        let is_there = Files::is_named(&self.file, &folder.segment(self.number));
        if is_there {
            self.checked_at = Instant::now();
        }
        is_there
    }
}

#[cfg(all(test, unix))]
mod tests;
