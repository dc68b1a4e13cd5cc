//! The provider's processes: finding them, signalling them, and saying what became of them.
//!
//! There are two [strategies](strategy) for knowing a tree. A subreaper has [adopted] it all, and
//! [walks](walk) down from itself. Anyone else [tracks](tracked) it through snapshots of the
//! process table. [`OwnTree`] is a supervisor's own, and [`force`] stops somebody else's.

mod adopted;
pub(crate) mod asker;
mod followed;
pub(crate) mod force;
mod inner;
pub(crate) mod lineage;
mod missed;
mod own;
mod parentage;
mod pid_scan;
mod reaper;
mod rungs;
mod sessions;
mod signaller;
mod snapshot;
pub(crate) mod spare;
#[cfg(test)]
mod stage;
mod strategy;
pub(crate) mod tracked;
mod walk;

pub(crate) use own::OwnTree;
