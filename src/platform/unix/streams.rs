//! The provider's three streams, each handed over or carried by a [`Relay`].

use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use mio::Registry;
use mio::event::Event;

use super::poller::{End, Poller, stream_tokens};
use super::relay::{BusyWait, Direction, GATHER, Relay};
use super::sys::endpoint::{Endpoint, Wake};
use super::sys::fd::{self, Kind, STDERR, STDIN, STDOUT};
use super::sys::launch::Stream;
use super::sys::startup;
use crate::model::plan::Plan;
use crate::model::policy::{Lifetime, StdioMode};
use crate::platform::contract::poller::Poller as _;
use crate::platform::contract::streams::{self as contract, OutputTap, StreamNews};

const OUTPUT_NAMES: [&str; 2] = ["stdout", "stderr"];

#[derive(Debug, Default)]
pub(crate) struct Streams {
    input: Option<Relay>,
    /// The stdin of a session that is handed over, which only its hang-up is wanted of.
    watched_input: Option<Endpoint>,
    input_hung_up: bool,
    input_has_failed: bool,
    outputs: [Option<Relay>; 2],
    /// Whether stdout's relay carries stderr too.
    merged: bool,
    /// What had been moved in and out after the last turn.
    moved: [u64; 2],
    busy_wait: BusyWait,
}

/// The provider's ends of the relayed streams.
#[derive(Debug, Default)]
pub(crate) struct ProviderEnds {
    ends: [Option<OwnedFd>; 3],
    merged: bool,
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

fn shared(number: RawFd, kind: Kind) -> io::Result<Endpoint> {
    Ok(Endpoint::shared(fd::duplicate(number)?, kind))
}

fn is_to_relay(output: usize, kind: Kind, tap: &impl OutputTap) -> bool {
    let stream = fd::standard(output as RawFd + 1);
    // Where the reader has gone already, the provider's very first write is to find that out.
    (tap.wants(output) || (kind.can_hang_up() && !fd::has_lost_its_reader(stream)))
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
            self.input = Some(Relay::new(source, sink, mode, registry, stream_tokens(0))?);
            return Ok(Some(read));
        }
        if let Some(kind) = fd::kind_to_watch(fd::standard(STDIN))? {
            let watched = self.watched_input.insert(shared(STDIN, kind)?);
            watched.wake_on(registry, stream_tokens(0)[0], Wake::HangUp)?;
        }
        Ok(None)
    }

    fn all(&self) -> impl Iterator<Item = &Relay> {
        self.input.iter().chain(self.outputs.iter().flatten())
    }

    fn outputs(&mut self) -> impl Iterator<Item = &mut Relay> {
        self.outputs.iter_mut().flatten()
    }

    fn stderr(&self) -> Option<&Relay> {
        self.outputs[usize::from(!self.merged)].as_ref()
    }

    fn watched_input_has_hung_up(&self) -> bool {
        self.watched_input.as_ref().is_some_and(|input| fd::has_hung_up(input.as_fd()))
    }

    fn note(&mut self, number: usize, end: End, event: &Event) {
        // To mio a socket that was shut down is closed only if it was also watched for input.
        self.input_hung_up |= (number, end) == (0, End::Source)
            && (event.is_read_closed() || self.watched_input_has_hung_up());
        let relay = match number {
            0 => self.input.as_mut(),
            _ => self.outputs.get_mut(number - 1).and_then(Option::as_mut),
        };
        let Some(relay) = relay else { return };
        relay.wake();
        // Not `is_read_closed`: a reader may shut down its sending side and go on reading.
        if end == End::Sink && event.is_write_closed() {
            relay.note_closed_reader();
        }
    }

    /// Returns whether any byte has been moved in it.
    fn end_turn(&mut self) -> bool {
        let moved_in = self.input.as_ref().map_or(0, Relay::moved);
        let moved = [moved_in, self.outputs.iter().flatten().map(Relay::moved).sum()];
        let before = std::mem::replace(&mut self.moved, moved);
        let message = match [moved[0] > before[0], moved[1] > before[1]] {
            _ if self.all().any(Relay::is_loaded) => None,
            [true, false] => Some(Direction::In),
            [false, true] => Some(Direction::Out),
            _ => None,
        };
        self.busy_wait.note_turn(message, Instant::now);
        if self.busy_wait.is_on() {
            // The process that is to answer may be waiting for this very processor.
            std::thread::yield_now();
        }
        moved != before
    }

    /// Returns why input was lost that the provider would have taken.
    fn pump_input(&mut self, registry: &Registry) -> Option<String> {
        let input = self.input.as_mut().filter(|input| input.is_runnable())?;
        input.pump(registry, None);
        let mut failure = None;
        match input.breakage() {
            None => {}
            // With nothing left to write to, it is the reading that fails.
            Some(_) if self.input_has_failed => input.close(registry),
            Some(error) => {
                // A closed pipe is the provider's own doing.
                self.input_has_failed = error.kind() != io::ErrorKind::BrokenPipe;
                failure =
                    self.input_has_failed.then(|| format!("stdin cannot be relayed: {error}"));
                // The owner's close must still be seen.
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
        tap: &impl OutputTap,
        poller: &Poller,
    ) -> io::Result<(Streams, ProviderEnds)> {
        let (mut streams, mut provider) = (Streams::default(), ProviderEnds::default());
        if plan.policy.lifetime == Lifetime::Session {
            provider.ends[0] = streams.open_input(plan.stdio, poller.registry())?;
        }
        if plan.stdio == StdioMode::Direct {
            return Ok((streams, provider));
        }
        let targets = [fd::target(fd::standard(STDOUT))?, fd::target(fd::standard(STDERR))?];
        for (output, target) in targets.into_iter().enumerate() {
            let number = output + 1;
            if !is_to_relay(output, target.kind, tap) {
                continue;
            }
            // Through two pipes, lines that go to one place would change their order.
            if streams.outputs[0].is_some() && targets[0] == target && !plan.keep_tail {
                (streams.merged, provider.merged) = (true, true);
                continue;
            }
            let sink = shared(number as RawFd, target.kind)?;
            let (source, write) = sink.pipe_in_front()?;
            let relay =
                Relay::new(source, sink, plan.stdio, poller.registry(), stream_tokens(number));
            (streams.outputs[output], provider.ends[number]) = (Some(relay?), Some(write));
        }
        Ok((streams, provider))
    }

    fn pump(&mut self, tap: &mut impl OutputTap, poller: &mut Poller) -> StreamNews {
        poller.take_stream_events(|number, end, event| self.note(number, end, event));
        let input_failure = self.pump_input(poller.registry());
        for (output, relay) in self.outputs.iter_mut().enumerate() {
            let Some(relay) = relay.as_mut().filter(|relay| relay.is_runnable()) else { continue };
            match tap.wants(output) {
                true => relay.pump(poller.registry(), Some(&mut |bytes| tap.see(output, bytes))),
                false => relay.pump(poller.registry(), None),
            }
            if relay.has_ended() {
                tap.end_line(output);
            }
        }
        tap.foresee(|| self.outputs.iter().flatten().map(Relay::backlog).sum());
        StreamNews {
            input_ended: std::mem::take(&mut self.input_hung_up),
            input_failure,
            has_moved_bytes: self.end_turn(),
            output_broken: self.outputs.iter().flatten().any(|relay| relay.breakage().is_some()),
            is_loaded: self.all().any(Relay::is_loaded),
            stderr_closed: self.stderr().is_none_or(Relay::has_ended),
        }
    }

    fn catch_up(&mut self) {
        self.input_hung_up |= self.watched_input_has_hung_up()
            || self.input.as_ref().is_some_and(Relay::source_has_hung_up);
        self.outputs().for_each(Relay::wake);
    }

    fn next_turn(&self) -> Option<Duration> {
        let runnable = self.all().filter(|relay| relay.is_runnable());
        let pause = |relay: &Relay| if relay.is_gathering() { GATHER } else { Duration::ZERO };
        runnable.map(pause).min().or(self.busy_wait.is_on().then_some(Duration::ZERO))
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
        self.outputs.get_mut(output).into_iter().flatten().for_each(Relay::stop_waiting_for_reader);
    }

    fn make_room(&mut self) {
        self.outputs().for_each(Relay::make_room_for_the_backlog);
    }

    fn is_held_up(&self) -> bool {
        self.outputs.iter().flatten().any(Relay::is_held_up)
    }

    fn shrink(&mut self) {
        self.input.iter_mut().chain(self.outputs.iter_mut().flatten()).for_each(Relay::rest);
    }

    fn end_input(&mut self, poller: &Poller) {
        if let Some(input) = &mut self.input {
            input.end_after_queued();
            input.pump(poller.registry(), None);
        }
    }

    fn begin_drain(&mut self, poller: &Poller) {
        self.input.take().iter_mut().for_each(|input| input.close(poller.registry()));
        self.watched_input.take().into_iter().for_each(|input| input.close(poller.registry()));
        self.outputs().for_each(Relay::end_after_queued);
    }

    fn is_drained(&self) -> bool {
        self.outputs.iter().flatten().all(Relay::has_ended)
    }

    fn stderr_is_mid_line(&self) -> bool {
        self.stderr().is_some_and(Relay::is_mid_line)
    }

    fn close(&mut self, poller: &Poller) -> (u64, bool) {
        self.outputs().fold((0, false), |(dropped, lost), relay| {
            relay.give_up(poller.registry());
            (dropped + relay.dropped(), lost || relay.has_failed_its_reader())
        })
    }
}
