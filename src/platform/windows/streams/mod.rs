//! The provider's three streams: which are relayed, and what becomes of them in a stop.

pub(super) mod hang_up;
mod input;
mod output;
mod reader;

use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, BorrowedHandle, OwnedHandle};
use std::time::Duration;

use super::sys::inherited;
use super::sys::pipe::Pipe;
use super::sys::process::Process;
use super::sys::stream::{self, Kind};
use crate::model::identity::Pid;
use crate::model::plan::Plan;
use crate::model::policy::{Lifetime, StdioMode};
use crate::platform::contract::streams::{
    self as contract, ClosedStreams, OutputTap, StreamNews, StreamState,
};
use crate::platform::poller::{Poller, Source};
use crate::platform::windows::sys::event::Wake;
use hang_up::HangUpWatch;
use input::Input;
use output::Output;

const OUTPUT_NAMES: [&str; 2] = ["stdout", "stderr"];

#[derive(Debug, Default)]
pub(crate) struct Streams {
    input: Option<Input>,
    /// A session's stdin that the provider reads directly. It is only watched for its hang-up.
    watched_input: Option<HangUpWatch>,
    /// Our end of a background run's stdin. Nothing is written to it.
    held_input: Option<Pipe>,
    has_told_input_end: bool,
    outputs: [Option<Output>; 2],
    is_captured: [bool; 2],
    /// What the captured outputs have yet to be given, once the command has returned.
    endings: [Option<Output>; 2],
    /// Whether stdout's relay carries stderr too.
    is_merged: bool,
}

/// The provider's three streams.
#[derive(Debug, Default)]
pub(crate) struct ProviderEnds([Option<OwnedHandle>; 3]);

impl ProviderEnds {
    /// With both outputs in one.
    pub(super) fn merged(stdin: OwnedHandle, output: OwnedHandle) -> io::Result<ProviderEnds> {
        Ok(ProviderEnds([stdin, output.try_clone()?, output].map(Some)))
    }

    pub(super) fn as_streams(&self) -> [Option<BorrowedHandle<'_>>; 3] {
        self.0.each_ref().map(|end| end.as_ref().map(AsHandle::as_handle))
    }
}

pub(super) fn open_null() -> io::Result<OwnedHandle> {
    File::options().read(true).write(true).open(r"\\.\NUL").map(OwnedHandle::from)
}

/// Whether `pipe` is the stdout or stderr of `pid`. False also if that process cannot be inspected.
fn is_written_by(pid: Pid, pipe: BorrowedHandle<'_>) -> bool {
    let outputs = Process::copy_outputs(pid as u32).unwrap_or_default();
    outputs.iter().any(|output| stream::are_the_same(output.as_handle(), pipe))
}

impl Streams {
    fn outputs(&mut self) -> impl Iterator<Item = &mut Output> {
        self.outputs.iter_mut().chain(&mut self.endings).flatten()
    }

    fn stderr(&self) -> Option<&Output> {
        self.outputs[usize::from(!self.is_merged)].as_ref()
    }

    /// Returns what the provider gets in place of `stdin`.
    fn open_input(
        &mut self,
        stdin: OwnedHandle,
        is_direct: bool,
        plan: &Plan,
        poller: &Poller,
    ) -> io::Result<OwnedHandle> {
        let wake = Wake::new(poller.waker(Source::Streams));
        match (stream::kind(stdin.as_handle()), plan.policy.lifetime) {
            // What is typed belongs to the shell again, so the provider gets a pipe instead. We
            // hold that open, because a program in watch mode would quit at the end of its input.
            (Kind::Console, _) if plan.background => {
                let (ours, theirs) = Pipe::to_child()?;
                self.held_input = Some(ours);
                Ok(theirs)
            }
            (Kind::Pipe, Lifetime::Session) if is_direct => {
                self.watched_input = Some(HangUpWatch::new(stdin.try_clone()?, &wake)?);
                Ok(stdin)
            }
            (Kind::Pipe, Lifetime::Session) => {
                let (input, theirs) = Input::new(stdin, &wake)?;
                self.input = Some(input);
                Ok(theirs)
            }
            _ => Ok(stdin),
        }
    }
}

impl contract::Streams for Streams {
    fn open(
        plan: &Plan,
        owner: Option<Pid>,
        tap: &impl OutputTap,
        poller: &Poller,
    ) -> io::Result<(Streams, ProviderEnds)> {
        let (mut streams, [stdin, stdout, stderr]) =
            (Streams::default(), inherited::take_standard()?);
        // If one synchronous pipe is both stdin and an output, a pending read blocks every write.
        // The bare command reads and writes in turn, but a relay always has a read pending and
        // could never deliver the answer. So such a pipe is handed over.
        let shares_stdin = [&stdout, &stderr].map(|output| {
            stdin.as_ref().zip(output.as_ref()).is_some_and(|(stdin, output)| {
                let [stdin, output] = [stdin, output].map(AsHandle::as_handle);
                stream::are_the_same(stdin, output)
                    && !stream::is_overlapped(stdin).unwrap_or(false)
            })
        });
        let is_direct = plan.stdio == StdioMode::Direct || shares_stdin.contains(&true);
        let stdin =
            stdin.map(|stdin| streams.open_input(stdin, is_direct, plan, poller)).transpose()?;
        streams.is_captured = [&stdout, &stderr].map(|output| {
            output.as_ref().map(AsHandle::as_handle).is_some_and(|output| {
                plan.background
                    && stream::kind(output) == Kind::Pipe
                    && !owner.is_some_and(|owner| is_written_by(owner, output))
            })
        });
        let is_to_relay =
            |output: usize, stream: &OwnedHandle| match stream::kind(stream.as_handle()) {
                // A provider in the background has a console of its own, and could not write to ours.
                Kind::Console if plan.background => true,
                _ if plan.stdio == StdioMode::Direct => false,
                kind => (kind == Kind::Pipe && !shares_stdin[output]) || tap.wants(output),
            };
        // If stdout and stderr lead to one place, they share a pipe. Two pipes would reorder lines.
        let is_one_place = stdout.as_ref().zip(stderr.as_ref()).is_some_and(|(stdout, stderr)| {
            let both = [stdout, stderr].map(AsHandle::as_handle);
            stream::are_the_same(both[0], both[1]) || both.map(stream::kind) == [Kind::Console; 2]
        });
        let mut ends = [stdout, stderr];
        for output in 0..2 {
            // We have no such stream, but an option needs its bytes, so it is relayed to `NUL`.
            if ends[output].is_none() && tap.wants(output) {
                ends[output] = Some(open_null()?);
            }
            let Some(stream) = ends[output].take_if(|it| is_to_relay(output, it)) else { continue };
            streams.is_merged = streams.outputs[0].is_some() && is_one_place && !plan.keep_tail;
            if streams.is_merged {
                ends[1] = ends[0].as_ref().map(OwnedHandle::try_clone).transpose()?;
            } else {
                let (relay, theirs) =
                    Output::new(stream, &Wake::new(poller.waker(Source::Streams)))?;
                (streams.outputs[output], ends[output]) = (Some(relay), Some(theirs));
            }
        }
        let [stdout, stderr] = ends;
        Ok((streams, ProviderEnds([stdin, stdout, stderr])))
    }

    fn pump(&mut self, tap: &mut impl OutputTap, poller: &mut Poller) -> StreamNews {
        // Only cleared, since every stream is looked at in each turn.
        poller.take(Source::Streams);
        let mut news = StreamNews::default();
        match self.input.as_mut().map(Input::pump) {
            Some(Ok(has_moved)) => news.has_moved_bytes = has_moved,
            Some(Err(error)) => {
                news.input_failure = Some(format!("stdin cannot be relayed: {error}"))
            }
            None => {}
        }
        let has_hung_up = self.input.as_ref().is_some_and(Input::has_hung_up)
            || self.watched_input.as_ref().is_some_and(HangUpWatch::has_hung_up);
        news.input_ended = has_hung_up && !std::mem::replace(&mut self.has_told_input_end, true);

        for (output, relay) in self.outputs.iter_mut().enumerate() {
            let Some(relay) = relay else { continue };
            let was_read = relay.is_read();
            news.has_moved_bytes |= relay.pump(|bytes| tap.see(output, bytes));
            if relay.is_read() && !was_read {
                relay.append(&tap.end(output));
            }
            news.output_broken |= relay.breakage().is_some();
        }
        for ending in self.endings.iter_mut().flatten() {
            ending.pump(<[u8]>::len);
            if ending.breakage().is_some() {
                ending.close();
            }
        }
        // The call lets the tap note that the limit is passed. Unlike on Unix the reader's pipe is
        // not enlarged, since its size is fixed when it is made.
        tap.is_over_limit(|| self.outputs.iter().flatten().map(Output::backlog).sum());
        news.stderr_closed = self.stderr().is_none_or(Output::has_ended);
        news
    }

    fn state(&self) -> StreamState {
        let all = || self.outputs.iter().chain(&self.endings).flatten();
        StreamState {
            next_turn: all().any(Output::has_more).then_some(Duration::ZERO),
            is_held_up: self.outputs.iter().flatten().any(Output::is_held_up),
            is_drained: all().all(Output::has_ended),
        }
    }

    fn end_broken_outputs(&mut self, discard: bool, _: &Poller) -> Vec<String> {
        let mut failures = Vec::new();
        for (relay, name) in self.outputs.iter_mut().zip(OUTPUT_NAMES) {
            let Some(relay) = relay else { continue };
            let Some(error) = relay.breakage() else { continue };
            if error.kind() != io::ErrorKind::BrokenPipe {
                failures.push(format!("{name} cannot be written: {error}"));
            }
            if discard { relay.discard() } else { relay.close() }
        }
        failures
    }

    fn abandon(&mut self, output: usize) {
        let relays = self.outputs.get_mut(output).into_iter().chain(self.endings.get_mut(output));
        relays.flatten().for_each(Output::abandon);
    }

    fn detach(&mut self, tap: &mut impl OutputTap, _: &Poller) -> bool {
        for output in (0..2).filter(|&output| self.is_captured[output]) {
            let Some(relay) = &mut self.outputs[output] else { continue };
            let ending = relay.split_off_sink(|bytes| tap.see(output, bytes));
            self.endings[output].insert(ending).append(&tap.divert(output));
        }
        self.is_captured[1]
    }

    fn end_input(&mut self, _: &Poller) {
        self.held_input = None;
        self.input.iter_mut().for_each(Input::end_after_queued);
    }

    fn begin_drain(&mut self, _: &Poller) {
        (self.input, self.watched_input, self.held_input) = (None, None, None);
        self.outputs().for_each(Output::end_after_queued);
    }

    fn close(&mut self, _: &Poller) -> ClosedStreams {
        ClosedStreams {
            undelivered: self.outputs().map(Output::give_up).sum(),
            stderr_is_mid_line: self.stderr().is_some_and(Output::is_mid_line),
        }
    }
}
