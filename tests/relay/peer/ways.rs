//! The ways to write and to read. Block `n` of a stream is all the byte `n`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::thread::sleep;
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, SpliceFFlags, fcntl, splice};

use crate::sys::{has_unread_bytes, lend};

const BLOCK: usize = 64 << 10;
const BLOCKS: u8 = 100;
const LINES: usize = 4000;
/// A reader takes this long over each read, so that the writer is always ahead.
const PACE: Duration = Duration::from_millis(1);

pub fn play(words: &[String]) -> io::Result<()> {
    let (way, steps) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let stream = File::from(match way.starts_with("read") {
        true => io::stdin().as_fd().try_clone_to_owned()?,
        false => io::stdout().as_fd().try_clone_to_owned()?,
    });
    eprintln!("{}", stream.metadata()?.ino());
    match way.as_str() {
        "write" => (0..BLOCKS).try_for_each(|number| (&stream).write_all(&vec![number; BLOCK])),
        "sendfile" => send_one_file_again_and_again(&stream),
        "vmsplice-and-ask" => lend_memory(&stream, 1, await_the_reader),
        // Once as much again as the pipe holds has gone in, a block must have come out.
        "vmsplice-and-count" => {
            let size = fcntl(&stream, FcntlArg::F_GETPIPE_SZ)? as usize;
            lend_memory(&stream, size / BLOCK + 1, |_| Ok(()))
        }
        "write-pieces" => steps.iter().try_for_each(|step| write_piece(&stream, step)),
        "write-lines" => {
            let line = steps[0].repeat(number(&steps[1])? - 1) + "\n";
            (0..LINES).try_for_each(|_| (&stream).write_all(line.as_bytes()))
        }
        "read-lines" => count_whole_lines(&stream, number(&steps[0])?),
        "read" => check_blocks(&stream, PACE),
        "read-after-splicing" => check_blocks(hoard(&stream)?, Duration::ZERO),
        "read-pieces" => read_pieces(&stream, number(&steps[0])?),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    }
}

fn number(word: &str) -> io::Result<usize> {
    word.parse().map_err(io::Error::other)
}

fn await_the_reader(output: &File) -> io::Result<()> {
    while has_unread_bytes(output)? {
        sleep(Duration::from_micros(50));
    }
    Ok(())
}

fn scratch_file() -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(true).open("block")
}

fn send_file(output: &File, file: &File, length: usize) -> io::Result<()> {
    let mut sent = 0;
    while (sent as usize) < length {
        let left = length - sent as usize;
        nix::sys::sendfile::sendfile(output, file, Some(&mut sent), left)?;
    }
    Ok(())
}

fn send_one_file_again_and_again(output: &File) -> io::Result<()> {
    let file = scratch_file()?;
    (0..BLOCKS).try_for_each(|number| {
        file.write_all_at(&vec![number; BLOCK], 0)?;
        send_file(output, &file, BLOCK)?;
        await_the_reader(output)
    })
}

fn lend_memory(
    output: &File,
    buffers: usize,
    pause: fn(&File) -> io::Result<()>,
) -> io::Result<()> {
    let mut memory = vec![0; (buffers + 1) * BLOCK];
    let start = memory.as_ptr().align_offset(BLOCK);
    for number in 0..BLOCKS {
        let block = &mut memory[start + usize::from(number) % buffers * BLOCK..][..BLOCK];
        block.fill(number);
        let mut rest = &*block;
        while !rest.is_empty() {
            rest = &rest[lend(output, rest)?..];
        }
        pause(output)?;
    }
    // Freeing the memory would change it.
    await_the_reader(output)
}

/// `N` is one write of N bytes, and `file:N` one `sendfile`, which makes no packet. `packets` turns
/// packet mode on.
fn write_piece(mut output: &File, step: &str) -> io::Result<()> {
    let bytes = |count| number(count).map(|count| vec![b'\n'; count]);
    match step.strip_prefix("file:") {
        _ if step == "packets" => Ok(fcntl(output, FcntlArg::F_SETFL(OFlag::O_DIRECT)).map(drop)?),
        Some(count) => {
            let (file, bytes) = (scratch_file()?, bytes(count)?);
            file.write_all_at(&bytes, 0)?;
            send_file(output, &file, bytes.len())?;
            // So that no read of the reader takes the next packet along.
            await_the_reader(output)
        }
        None => output.write_all(&bytes(step)?),
    }
}

fn read_pieces(mut input: &File, room: usize) -> io::Result<()> {
    let (mut buffer, mut sizes) = (vec![0; room], Vec::new());
    loop {
        sleep(PACE);
        match input.read(&mut buffer)? {
            0 => break,
            size => sizes.push(size.to_string()),
        }
    }
    eprintln!("{}", sizes.join(" "));
    Ok(())
}

fn count_whole_lines(input: &File, length: usize) -> io::Result<()> {
    let mut all = Vec::new();
    while input.take(20_000).read_to_end(&mut all)? > 0 {
        sleep(PACE / 4);
    }
    let is_whole = |line: &&[u8]| line[..length - 1] == vec![line[0]; length - 1];
    let lines = all.chunks_exact(length).filter(|line| line.ends_with(b"\n"));
    eprintln!("{} whole lines", lines.filter(is_whole).count());
    Ok(())
}

/// Keeps the stream's very pages in pipes until its end, as a reader that passes them on may.
fn hoard(input: &File) -> io::Result<Box<dyn Read>> {
    let mut all: Box<dyn Read> = Box::new(io::empty());
    loop {
        let (read, write) = nix::unistd::pipe()?;
        if splice(input, None, &write, None, BLOCK, SpliceFFlags::empty())? == 0 {
            return Ok(all);
        }
        all = Box::new(all.chain(File::from(read)));
    }
}

fn check_blocks(mut input: impl Read, pace: Duration) -> io::Result<()> {
    let (mut block, mut wrong) = (vec![0; BLOCK], 0);
    for number in 0..BLOCKS {
        sleep(pace);
        input.read_exact(&mut block)?;
        wrong += usize::from(block != vec![number; BLOCK]);
    }
    let more = io::copy(&mut input, &mut io::sink())?;
    eprintln!("{wrong} wrong blocks, {more} bytes more");
    Ok(())
}
