//! The signs of readiness that need no output: a port, and a URL with its answer.

use serde::{Deserialize, Serialize};

/// The TCP port that a child is [ready](crate::Command::ready_port) on.
///
/// ```
/// use orphanless::ReadyPort;
///
/// assert_eq!(ReadyPort::from(5432), ReadyPort::Number(5432));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ReadyPort {
    /// This port.
    Number(u16),
    /// Whichever port it listens on, such as one that the system has chosen.
    Any,
}

impl From<u16> for ReadyPort {
    fn from(port: u16) -> ReadyPort {
        ReadyPort::Number(port)
    }
}

/// The parts of an `http://` URL.
#[derive(Debug, PartialEq)]
pub(crate) struct HttpUrl<'a> {
    /// Host and port as they were written.
    pub authority: &'a str,
    /// Without the brackets of an IPv6 address.
    pub host: &'a str,
    pub port: u16,
    /// The path and the query.
    pub target: String,
}

impl HttpUrl<'_> {
    /// The error says what is wrong, and shows a good URL.
    pub fn parse(url: &str) -> Result<HttpUrl<'_>, &'static str> {
        const EXPECTED: &str = "expected a URL such as http://localhost:3000/health";
        let (scheme, rest) = url.split_once("://").ok_or(EXPECTED)?;
        if scheme.eq_ignore_ascii_case("https") {
            return Err("only http:// can be asked; for https://, wait for the port instead");
        }
        let rest = rest.split('#').next().unwrap_or(rest);
        let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => (host, port.parse().ok()),
            _ => (authority, Some(80)),
        };
        let in_brackets = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let is_host = match in_brackets {
            Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
            None => !host.is_empty() && host.chars().all(is_name),
        };
        // Anything else could add lines to the request.
        let is_plain = url.bytes().all(|byte| byte.is_ascii_graphic());
        let is_valid = scheme.eq_ignore_ascii_case("http") && is_host && is_plain;
        let port = port.filter(|&port| is_valid && port != 0).ok_or(EXPECTED)?;
        let target = format!("{}{target}", if target.starts_with('/') { "" } else { "/" });
        Ok(HttpUrl { authority, host: in_brackets.unwrap_or(host), port, target })
    }

    pub fn is_localhost(&self) -> bool {
        self.host.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("localhost"))
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct NotHttp;

/// The final status in the start of an answer, or `None` if that has not come yet. An interim
/// one, such as 103, is passed over.
pub(crate) fn http_status(head: &[u8]) -> Result<Option<u16>, NotHttp> {
    let mut lines =
        head.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    while let Some(line) = lines.next() {
        let mut words = line.strip_prefix(b"HTTP/").ok_or(NotHttp)?.split(u8::is_ascii_whitespace);
        let status = words.nth(1).and_then(|word| std::str::from_utf8(word).ok()?.parse().ok());
        match status.ok_or(NotHttp)? {
            status @ (101 | 200..=999) => return Ok(Some(status)),
            100..200 => drop(lines.find(|line| line.trim_ascii().is_empty())),
            _ => return Err(NotHttp),
        }
    }
    Ok(None)
}

#[cfg(any(test, fuzzing))]
pub(crate) mod tests;
