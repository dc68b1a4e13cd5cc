//! orphanless on programs that others wrote. It downloads them, so it is off by default:
//!
//! ```text
//! cargo test --test real -- --nocapture
//! ```

#![cfg(all(feature = "cli", target_os = "linux"))]

#[path = "../support/mod.rs"]
mod support;

mod container;
mod defaults;
mod dozing;
mod install;
mod launchers;
mod manual;
mod packages;
mod programs;
mod recipes;
mod sandbox;
mod servers;
mod tokio_app;
mod vitest;
mod work;
