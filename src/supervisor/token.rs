//! What each event of the loop is about.

use mio::Token;

pub(super) const OWNER: Token = Token(0);
pub(super) const GUARD: Token = Token(1);
pub(super) const SIGNALS: Token = Token(2);
pub(super) const TREE: Token = Token(3);
pub(super) const LISTENER: Token = Token(4);
pub(super) const PEER: Token = Token(5);
/// The report, or our own lines on stderr, can be written again.
pub(super) const OUTBOX: Token = Token(6);
pub(super) const HOOK_OUTPUT: Token = Token(7);

const FIRST_STREAM: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum End {
    Source,
    Sink,
}

/// The source and the sink of the standard stream `number`.
pub(super) fn of_stream(number: usize) -> [Token; 2] {
    [0, 1].map(|end| Token(FIRST_STREAM + 2 * number + end))
}

pub(super) fn to_stream(token: Token) -> Option<(usize, End)> {
    let index = token.0.checked_sub(FIRST_STREAM)?;
    Some((index / 2, if index % 2 == 0 { End::Source } else { End::Sink }))
}
