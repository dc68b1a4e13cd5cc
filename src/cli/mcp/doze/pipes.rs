//! Reading and writing with a thread for each stream, which works alike on every system. A side
//! that is slow then holds up nothing but its own direction.

use std::io::{self, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread::{Builder, JoinHandle};

/// The most that is read or written at once, and what a writer may have waiting before it asks for a pause.
const CHUNK: usize = 32 << 10;

type Stream = Box<dyn Read + Send>;

/// A stream between two reads. Nothing more is read from it until it is let go on.
pub struct Paused {
    stream: Stream,
    to_thread: Sender<Stream>,
}

impl Paused {
    pub fn go_on(self) {
        let _waits_for_nothing_else = self.to_thread.send(self.stream);
    }
}

/// Calls `deliver` with each piece of `stream`, and with `None` at its end.
pub fn read(
    stream: impl Read + Send + 'static,
    deliver: impl Fn(Option<(Vec<u8>, Paused)>) + Send + 'static,
) -> io::Result<()> {
    let mut stream: Stream = Box::new(stream);
    let work = move || {
        let mut buffer = vec![0; CHUNK];
        loop {
            let count = match stream.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => return deliver(None),
                Ok(count) => count,
            };
            let (to_thread, back) = mpsc::channel();
            deliver(Some((buffer[..count].to_vec(), Paused { stream, to_thread })));
            let Ok(given_back) = back.recv() else { return };
            stream = given_back;
        }
    };
    Builder::new().spawn(work).map(drop)
}

enum Job {
    Write(Vec<u8>),
    Copy(Stream),
}

/// Writes in order, and closes its stream after the last job once it is dropped.
pub struct Writer {
    jobs: Sender<Job>,
    waiting: Arc<AtomicUsize>,
}

impl Writer {
    /// `on_room` is called whenever it has room again. The thread ends with the stream.
    pub fn new(
        stream: impl Write + Send + 'static,
        on_room: impl Fn() + Send + 'static,
    ) -> io::Result<(Writer, JoinHandle<()>)> {
        let ((jobs, queue), waiting) = (mpsc::channel(), Arc::<AtomicUsize>::default());
        let writer = Writer { jobs, waiting: waiting.clone() };
        let work = move || {
            let mut stream = Some(stream);
            for job in queue {
                match job {
                    Job::Write(bytes) => {
                        // After a failure the stream is closed. A reader that is still there would
                        // otherwise wait for ever for the lost message.
                        stream.take_if(|stream| {
                            bytes.chunks(CHUNK).any(|piece| stream.write_all(piece).is_err())
                        });
                        if waiting.fetch_sub(bytes.len(), Ordering::SeqCst) >= CHUNK {
                            on_room();
                        }
                    }
                    // Both streams close at its end, so either side hears of the other's close.
                    Job::Copy(from) => {
                        let mut from = BufReader::with_capacity(CHUNK, from);
                        return drop(stream.map(|mut to| io::copy(&mut from, &mut to)));
                    }
                }
            }
        };
        Ok((writer, Builder::new().spawn(work)?))
    }

    pub fn write(&self, bytes: Vec<u8>) {
        self.waiting.fetch_add(bytes.len(), Ordering::SeqCst);
        let _runs_while_we_can_send = self.jobs.send(Job::Write(bytes));
    }

    pub fn has_room(&self) -> bool {
        self.waiting.load(Ordering::SeqCst) < CHUNK
    }

    /// Leaves all the rest of `from` to this writer's thread, which is the shortest way.
    pub fn copy(self, from: Paused) {
        let _runs_while_we_can_send = self.jobs.send(Job::Copy(from.stream));
    }
}
