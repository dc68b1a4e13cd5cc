//! The owner's side: starting a supervisor, and talking to it.

mod bridge;
pub(crate) mod child;
pub(crate) mod closer;
pub(crate) mod command;
mod from_std;
pub(crate) mod init;
pub(crate) mod link;
mod output;
pub(crate) mod proxy;
pub(crate) mod registry;
pub(crate) mod sidecar;
mod spawn;
pub(crate) mod stdio;
pub(crate) mod ticket;
#[cfg(unix)]
pub(crate) mod unix;
#[cfg(windows)]
pub(crate) mod windows;

pub use output::Output;
