//! Linux and macOS.

mod ancestors;
pub(crate) mod census;
pub(crate) mod channel;
pub(crate) mod connection;
mod context;
pub(crate) mod diagnosis;
pub(crate) mod exit_watches;
pub(crate) mod files;
pub(crate) mod host;
pub(crate) mod job;
mod link;
pub(crate) mod network;
pub(crate) mod owner;
pub(crate) mod pair;
pub(crate) mod processes;
mod program;
pub(crate) mod proxy;
pub(crate) mod relay;
mod removal;
mod shared_state;
pub(crate) mod sidecar;
mod signals;
pub(crate) mod streams;
pub(crate) mod sys;
mod terminal;
pub(crate) mod tree;

/// An open file, pipe or socket.
pub(crate) type Handle = std::os::fd::OwnedFd;
