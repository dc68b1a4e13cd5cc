//! Saves a system call on each message of a conversation.
//!
//! The loop hears only of changes, so a source has to be read until it would block: one read more
//! than there are messages. In a conversation the source is therefore reported for as long as it is
//! readable. That would make the loop spin while the relay cannot read, so it ends with the first
//! turn that does anything else than pass a message on.

use std::io;

use mio::{Registry, Token};

use crate::platform::unix::sys::endpoint::Endpoint;

/// So many messages in a row are likely to repay the call that makes the change.
const MESSAGES: u8 = 4;

#[derive(Debug)]
pub(super) struct Conversation {
    token: Token,
    messages: u8,
    is_on: bool,
}

impl Conversation {
    pub fn new(token: Token) -> Conversation {
        Conversation { token, messages: 0, is_on: false }
    }

    /// Whether the loop will be woken for what is left in the source.
    pub fn is_on(&self) -> bool {
        self.is_on
    }

    pub fn note_turn(
        &mut self,
        passed_a_message: bool,
        source: &Endpoint,
        registry: &Registry,
    ) -> io::Result<()> {
        self.messages = if passed_a_message { self.messages.saturating_add(1) } else { 0 };
        if self.messages == MESSAGES {
            self.is_on = source.wake_while_readable(registry, self.token, true).is_ok();
        } else if self.is_on && !passed_a_message {
            source.wake_while_readable(registry, self.token, false)?;
            self.is_on = false;
        }
        Ok(())
    }
}
