//! Writes bytes to a console, which would read them in a code page of its own and so garble UTF-8.

use std::io;

use super::sys::stream::Blocking;

/// What is UTF-8 is shown as text. The rest is left to the code page, in which `cmd` writes.
#[derive(Debug, Default)]
pub(super) struct Screen {
    /// The start of a character whose end has not come yet.
    held: Vec<u8>,
}

impl Screen {
    pub fn show(&mut self, console: &Blocking, bytes: &[u8]) -> io::Result<()> {
        self.held.extend_from_slice(bytes);
        let whole = match std::str::from_utf8(&self.held) {
            Ok(text) => text.len(),
            Err(error) if error.error_len().is_none() => error.valid_up_to(),
            Err(_) => return self.flush(console),
        };
        console.write_text(&String::from_utf8_lossy(self.held.drain(..whole).as_slice()))
    }

    pub fn flush(&mut self, console: &Blocking) -> io::Result<()> {
        let held = std::mem::take(&mut self.held);
        if held.is_empty() { Ok(()) } else { console.write(&held).map(drop) }
    }
}
