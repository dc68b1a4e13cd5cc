//! The relay delivers what the bare command's reader would get, however that was written, and gives
//! back what a burst has taken. These ways to write are Linux's own.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod exact;
mod footprint;
