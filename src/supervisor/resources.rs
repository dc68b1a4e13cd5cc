//! The free port and the temporary folder: taking them, and telling the provider of them.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use super::peers::Peers;
use super::setup::Setup;
use crate::model::identity::Identity;
use crate::model::plan::{Bytes, PORT_PLACEHOLDER, Plan, TEMP_DIR_PLACEHOLDER};
use crate::model::ready::ReadyPort;
use crate::model::report::Report;
use crate::model::start_error::StartError;
use crate::platform::Files;
use crate::platform::contract::files::Files as _;
use crate::protocol::message::RunProcesses;
use crate::registry::lease::Lease;
use crate::registry::record::Record;

const PORT_VARIABLE: &str = "PORT";
/// How long the removal of one entry may take, before the peers take us for stuck.
const REMOVAL_PATIENCE: Duration = Duration::from_secs(5);
/// Well within the least time that a peer gives a kill.
const TELL_EVERY: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct Resources {
    /// `None` for a run that asks for neither.
    lease: Option<Lease>,
}

impl Resources {
    /// Takes nothing yet.
    pub fn new(setup: &Setup, processes: &RunProcesses) -> Resources {
        let Setup { plan, state, project, .. } = setup;
        let holder = || Record::new(processes.clone(), state, project, plan.words());
        let is_wanted = plan.free_port || plan.temp_dir;
        Resources { lease: is_wanted.then(|| Lease::new(state, holder(), plan.temp_dir)) }
    }

    /// Returns the plan that the provider is started by.
    pub fn take<'a>(&mut self, plan: &'a Plan) -> Result<Cow<'a, Plan>, StartError> {
        let Some(lease) = &mut self.lease else { return Ok(Cow::Borrowed(plan)) };
        lease.take(plan.free_port).map_err(StartError::while_trying("find a free port"))?;
        let action =
            format!("make the temporary folder {:?}", lease.temp_dir().unwrap_or_default());
        lease.make_temp_dir(plan).map_err(StartError::while_trying(&action))?;

        let mut plan = plan.clone();
        if let Some(port) = lease.port() {
            fill_in_port(&mut plan, port);
        }
        if let Some(folder) = lease.temp_dir() {
            fill_in(&mut plan, TEMP_DIR_PLACEHOLDER, &Bytes::of(folder));
        }
        // Our variables go last so that they win. A package passes on its whole environment, which
        // may hold an inherited `PORT` or `TMPDIR`.
        plan.env.extend(self.variables().into_iter().map(|(name, value)| (name, Some(value))));
        Ok(Cow::Owned(plan))
    }

    /// For the provider, and for the stop hook.
    pub fn variables(&self) -> Vec<(Bytes, Bytes)> {
        let Some(lease) = &self.lease else { return Vec::new() };
        let port = lease.port().map(|port| (Bytes::of(PORT_VARIABLE), Bytes::of(port.to_string())));
        let folders = Files::TEMP_VARIABLES
            .iter()
            .filter_map(|name| Some((Bytes::of(name), Bytes::of(lease.temp_dir()?))));
        folders.chain(port).collect()
    }

    pub fn note_start(&mut self, root: Option<Identity>) {
        self.lease.iter_mut().for_each(|lease| lease.note_root(root));
    }

    /// For a guard that takes over.
    pub fn resume(&mut self) {
        self.lease.iter_mut().for_each(Lease::resume);
    }

    /// A large folder takes longer than the stop time, after which the peers would kill us. So they
    /// are told for as long as the removal gets on.
    pub fn give_back(self, report: &Report, peers: &mut Peers) {
        let Some(lease) = self.lease else { return };
        let mut told_at: Option<Instant> = None;
        lease.give_back(report, || {
            if told_at.is_none_or(|at| at.elapsed() >= TELL_EVERY) {
                told_at = Some(Instant::now());
                peers.tell_of_removal(REMOVAL_PATIENCE);
            }
        });
    }
}

fn fill_in_port(plan: &mut Plan, port: u16) {
    let number = port.to_string();
    fill_in(plan, PORT_PLACEHOLDER, &Bytes::of(&number));
    if plan.awaits_free_port() {
        plan.ready_port = Some(ReadyPort::Number(port));
    }
    for text in plan.ready_url.iter_mut().chain(&mut plan.ready_line) {
        *text = text.replace(PORT_PLACEHOLDER, &number);
    }
}

/// Replaces `placeholder` in the arguments, the variables and the working folder. The stop hook is
/// left alone, since a shell would read the value as commands.
fn fill_in(plan: &mut Plan, placeholder: &str, value: &Bytes) {
    let variables = plan.env.iter_mut().filter_map(|(_, value)| value.as_mut());
    // As text with one character for each byte, so that bytes which are not UTF-8 stay.
    let value = String::from(value.clone());
    for word in plan.args.iter_mut().chain(variables).chain(&mut plan.cwd) {
        *word = String::from(std::mem::take(word)).replace(placeholder, &value).into();
    }
}
