//! Keeps lines whole in a pipe that other processes write to as well.
//!
//! The kernel never mixes a write of up to `PIPE_BUF` bytes with another's, and parallel jobs that
//! share a log rely on that. `splice` keeps such writes whole, and a copy has to take care to.

use std::os::fd::AsFd;

use crate::platform::unix::sys::endpoint::Endpoint;
use crate::platform::unix::sys::fd;

/// What a pipe holds that has not been grown.
const MOST_TOPPED_UP: usize = 64 << 10;

/// A read that has filled `buffer` may have ended inside a write, and one that empties the pipe
/// has not. Reads up to `most` bytes more, and returns how many the buffer then holds.
pub(super) fn top_up(
    source: &mut Endpoint,
    buffer: &mut Vec<u8>,
    filled: usize,
    most: usize,
) -> usize {
    let queued = fd::unread_bytes(source.as_fd()).unwrap_or(0).min(most);
    if queued == 0 || queued > MOST_TOPPED_UP {
        return filled;
    }
    buffer.resize(buffer.len().max(filled + queued), 0);
    // The next read meets the same error.
    filled + source.read(&mut buffer[filled..filled + queued]).unwrap_or(0)
}

/// The start of `bytes` that a full pipe takes whole or not at all, or else one long line.
pub(super) fn next_piece(bytes: &[u8]) -> &[u8] {
    if bytes.len() <= libc::PIPE_BUF {
        return bytes;
    }
    let is_break = |&byte: &u8| byte == b'\n';
    let last = bytes[..libc::PIPE_BUF].iter().rposition(is_break);
    last.or_else(|| bytes.iter().position(is_break)).map_or(bytes, |last| &bytes[..=last])
}
