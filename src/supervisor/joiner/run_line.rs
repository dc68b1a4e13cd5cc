//! A joiner's connection to the supervisor of a shared run.

use std::collections::VecDeque;
use std::io;
use std::path::Path;

use crate::model::plan::Plan;
use crate::model::share::Share;
use crate::platform::contract::channel::Interest;
use crate::platform::contract::connection::Connection as _;
use crate::platform::contract::host::{Handles, Reap, SHARED_GUARD_OPTION, Stream};
use crate::platform::contract::processes::Processes as _;
use crate::platform::poller::Source;
use crate::platform::prelude::*;
use crate::platform::{Channel, Connection, GuardProcess, Host, Poller, Processes};
use crate::protocol::message::{Decoder, MESSAGE_LIMIT, Message, Request, RunProcesses, to_line};
use crate::protocol::run_id::RunId;
use crate::registry::record::start_of_command;
use crate::supervisor::write_queue::WriteQueue;

#[derive(Debug)]
pub(super) struct RunLine {
    queue: WriteQueue,
    decoder: Decoder,
    unread: VecDeque<Message>,
    has_ended: bool,
    /// The first process of a run that we have started, until we have reaped it.
    guard: Option<GuardProcess>,
}

/// What a [`RunLine`] has to give.
pub(super) enum Received {
    Message(Box<Message>),
    Nothing,
    End,
}

impl RunLine {
    fn new(connection: Connection, guard: Option<GuardProcess>, first_line: &[u8]) -> RunLine {
        let mut queue = WriteQueue::for_connection(Channel::from(connection));
        queue.push(first_line);
        let decoder = Decoder::new(MESSAGE_LIMIT);
        RunLine { queue, decoder, unread: VecDeque::new(), has_ended: false, guard }
    }

    /// Starts a run of `plan` that has `share` as its first.
    pub fn start(plan: &Plan, share: Share) -> io::Result<RunLine> {
        // The options that are reset here apply to this one joiner, and not to the run.
        let mut plan = Plan {
            first_share: Some(share),
            owner_pid: None,
            report: None,
            report_fd: None,
            key_wait: Default::default(),
            keep_tail: false,
            is_controlled: false,
            is_hosted: plan.is_hosted || plan.is_controlled,
            background: true,
            ..plan.clone()
        };
        let program = start_of_command([&plan.program.0[..]].into_iter());
        let args = [SHARED_GUARD_OPTION.into(), program.into()];
        let handles = Handles { streams: [&Stream::Null; 3], report: None, passed: &[] };
        let started = Host::start_guard(&Host::own_executable()?, &args, &handles, &mut plan)?;
        Ok(RunLine::new(
            started.connection,
            Some(started.guard),
            (plan.to_json() + "\n").as_bytes(),
        ))
    }

    /// Asks a run that is there for `share`.
    pub fn join(state: &Path, run: &RunProcesses, share: Share) -> io::Result<RunLine> {
        let id = RunId::known_parts(&run.id).ok_or(io::ErrorKind::InvalidData)?;
        let connection = Connection::connect(state, &id.socket_name())?;
        // A suspended supervisor or guard would never answer.
        [run.supervisor, run.guard].into_iter().for_each(Processes::resume);
        Ok(RunLine::new(connection, None, &to_line(&Request::Join(share))))
    }

    pub fn ask(&mut self, request: Request) {
        self.queue.push(&to_line(&request));
    }

    /// It does not block. After `Nothing`, the poller wakes when there may be more.
    pub fn receive(&mut self, poller: &Poller) -> io::Result<Received> {
        self.queue.flush();
        if let Some(error) = self.queue.failure().filter(|_| self.queue.is_broken()) {
            return Err(io::Error::new(error.kind(), format!("it cannot be asked: {error}")));
        }
        let interest = if self.queue.is_waiting() { Interest::Both } else { Interest::Read };
        self.queue.channel.wake_for(interest, Source::Tree, poller)?;
        let mut buffer = [0; 4096];
        while self.unread.is_empty() && !self.has_ended {
            match self.queue.channel.read(&mut buffer) {
                Ok(count @ 1..) => {
                    self.unread.extend(self.decoder.feed::<Message>(&buffer[..count]))
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Ok(Received::Nothing);
                }
                Ok(0) | Err(_) => self.has_ended = true,
            }
        }
        let message = self.unread.pop_front();
        // The first process sends `Hello` before it reads the plan, and exits only after that.
        // Reaping it any earlier could block while the plan is still unsent.
        if message != Some(Message::Hello) {
            self.guard.take().inspect(|first| Host::reap(first, None, Reap::AtItsExit));
        }
        Ok(message.map_or(Received::End, |message| Received::Message(Box::new(message))))
    }
}
