//! The providers of the benchmarks: this same executable, started again.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;

pub const FLAG: &str = "--as";
pub const PIECE: usize = 64 << 10;

pub fn words(role: &str, numbers: &[usize]) -> io::Result<Vec<String>> {
    let this = std::env::current_exe()?.to_string_lossy().into_owned();
    Ok([this, FLAG.into(), role.into()]
        .into_iter()
        .chain(numbers.iter().map(usize::to_string))
        .collect())
}

pub fn play(words: &[String]) -> io::Result<()> {
    let number = |index: usize| {
        words.get(index).and_then(|word| word.parse().ok()).ok_or(io::ErrorKind::InvalidInput)
    };
    // Without the standard library's buffers.
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    match words.first().map(String::as_str) {
        // Between a word from its owner and the end of its input, so that only the flow is timed.
        Some("flood") => {
            output.write_all(b".")?;
            input.read_exact(&mut [0])?;
            send(&mut output, number(1)?, number(2)?)?;
            input.read(&mut [0]).map(drop)
        }
        Some("sink") => {
            output.write_all(b".")?;
            receive(&mut input, number(1)?, number(2)? == 1)?;
            output.write_all(b".")
        }
        Some("echo") => {
            let mut message = vec![0; number(1)?];
            while input.read_exact(&mut message).is_ok() {
                output.write_all(&message)?;
            }
            Ok(())
        }
        Some("listen") => {
            let _listener = std::net::TcpListener::bind("127.0.0.1:0")?;
            output.write_all(b"listening\n")?;
            input.read(&mut [0]).map(drop)
        }
        Some("starter") => std::process::Command::new("/bin/true").status().map(drop),
        Some("mcp") => crate::dozing::serve(input, &mut output),
        Some("budget") => crate::footprint::spend_pipe_budget(&words[1..]),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    }
}

/// The byte at place i of every stream is i % 251, so a piece that is lost, doubled or moved shows.
const PERIOD: usize = 251;

fn pattern() -> Vec<u8> {
    (0..PIECE + PERIOD).map(|place| (place % PERIOD) as u8).collect()
}

pub fn send(sink: &mut impl Write, total: usize, piece: usize) -> io::Result<()> {
    let pattern = pattern();
    (0..total)
        .step_by(piece)
        .try_for_each(|sent| sink.write_all(&pattern[sent % PERIOD..][..piece.min(total - sent)]))
}

/// Counts every byte and checks both ends of each read. A `thorough` run, which is not timed,
/// compares all of them.
pub fn receive(source: &mut impl Read, total: usize, thorough: bool) -> io::Result<()> {
    let (pattern, mut buffer, mut received) = (pattern(), vec![0; PIECE], 0);
    while received < total {
        let count = source.read(&mut buffer)?;
        let (got, expected) = (&buffer[..count], &pattern[received % PERIOD..][..count]);
        let is_right = (got.first(), got.last()) == (expected.first(), expected.last())
            && (!thorough || got == expected);
        if count == 0 || !is_right || received + count > total {
            return Err(io::Error::other(format!(
                "the stream is wrong or ends after {received} of {total} bytes"
            )));
        }
        received += count;
    }
    Ok(())
}
