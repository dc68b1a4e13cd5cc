//! `orphanless run`, from outside, with real processes and real signals.

#![cfg(feature = "cli")]

#[path = "../support/mod.rs"]
mod support;

mod common;

mod containment;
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
