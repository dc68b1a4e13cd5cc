//! How a process that a host has started becomes a guard.

use std::ffi::OsStr;
use std::io;
use std::process::ExitStatus;

use super::entry;
use super::outcome::Outcome;
use super::reporter::Reporter;
use super::write_queue::WriteQueue;
use crate::core::exit;
use crate::model::plan::{PLAN_LIMIT, Plan};
use crate::model::start_error::StartError;
use crate::platform::contract::channel::Interest;
use crate::platform::contract::host::HOST_VARIABLE;
use crate::platform::contract::owner::Who;
use crate::platform::prelude::*;
use crate::platform::{Channel, Host, Owner};
use crate::protocol::message::{Message, to_line};

/// Becomes a guard and never returns, if a host has started this process as one.
pub(crate) fn serve_if_asked() {
    if let Some(summons) = std::env::var_os(HOST_VARIABLE) {
        Host::exit_after(|| serve(&summons));
    }
}

fn serve(summons: &OsStr) -> ExitStatus {
    let mut reporter = Reporter::new();
    let answered = Host::answer(summons).and_then(|(handle, pid)| Ok((Channel::new(handle)?, pid)));
    let (host, host_pid) = match answered {
        Ok(answered) => answered,
        Err(error) => {
            let line =
                format!("orphanless: cannot serve the host that {HOST_VARIABLE} names: {error}\n");
            Channel::write_to_stderr(line.as_bytes());
            return exit::failure();
        }
    };
    // A failed write is ignored: a dead host shows when the plan is read or the owner is looked
    // for.
    let mut hello = WriteQueue::for_connection(host);
    hello.push(&to_line(&Message::Hello));
    let mut host = hello.channel;
    let plan = read_line(&mut host).and_then(|line| Plan::from_json(&line));
    reporter.add_host(host, false);
    let plan = match plan {
        // The host of a shared run is our own joiner, which has set `is_hosted` in the plan itself.
        Ok(plan) => Plan { is_hosted: plan.is_hosted || plan.first_share.is_none(), ..plan },
        Err(error) => {
            let refusal = StartError::while_trying("pass the command to the supervisor")(error);
            return Outcome::refuse(&Plan::default(), &mut reporter, refusal);
        }
    };
    if let Err(error) = reporter.open_report(&plan) {
        let refusal = StartError::while_trying("open the report")(error);
        return Outcome::refuse(&plan, &mut reporter, refusal);
    }
    let owner = match plan.first_share {
        Some(_) => Ok(Owner::OutOfSight),
        None => Owner::find(plan.owner_pid.map_or(Who::Host(host_pid), Who::Named)),
    };
    entry::run_pair(plan, reporter, owner)
}

/// The host sends nothing else until the provider has started, so nothing is read in excess.
fn read_line(host: &mut Channel) -> io::Result<Vec<u8>> {
    let (mut line, mut buffer) = (Vec::new(), [0; 8192]);
    while !line.ends_with(b"\n") {
        match host.read(&mut buffer) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(_) if line.len() >= PLAN_LIMIT => {
                return Err(io::ErrorKind::ArgumentListTooLong.into());
            }
            Ok(count) => line.extend_from_slice(&buffer[..count]),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                host.wait(Interest::Read, None)?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(line)
}
