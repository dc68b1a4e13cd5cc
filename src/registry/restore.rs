//! Brings back the records of live runs that a cleaner of temporary files has removed.

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use super::record::Record;
use super::state::State;
use crate::platform::Connection;
use crate::platform::contract::connection::Connection as _;
use crate::protocol::message::{Decoder, MESSAGE_LIMIT, Message, Request, to_line};
use crate::protocol::run_id::RunId;

/// Asks each run of `state` that listens, and is not among `records`, to write its record again.
/// Together they get `patience` for it. Returns whether any was asked.
pub(crate) fn missing_records(state: &State, records: &[Record], patience: Duration) -> bool {
    let (scope, deadline) = (state.scope(), Instant::now() + patience);
    let mut known: HashSet<_> = records.iter().map(|record| record.processes.guard).collect();
    let names = Connection::listening();
    let listening = names.iter().filter_map(|name| RunId::known_parts(name));
    let mut has_asked = false;
    for id in listening.filter(|id| id.scope == scope && known.insert(id.guard)) {
        let Ok(run) = Connection::connect(&state.path, &id.socket_name()) else { continue };
        if run.send_line(&to_line(&Request::Register), Duration::ZERO) {
            has_asked = true;
            await_record(&run, deadline);
        }
    }
    has_asked
}

fn await_record(run: &Connection, deadline: Instant) {
    let (mut decoder, mut buffer) = (Decoder::new(MESSAGE_LIMIT), [0; 4096]);
    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
        let goes_on = match run.receive(&mut buffer) {
            Ok(0) => false,
            Ok(count) => !decoder.feed(&buffer[..count]).contains(&Message::Registered),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                run.wait(&[], None, Some(left)).is_ok()
            }
            Err(_) => false,
        };
        if !goes_on {
            return;
        }
    }
}
