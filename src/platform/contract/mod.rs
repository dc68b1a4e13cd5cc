//! What every platform does for the rest.
//!
//! A run needs four things: its [`owner`] found, a [`pair`] of processes made, a [`job`] for the
//! loop to act on, and its [`streams`] carried. The other files are services of the system, which
//! the registry and the library use too.

pub(crate) mod census;
pub(crate) mod channel;
pub(crate) mod connection;
pub(crate) mod files;
pub(crate) mod force;
pub(crate) mod host;
pub(crate) mod job;
pub(crate) mod network;
pub(crate) mod owner;
pub(crate) mod pair;
pub(crate) mod processes;
pub(crate) mod proxy;
pub(crate) mod sidecar;
pub(crate) mod streams;
