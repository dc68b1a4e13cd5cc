//! `orphanless run`, from outside, with real processes and real signals.

#![cfg(feature = "cli")]

#[path = "../support/mod.rs"]
mod support;

mod common;

mod containment;
mod drain;
mod environment;
mod failure;
mod ladder;
mod limits;
mod owner;
mod report;
mod signals;
mod streams;
mod supervisor_loss;
mod terminal;
