//! How a process that a host has started becomes a guard.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::time::Instant;

use super::reporter::Reporter;
use super::{ending, guard};
use crate::core::exit;
use crate::model::error::StartError;
use crate::model::identity::Pid;
use crate::model::plan::{PLAN_LIMIT, PROTOCOL, Plan};
use crate::platform::Host;
use crate::platform::contract::host::{HOST_VARIABLE, Host as _};
use crate::platform::unix::owner::Owner;
use crate::platform::unix::sys::{endpoint, os, process};
use crate::protocol::message::{Message, to_line};

/// Becomes a guard and never returns, if a host has started this process as one.
pub(crate) fn serve_if_asked() {
    if let Some(host) = std::env::var_os(HOST_VARIABLE) {
        process::run_to_the_end(|| serve(&host));
    }
}

fn serve(host: &OsStr) -> ExitStatus {
    let mut reporter = Reporter::new(Instant::now());
    let (socket, host_pid) = match greet(host) {
        Ok(greeted) => greeted,
        Err(error) => {
            reporter.notice(&format!("cannot serve the host that {HOST_VARIABLE} names: {error}"));
            return exit::failure();
        }
    };
    os::set_name(c"orphanless");
    let plan = read_plan(&socket);
    reporter.add_host(socket.into());
    let plan = match plan {
        Ok(plan) => plan,
        Err(error) => {
            let refusal = StartError::while_trying("pass the command to the supervisor")(error);
            return ending::refuse(&Plan::default(), &mut reporter, &refusal);
        }
    };
    if let Err(error) = reporter.open_report(&plan) {
        return ending::refuse(
            &plan,
            &mut reporter,
            &StartError::while_trying("open the report")(error),
        );
    }
    let owner =
        plan.owner_pid.map_or_else(|| Owner::parent_if(host_pid), |_| Owner::find(plan.owner_pid));
    guard::run_guard(plan, reporter, owner)
}

fn greet(host: &OsStr) -> io::Result<(UnixStream, Pid)> {
    let (socket, pid) = Host::answer(host)?;
    // A host that has died is found out in reading the plan, or in looking for the owner.
    let _ = endpoint::send(socket.as_fd(), &to_line(&Message::Hello));
    Ok((socket.into(), pid))
}

/// The host sends nothing else until the provider has started, so nothing is read in excess.
fn read_plan(socket: &UnixStream) -> io::Result<Plan> {
    let mut line = Vec::new();
    BufReader::new(socket.take(PLAN_LIMIT as u64)).read_until(b'\n', &mut line)?;
    match serde_json::from_slice::<Plan>(&line) {
        Ok(plan) if plan.protocol == PROTOCOL && plan.check().is_ok() => Ok(plan),
        _ if line.len() == PLAN_LIMIT => Err(io::Error::from_raw_os_error(libc::E2BIG)),
        _ => Err(io::Error::from_raw_os_error(libc::EPROTO)),
    }
}
