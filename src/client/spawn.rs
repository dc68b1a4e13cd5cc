//! Starts a guard from a host, and sees it through to a running provider.

use std::ffi::{CString, OsString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::child::Child;
use super::init;
use super::link::{Link, RemoteState};
use super::stdio::{Ends, Stdio};
use crate::model::error::{Error, StartError};
use crate::model::identity::Pid;
use crate::model::plan::Plan;
use crate::model::policy::StdioMode;
use crate::platform::unix::sys::fd::{self, Want};
use crate::platform::unix::sys::{endpoint, launch, process};
use crate::protocol::message::{RunProcesses, to_line};
use crate::registry::record::start_of_command;
use crate::supervisor::hosted::HOST_VARIABLE;

/// A program that has not answered by then is no supervisor. It is long, for a loaded machine.
const HELLO_LIMIT: Duration = Duration::from_secs(20);
/// A failed start ends at once, and one with a stop hook soon after it has said why.
const EXIT_LIMIT: Duration = Duration::from_secs(2);

pub(super) fn spawn(
    mut plan: Plan,
    streams: [&Stdio; 3],
    supervisor: Option<&Path>,
) -> Result<Child, Error> {
    let path = supervisor.map_or_else(init::own_supervisor, search_path)?;
    plan.keep_tail =
        plan.stdio != StdioMode::Direct && (streams[2].is_piped() || streams[2].is_null());
    let (socket, theirs) = fd::socket_pair().map_err(Error::while_trying("make a socket"))?;

    // Each of ours goes to a number that this process holds open, closed on exec. So it cannot
    // replace a descriptor that the provider is meant to inherit.
    let mut moves = vec![(OwnedFd::from(theirs), socket.as_raw_fd())];
    let report = plan.report_fd.map(fd::duplicate).transpose();
    let report = report.map_err(Error::while_trying("open the report"))?;
    if let Some(report) = &report {
        if !fd::is_writable(report.as_fd()) {
            let problem = "expected a descriptor that is open for writing".into();
            return Err(Error::InvalidOption { option: "report_fd", problem });
        }
        moves.push((
            report.try_clone().map_err(Error::while_trying("open the report"))?,
            report.as_raw_fd(),
        ));
        plan.report_fd = Some(report.as_raw_fd());
    }
    let mut ours = [None, None, None];
    for ((number, stream), ours) in (0..).zip(streams).zip(&mut ours) {
        let ends: Ends = stream.open(number).map_err(Error::while_trying("set up the streams"))?;
        moves.extend(ends.theirs.map(|theirs| (theirs, number)));
        *ours = ends.ours;
    }

    let action = || format!("start the supervisor {path:?}");
    let guard = start_guard(&path, &plan, &socket, &moves)
        .map_err(|error| Error::while_trying(action())(error))?;
    drop((moves, report));
    let mut remote = RemoteState::default();
    let handshake = shake_hands(&socket, &plan, &mut remote);
    if let Ok(Some(processes)) = handshake {
        return Ok(Child::new(
            Link::to_child(socket, guard, processes, remote, plan.policy),
            ours,
            &plan,
        ));
    }

    reap_guard(&socket, guard, &mut remote);
    Err(match (handshake, &remote.refusal) {
        (_, Some(refusal)) => refusal.to_error(&plan),
        (Err(error), None) => Error::while_trying(action())(error),
        (Ok(_), None) if remote.hello => StartError::GuardLost.to_error(&plan),
        (Ok(_), None) => Error::while_trying(action())(no_answer()),
    })
}

/// A bare name that is not on the `PATH` must not be taken for a file in the working folder.
fn search_path(name: &Path) -> Result<PathBuf, Error> {
    if name.as_os_str().as_bytes().contains(&b'/') {
        return Ok(name.to_owned());
    }
    let folders = std::env::var_os("PATH");
    let mut candidates =
        folders.iter().flat_map(std::env::split_paths).map(|folder| folder.join(name));
    candidates.find(|path| path.is_file()).ok_or_else(|| {
        let action = format!("find the supervisor {name:?} on the PATH");
        Error::while_trying(action)(io::Error::from_raw_os_error(libc::ENOENT))
    })
}

fn start_guard(
    path: &Path,
    plan: &Plan,
    socket: &UnixStream,
    moves: &[(OwnedFd, i32)],
) -> io::Result<Pid> {
    let entry = |(name, value): (OsString, OsString)| {
        CString::new([name.into_vec(), value.into_vec()].join(&b'='))
    };
    let marker =
        (HOST_VARIABLE.into(), format!("{}:{}", socket.as_raw_fd(), process::own_pid()).into());
    let env = std::env::vars_os().filter(|(name, _)| name != HOST_VARIABLE).chain([marker]);
    let env = env.map(entry).collect::<Result<Vec<_>, _>>()?;
    // The arguments are for people who read `ps`; and should a `main` see them after all, an
    // option that it does not know makes it stop.
    let program = start_of_command(std::iter::once(&plan.program.0[..]));
    let args = [c"orphanless".into(), c"--supervise-for-host".into(), CString::new(program)?];
    launch::start_guard(&CString::new(path.as_os_str().as_bytes())?, &args, &env, moves)
}

fn no_answer() -> io::Error {
    io::Error::other("it did not answer as a supervisor does")
}

/// `None` if the run ended before its provider started.
fn shake_hands(
    socket: &UnixStream,
    plan: &Plan,
    remote: &mut RemoteState,
) -> io::Result<Option<RunProcesses>> {
    let (line, began) = (to_line(plan), Instant::now());
    let mut unsent = &line[..];
    loop {
        match Some(unsent)
            .filter(|unsent| !unsent.is_empty())
            .map(|unsent| endpoint::send(socket.as_fd(), unsent))
        {
            Some(Ok(count)) => unsent = &unsent[count..],
            // What it has said before it closed is still to be read.
            Some(Err(error))
                if matches!(error.raw_os_error(), Some(libc::EPIPE | libc::ECONNRESET)) =>
            {
                unsent = &[]
            }
            Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            Some(Err(_)) | None => {}
        }
        let limit = (!remote.hello).then(|| HELLO_LIMIT.saturating_sub(began.elapsed()));
        if limit == Some(Duration::ZERO) {
            return Err(no_answer());
        }
        let wanted = [(socket.as_fd(), Want::Read), (socket.as_fd(), Want::Write)];
        fd::wait(&wanted[..if unsent.is_empty() { 1 } else { 2 }], limit)?;
        remote.read_from(socket);
        if remote.processes.is_some() || remote.report.is_some() || remote.has_ended {
            return Ok(remote.processes.take());
        }
    }
}

/// Leaves no process and no zombie. Should there be a supervisor still, it takes its guard's
/// death as a close.
fn reap_guard(socket: &UnixStream, guard: Pid, remote: &mut RemoteState) {
    let began = Instant::now();
    while remote.report.is_some() && !remote.has_ended && began.elapsed() < EXIT_LIMIT {
        let _asked_again = fd::wait(&[(socket.as_fd(), Want::Read)], Some(EXIT_LIMIT / 8));
        remote.read_from(socket);
    }
    process::kill_and_reap(guard);
}
