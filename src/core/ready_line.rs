//! Finds the ready line in a stream, in bounded memory, and the address in that line.

use crate::model::plan::TEXT_LIMIT;
use crate::model::report::Ready;

/// The most of one line that is kept. A longer one is looked at through a sliding window.
pub(crate) const LINE_LIMIT: usize = 8 << 10;
const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;

/// Where in a terminal control sequence the stream is.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Escape {
    Outside,
    Begun,
    /// `ESC [`, as colours are, up to its final byte.
    Control,
    /// `ESC ]`, as hyperlinks and titles are, up to BEL or `ESC \`.
    Command,
}

#[derive(Debug)]
pub(crate) struct ReadyScanner {
    text: Vec<u8>,
    line: Vec<u8>,
    escape: Escape,
}

impl ReadyScanner {
    pub fn new(text: &str) -> ReadyScanner {
        ReadyScanner { text: text.into(), line: Vec::new(), escape: Escape::Outside }
    }

    /// The first ready line that `bytes` completes.
    pub fn feed(&mut self, bytes: &[u8]) -> Option<Ready> {
        bytes.iter().find_map(|&byte| self.push(byte))
    }

    /// Whether the line that has not ended yet holds the text.
    pub fn is_promising(&self) -> bool {
        self.position().is_some()
    }

    /// Takes the line as whole.
    pub fn end_line(&mut self) -> Option<Ready> {
        let ready = self.position().map(|at| {
            let (url, port) = first_address(&String::from_utf8_lossy(&self.line[at..]));
            Ready { line: String::from_utf8_lossy(&self.line).into_owned(), url, port }
        });
        self.line.clear();
        ready
    }

    fn position(&self) -> Option<usize> {
        self.line.windows(self.text.len().max(1)).position(|window| window == self.text)
    }

    fn push(&mut self, byte: u8) -> Option<Ready> {
        let before = std::mem::replace(&mut self.escape, Escape::Outside);
        self.escape = match (before, byte) {
            // A line end also ends a sequence, so that a stray escape cannot hide what follows.
            (_, b'\n' | b'\r') => return self.end_line(),
            (_, ESC) | (Escape::Begun, 0x20..=0x2f) => Escape::Begun,
            (Escape::Begun, b'[') | (Escape::Control, ..0x40) => Escape::Control,
            (Escape::Command, BEL) => Escape::Outside,
            (Escape::Begun, b']') | (Escape::Command, _) => Escape::Command,
            (Escape::Begun | Escape::Control, _) => Escape::Outside,
            (Escape::Outside, _) => return self.keep(byte),
        };
        None
    }

    fn keep(&mut self, byte: u8) -> Option<Ready> {
        self.line.push(byte);
        if self.line.len() < LINE_LIMIT {
            return None;
        }
        let surplus = match self.position() {
            Some(at) if at < LINE_LIMIT / 2 => return self.end_line(),
            // Make room for the address that may follow the text.
            Some(at) => at,
            None => LINE_LIMIT - TEXT_LIMIT,
        };
        self.line.drain(..surplus);
        None
    }
}

/// The first URL, with its port, or the port of the first `host:port`.
fn first_address(text: &str) -> (Option<String>, Option<u16>) {
    let is_break = |c: char| c.is_whitespace() || c.is_control() || "\"'`<>\\".contains(c);
    let found = text.split(is_break).find_map(|word| match url_in(word) {
        Some(url) => Some((Some(url.to_owned()), port_of_url(url))),
        None => word.split(['(', ')', '=', ',', ';']).find_map(bare_port).map(|p| (None, Some(p))),
    });
    found.unwrap_or_default()
}

fn url_in(word: &str) -> Option<&str> {
    let (before, after) = word.split_once("://")?;
    let in_scheme = |c: char| c.is_ascii_alphanumeric() || "+-".contains(c);
    let scheme = before[before.trim_end_matches(in_scheme).len()..]
        .trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    // What ends a sentence or closes a bracket around the URL is not part of it.
    let mut rest = after;
    for (open, close) in [('(', ')'), ('[', ']'), ('{', '}')] {
        if rest.matches(close).count() > rest.matches(open).count() {
            rest = rest.rsplit_once(close).map_or(rest, |(inside, _)| inside);
        }
    }
    let rest = rest.trim_end_matches(['.', ',', ';', ':', '!', '?']);
    let span = before.len() - scheme.len()..before.len() + "://".len() + rest.len();
    (!scheme.is_empty() && !rest.is_empty()).then(|| &word[span])
}

fn port_of_url(url: &str) -> Option<u16> {
    let (scheme, rest) = url.split_once("://")?;
    let authority = rest.split(['/', '?', '#', ',', ';']).next()?.rsplit('@').next()?;
    match authority.rsplit_once(':') {
        Some((_, port)) if !authority.ends_with(']') => port.parse().ok(),
        _ => match &*scheme.to_ascii_lowercase() {
            "http" | "ws" => Some(80),
            "https" | "wss" => Some(443),
            _ => None,
        },
    }
}

fn bare_port(word: &str) -> Option<u16> {
    let word = word.split('/').next()?.trim_end_matches(|c: char| c.is_ascii_punctuation());
    let (host, port) = word.rsplit_once(':')?;
    let name = host.rsplit(':').next()?.trim_start_matches('[');
    let is_host = if host.ends_with(']') {
        host.contains('[') && host.contains(':')
    } else if name.starts_with(|c: char| c.is_ascii_digit()) {
        // Not a time of day, such as 12:30:01.
        name.parse::<std::net::Ipv4Addr>().is_ok()
    } else {
        // An empty host or `*` is how servers say that they listen on every address.
        name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_*".contains(c))
    };
    (is_host && port.bytes().all(|byte| byte.is_ascii_digit())).then(|| port.parse().ok())?
}

#[cfg(any(test, fuzzing))]
pub(crate) mod tests;
