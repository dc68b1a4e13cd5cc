//! `orphanless run`, from outside, with real processes and real signals.

#![cfg(all(unix, feature = "cli"))]

#[path = "../support/mod.rs"]
mod support;

#[path = "../support/staging.rs"]
mod common;

mod containment;
mod control;
mod drain;
mod environment;
mod failure;
mod gentle;
mod ladder;
mod limits;
mod nested;
mod owner;
mod report;
mod servers;
mod signals;
mod streams;
mod supervisor_loss;
mod terminal;
