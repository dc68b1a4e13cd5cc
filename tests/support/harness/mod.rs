//! What the test harness lacks. It needs nothing but `std`, so the unit tests in `src` include it too.

#![allow(dead_code, reason = "each test crate uses a part of it")]

pub mod namespaces;
pub mod rerun;
pub mod skip;
pub mod wait;
