//! For a Rust program that is itself the helper, and has no supervisor.

pub(crate) mod exit;
pub(crate) mod watch;
