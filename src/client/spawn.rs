//! Starts a guard from a host, and sees it through to a running provider.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::child::{self, Child};
use super::link::{Link, RemoteState};
use crate::model::error::Error;
use crate::model::native;
use crate::model::plan::Plan;
use crate::model::policy::StdioMode;
use crate::model::start_error::StartError;
use crate::platform::contract::connection::Connection as _;
use crate::platform::contract::host::{Handles, Host as _, Reap, Started, Stream};
use crate::platform::{Connection, Host};
use crate::protocol::message::RunProcesses;
use crate::registry::record::start_of_command;

/// The first argument of a guard. It is there for people who read `ps`. And if the host's `main`
/// does see it, an unknown option should make that stop.
pub(super) const GUARD_OPTION: &str = "--supervise-for-host";
/// A program that has not answered by then is no supervisor. It is long, for a loaded machine.
const HELLO_LIMIT: Duration = Duration::from_secs(20);
/// How long a supervisor whose start has failed gets to exit, on top of its drain timeout.
const EXIT_LIMIT: Duration = Duration::from_secs(2);

pub(super) fn spawn(mut plan: Plan, handles: &Handles, supervisor: &Path) -> Result<Child, Error> {
    if plan.share && !handles.passed.is_empty() {
        let problem = "a shared run inherits no owner's descriptors".into();
        return Err(Error::InvalidOption { option: "pass_fd", problem });
    }
    child::reap_detached();
    // A child runs beside its host anyway, so here `background` only means waiting for its start.
    let awaits_start = std::mem::take(&mut plan.background);
    plan.keep_tail = plan.share
        || (plan.stdio != StdioMode::Direct
            && matches!(handles.streams[2], Stream::Piped | Stream::Null));
    let args = [GUARD_OPTION.into(), start_of_command([&plan.program.0[..]].into_iter()).into()];
    let Started { guard, connection, pipes } =
        Host::start_guard(supervisor, &args, handles, &mut plan)?;
    let mut remote = RemoteState::default();
    let handshake = shake_hands(&connection, &plan, &mut remote);
    if let Ok(Some(processes)) = handshake {
        let mut link = Link::to_child(connection, guard, processes, remote, plan.policy);
        link.is_share = plan.share;
        let mut child = Child::new(link, pipes, &plan);
        return if awaits_start { child.await_start(&plan).map(|()| child) } else { Ok(child) };
    }

    await_exit(&connection, &mut remote, EXIT_LIMIT.saturating_add(plan.policy.drain_timeout));
    // If the supervisor still runs, it takes its guard's death as a close.
    Host::reap(&guard, None, Reap::AfterKill);
    let failed = Error::while_trying(format!("start the supervisor {supervisor:?}"));
    Err(match (handshake, &remote.refusal) {
        (_, Some(refusal)) => refusal.to_error(&plan),
        (Err(error), None) => failed(error),
        (Ok(_), None) => match remote.report.and_then(|report| report.error) {
            // The supervisor is of a later version, whose refusal we cannot parse. Its report has
            // the reason as text.
            Some(words) => Error::while_trying("start the provider")(io::Error::other(words)),
            None if remote.hello => StartError::GuardLost.to_error(&plan),
            None => failed(no_answer()),
        },
    })
}

/// A bare name that is not on the `PATH` must not be taken for a file in the working folder.
pub(super) fn search_path(name: &Path) -> Result<PathBuf, Error> {
    if name.file_name() != Some(name.as_os_str()) {
        return Ok(name.to_owned());
    }
    let mut file = name.as_os_str().to_owned();
    file.push(if name.extension().is_none() { std::env::consts::EXE_SUFFIX } else { "" });
    let folders = std::env::var_os("PATH");
    let mut candidates =
        folders.iter().flat_map(std::env::split_paths).map(|folder| folder.join(&file));
    candidates.find(|path| path.is_file()).ok_or_else(|| {
        let action = format!("find the supervisor {name:?} on the PATH");
        Error::while_trying(action)(io::Error::from_raw_os_error(native::NOT_FOUND))
    })
}

fn no_answer() -> io::Error {
    io::Error::other("it did not answer as a supervisor does")
}

/// `None` if the run ended before its provider started.
fn shake_hands(
    connection: &Connection,
    plan: &Plan,
    remote: &mut RemoteState,
) -> io::Result<Option<RunProcesses>> {
    let (line, began) = ((plan.to_json() + "\n").into_bytes(), Instant::now());
    let mut unsent = &line[..];
    loop {
        if !unsent.is_empty() {
            unsent = match connection.send(unsent) {
                Ok(count) => &unsent[count..],
                Err(error) => match error.kind() {
                    io::ErrorKind::WouldBlock => unsent,
                    // The guard has closed its end, but what it sent before that can still be read.
                    io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => &[],
                    _ => return Err(error),
                },
            };
        }
        let limit = (!remote.hello).then(|| HELLO_LIMIT.saturating_sub(began.elapsed()));
        match unsent {
            _ if limit == Some(Duration::ZERO) => return Err(no_answer()),
            [] => connection.wait(&[], None, limit)?,
            _ => connection.wait_for_room(limit)?,
        }
        remote.read_from(connection);
        if remote.processes.is_some() || remote.report.is_some() || remote.has_ended {
            return Ok(remote.processes.take());
        }
    }
}

fn await_exit(connection: &Connection, remote: &mut RemoteState, limit: Duration) {
    let began = Instant::now();
    while remote.report.is_some() && !remote.has_ended && began.elapsed() < limit {
        let _asked_again = connection.wait(&[], None, Some(limit.saturating_sub(began.elapsed())));
        remote.read_from(connection);
    }
}
