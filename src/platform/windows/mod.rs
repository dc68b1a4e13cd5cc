//! Windows. The tree is a Job Object, which the kernel ends when guard and supervisor have gone.

mod ancestors;
pub(crate) mod census;
pub(crate) mod channel;
mod command_line;
pub(crate) mod connection;
mod context;
pub(crate) mod diagnosis;
mod environment;
pub(crate) mod exit_watches;
pub(crate) mod files;
mod go_between;
pub(crate) mod host;
pub(crate) mod job;
mod link;
mod lookup;
mod members;
mod monitor;
mod msys;
mod names;
pub(crate) mod network;
pub(crate) mod owner;
pub(crate) mod pair;
pub(crate) mod processes;
mod program;
pub(crate) mod proxy;
mod removal;
mod role;
mod screen;
pub(crate) mod sidecar;
pub(crate) mod streams;
pub(crate) mod sys;
pub(crate) mod tree;
mod writer;

pub(crate) type Handle = std::os::windows::io::OwnedHandle;
