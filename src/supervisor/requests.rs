//! Does what the peers ask.

use super::run::Run;
use crate::core::ladder::Input;
use crate::model::plan::Bytes;
use crate::model::report::{Cause, Ready};
use crate::platform::unix::owner::Owner;
use crate::protocol::message::{Message, Request};

impl Run {
    pub(super) fn hear_peers(&mut self) {
        let heard = self.reporter.peers.hear(self.poller.poll.registry());
        self.due.peers |= heard.more;
        for request in heard.requests {
            match request {
                Request::Close => self.feed(Input::Close(Cause::Close)),
                Request::Terminate => self.feed(Input::Terminate(Cause::Close)),
                Request::Kill => self.feed(Input::Kill(Cause::Close)),
                Request::Signal(number) if self.hook.is_none() => {
                    self.tree.signal_root(number, false)
                }
                Request::Signal(_) => {}
                Request::Tail => {
                    self.tails_asked += 1;
                    self.streams.catch_up(self.poller.poll.registry());
                    self.tell_tail();
                }
                Request::Abandon(number) => {
                    self.streams.stop_waiting_for_reader((number as usize).wrapping_sub(1))
                }
                Request::Register => {
                    self.entry.iter().for_each(|entry| entry.write_or_log(&self.setup));
                    self.reporter.peers.tell(&Message::Registered);
                }
                Request::Publish(port) => {
                    self.on_ready(Ready { line: String::new(), url: None, port: Some(port) })
                }
            }
        }
        if heard.host_left && matches!(self.owner, Owner::OutOfSight) {
            self.on_owner_gone();
        }
    }

    pub(super) fn tell_tail(&mut self) {
        if let Some(tail) = self.streams.monitor.tail() {
            self.reporter
                .peers
                .tell(&Message::Tail { asked: self.tails_asked, bytes: Bytes(tail) });
        }
    }
}
