//! Linux and macOS.

pub(crate) mod census;
pub(crate) mod connection;
pub(crate) mod diagnosis;
pub(crate) mod files;
pub(crate) mod host;
pub(crate) mod owner;
pub(crate) mod ports;
pub(crate) mod processes;
pub(crate) mod relay;
pub(crate) mod sidecar;
pub(crate) mod sys;
pub(crate) mod tree;

/// An open file, pipe or socket.
pub(crate) type Handle = std::os::fd::OwnedFd;
