//! The one place where a supervisor sleeps: mio's poll, and a note of what has woken it.

use std::io;
#[cfg(unix)]
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use mio::{Events, Poll, Registry, Token};

/// macOS refuses a wait of more seconds than an `int` holds.
const LONGEST_WAIT: Duration = Duration::from_secs(i32::MAX as u64 / 2);
/// The tokens from this one on belong to no source, and are the platform's to use.
pub(super) const FIRST_FREE_TOKEN: usize = Source::ALL.len();

/// The sources of events that wake the loop. A source with news is called *due*.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Owner,
    /// Signals, and the other supervising process.
    Pair,
    Tree,
    Peers,
    HookOutput,
    /// The connection of a readiness probe.
    Probe,
    /// There is room for the report, or for our own lines on stderr.
    Room,
    /// The provider's streams are to be read, whether or not they have had events of their own.
    Streams,
}

impl Source {
    pub const ALL: [Source; 8] = [
        Source::Owner,
        Source::Pair,
        Source::Tree,
        Source::Peers,
        Source::HookOutput,
        Source::Probe,
        Source::Room,
        Source::Streams,
    ];

    pub const fn token(self) -> Token {
        Token(self as usize)
    }

    const fn bit(self) -> u32 {
        1 << self as u32
    }
}

/// With no limit and no news it never wakes.
#[derive(Debug)]
pub(crate) struct Poller {
    poll: Poll,
    events: Events,
    /// One bit for each source.
    due: Arc<AtomicU32>,
    #[cfg(windows)]
    waker: Arc<mio::Waker>,
}

impl Poller {
    pub fn new() -> io::Result<Poller> {
        let poll = Poll::new()?;
        Ok(Poller {
            #[cfg(windows)]
            waker: Arc::new(mio::Waker::new(poll.registry(), Token(FIRST_FREE_TOKEN))?),
            poll,
            events: Events::with_capacity(16),
            due: Arc::default(),
        })
    }

    /// Waits for news, or for `limit`. It does not wait if a source is due already.
    pub fn wait(&mut self, limit: Option<Duration>) -> io::Result<()> {
        let limit = if self.due.load(SeqCst) == 0 { limit } else { Some(Duration::ZERO) };
        match self.poll.poll(&mut self.events, limit.map(|limit| limit.min(LONGEST_WAIT))) {
            // A signal handler of ours has run, and its byte is in the self-pipe.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            result => result?,
        }
        let sources = self.events.iter().filter_map(|event| Source::ALL.get(event.token().0));
        sources.for_each(|&source| self.again(source));
        Ok(())
    }

    /// Whether `source` may have had news since this was last asked.
    pub fn take(&self, source: Source) -> bool {
        self.due.fetch_and(!source.bit(), SeqCst) & source.bit() != 0
    }

    /// Marks `source` as due, as when it has more news than one turn of the loop takes.
    pub fn again(&self, source: Source) {
        self.due.fetch_or(source.bit(), SeqCst);
    }

    /// Marks every source as due, for when events may have been missed.
    pub fn all_again(&self) {
        Source::ALL.into_iter().for_each(|source| self.again(source));
    }

    /// For sockets, which register under the token of their source.
    pub fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    /// Makes `source` due whenever `fd` becomes readable.
    #[cfg(unix)]
    pub(super) fn watch(&self, fd: BorrowedFd, source: Source) -> io::Result<()> {
        let (number, interest) = (fd.as_raw_fd(), mio::Interest::READABLE);
        self.registry().register(&mut mio::unix::SourceFd(&number), source.token(), interest)
    }

    /// Hands each event of the last wait to `note`, once.
    #[cfg(unix)]
    pub(super) fn take_events(&mut self, note: impl FnMut(&mio::event::Event)) {
        self.events.iter().for_each(note);
        self.events.clear();
    }

    /// What makes `source` due from any thread. On Windows mio waits only for sockets, so other
    /// threads wait for all else.
    #[cfg(windows)]
    pub(super) fn waker(&self, source: Source) -> impl Fn() + Send + Sync + use<> {
        let (due, waker) = (self.due.clone(), self.waker.clone());
        move || {
            due.fetch_or(source.bit(), SeqCst);
            let _seen_in_the_next_turn_if_not_now = waker.wake();
        }
    }
}
