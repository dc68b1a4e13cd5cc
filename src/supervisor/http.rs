//! Asks a URL for its status, again and again, without ever blocking the loop.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use mio::Interest;
use mio::net::TcpStream;

use crate::model::ready::{HttpUrl, http_status};
use crate::platform::Poller;
use crate::platform::contract::poller::Source;
use crate::platform::prelude::*;

/// A request that has no answer by then is made again, and gets twice as long. So neither a lost
/// connection nor a slow first page keeps a server from counting as ready.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
/// The most that is read in search of the status.
const HEAD_LIMIT: usize = 16 << 10;

#[derive(Debug)]
struct Attempt {
    stream: TcpStream,
    began: Instant,
    sent: usize,
    head: Vec<u8>,
}

#[derive(Debug)]
pub(super) struct HttpProbe {
    /// Each address of the host is asked for itself, so that a dead one hides no other.
    attempts: Vec<(SocketAddr, Option<Attempt>)>,
    request: Vec<u8>,
    patience: Duration,
    last_status: Option<u16>,
    last_error: Option<io::Error>,
}

impl HttpProbe {
    /// It may wait for the system's resolver, so it comes before the provider is started.
    pub fn new(url: &HttpUrl) -> io::Result<HttpProbe> {
        // Servers differ in which of the two they take for that name, and so do hosts files.
        let addresses: Vec<SocketAddr> = match url.is_localhost() {
            true => {
                vec![(Ipv4Addr::LOCALHOST, url.port).into(), (Ipv6Addr::LOCALHOST, url.port).into()]
            }
            false => (url.host, url.port).to_socket_addrs()?.collect(),
        };
        let HttpUrl { authority, target, .. } = url;
        let request = format!(
            "GET {target} HTTP/1.1\r\nHost: {authority}\r\nUser-Agent: orphanless\r\n\
             Accept: */*\r\nConnection: close\r\n\r\n"
        );
        Ok(HttpProbe {
            attempts: addresses.into_iter().map(|address| (address, None)).collect(),
            request: request.into(),
            patience: FIRST_PATIENCE,
            last_status: None,
            last_error: None,
        })
    }

    /// Asks each address that is not being asked. Returns whether one has answered well.
    pub fn try_again(&mut self, poller: &Poller) -> bool {
        let patience = self.patience;
        for (address, slot) in &mut self.attempts {
            if slot.take_if(|attempt| attempt.began.elapsed() >= patience).is_some() {
                self.patience = patience.saturating_mul(2);
            }
            if slot.is_none() {
                let begun = Attempt::begin(*address, poller);
                *slot = begun.map_err(|error| self.last_error.get_or_insert(error)).ok();
            }
        }
        self.hear()
    }

    /// Returns whether one has answered well.
    pub fn hear(&mut self) -> bool {
        for (_, slot) in &mut self.attempts {
            match slot.as_mut().map(|attempt| attempt.go_on(&self.request)) {
                None => continue,
                Some(Err(error)) if is_pending(&error) => continue,
                Some(Ok(..400)) => return true,
                Some(Ok(status)) => self.last_status = Some(status),
                // A refusal on one address says less than whatever another has met.
                Some(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused => {
                    self.last_error.get_or_insert(error);
                }
                Some(Err(error)) => self.last_error = Some(error),
            }
            *slot = None;
        }
        false
    }

    /// The rest of a sentence that begins with the URL.
    pub fn last_answer(&self) -> String {
        let is_unanswered =
            |(_, slot): &(_, Option<Attempt>)| slot.as_ref().is_some_and(|it| it.sent > 0);
        match (self.last_status, &self.last_error) {
            (Some(status), _) => format!("last answered with the status {status}"),
            (None, Some(error)) if !self.attempts.iter().any(is_unanswered) => {
                format!("gave no status: {error}")
            }
            (None, _) => "has not answered".into(),
        }
    }
}

fn is_pending(error: &io::Error) -> bool {
    use io::ErrorKind::{Interrupted, NotConnected, WouldBlock};
    matches!(error.kind(), WouldBlock | NotConnected | Interrupted)
}

impl Attempt {
    fn begin(address: SocketAddr, poller: &Poller) -> io::Result<Attempt> {
        let mut stream = TcpStream::connect(address)?;
        let both = Interest::READABLE | Interest::WRITABLE;
        poller.registry().register(&mut stream, Source::Probe.token(), both)?;
        Ok(Attempt { stream, began: Instant::now(), sent: 0, head: Vec::new() })
    }

    fn go_on(&mut self, request: &[u8]) -> io::Result<u16> {
        self.stream.take_error()?.map_or(Ok(()), Err)?;
        while self.sent < request.len() {
            self.sent += self.stream.write(&request[self.sent..])?;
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
