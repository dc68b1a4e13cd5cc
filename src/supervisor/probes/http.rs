//! One GET, of which only the status is read.

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use mio::Interest;
use mio::net::TcpStream;

use crate::model::ready::http_status;
use crate::platform::Poller;
use crate::platform::poller::Source;

/// The most that is read in search of the status.
const HEAD_LIMIT: usize = 16 << 10;
/// Between two looks at a request that is waited for outside the loop.
const PAUSE: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(super) struct Get {
    stream: TcpStream,
    began: Instant,
    request: Vec<u8>,
    sent: usize,
    head: Vec<u8>,
}

impl Get {
    /// `authority` is the host and port as the URL has them.
    pub fn begin(
        address: SocketAddr,
        authority: &str,
        target: &str,
        poller: &Poller,
    ) -> io::Result<Get> {
        // Some dev servers have a page only for those who ask for HTML.
        let request = format!(
            "GET {target} HTTP/1.1\r\nHost: {authority}\r\nUser-Agent: orphanless\r\n\
             Accept: text/html,*/*;q=0.8\r\nConnection: close\r\n\r\n"
        );
        let mut stream = TcpStream::connect(address)?;
        let both = Interest::READABLE | Interest::WRITABLE;
        poller.registry().register(&mut stream, Source::Probe.token(), both)?;
        let (began, request) = (Instant::now(), request.into());
        Ok(Get { stream, began, request, sent: 0, head: Vec::new() })
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn is_connected(&self) -> bool {
        self.sent > 0
    }

    /// Goes on as far as it can without blocking. `None` means that the status has not come yet.
    pub fn poll(&mut self) -> Option<io::Result<u16>> {
        use io::ErrorKind::{Interrupted, NotConnected, WouldBlock};
        match self.go_on() {
            Err(error) if matches!(error.kind(), WouldBlock | NotConnected | Interrupted) => None,
            outcome => Some(outcome),
        }
    }

    /// Polls until the status comes. It gives up once the request is `to_connect` old and not
    /// connected, or `to_answer` old.
    pub fn wait(&mut self, to_connect: Duration, to_answer: Duration) -> Option<io::Result<u16>> {
        loop {
            // The time is read first, so that the last look comes after the limit.
            let (age, outcome) = (self.age(), self.poll());
            if outcome.is_some() || age >= if self.is_connected() { to_answer } else { to_connect }
            {
                return outcome;
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn go_on(&mut self) -> io::Result<u16> {
        self.stream.take_error()?.map_or(Ok(()), Err)?;
        while self.sent < self.request.len() {
            self.sent += self.stream.write(&self.request[self.sent..])?;
        }
        let not_http = || io::Error::other("the answer was not HTTP");
        let mut buffer = [0; 1024];
        while self.head.len() < HEAD_LIMIT {
            match self.stream.read(&mut buffer)? {
                0 => return Err(io::Error::other("the connection was closed")),
                count => self.head.extend_from_slice(&buffer[..count]),
            }
            if let Some(status) = http_status(&self.head).map_err(|_| not_http())? {
                return Ok(status);
            }
        }
        Err(not_http())
    }
}

/// 401 and 403 count too, since a server that asks for credentials is up.
pub(super) fn is_good(status: u16) -> bool {
    status < 400 || matches!(status, 401 | 403)
}
