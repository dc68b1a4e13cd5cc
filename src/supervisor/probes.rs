//! Finds out whether a provider is ready, and keeps the address at which it is.

use std::net::SocketAddr;

use super::http::HttpProbe;
use super::output_monitor::OutputSummary;
use crate::core::event::Condition;
use crate::model::error::StartError;
use crate::model::plan::Plan;
use crate::model::ready::{HttpUrl, ReadyPort};
use crate::model::report::Ready;
use crate::platform::prelude::*;
use crate::platform::{Poller, Tree};

#[derive(Debug, Default)]
pub(super) struct Probes {
    text: String,
    port: Option<ReadyPort>,
    /// What the last look for the port has shown instead.
    listeners: Option<Result<Vec<SocketAddr>, String>>,
    http: Option<HttpProbe>,
    found: Ready,
    has_line: bool,
}

impl Probes {
    pub fn new(plan: &Plan) -> Result<Probes, StartError> {
        let mut probes = Probes {
            text: plan.ready_line.clone().unwrap_or_default(),
            port: plan.ready_port,
            ..Probes::default()
        };
        if let Some(url) = plan.ready_url.as_deref().and_then(|url| HttpUrl::parse(url).ok()) {
            (probes.found.url, probes.found.port) = (plan.ready_url.clone(), Some(url.port));
            let unknown_host = StartError::while_trying("find the host of the ready URL");
            probes.http = Some(HttpProbe::new(&url).map_err(unknown_host)?);
        }
        Ok(probes)
    }

    pub fn found(&self) -> &Ready {
        &self.found
    }

    /// Whether the report's `line` is text, be it the empty one of a published port.
    pub fn has_line(&self) -> bool {
        self.has_line
    }

    /// What the user has named goes before what the line says.
    pub fn note_line(&mut self, line: Ready) {
        let (url, port) = (self.found.url.take().or(line.url), self.found.port.or(line.port));
        (self.found, self.has_line) = (Ready { line: line.line, url, port }, true);
    }

    pub fn note_published(&mut self, port: u16) {
        (self.found, self.has_line) = (Ready { port: Some(port), ..Ready::default() }, true);
    }

    /// Returns whether `condition` holds. A URL answers later, through [`hear`](Probes::hear).
    pub fn probe(&mut self, condition: Condition, tree: &mut Tree, poller: &Poller) -> bool {
        match (condition, &mut self.http) {
            (Condition::Port, _) => self.look_for_port(tree),
            (Condition::Url, Some(http)) => http.try_again(poller),
            (Condition::Url | Condition::Line, _) => false,
        }
    }

    /// Returns whether the URL has answered well.
    pub fn hear(&mut self) -> bool {
        self.http.as_mut().is_some_and(HttpProbe::hear)
    }

    pub fn stop(&mut self) {
        self.http = None;
    }

    fn look_for_port(&mut self, tree: &mut Tree) -> bool {
        let listeners = self.listeners.insert(tree.listeners().map_err(|error| error.to_string()));
        let mut ports = listeners.iter().flatten().map(SocketAddr::port);
        let port = match self.port {
            Some(ReadyPort::Number(wanted)) => ports.find(|&port| port == wanted),
            // Of several, the one that the line or the URL names.
            _ => ports.clone().find(|&port| Some(port) == self.found.port).or(ports.next()),
        };
        self.found.port = port.or(self.found.port);
        port.is_some()
    }

    /// What was seen in place of `awaited`.
    pub fn explain(&self, awaited: Option<Condition>, output: OutputSummary) -> String {
        match (awaited, &self.http) {
            (Some(Condition::Port), _) => self.explain_port(),
            (Some(Condition::Url), Some(http)) => {
                format!(
                    "{:?} {}",
                    self.found.url.as_deref().unwrap_or_default(),
                    http.last_answer()
                )
            }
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

    /// Says so if anybody listens on the wanted port. The caller knows that the tree does not.
    pub fn stranger(&self) -> Option<String> {
        let Some(ReadyPort::Number(port)) = self.port else { return None };
        let is_taken = Tree::port_is_taken(port).unwrap_or(false);
        is_taken.then(|| format!("port {port} is taken by another process, outside the tree"))
    }

    fn explain_port(&self) -> String {
        let listeners = match &self.listeners {
            Some(Err(error)) => return format!("no listener was found, and {error}"),
            Some(Ok(listeners)) => &listeners[..],
            None => &[],
        };
        let Some(ReadyPort::Number(port)) = self.port else {
            return "no process of the tree listens on a TCP port".into();
        };
        let mut why = self
            .stranger()
            .unwrap_or_else(|| format!("no process of the tree listens on port {port}"));
        if let Some(first) = listeners.first() {
            why += &format!("; the tree listens on {first}");
        }
        why
    }
}
