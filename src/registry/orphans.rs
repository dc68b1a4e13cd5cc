//! Decides whose processes are left over: those of runs that nobody supervises any more.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;

use super::record::{self, Record, Standing};
use super::state::State;
use crate::model::identity::Identity;
use crate::platform::contract::census::{self as contract, Census as _, Search, Stray};
use crate::platform::contract::connection::Connection as _;
use crate::platform::contract::network::Network as _;
use crate::platform::contract::processes::Processes as _;
use crate::platform::{Census, Connection, Network, Processes};
use crate::protocol::run_id::RunId;

/// What a search has come to.
pub(crate) struct Orphans {
    pub certain: Vec<Stray>,
    /// A run that was killed may have left these, but their ids cannot be read.
    pub unreadable: Vec<Stray>,
}

/// What runs of `state` with a dead supervisor have left; the user's orphans whose command line
/// holds one of `texts`, or that listen on one of `ports`; those in `known`;
/// and the descendants of all these.
pub(crate) fn find(
    state: &State,
    texts: &[&[u8]],
    ports: &[u16],
    known: HashMap<Identity, Option<String>>,
) -> io::Result<Orphans> {
    let census = Census::take()?;
    let (mut named, mut supervisors, mut unreadable) = (known, HashSet::new(), Vec::new());
    // The ids alone are enough where the records cannot be read.
    for record in record::all(state).unwrap_or_default() {
        let processes = &record.processes;
        match record.standing(&state.pid_scope) {
            Standing::Supervised => supervisors.extend([processes.guard, processes.supervisor]),
            Standing::Survived(running) => {
                named.extend(running.into_iter().map(|one| (one, Some(processes.id.clone()))));
                unreadable.extend(unreadable_of(&record, state, &census));
            }
            Standing::Dead => unreadable.extend(unreadable_of(&record, state, &census)),
            Standing::Unknown => {}
        }
    }
    let is_left = |id: &str| {
        id.parse()
            .is_ok_and(|id: RunId| !supervisors.contains(&id.guard) && is_abandoned(&id, state))
    };
    // After the census, which lists a process only if it still runs once it has been chosen. So
    // the pid was that process's all along.
    let port_holders = if ports.is_empty() { BTreeSet::new() } else { Network::holders_of(ports)? };
    let search =
        Search { by_id: &is_left, named, texts, port_holders, supervisors: supervisors.clone() };
    let certain = census.find(&search)?;
    let mut listed: HashSet<Identity> = certain.iter().map(|found| found.identity).collect();
    unreadable.retain(|found| listed.insert(found.identity));
    Ok(Orphans { certain, unreadable })
}

/// A supervisor whose guard was killed may have no record, but it still listens.
fn is_abandoned(id: &RunId, state: &State) -> bool {
    id.scope == state.scope()
        && Processes::is_gone(id.guard)
        && !Connection::connect(&state.path, &id.socket_name())
            .map_or_else(|error| error.kind() == io::ErrorKind::WouldBlock, |_| true)
}

fn unreadable_of(record: &Record, state: &State, census: &impl contract::Census) -> Vec<Stray> {
    // A sidecar has no tree, and a run that has ended well since we read its record has left none.
    if record.is_sidecar() || record.pid_scope != state.pid_scope || !record.is_still_there() {
        return Vec::new();
    }
    let spared = RunId::known_parts(&record.processes.id).map(|id| id.spare).unwrap_or_default();
    census.unreadable(record.processes.guard, &spared)
}

/// A process that the killed run of `record` may have left, though it does not carry that run's
/// id. While there is one, the record is the only trace of the run, and stays.
///
/// Either its id cannot be read, or it is that of a later run which is abandoned too, and which
/// may have been nested in this one. The second matters only to a key and a temporary folder.
pub(super) fn possible_leftover(
    record: &Record,
    state: &State,
    census: &impl contract::Census,
) -> Option<Stray> {
    let guard = record.processes.guard;
    let may_be_nested = |id: &str| {
        RunId::known_parts(id).is_some_and(|id| {
            id.guard != guard && id.guard.start >= guard.start && is_abandoned(&id, state)
        })
    };
    let nested = || {
        let matters = record.key.is_some() || record.temp_dir.is_some();
        let can_nest = matters && !record.is_sidecar() && record.pid_scope == state.pid_scope;
        can_nest.then(|| census.find(&Search::by_id(&may_be_nested)))?.ok()?.into_iter().next()
    };
    nested().or_else(|| unreadable_of(record, state, census).into_iter().next())
}

#[cfg(test)]
pub(super) mod tests;
