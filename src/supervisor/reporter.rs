//! All that a run says: in its report, to its peers, and on stderr.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use mio::Registry;
use serde::Serialize;

use super::peers::Peers;
use super::write_queue::WriteQueue;
use super::{logger, token};
use crate::core::Moment;
use crate::model::plan::Plan;
use crate::model::report::Report;
use crate::platform::unix::sys::endpoint::Wake;
use crate::platform::unix::sys::fd::{self, STDERR};
use crate::protocol::message::{Event, Message, to_line};

const REPORT_VERSION: u32 = 1;

#[derive(Debug)]
pub(super) struct Reporter {
    epoch: Instant,
    report: Option<WriteQueue>,
    /// Whether it is a FIFO that nobody had opened yet, whose contents are lost when we exit.
    report_lacks_reader: bool,
    stderr: Option<WriteQueue>,
    pub peers: Peers,
    /// A host gets errors as values, and its provider's stderr is left to the provider.
    hosted: bool,
    logging: bool,
    /// Whether what we last put on stderr, such as the stop hook's output, has not ended its line.
    is_mid_line: bool,
}

impl Reporter {
    pub fn new(epoch: Instant) -> Reporter {
        Reporter {
            epoch,
            report: None,
            report_lacks_reader: false,
            stderr: None,
            peers: Peers::default(),
            hosted: false,
            logging: false,
            is_mid_line: false,
        }
    }

    pub fn add_host(&mut self, socket: OwnedFd) {
        self.peers.add(socket, true);
        self.hosted = true;
    }

    pub fn is_hosted(&self) -> bool {
        self.hosted
    }

    /// The time since the run began.
    pub fn now(&self) -> Moment {
        self.epoch.elapsed()
    }

    pub fn open_report(&mut self, plan: &Plan) -> io::Result<()> {
        let file = match (&plan.report, plan.report_fd) {
            (Some(path), _) => {
                let mut options = File::options();
                options.write(true).create(true).truncate(true);
                options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
                let opened = match options.open(path.to_path()) {
                    // A FIFO that has no reader yet. Holding it open keeps the lines for one.
                    Err(error) if error.raw_os_error() == Some(libc::ENXIO) => {
                        self.report_lacks_reader = true;
                        options.read(true).open(path.to_path())
                    }
                    opened => opened,
                };
                opened?.into()
            }
            (None, Some(number)) if fd::is_writable(fd::duplicate(number)?.as_fd()) => {
                fd::take_inherited(number)?
            }
            (None, Some(_)) => return Err(io::Error::from_raw_os_error(libc::EBADF)),
            (None, None) => return Ok(()),
        };
        self.report = Some(WriteQueue::open(file)?);
        Ok(())
    }

    pub fn open_stderr(&mut self, plan: &Plan) {
        self.logging = logger::install(plan.label.as_deref());
        self.stderr = fd::duplicate(STDERR).and_then(WriteQueue::open).ok();
    }

    /// Lets go of a stderr whose reader waits for its end, unless there is a log to write.
    pub fn release_stderr(&mut self, registry: Option<&Registry>) {
        let is_awaited =
            |stderr: &mut WriteQueue| stderr.endpoint.kind().can_hang_up() && !self.logging;
        if let (Some(stderr), Some(registry)) = (self.stderr.take_if(is_awaited), registry) {
            stderr.endpoint.close(registry);
        }
    }

    pub fn record(&mut self, event: &Event) {
        #[derive(Serialize)]
        struct Line<'a> {
            v: u32,
            #[serde(flatten)]
            event: &'a Event<'a>,
            elapsed_ms: u64,
        }

        if let Some(report) = &mut self.report {
            let elapsed_ms = self.epoch.elapsed().as_millis() as u64;
            report.push_last_word(&to_line(&Line { v: REPORT_VERSION, event, elapsed_ms }));
        }
    }

    /// To the peers and into the report.
    pub fn announce(&mut self, news: Message) {
        self.peers.tell(&news);
        match &news {
            Message::Ready(ready) => self.record(&Event::Ready(ready)),
            Message::RootExited(exit) => self.record(&Event::RootExited(*exit)),
            &Message::Stopping { cause, step } => self.record(&Event::Stopping { cause, step }),
            Message::Finished(report) => self.record(&Event::Finished(report)),
            Message::Hello
            | Message::Registered
            | Message::Started(_)
            | Message::Refused(_)
            | Message::Tail { .. } => {}
        }
    }

    /// Where the next line of the report will be, if that is a file.
    pub fn report_position(&self) -> Option<u64> {
        fd::position(self.report.as_ref()?.endpoint.as_fd()).ok()
    }

    pub fn close_report(&mut self) {
        self.report = None;
    }

    /// Why lines of the report were lost. A reader that has gone has lost nothing that it wanted.
    pub fn report_failure(&self) -> Option<String> {
        let error = self.report.as_ref()?.failure()?;
        let is_unread = matches!(error.raw_os_error(), Some(libc::EPIPE | libc::ECONNRESET));
        (!is_unread).then(|| format!("the report cannot be written: {error}"))
    }

    /// Bytes for stderr that are not the provider's, and may be dropped behind a stalled reader.
    pub fn pass_on(&mut self, bytes: &[u8]) {
        if let Some(stderr) = &mut self.stderr {
            stderr.push(bytes);
            self.is_mid_line = bytes.last().map_or(self.is_mid_line, |&last| last != b'\n');
        }
    }

    /// One line for the person who ran the command.
    pub fn notice(&mut self, message: &str) {
        self.pass_on_log();
        let line_break = if std::mem::take(&mut self.is_mid_line) { "\n" } else { "" };
        let line = format!("{line_break}orphanless: {message}\n");
        match &mut self.stderr {
            _ if self.hosted => {}
            Some(stderr) => stderr.push_last_word(line.as_bytes()),
            // There was no descriptor left for a copy of stderr, or it has been given up.
            None => fd::write_if_ready(fd::standard(STDERR), line.as_bytes()),
        }
    }

    fn pass_on_log(&mut self) {
        if self.logging {
            self.pass_on(&logger::take_lines());
        }
    }

    /// Writes what can be written, and has the loop woken for the rest.
    pub fn tend(&mut self, registry: &Registry) -> io::Result<()> {
        self.pass_on_log();
        for queue in [&mut self.report, &mut self.stderr].into_iter().flatten() {
            queue.flush();
            match queue.is_waiting() {
                true => queue.endpoint.wake_on(registry, token::OUTBOX, Wake::Writable)?,
                false => queue.endpoint.deregister(registry),
            }
        }
        self.peers.tend(registry)
    }

    /// Says `finished`, and gives its readers until `deadline` to take it.
    pub fn finish(&mut self, report: &Report, deadline: Instant) {
        self.announce(Message::Finished(report.clone()));
        self.peers.flush_until(deadline);
        let Some(report) = &mut self.report else { return };
        report.flush_until(deadline);
        if self.report_lacks_reader {
            report.wait_until_read(deadline);
        }
    }

    pub fn flush_stderr(&mut self, deadline: Instant) {
        self.pass_on_log();
        self.stderr.iter_mut().for_each(|stderr| stderr.flush_until(deadline));
    }
}

/// A deadline for the last words, which no duration can make overflow.
pub(super) fn deadline_in(wait: Duration) -> Instant {
    Instant::now() + wait.min(Duration::from_secs(u32::MAX.into()))
}
