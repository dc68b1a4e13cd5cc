//! The library, as a host uses it, with real processes and real signals.

#![cfg(all(unix, feature = "cli"))]

#[path = "../support/mod.rs"]
mod support;

mod bridge;
mod child;
mod close;
mod command;
mod force;
mod hosts;
mod report;
mod servers;
#[path = "../support/host.rs"]
mod stage;
mod sys;
mod unix;
mod unproven;
mod untouched;
mod watch;

orphanless::init_before_main!();
