//! Decisions: events and time go in, actions come out. Nothing here makes a system call or reads
//! a clock, so all of it can be run on a virtual one.

#![forbid(unsafe_code)]

pub(crate) mod exit;
pub(crate) mod ladder;
pub(crate) mod ready;
pub(crate) mod wheel;

/// A moment, as the time since the run began.
pub(crate) type Moment = std::time::Duration;
