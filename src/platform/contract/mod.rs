//! What every platform does for the rest, one job to a file.

pub(crate) mod owner;
