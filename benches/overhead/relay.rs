//! Throughput and latency of the streams.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

use crate::contender::{BARE, CAT, Contender, Field, NODE};
use crate::figure::{Figure, in_turns, race};
use crate::procs::{self, Running, await_word, timed};
use crate::roles::{self, PIECE, receive};

pub const PIPES: &str = "bulk output through pipes";
pub const PIPES_CPU: &str = "bulk output through pipes: the wrapper's CPU time";
pub const SOCKET: &str = "bulk output to a socket";
pub const ROUND_TRIP: &str = "200-byte round trip";

const MIB: usize = 1 << 20;
pub const SESSION: &str = "--lifetime session";
pub const SPLICE: &str = "--stdio splice";

#[derive(Clone, Copy)]
struct Flow {
    total: usize,
    piece: usize,
    to_socket: bool,
    thorough: bool,
}

struct Flowed {
    mib_a_second: f64,
    cpu_millis_a_gib: f64,
    writer_busy_percent: f64,
}

fn flow(
    contender: &Contender,
    Flow { total, piece, to_socket, thorough }: Flow,
) -> io::Result<Flowed> {
    let provider = roles::words("flood", &[total, piece])?;
    let (ours, theirs): (OwnedFd, OwnedFd) = match to_socket {
        true => UnixStream::pair().map(|(ours, theirs)| (ours.into(), theirs.into()))?,
        false => crate::footprint::pipe()?,
    };
    let mut running =
        Running(contender.command(&provider).stdin(Stdio::piped()).stdout(theirs).spawn()?);
    let (mut input, mut output) =
        (running.0.stdin.take().ok_or(io::ErrorKind::NotConnected)?, std::fs::File::from(ours));
    await_word(&mut output)?;
    let wrapper = running.wrapper(&provider[0]);
    let mut writer = running.wrapper("");
    writer.retain(|pid| !wrapper.contains(pid));
    let (cpu_before, writer_before) = (procs::cpu_millis(&wrapper), procs::cpu_millis(&writer));
    let (time, ()) =
        timed(|| input.write_all(b".").and_then(|()| receive(&mut output, total, thorough)))?;
    let cpu = procs::cpu_millis(&wrapper) - cpu_before;
    let writer_busy_percent =
        (procs::cpu_millis(&writer) - writer_before) / 10.0 / time.as_secs_f64();
    drop(input);
    running.succeed()?;
    let mib = total as f64 / MIB as f64;
    Ok(Flowed {
        mib_a_second: mib / time.as_secs_f64(),
        cpu_millis_a_gib: cpu * 1024.0 / mib,
        writer_busy_percent,
    })
}

/// The speed, the CPU time that the wrapper itself spends, and how near the writer is to its limit.
fn flows(name: &str, lineup: &[Contender], how: Flow) -> io::Result<[Figure; 3]> {
    in_turns(1, lineup, |contender| {
        flow(contender, Flow { total: how.total / 8, thorough: true, ..how })
    })?;
    // A flow is fast or slow by which of its three processes share a processor, so it takes many.
    let samples = in_turns(45, lineup, |contender| flow(contender, how))?;
    let figure = |name: &str, unit, value: fn(&Flowed) -> f64| {
        Figure::new(
            name,
            unit,
            lineup.iter().zip(samples.iter().map(|samples| samples.iter().map(value).collect())),
        )
    };
    Ok([
        figure(name, "MiB/s", |flowed| flowed.mib_a_second).against_first(),
        figure(&format!("{name}: the wrapper's CPU time"), "ms/GiB", |flowed| {
            flowed.cpu_millis_a_gib
        }),
        figure(&format!("{name}: the writer's use of one processor"), "%", |flowed| {
            flowed.writer_busy_percent
        }),
    ])
}

const BULK: Flow = Flow { total: 256 * MIB, piece: PIECE, to_socket: false, thorough: false };

pub fn through_pipes(field: &Field) -> io::Result<Vec<Figure>> {
    flows(PIPES, &field.lineup(&[BARE, CAT, "| pv", NODE], &["", SPLICE]), BULK).map(Vec::from)
}

pub fn to_a_socket(field: &Field) -> io::Result<Vec<Figure>> {
    flows(
        SOCKET,
        &field.lineup(&[BARE, CAT, "| pv", NODE], &["", SPLICE]),
        Flow { to_socket: true, ..BULK },
    )
    .map(Vec::from)
}

pub fn short_lines(field: &Field) -> io::Result<Vec<Figure>> {
    let lines = Flow { total: 80 * 100_000, piece: 80, ..BULK };
    let [speed, ..] =
        flows("80-byte lines, one write each", &field.lineup(&[BARE, CAT], &[""]), lines)?;
    Ok(vec![speed])
}

pub fn bulk_input(field: &Field) -> io::Result<Vec<Figure>> {
    let feed = |contender: &Contender, total: usize, thorough: bool| {
        let mut running =
            Running::piped(contender.command(&roles::words("sink", &[total, thorough.into()])?))?;
        let (mut input, mut output) = running.pipes()?;
        await_word(&mut output)?;
        let (time, ()) =
            timed(|| roles::send(&mut input, total, PIECE).and_then(|()| await_word(&mut output)))?;
        drop(input);
        running.succeed().map(|()| (total / MIB) as f64 / time.as_secs_f64())
    };
    let lineup =
        field.lineup(&[BARE, "cat | | cat"], &[SESSION, "--lifetime session --stdio splice"]);
    in_turns(1, &lineup, |contender| feed(contender, 32 * MIB, true))?;
    Ok(vec![race("bulk input through pipes", "MiB/s", 9, &lineup, |contender| {
        feed(contender, BULK.total, false)
    })?])
}

pub fn round_trip(field: &Field) -> io::Result<Vec<Figure>> {
    const TRIPS: usize = 500;
    /// Real clients think between messages, so every process has gone to sleep before the next.
    const PAUSE: Duration = Duration::from_millis(1);
    let lineup =
        field.lineup(&[BARE, "cat | | cat", NODE], &[SESSION, "--lifetime session --stdio direct"]);
    let converse = |contender: &Contender| {
        let mut running = Running::piped(contender.command(&roles::words("echo", &[200])?))?;
        let (mut input, mut output) = running.pipes()?;
        let mut trip = |number: usize| {
            std::thread::sleep(PAUSE);
            let (message, mut answer) = ([number as u8; 200], [0; 200]);
            let (time, ()) =
                timed(|| input.write_all(&message).and_then(|()| output.read_exact(&mut answer)))?;
            if answer == message {
                Ok(time)
            } else {
                Err(io::Error::other("the answer is not the message"))
            }
        };
        let mut times = (0..TRIPS).map(&mut trip).collect::<io::Result<Vec<_>>>()?;
        drop(input);
        times.sort();
        running.succeed().map(|()| times[TRIPS / 2].as_secs_f64() * 1e6)
    };
    Ok(vec![race(ROUND_TRIP, "µs", 11, &lineup, converse)?])
}
