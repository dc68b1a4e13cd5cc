//! How a proxy looks like its provider to the supervisor: it passes signals down and news up, and
//! exits as the provider has.

use std::io::{self, Write};
use std::process::ExitStatus;
use std::time::Duration;

use crate::client::closer::Closer;
use crate::core::exit;
use crate::model::error::Error;
use crate::model::native;
use crate::model::plan::Plan;
use crate::model::report::{Report, Verdict};
use crate::model::signal::Signal;
use crate::model::start_error::StartError;
use crate::platform::contract::connection::Connection as _;
use crate::platform::contract::host::Host as _;
use crate::platform::contract::processes::Processes as _;
use crate::platform::{Connection, Host, Processes};
use crate::protocol::message::{Request, RunProcesses, to_line};
use crate::protocol::proxy::{Ending, ProxyNews};
use crate::protocol::run_id::{ID_VARIABLE, RunId};

/// A supervisor that reads nothing for this long is probably suspended, and must not block the
/// proxy too.
const SEND_LIMIT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct StandIn {
    /// `None` where the supervisor has no control socket. The run then knows only the proxy.
    supervisor: Option<Connection>,
    stop_signal: Option<Signal>,
    /// The latest provider, until it is known to be gone and the next one starts.
    provider: Option<Closer>,
    is_running: bool,
    is_dozing: bool,
    /// The signal that has asked the run to stop.
    stopped_by: Option<Signal>,
}

impl StandIn {
    pub fn new(plan: &Plan) -> StandIn {
        let connect = || {
            let id = RunId::known_parts(&std::env::var(ID_VARIABLE).ok()?)?;
            Connection::connect(&plan.state_dir.as_ref()?.to_path(), &id.socket_name()).ok()
        };
        StandIn {
            supervisor: connect(),
            stop_signal: plan.policy.stop_signal,
            provider: None,
            is_running: false,
            is_dozing: false,
            stopped_by: None,
        }
    }

    /// Returns whether it was sent.
    pub fn tell(&self, news: &ProxyNews) -> bool {
        self.supervisor.as_ref().is_some_and(|to| to.send_line(&to_line(news), SEND_LIMIT))
    }

    pub fn running(&self) -> Option<RunProcesses> {
        let provider = self.provider.as_ref().filter(|_| self.is_running)?;
        Some(provider.link.processes.clone())
    }

    /// The provider's closer, unless it dozes: the end of a dozing provider is not the end of the
    /// run.
    pub fn closer(&self) -> Option<Closer> {
        self.provider.clone().filter(|_| !self.is_dozing)
    }

    /// Passes a signal to the provider's own guard, whose run treats it as the outer run would
    /// have. The polite rung goes as a request to terminate.
    pub fn pass_on(&mut self, signal: Signal) {
        let is_polite_rung = signal == Signal::TERM || Some(signal) == self.stop_signal;
        if is_polite_rung || [Signal::INT, Signal::HUP].contains(&signal) {
            self.stopped_by.get_or_insert(signal);
        }
        if let Some(Closer { link }) = self.provider.as_ref().filter(|_| self.is_running) {
            let is_asked = is_polite_rung && link.ask(Request::Terminate);
            if !is_asked {
                let _may_be_gone = Processes::signal(link.processes.guard, &[signal]);
            }
        }
        self.exit_if_stopped();
    }

    /// Exits if the run was asked to stop while there is no provider. After a provider that has
    /// ended by itself the proxy stays, since it still has output to deliver.
    fn exit_if_stopped(&self) {
        let has_no_provider = !self.is_running && (self.is_dozing || self.provider.is_none());
        if let Some(signal) = self.stopped_by.filter(|_| has_no_provider) {
            exit_as(native::ended_by(signal.number()).unwrap_or(native::exited_with(0)));
        }
    }

    /// Kills what is left of the last provider, so that two trees never run side by side.
    pub fn make_way(&mut self) -> Result<(), Error> {
        let last = self.provider.as_ref().map(Closer::kill).transpose()?;
        match last.is_some_and(|report| report.tree == Some(Verdict::Live)) {
            true => Err(Error::while_trying("start the provider again")(io::Error::other(
                "a process of its last start cannot be stopped",
            ))),
            false => Ok(()),
        }
    }

    pub fn note_start(&mut self, provider: Closer) {
        let root = provider.link.processes.root.map_or(0, |root| root.pid);
        (self.provider, self.is_running, self.is_dozing) = (Some(provider), true, false);
        self.tell(&ProxyNews::Started(root));
    }

    pub fn note_end(&mut self, report: &Report) {
        self.is_running = false;
        let cut = self.provider.as_ref().and_then(|it| it.link.remote().outlasted_grace.clone());
        self.tell(&ProxyNews::Gone(Ending::of(report, cut)));
        self.exit_if_stopped();
    }

    pub fn doze(&mut self) {
        self.is_dozing = true;
        self.tell(&ProxyNews::Dozes);
        self.provider.iter().for_each(Closer::begin_close);
        self.exit_if_stopped();
    }

    pub fn refuse(&self, refusal: &StartError, plan: &Plan) -> ! {
        if !self.tell(&ProxyNews::Refused(refusal.clone())) {
            let _nobody_to_tell =
                writeln!(io::stderr(), "orphanless: {}", refusal.to_message(plan));
        }
        exit_as(exit::after_refusal(refusal))
    }

    /// `report` is that of the provider from [`closer`](StandIn::closer), if there was one.
    pub fn exit(&self, report: Option<&Report>) -> ! {
        exit_as(match report {
            Some(report) => report.status.unwrap_or_else(exit::failure),
            None => native::exited_with(0),
        })
    }
}

fn exit_as(status: ExitStatus) -> ! {
    Host::exit_after(|| status)
}
