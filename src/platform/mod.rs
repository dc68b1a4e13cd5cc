//! What differs from system to system.

pub(crate) mod contract;
pub(crate) mod unix;
