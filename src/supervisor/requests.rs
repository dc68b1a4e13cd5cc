//! Does what the peers ask.

use super::run::Run;
use crate::decide::ladder::Input;
use crate::model::event::{News, Request};
use crate::model::plan::Bytes;
use crate::model::report::{Cause, Ready};
use crate::owner::Owner;

impl Run {
    pub(super) fn hear_peers(&mut self) {
        let heard = self.voice.peers.hear(self.machinery.poll.registry());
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
                    self.streams.catch_up(self.machinery.poll.registry());
                    self.tell_tail();
                }
                Request::Abandon(number) => {
                    self.streams.stop_waiting_for_reader((number as usize).wrapping_sub(1))
                }
                Request::Register => {
                    self.entry.iter().for_each(|entry| entry.write_or_log(&self.setup));
                    self.voice.peers.tell(&News::Registered);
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
        if let Some(tail) = self.streams.inspector.tail() {
            self.voice.peers.tell(&News::Tail { asked: self.tails_asked, bytes: Bytes(tail) });
        }
    }
}
