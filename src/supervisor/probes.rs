//! Finds out whether a provider is ready, and keeps the address at which it is.

pub(crate) mod debugger;
mod http;
mod listeners;
mod url;

use listeners::{Listener, Listeners};
use url::UrlProbe;

use super::output_monitor::OutputSummary;
use crate::core::event::Condition;
use crate::core::ready_line::address::{Address, first_address};
use crate::model::plan::Plan;
use crate::model::ready::{ReadyPort, ReadyUrl};
use crate::model::report::Ready;
use crate::model::start_error::StartError;
use crate::platform::contract::network::Network as _;
use crate::platform::{Job, Network, Poller};

#[derive(Debug, Default)]
pub(super) struct Probes {
    text: String,
    /// The port that an option names: the ready port, or else the ready URL's.
    named_port: Option<u16>,
    /// As the user has given it.
    url_text: String,
    url: Option<UrlProbe>,
    listeners: Listeners,
    /// What the ready line names.
    said: Option<Address>,
    found: Ready,
    has_line: bool,
}

impl Probes {
    pub fn new(plan: &Plan, poller: &Poller) -> Result<Probes, StartError> {
        if !plan.awaits_readiness() {
            return Ok(Probes::default());
        }
        let url = plan.ready_url.as_deref().and_then(|url| ReadyUrl::parse(url).ok());
        let url = url.map(|url| UrlProbe::new(url, poller)).transpose();
        let url = url.map_err(StartError::while_trying("find the host of the ready URL"))?;
        Ok(Probes {
            text: plan.ready_line.clone().unwrap_or_default(),
            named_port: match plan.ready_port {
                Some(ReadyPort::Number(port)) => Some(port),
                _ => url.as_ref().and_then(UrlProbe::port),
            },
            url_text: plan.ready_url.clone().unwrap_or_default(),
            url,
            listeners: Listeners::new(plan),
            ..Probes::default()
        })
    }

    pub fn found(&self) -> &Ready {
        &self.found
    }

    /// Whether the `ready` event has a `line` and not null. For a published port it is the empty
    /// line.
    pub fn has_line(&self) -> bool {
        self.has_line
    }

    /// Takes the URL and port from the ready line. What a later probe finds replaces them.
    pub fn note_line(&mut self, line: String) {
        let from_the_text = &line[line.find(&self.text).unwrap_or(0)..];
        self.said = first_address(from_the_text, &Network::machine_name());
        let (url, port) =
            self.said.as_ref().map(|it| (it.url.clone(), it.port)).unwrap_or_default();
        (self.found, self.has_line) = (Ready { line, url, port }, true);
    }

    pub fn note_published(&mut self, port: u16) {
        (self.found, self.has_line) = (Ready { port: Some(port), ..Ready::default() }, true);
    }

    /// Returns whether `condition` holds. A URL answers later, through [`hear`](Probes::hear).
    pub fn probe(&mut self, condition: Condition, job: &mut Job, poller: &Poller) -> bool {
        self.listeners.look(job);
        self.disbelieve_a_debugger();
        let candidates = self.candidates();
        match (condition, &mut self.url) {
            (Condition::Port, url) => {
                // With a URL the listener need not have settled, since its answer is better proof
                // that it is the real server.
                let chosen = candidates.iter().find(|it| it.is_settled || url.is_some());
                self.found.port = chosen.map(Listener::port).or(self.found.port);
                chosen.is_some()
            }
            (Condition::Url, Some(url)) => {
                url.ask(&self.listeners, &candidates, poller);
                self.hear()
            }
            (Condition::Url | Condition::Line, _) => false,
        }
    }

    /// Returns whether the URL has answered well.
    pub fn hear(&mut self) -> bool {
        let Some(url) = &mut self.url else { return false };
        let Some(address) = url.hear() else { return false };
        let is_whole = url.port().is_some() && self.url_text.contains("://");
        self.found.url = Some(if is_whole { self.url_text.clone() } else { url.at(address) });
        self.found.port = self.named_port.or(Some(address.port()));
        true
    }

    pub fn stop(&mut self) {
        self.url = None;
    }

    /// Forgets the ready line's address if that is a debugger's. A line such as `Debugger listening
    /// on ws://127.0.0.1:9229` matches many ready texts.
    fn disbelieve_a_debugger(&mut self) {
        let said = self.said.as_ref().and_then(|address| address.port);
        let mut open = self.listeners.open().iter();
        if said != self.named_port && open.any(|it| it.is_debuggers && Some(it.port()) == said) {
            (self.said, self.found.url, self.found.port) = (None, None, None);
        }
    }

    /// `None` if any will do.
    fn wanted_port(&self) -> Option<u16> {
        self.named_port.or(self.said.as_ref().and_then(|address| address.port))
    }

    /// The listeners that can be the one that is waited for.
    fn candidates(&self) -> Vec<Listener> {
        let suits = |it: &&Listener| match self.wanted_port() {
            Some(port) => it.port() == port,
            None => !it.is_debuggers,
        };
        self.listeners.open().iter().filter(suits).copied().collect()
    }

    /// What was seen in place of `awaited`.
    pub fn explain(&self, awaited: Option<Condition>, output: OutputSummary) -> String {
        match (awaited, &self.url) {
            (Some(Condition::Url), Some(url))
                if url.port().is_some() || !self.candidates().is_empty() =>
            {
                format!("{:?} {}", self.url_text, url.last_answer())
            }
            (Some(Condition::Port | Condition::Url), _) => self.explain_port(),
            _ => {
                let seen = match output {
                    OutputSummary::Flowing => "",
                    OutputSummary::HeldUp => " before the output filled up unread",
                    OutputSummary::Silent => {
                        "; there was no output at all, so the program may be buffering it: turn \
                         that off, as with PYTHONUNBUFFERED=1, or use --ready-port"
                    }
                };
                format!("no line held {:?}{seen}", self.text)
            }
        }
    }

    /// A message, if the awaited port has a listener outside the tree.
    pub fn stranger(&self) -> Option<String> {
        let port = self.named_port.filter(|_| self.candidates().is_empty())?;
        let is_taken = Network::all_listeners().ok()?.iter().any(|address| address.port() == port);
        is_taken.then(|| format!("port {port} is taken by another process, outside the tree"))
    }

    fn explain_port(&self) -> String {
        if let Some(error) = self.listeners.failure() {
            return format!("no listener was found, and {error}");
        }
        if let Some(fresh) = self.candidates().first() {
            return format!("the tree had only just begun to listen on {}", fresh.address());
        }
        let mut why = self.stranger().unwrap_or_else(|| match self.wanted_port() {
            Some(port) => format!("no process of the tree listens on port {port}"),
            None => "no process of the tree listens on a TCP port".into(),
        });
        if let Some(other) = self.listeners.open().first() {
            let whose = if other.is_debuggers { "a debugger in the tree" } else { "the tree" };
            why += &format!("; {whose} listens on {}", other.address());
        }
        why
    }
}
