//! Both outputs of a shared run, in one pipe. They go to its log alone, so no reader holds them up.

use std::io;

use super::output_monitor::OutputMonitor;
use crate::platform::contract::channel::Interest;
use crate::platform::contract::streams::OutputTap as _;
use crate::platform::poller::Source;
use crate::platform::prelude::*;
use crate::platform::{Channel, Handle, Poller};

/// Bounds one turn, so that a flood cannot keep the loop from its deadlines. This many reads empty
/// the largest pipe.
const READS_A_TURN: usize = 64;
const READ_SIZE: usize = 16 << 10;

#[derive(Debug)]
pub(super) struct SharedOutput {
    pipe: Channel,
    buffer: Vec<u8>,
    /// Holds the provider's stdin open, because a program in watch mode would quit at the end of
    /// its input.
    _input: Handle,
}

impl SharedOutput {
    pub fn new(pipe: Channel, input: Handle, monitor: &mut OutputMonitor) -> SharedOutput {
        monitor.divert(0);
        SharedOutput { pipe, buffer: vec![0; READ_SIZE], _input: input }
    }

    /// Has the loop woken when there is output.
    pub fn tend(&mut self, poller: &Poller) -> io::Result<()> {
        self.pipe.wake_for(Interest::Read, Source::Streams, poller)
    }

    /// Returns whether anything has come.
    pub fn pump(&mut self, monitor: &mut OutputMonitor, poller: &Poller) -> bool {
        for reads in 0..READS_A_TURN {
            match self.pipe.read(&mut self.buffer) {
                Ok(count @ 1..) => _ = monitor.see(0, &self.buffer[..count]),
                Ok(0) => {
                    monitor.end(0);
                    return reads > 0;
                }
                Err(_) => return reads > 0,
            }
        }
        poller.again(Source::Streams);
        true
    }
}
