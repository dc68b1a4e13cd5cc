//! Guard and supervisor on a system that fails them: each system call in turn, each mechanism that
//! has a fallback, and the place of a container's first process.
//!
//! The calls are made to fail from outside, through a seccomp filter, so the product holds none of
//! the machinery. `FAULTS=all cargo test --test faults -- --nocapture` tries every fault, and
//! `FAULTS=TEXT` those whose description holds TEXT. Without it, a sample is tried.

#![cfg(all(feature = "cli", target_os = "linux", not(orphanless_force_portable)))]

#[path = "../support/mod.rs"]
mod support;

mod calls;
mod dozing;
mod each_call;
mod fallbacks;
mod injector;
mod namespaces;
mod outcome;
mod scenario;
mod sharing;
mod sys;
mod trial;
