//! Guard and supervisor as two halves of a fork, with a socket between them.

mod equip;
mod front;
mod guard;

pub(crate) use guard::Guard;
