//! Linux and macOS.

pub(crate) mod diagnosis;
pub(crate) mod owner;
pub(crate) mod ports;
pub(crate) mod relay;
pub(crate) mod sys;
pub(crate) mod tree;
