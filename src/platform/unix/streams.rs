//! The provider's three streams, each handed over or carried by a [`Relay`].

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use mio::event::Event;
use mio::{Registry, Token};

use super::relay::{GATHER, NoTap, Relay, Tap};
use super::sys::endpoint::{Endpoint, Wake};
use super::sys::fd::{self, Kind, STDERR, STDIN, STDOUT};
use super::sys::launch::Stream;
use super::sys::{os, startup};
use crate::model::identity::Pid;
use crate::model::plan::Plan;
use crate::model::policy::{Lifetime, StdioMode};
use crate::platform::contract::pair::SharedPipes;
use crate::platform::contract::streams::{
    self as contract, ClosedStreams, OutputTap, StreamNews, StreamState,
};
use crate::platform::poller::{FIRST_FREE_TOKEN, Poller, Source};

const OUTPUT_NAMES: [&str; 2] = ["stdout", "stderr"];
/// How often a loaded relay is asked whether the load has passed.
const REST_AFTER: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(crate) struct Streams {
    input: Option<Relay>,
    /// A session's stdin that the provider reads directly. It is only watched for its hang-up.
    watched_input: Option<Endpoint>,
    /// Our end of a background run's stdin. Nothing is written to it.
    held_input: Option<OwnedFd>,
    input_hung_up: bool,
    input_has_failed: bool,
    outputs: [Option<Relay>; 2],
    is_captured: [bool; 2],
    /// What the captured outputs have yet to be given, once the command has returned.
    endings: [Option<Relay>; 2],
    /// Whether stdout's relay carries stderr too.
    merged: bool,
    has_made_room: bool,
    /// The total of bytes that the relays had moved at the end of the last turn.
    moved: u64,
    /// When the relays next give back what a bulk flow has taken.
    rest_at: Option<Instant>,
}

/// The provider's ends of the relayed streams.
#[derive(Debug, Default)]
pub(crate) struct ProviderEnds {
    ends: [Option<OwnedFd>; 3],
    merged: bool,
}

pub(super) fn shared_pipes() -> io::Result<SharedPipes> {
    let ((stdin, input), (output, stdout)) = (fd::pipe()?, fd::pipe()?);
    let ends = ProviderEnds { ends: [Some(stdin), Some(stdout), None], merged: true };
    Ok(SharedPipes { output: Endpoint::own_pipe(output)?.into(), input, ends })
}

impl ProviderEnds {
    pub(super) fn as_streams(&self) -> [Stream<'_>; 3] {
        [0, 1, 2].map(|number| match &self.ends[if self.merged { number.min(1) } else { number }] {
            Some(end) => Stream::To(end.as_fd()),
            None if startup::inherited().closed[number] => Stream::Closed,
            None => Stream::Inherited,
        })
    }
}

/// What a tap does with one of the two outputs.
struct TapOf<'a, T>(&'a mut T, usize);

impl<T: OutputTap> Tap for TapOf<'_, T> {
    fn is_looking(&self) -> bool {
        self.0.wants(self.1)
    }

    fn see(&mut self, bytes: &[u8]) -> usize {
        self.0.see(self.1, bytes)
    }

    fn end(&mut self) -> Vec<u8> {
        self.0.end(self.1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Source,
    Sink,
}

/// The tokens of the source and the sink of the standard stream `number`.
fn stream_tokens(number: usize) -> [Token; 2] {
    [0, 1].map(|end| Token(FIRST_FREE_TOKEN + 2 * number + end))
}

fn stream_of(token: Token) -> Option<(usize, End)> {
    let index = token.0.checked_sub(FIRST_FREE_TOKEN)?;
    Some((index / 2, if index % 2 == 0 { End::Source } else { End::Sink }))
}

fn shared(number: RawFd, kind: Kind) -> io::Result<Endpoint> {
    Ok(Endpoint::shared(fd::duplicate(number)?, kind))
}

fn is_to_relay(output: usize, kind: Kind, is_needed: bool) -> bool {
    let stream = fd::standard(output as RawFd + 1);
    // If the reader has gone already, the stream is handed over, so that the provider's very first
    // write fails as it would bare. A pipe in packet mode is handed over too, since a relay could
    // not keep packets apart from plain bytes.
    let is_relayed_anyway =
        || kind.can_hang_up() && !fd::has_lost_its_reader(stream) && !fd::makes_packets(stream);
    (is_needed || is_relayed_anyway())
        && !startup::inherited().closed[output + 1]
        && fd::is_writable(stream)
}

impl Streams {
    /// Returns the provider's end, if it is relayed.
    fn open_input(&mut self, mode: StdioMode, registry: &Registry) -> io::Result<Option<OwnedFd>> {
        let kind = fd::target(fd::standard(STDIN))?.kind;
        if kind.can_hang_up() && mode != StdioMode::Direct {
            let (read, write) = fd::pipe()?;
            let (source, sink) = (shared(STDIN, kind)?, Endpoint::own_pipe(write)?);
            self.input = Some(Relay::new(source, Some(sink), mode, registry, stream_tokens(0))?);
            return Ok(Some(read));
        }
        if let Some(kind) = fd::kind_to_watch(fd::standard(STDIN))? {
            let watched = self.watched_input.insert(shared(STDIN, kind)?);
            watched.wake_on(registry, stream_tokens(0)[0], Wake::HangUp)?;
        }
        Ok(None)
    }

    fn all(&self) -> impl Iterator<Item = &Relay> {
        self.input.iter().chain(self.outputs.iter().chain(&self.endings).flatten())
    }

    fn outputs(&mut self) -> impl Iterator<Item = &mut Relay> {
        self.outputs.iter_mut().chain(&mut self.endings).flatten()
    }

    fn stderr(&self) -> Option<&Relay> {
        self.outputs[usize::from(!self.merged)].as_ref()
    }

    fn watched_input_has_hung_up(&self) -> bool {
        self.watched_input.as_ref().is_some_and(|input| fd::has_hung_up(input.as_fd()))
    }

    /// Looks at the streams that have had no event too, since one may not have been delivered yet.
    fn catch_up(&mut self) {
        self.input_hung_up |= self.watched_input_has_hung_up()
            || self.input.as_ref().is_some_and(Relay::source_has_hung_up);
        self.outputs().for_each(Relay::wake);
    }

    fn note(&mut self, event: &Event) {
        let Some((number, end)) = stream_of(event.token()) else { return };
        // mio reports a socket's shutdown as a close only if the socket is also watched for input.
        // One that is watched for its hang-up alone has to be asked.
        self.input_hung_up |= (number, end) == (0, End::Source)
            && (event.is_read_closed() || self.watched_input_has_hung_up());
        let relay = match number {
            0 => self.input.as_mut(),
            1 | 2 if end == End::Sink && self.endings[number - 1].is_some() => {
                self.endings[number - 1].as_mut()
            }
            _ => self.outputs.get_mut(number - 1).and_then(Option::as_mut),
        };
        let Some(relay) = relay else { return };
        relay.wake();
        // An empty pipe that has lost its writers needs no read, and so no memory to read into.
        if end == End::Source && event.is_read_closed() && !event.is_readable() {
            relay.end_after_queued();
        }
        // Not `is_read_closed`: a reader may shut down its sending side and go on reading.
        if end == End::Sink && event.is_write_closed() {
            relay.note_closed_reader();
        }
    }

    /// Sleeps for a moment if all that there is to do is to splice a batch that is still growing.
    fn let_batches_gather(&self) {
        let mut runnable = self.all().filter(|relay| relay.is_runnable()).peekable();
        if runnable.peek().is_some() && runnable.all(Relay::is_gathering) {
            std::thread::sleep(GATHER);
        }
    }

    fn rest_if_due(&mut self) {
        if self.rest_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.input.iter_mut().chain(self.outputs.iter_mut().flatten()).for_each(Relay::rest);
        }
        if self.rest_at.is_none() && self.all().any(Relay::is_loaded) {
            self.rest_at = Some(Instant::now() + REST_AFTER);
        }
    }

    /// Returns why input was lost that the provider would have taken.
    fn pump_input(&mut self, registry: &Registry) -> Option<String> {
        let input = self.input.as_mut().filter(|input| input.is_runnable())?;
        input.pump(registry, &mut NoTap);
        let mut failure = None;
        match input.breakage() {
            None => {}
            // The sink was dropped at the first failure, so this second one is a failure to read.
            Some(_) if self.input_has_failed => input.close(registry),
            Some(error) => {
                // A provider that has closed its stdin wants no more input, so that is no failure.
                self.input_has_failed = error.kind() != io::ErrorKind::BrokenPipe;
                failure =
                    self.input_has_failed.then(|| format!("stdin cannot be relayed: {error}"));
                // Reading goes on without a sink, since the owner's close must still be seen.
                input.discard(registry);
            }
        }
        self.input_hung_up |= input.has_ended();
        failure
    }
}

impl contract::Streams for Streams {
    fn open(
        plan: &Plan,
        owner: Option<Pid>,
        tap: &impl OutputTap,
        poller: &Poller,
    ) -> io::Result<(Streams, ProviderEnds)> {
        let (mut streams, mut provider) = (Streams::default(), ProviderEnds::default());
        if plan.background && fd::standard(STDIN).is_terminal() {
            // What is typed belongs to the shell again, so the provider gets a pipe instead. We
            // hold that open, because a program in watch mode would quit at the end of its input.
            let (read, write) = fd::pipe()?;
            (provider.ends[0], streams.held_input) = (Some(read), Some(write));
        } else if plan.policy.lifetime == Lifetime::Session {
            provider.ends[0] = streams.open_input(plan.stdio, poller.registry())?;
        }
        let targets = [fd::target(fd::standard(STDOUT))?, fd::target(fd::standard(STDERR))?];
        streams.is_captured = [STDOUT, STDERR].map(|number| {
            plan.background
                && targets[number as usize - 1].kind.can_hang_up()
                && !owner.is_some_and(|owner| os::is_written_by(owner, fd::standard(number)))
        });
        if plan.stdio == StdioMode::Direct {
            return Ok((streams, provider));
        }
        for (output, target) in targets.into_iter().enumerate() {
            let number = output + 1;
            if !is_to_relay(output, target.kind, tap.wants(output) || streams.is_captured[output]) {
                continue;
            }
            // If stdout and stderr lead to one place, they share a pipe. Two pipes would reorder
            // lines.
            if streams.outputs[0].is_some() && targets[0] == target && !plan.keep_tail {
                (streams.merged, provider.merged) = (true, true);
                continue;
            }
            let sink = shared(number as RawFd, target.kind)?;
            let (source, write) = sink.pipe_in_front()?;
            let relay = Relay::new(
                source,
                Some(sink),
                plan.stdio,
                poller.registry(),
                stream_tokens(number),
            );
            (streams.outputs[output], provider.ends[number]) = (Some(relay?), Some(write));
        }
        Ok((streams, provider))
    }

    fn pump(&mut self, tap: &mut impl OutputTap, poller: &mut Poller) -> StreamNews {
        if poller.take(Source::Streams) {
            self.catch_up();
        }
        self.let_batches_gather();
        poller.take_events(|event| self.note(event));
        let input_failure = self.pump_input(poller.registry());
        for (output, relay) in self.outputs.iter_mut().enumerate() {
            let Some(relay) = relay else { continue };
            relay.pump(poller.registry(), &mut TapOf(tap, output));
        }
        for ending in self.endings.iter_mut().flatten() {
            ending.pump(poller.registry(), &mut NoTap);
            if ending.breakage().is_some() {
                ending.close(poller.registry());
            }
        }
        // An owner that waits for the exit before it reads must still get all the output that the
        // limit allows, so its pipe is enlarged to hold that.
        if tap.is_over_limit(|| self.outputs.iter().flatten().map(Relay::backlog).sum())
            && !std::mem::replace(&mut self.has_made_room, true)
        {
            self.outputs().for_each(Relay::make_room_for_the_backlog);
        }
        self.rest_if_due();
        let moved = self.all().map(Relay::moved).sum();
        StreamNews {
            input_ended: std::mem::take(&mut self.input_hung_up),
            input_failure,
            has_moved_bytes: moved > std::mem::replace(&mut self.moved, moved),
            output_broken: self.outputs.iter().flatten().any(|relay| relay.breakage().is_some()),
            stderr_closed: self.stderr().is_none_or(Relay::has_ended),
        }
    }

    fn state(&self) -> StreamState {
        let until_rest = self.rest_at.map(|at| at.saturating_duration_since(Instant::now()));
        let is_runnable = self.all().any(Relay::is_runnable);
        StreamState {
            next_turn: if is_runnable { Some(Duration::ZERO) } else { until_rest },
            is_held_up: self.outputs.iter().flatten().any(Relay::is_held_up),
            is_drained: self.outputs.iter().chain(&self.endings).flatten().all(Relay::has_ended),
        }
    }

    fn end_broken_outputs(&mut self, discard: bool, poller: &Poller) -> Vec<String> {
        let mut failures = Vec::new();
        for (relay, name) in self.outputs.iter_mut().zip(OUTPUT_NAMES) {
            let Some(relay) = relay else { continue };
            let Some(error) = relay.breakage() else { continue };
            if error.kind() != io::ErrorKind::BrokenPipe {
                failures.push(format!("{name} cannot be written: {error}"));
            }
            if discard { relay.discard(poller.registry()) } else { relay.close(poller.registry()) }
        }
        failures
    }

    fn abandon(&mut self, output: usize) {
        let relays = self.outputs.get_mut(output).into_iter().chain(self.endings.get_mut(output));
        relays.flatten().for_each(Relay::abandon);
    }

    fn detach(&mut self, tap: &mut impl OutputTap, poller: &Poller) -> bool {
        for output in (0..2).filter(|&output| self.is_captured[output]) {
            let Some(relay) = &mut self.outputs[output] else { continue };
            let ending = self.endings[output].insert(relay.split_off_sink(&mut TapOf(tap, output)));
            ending.append(&tap.divert(output));
            // Delivered now, for a caller that reads without waiting as soon as the command has
            // returned.
            ending.pump(poller.registry(), &mut NoTap);
        }
        self.is_captured[1]
    }

    fn end_input(&mut self, poller: &Poller) {
        self.held_input = None;
        if let Some(input) = &mut self.input {
            input.end_after_queued();
            input.pump(poller.registry(), &mut NoTap);
        }
    }

    fn begin_drain(&mut self, poller: &Poller) {
        self.held_input = None;
        self.input.take().iter_mut().for_each(|input| input.close(poller.registry()));
        self.watched_input.take().into_iter().for_each(|input| input.close(poller.registry()));
        self.outputs().for_each(Relay::end_after_queued);
    }

    fn close(&mut self, poller: &Poller) -> ClosedStreams {
        self.outputs().for_each(|relay| relay.give_up(poller.registry()));
        ClosedStreams {
            undelivered: self.outputs().map(|relay| relay.undelivered()).sum(),
            stderr_is_mid_line: self.stderr().is_some_and(Relay::is_mid_line),
        }
    }
}
