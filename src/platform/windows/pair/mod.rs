//! Guard and supervisor as two starts of one executable, with a pipe between them.
//!
//! The guard is worth its process here too. Node and others put each child in a job that kills it
//! with its owner, but let that child's own children out. So the guard dies, and the supervisor
//! lives on to stop the tree politely. Both hold the tree's job, which the kernel ends with them.

mod brief;
mod equip;
mod guard;

pub(crate) use guard::Guard;
