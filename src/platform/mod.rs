//! What differs from system to system.

pub(crate) mod unix;
