//! What differs from system to system. [`contract`] says what a system has to do, and the types
//! that do it on this one are exported here.

pub(crate) mod contract;
mod inner_run;
pub(crate) mod poller;
#[cfg(unix)]
pub(crate) mod unix;
#[cfg(windows)]
pub(crate) mod windows;

pub(crate) use native::{
    Handle,
    census::Census,
    channel::{Channel, Listener},
    connection::{Bell, Connection},
    exit_watches::ExitWatches,
    files::Files,
    host::{GuardProcess, Host},
    job::Job,
    network::Network,
    owner::Owner,
    pair::Guard,
    processes::Processes,
    proxy::Proxy,
    sidecar::SidecarWatch,
    streams::{ProviderEnds, Streams},
    tree::{asker::Asker, force::Force},
};
pub(crate) use poller::Poller;
#[cfg(unix)]
use unix as native;
#[cfg(windows)]
use windows as native;

/// The methods of the supervisor's side of the contract, without the names of their traits.
pub(crate) mod prelude {
    pub(crate) use super::contract::channel::{Channel as _, Listener as _};
    pub(crate) use super::contract::host::Host as _;
    pub(crate) use super::contract::job::{Containment as _, Job as _};
    pub(crate) use super::contract::owner::{ExitWatches as _, WatchOwner as _};
    pub(crate) use super::contract::pair::Guard as _;
    pub(crate) use super::contract::streams::Streams as _;
}
