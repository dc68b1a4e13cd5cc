//! `orphanless run`, from outside, with real processes and real signals.

#![cfg(feature = "cli")]

#[path = "../support/mod.rs"]
mod support;

mod containment;
