//! Starts a guard with `posix_spawn` and a socket pair.

use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use super::connection::Connection;
use super::sys::fd::{self, Kind, STDERR, STDIN};
use super::sys::{launch, os, process, signal, startup, table, threads};
use crate::model::error::Error;
use crate::model::identity::{Identity, Pid};
use crate::model::plan::Plan;
use crate::platform::contract::host::{
    self as contract, HOST_VARIABLE, Handles, Reap, Started, Stream,
};
use crate::protocol::run_id::ID_VARIABLE;

pub(crate) struct Host;

impl contract::Host for Host {
    const CAN_FORK: bool = true;

    fn is_main_thread() -> bool {
        os::is_main_thread()
    }

    fn is_in_executable() -> bool {
        os::is_in_executable()
    }

    fn before_main(init: fn()) {
        startup::note_inherited();
        // Any thread that is there already belongs to a preloaded library or an emulator.
        threads::vouch_for_none(true);
        init();
        threads::vouch_for_none(false);
    }

    fn exit_after(body: impl FnOnce() -> ExitStatus) -> ! {
        signal::block_all();
        process::run_to_the_end(body)
    }

    fn own_executable() -> io::Result<PathBuf> {
        refuse_if_privileged().and_then(|()| os::own_executable())
    }

    fn start_guard(
        program: &Path,
        args: &[OsString],
        handles: &Handles,
        plan: &mut Plan,
    ) -> Result<Started, Error> {
        let (socket, theirs) = fd::socket_pair().map_err(Error::while_trying("make a socket"))?;
        let mut table = Descriptors::new(handles)?;
        plan.report_fd = handles.report.map(|report| table.add_report(report)).transpose()?;
        let socket_number =
            table.add_own(theirs.into()).map_err(Error::while_trying("make a socket"))?;

        let entry = |(name, value): (OsString, OsString)| {
            CString::new([name.into_vec(), value.into_vec()].join(&b'='))
        };
        let summons =
            (HOST_VARIABLE.into(), format!("{socket_number}:{}", process::own_pid()).into());
        let is_shared = plan.first_share.is_some();
        let is_kept = |name: &OsStr| name != HOST_VARIABLE && !(is_shared && name == ID_VARIABLE);
        let env = std::env::vars_os().filter(|(name, _)| is_kept(name)).chain([summons]);
        let start = || {
            let env = env.map(entry).collect::<Result<Vec<_>, _>>()?;
            let args = [OsStr::new("orphanless")].into_iter().chain(args.iter().map(AsRef::as_ref));
            let args =
                args.map(|arg| CString::new(arg.as_bytes())).collect::<Result<Vec<_>, _>>()?;
            let program = CString::new(program.as_os_str().as_bytes())?;
            launch::start_guard(&program, &args, &env, &table.moves)
        };
        let pid =
            start().map_err(Error::while_trying(format!("start the supervisor {program:?}")))?;
        Ok(Started { guard: GuardProcess(pid), connection: Connection(socket), pipes: table.pipes })
    }

    fn answer(summons: &OsStr) -> io::Result<(OwnedFd, Pid)> {
        refuse_if_privileged()?;
        threads::shed()?;
        let parse = || -> Option<(RawFd, Pid)> {
            let (number, pid) = summons.to_str()?.split_once(':')?;
            Some((number.parse().ok().filter(|&number| number > STDERR)?, pid.parse().ok()?))
        };
        let (number, pid) = parse().ok_or(io::ErrorKind::InvalidInput)?;
        let socket = fd::take_inherited(number)?;
        match fd::target(socket.as_fd())?.kind {
            Kind::Socket => Ok((socket, pid)),
            _ => Err(io::Error::from_raw_os_error(libc::ENOTSOCK)),
        }
    }

    fn answer_unconnected() -> io::Result<Vec<OsString>> {
        refuse_if_privileged()?;
        os::set_name(c"orphanless");
        match std::env::args_os() {
            // With musl, the standard library has none before `main`.
            none if none.len() == 0 => {
                Ok(os::arguments(process::own_pid())?.into_iter().map(OsString::from_vec).collect())
            }
            arguments => Ok(arguments.collect()),
        }
    }

    fn take_over(handles: &Handles, plan: &mut Plan) -> Result<(), Error> {
        threads::check_alone().map_err(Error::while_trying("become a supervisor"))?;
        if !handles.passed.is_empty() {
            let problem = "`exec` would replace a descriptor that this process may be using".into();
            return Err(Error::InvalidOption { option: "pass_fd", problem });
        }
        plan.report_fd = handles.report.map(AsRawFd::as_raw_fd);
        let moves = Descriptors::new(handles)?.moves;
        let redirect = |(from, number): &(OwnedFd, RawFd)| fd::redirect(*number, from.as_fd());
        moves.iter().try_for_each(redirect).map_err(Error::while_trying("set up the streams"))
    }

    fn reap(&GuardProcess(pid): &GuardProcess, identity: Option<Identity>, when: Reap) {
        // In a host that ignores SIGCHLD or reaps every child, another process may have the pid.
        let is_reused = || identity.is_some_and(|it| table::is_reused(Identity { pid, ..it }));
        let is_seen = || os::inspect(pid).ok().flatten().map(|it| it.identity()) == identity;
        match when {
            Reap::AtItsExit if !is_reused() => drop(process::reap(pid)),
            Reap::AfterKill if !is_reused() => process::kill_and_reap(pid),
            Reap::IfExited if is_seen() => drop(process::try_reap(pid)),
            Reap::AtItsExit | Reap::AfterKill | Reap::IfExited => {}
        }
    }
}

/// In a privileged program, whoever can set our variable could otherwise run any command with that
/// program's rights.
fn refuse_if_privileged() -> io::Result<()> {
    match os::is_privileged() {
        true => Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "it has rights that its caller lacks (it is setuid or setgid, or has file \
             capabilities); name an orphanless binary with `Command::supervisor`",
        )),
        false => Ok(()),
    }
}

/// The descriptors that a guard gets, and their numbers there.
struct Descriptors {
    /// Each descriptor with the number that it gets in the guard. All the descriptors are above
    /// `floor`, so that no move overwrites the source of a later one.
    moves: Vec<(OwnedFd, RawFd)>,
    /// The highest number that the provider is to get.
    floor: RawFd,
    pipes: [Option<OwnedFd>; 3],
    /// Holds open the numbers that [`add_own`](Descriptors::add_own) has given out.
    reserved: Vec<OwnedFd>,
}

impl Descriptors {
    fn new(handles: &Handles) -> Result<Descriptors, Error> {
        let floor = handles.passed.iter().map(|(number, _)| *number).fold(STDERR, RawFd::max);
        let mut table = Descriptors {
            moves: Vec::new(),
            floor,
            pipes: Default::default(),
            reserved: Vec::new(),
        };
        for (number, stream) in (STDIN..).zip(handles.streams) {
            table.add_stream(number, stream).map_err(Error::while_trying("set up the streams"))?;
        }
        for (number, passed) in handles.passed {
            if *number <= STDERR {
                let problem = "expected a number above 2; use `stdin`, `stdout` or `stderr`".into();
                return Err(Error::InvalidOption { option: "pass_fd", problem });
            }
            let copy = table.copy(passed.as_fd());
            let copy = copy.map_err(Error::while_trying(format!("pass descriptor {number}")))?;
            table.moves.push((copy, *number));
        }
        Ok(table)
    }

    fn copy(&self, fd: BorrowedFd) -> io::Result<OwnedFd> {
        fd::duplicate_above(fd.as_raw_fd(), self.floor)
    }

    fn lift(&self, fd: OwnedFd) -> io::Result<OwnedFd> {
        if fd.as_raw_fd() > self.floor { Ok(fd) } else { self.copy(fd.as_fd()) }
    }

    fn add_stream(&mut self, number: RawFd, stream: &Stream) -> io::Result<()> {
        let theirs = match stream {
            Stream::Inherit => return Ok(()),
            Stream::Null => fd::open_null()?,
            Stream::To(shared) => self.copy(shared.as_fd())?,
            Stream::Piped => {
                let (read, write) = fd::pipe()?;
                let (theirs, ours) = if number == STDIN { (read, write) } else { (write, read) };
                self.pipes[number as usize] = Some(ours);
                theirs
            }
        };
        self.moves.push((self.lift(theirs)?, number));
        Ok(())
    }

    /// Adds a descriptor for the guard's own use, and returns its number there. That number is one
    /// that this process holds open and closes on exec, so it cannot clash with a descriptor that
    /// the provider is to inherit.
    fn add_own(&mut self, fd: OwnedFd) -> io::Result<RawFd> {
        let place = self.copy(fd.as_fd())?;
        let number = place.as_raw_fd();
        self.moves.push((self.lift(fd)?, number));
        self.reserved.push(place);
        Ok(number)
    }

    fn add_report(&mut self, report: &OwnedFd) -> Result<RawFd, Error> {
        if !fd::is_writable(report.as_fd()) {
            let problem = "expected a descriptor that is open for writing".into();
            return Err(Error::InvalidOption { option: "report_fd", problem });
        }
        let added = self.copy(report.as_fd()).and_then(|copy| self.add_own(copy));
        added.map_err(Error::while_trying("open the report"))
    }
}

#[derive(Debug)]
pub(crate) struct GuardProcess(Pid);
