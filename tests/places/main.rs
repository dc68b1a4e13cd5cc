//! The promises in brief, for places that are too slow or too odd for all of the tests.
//! `tests/places/run` takes them there. Each leans on a mechanism that a place may lack or fake.

#![cfg(all(unix, feature = "cli"))]

#[path = "../support/mod.rs"]
mod support;

mod command;
#[cfg(target_os = "linux")]
mod fuse;
mod library;
mod lifetime;
mod registry;

/// A root, and a helper that has left its session, its parent and its environment behind. Both
/// outlast SIGTERM.
const STUBBORN: &str = "note:SIGTERM daemon { note:SIGTERM up hang } up hang";
/// Long enough for an emulated process to note its SIGTERM.
const GRACE: &str = "--term-grace 1s";

orphanless::init_before_main!();
