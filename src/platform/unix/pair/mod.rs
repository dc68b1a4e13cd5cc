//! Guard and supervisor as two halves of a fork, with a socket between them.

mod equip;
mod front;
mod guard;
mod link;
mod signals;

pub(crate) use guard::Guard;
pub(crate) use link::Pair;
