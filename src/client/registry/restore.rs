//! Brings back the records of live runs that a cleaner of temporary files has removed.

use std::collections::HashSet;
use std::time::Duration;

use super::run;
use crate::client::link::{Kinship, Link, after};
use crate::platform::Connection;
use crate::platform::contract::connection::Connection as _;
use crate::protocol::message::{Request, RunProcesses};
use crate::protocol::run_id::RunId;
use crate::registry::record::Record;
use crate::registry::state::State;

/// How long all the supervisors together get to answer. Some may be stopped.
const PATIENCE: Duration = Duration::from_secs(1);

/// Asks each supervisor of `state` that listens, and is not among `records`, to write its record
/// again. Returns whether there was any.
pub(super) fn missing_records(state: &State, records: &[Record]) -> bool {
    let (scope, deadline) = (state.scope(), after(PATIENCE));
    let mut known: HashSet<_> = records.iter().map(|record| record.processes.guard).collect();
    let listening =
        Connection::listening().into_iter().filter_map(|name| name.parse::<RunId>().ok());
    let mut has_asked = false;
    for id in listening.filter(|id| id.scope == scope && known.insert(id.guard)) {
        let Ok(socket) = run::connect(&state.path, &id) else { continue };
        let link =
            Link::new(Some(socket), RunProcesses::alone(&id), Kinship::OutOfSight, Duration::ZERO);
        has_asked |= link.ask(Request::Register);
        drop(link.wait_until(deadline, |remote| remote.registered));
    }
    has_asked
}
