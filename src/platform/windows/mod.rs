//! Windows. The tree is a Job Object, which the kernel ends when guard and supervisor have gone.

pub(crate) mod census;
pub(crate) mod command_line;
pub(crate) mod connection;
pub(crate) mod environment;
pub(crate) mod files;
pub(crate) mod hang_up;
pub(crate) mod host;
pub(crate) mod lookup;
pub(crate) mod members;
pub(crate) mod messenger;
pub(crate) mod monitor;
pub(crate) mod owner;
pub(crate) mod processes;
pub(crate) mod reader;
pub(crate) mod role;
pub(crate) mod sidecar;
pub(crate) mod sys;
pub(crate) mod writer;

pub(crate) type Handle = std::os::windows::io::OwnedHandle;
