//! The provider's three streams: which are relayed, and what becomes of them in a stop.

use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};

use mio::Registry;
use mio::event::Event;

use super::output_monitor::OutputMonitor;
use super::token::{self, End};
use crate::model::plan::Plan;
use crate::model::policy::{Lifetime, StdioMode};
use crate::platform::unix::relay::Relay;
use crate::platform::unix::sys::endpoint::{Endpoint, Wake};
use crate::platform::unix::sys::fd::{self, Kind, STDERR, STDIN, STDOUT};
use crate::platform::unix::sys::launch::Stream;
use crate::platform::unix::sys::startup;

const OUTPUT_NAMES: [&str; 2] = ["stdout", "stderr"];

#[derive(Debug, Default)]
pub(super) struct Streams {
    input: Option<Relay>,
    /// The stdin of a session that is handed over, which only its hang-up is wanted of.
    watched_input: Option<Endpoint>,
    input_hung_up: bool,
    /// Why input was lost that the provider would have taken, until that has been reported.
    input_failure: Option<String>,
    input_has_failed: bool,
    outputs: [Option<Relay>; 2],
    /// Whether stdout's relay carries stderr too.
    merged: bool,
    pub monitor: OutputMonitor,
}

/// The provider's ends of the relayed streams.
#[derive(Debug, Default)]
pub(super) struct ProviderEnds {
    ends: [Option<OwnedFd>; 3],
    merged: bool,
}

impl ProviderEnds {
    pub fn as_streams(&self) -> [Stream<'_>; 3] {
        [0, 1, 2].map(|number| match &self.ends[if self.merged { number.min(1) } else { number }] {
            Some(end) => Stream::To(end.as_fd()),
            None if startup::inherited().closed[number] => Stream::Closed,
            None => Stream::Inherited,
        })
    }
}

impl Streams {
    pub fn new(plan: &Plan, registry: &Registry) -> io::Result<(Streams, ProviderEnds)> {
        let mut streams = Streams { monitor: OutputMonitor::new(plan), ..Streams::default() };
        let mut provider = ProviderEnds::default();
        let shared =
            |number, kind| Ok::<_, io::Error>(Endpoint::shared(fd::duplicate(number)?, kind));
        if plan.policy.lifetime == Lifetime::Session {
            let kind = fd::target(fd::standard(STDIN))?.kind;
            if kind.can_hang_up() && plan.stdio != StdioMode::Direct {
                let (read, write) = fd::pipe()?;
                let (source, sink) = (shared(STDIN, kind)?, Endpoint::own_pipe(write)?);
                streams.input =
                    Some(Relay::new(source, sink, plan.stdio, registry, token::of_stream(0))?);
                provider.ends[0] = Some(read);
            } else if let Some(kind) = fd::kind_to_watch(fd::standard(STDIN))? {
                let watched = streams.watched_input.insert(shared(STDIN, kind)?);
                watched.wake_on(registry, token::of_stream(0)[0], Wake::HangUp)?;
            }
        }
        if plan.stdio == StdioMode::Direct {
            return Ok((streams, provider));
        }

        let targets = [fd::target(fd::standard(STDOUT))?, fd::target(fd::standard(STDERR))?];
        for (output, target) in targets.into_iter().enumerate() {
            let number = output + 1;
            if !streams.is_to_relay(output, target.kind) {
                continue;
            }
            // Through two pipes, lines that go to one place would change their order.
            if output == 1
                && streams.outputs[0].is_some()
                && targets[0] == target
                && !plan.keep_tail
            {
                (streams.merged, provider.merged) = (true, true);
                continue;
            }
            let sink = shared(number as RawFd, target.kind)?;
            let (source, write) = sink.pipe_in_front()?;
            streams.outputs[output] =
                Some(Relay::new(source, sink, plan.stdio, registry, token::of_stream(number))?);
            provider.ends[number] = Some(write);
        }
        Ok((streams, provider))
    }

    fn is_to_relay(&self, output: usize, kind: Kind) -> bool {
        let stream = fd::standard(output as RawFd + 1);
        // Where the reader has gone already, the provider's very first write is to find that out.
        (self.monitor.wants(output) || (kind.can_hang_up() && !fd::has_lost_its_reader(stream)))
            && !startup::inherited().closed[output + 1]
            && fd::is_writable(stream)
    }

    fn relays(&mut self) -> impl Iterator<Item = &mut Relay> {
        self.input.iter_mut().chain(self.outputs.iter_mut().flatten())
    }

    fn all(&self) -> impl Iterator<Item = &Relay> {
        self.input.iter().chain(self.outputs.iter().flatten())
    }

    pub fn note(&mut self, number: usize, end: End, event: &Event) {
        // To mio a socket that was shut down is closed only if it was also watched for input.
        let has_hung_up = |input: &Endpoint| fd::has_hung_up(input.as_fd());
        self.input_hung_up |= (number, end) == (0, End::Source)
            && (event.is_read_closed() || self.watched_input.as_ref().is_some_and(has_hung_up));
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

    /// Whether the owner's end of stdin has closed since this was last asked.
    pub fn take_input_end(&mut self) -> bool {
        std::mem::take(&mut self.input_hung_up)
    }

    /// Looks at the streams, whose events may still be on their way.
    pub fn catch_up(&mut self, registry: &Registry) {
        self.input_hung_up |=
            self.watched_input.as_ref().is_some_and(|input| fd::has_hung_up(input.as_fd()))
                || self.input.as_ref().is_some_and(Relay::source_has_hung_up);
        self.outputs.iter_mut().flatten().for_each(Relay::wake);
        self.pump(registry);
    }

    pub fn is_runnable(&self) -> bool {
        self.all().any(Relay::is_runnable)
    }

    /// Whether all that can go on would gain by a pause.
    pub fn is_gathering(&self) -> bool {
        self.is_runnable() && self.all().all(|relay| relay.is_gathering() || !relay.is_runnable())
    }

    pub fn pump(&mut self, registry: &Registry) {
        if let Some(input) = self.input.as_mut().filter(|input| input.is_runnable()) {
            input.pump(registry, None);
            match input.breakage() {
                None => {}
                // With nothing left to write to, it is the reading that fails.
                Some(_) if self.input_has_failed => input.close(registry),
                Some(error) => {
                    let provider_has_closed_it = error.kind() == io::ErrorKind::BrokenPipe;
                    self.input_has_failed = !provider_has_closed_it;
                    self.input_failure = (!provider_has_closed_it)
                        .then(|| format!("stdin cannot be relayed: {error}"));
                    // The owner's close must still be seen.
                    input.discard(registry);
                }
            }
            self.input_hung_up |= input.has_ended();
        }
        for (output, relay) in self.outputs.iter_mut().enumerate() {
            let Some(relay) = relay.as_mut().filter(|relay| relay.is_runnable()) else { continue };
            match self.monitor.wants(output) {
                true => relay.pump(registry, Some(&mut |bytes| self.monitor.see(output, bytes))),
                false => relay.pump(registry, None),
            }
            if relay.has_ended() {
                self.monitor.end_line(output);
            }
        }
        self.monitor.foresee(|| self.outputs.iter().flatten().map(Relay::backlog).sum());
    }

    /// So that an owner that waits before it reads still finds all the output that is allowed.
    pub fn make_room_for_the_backlog(&mut self) {
        self.outputs.iter_mut().flatten().for_each(Relay::make_room_for_the_backlog);
    }

    pub fn is_output_held_up(&self) -> bool {
        self.outputs.iter().flatten().any(Relay::is_held_up)
    }

    pub fn take_input_failure(&mut self) -> Option<String> {
        self.input_failure.take()
    }

    pub fn has_broken_output(&self) -> bool {
        self.outputs.iter().flatten().any(|relay| relay.breakage().is_some())
    }

    /// Deals with outputs that cannot be delivered, and returns what failed.
    pub fn settle_broken_outputs(
        &mut self,
        registry: &Registry,
        owner_is_gone: bool,
    ) -> Vec<String> {
        let mut failures = Vec::new();
        for (relay, name) in self.outputs.iter_mut().zip(OUTPUT_NAMES) {
            let Some(relay) = relay else { continue };
            let Some(error) = relay.breakage() else { continue };
            if error.kind() != io::ErrorKind::BrokenPipe {
                failures.push(format!("{name} cannot be written: {error}"));
            }
            // For a living owner the provider meets the closed pipe, as the bare command would.
            if owner_is_gone { relay.discard(registry) } else { relay.close(registry) }
        }
        failures
    }

    /// The provider is no longer held back by this output, 0 or 1.
    pub fn stop_waiting_for_reader(&mut self, output: usize) {
        self.outputs.get_mut(output).into_iter().flatten().for_each(Relay::stop_waiting_for_reader);
    }

    /// Ends the provider's input after what the owner has written so far.
    pub fn end_input(&mut self, registry: &Registry) {
        if let Some(input) = &mut self.input {
            input.end_after_queued();
            input.pump(registry, None);
        }
    }

    /// The tree is gone: what it has written is all that there will be.
    pub fn begin_drain(&mut self, registry: &Registry) {
        self.input.take().iter_mut().for_each(|input| input.close(registry));
        self.watched_input.take().into_iter().for_each(|input| input.close(registry));
        self.outputs.iter_mut().flatten().for_each(Relay::end_after_queued);
    }

    pub fn is_drained(&self) -> bool {
        self.outputs.iter().flatten().all(Relay::has_ended)
    }

    /// Closes all, and returns how many bytes were not delivered and whether a reader that is
    /// still there has lost any.
    pub fn close(&mut self, registry: &Registry) -> (u64, bool) {
        self.outputs.iter_mut().flatten().fold((0, false), |(dropped, lost), relay| {
            relay.give_up(registry);
            (dropped + relay.dropped(), lost || relay.has_failed_its_reader())
        })
    }

    pub fn is_loaded(&self) -> bool {
        self.all().any(Relay::is_loaded)
    }

    pub fn rest(&mut self) {
        self.relays().for_each(Relay::rest);
    }

    fn stderr_output(&self) -> usize {
        usize::from(!self.merged)
    }

    /// Whether the provider's use of stderr is known to be over, or cannot be seen.
    pub fn is_done_with_stderr(&self) -> bool {
        self.outputs[self.stderr_output()].as_ref().is_none_or(Relay::has_ended)
    }

    pub fn stderr_is_mid_line(&self) -> bool {
        self.monitor.is_mid_line(self.stderr_output())
    }
}
