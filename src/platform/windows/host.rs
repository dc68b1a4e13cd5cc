//! Starts a guard with the standard library, whose lock keeps the handles of one child from
//! leaking into another that the host starts at the same time. The guard calls back on a named pipe.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::io::{AsHandle, IntoRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use super::connection::Connection;
use super::go_between;
use super::names::KILLED;
use super::streams::open_null;
use super::sys::listener::{self, Listener};
use super::sys::process::Process;
use super::sys::spawn::Console;
use super::sys::stream::{self, Kind};
use super::sys::{event, inherited, pipe, this};
use crate::model::error::Error;
use crate::model::identity::{Identity, Pid};
use crate::model::native;
use crate::model::plan::Plan;
use crate::platform::contract::host::{
    self as contract, HOST_VARIABLE, Handles, Reap, Started, Stream,
};

/// A program that has not called back by then is no supervisor. It is long, for a loaded machine.
const CALL_LIMIT: Duration = Duration::from_secs(20);
const EXIT_LIMIT: Duration = Duration::from_secs(1);

/// The main thread's id, noted only if we were called before `main`. The thread has no name by
/// then, so its name cannot tell.
static MAIN_THREAD: AtomicU32 = AtomicU32::new(0);

pub(crate) struct Host;

impl contract::Host for Host {
    const CAN_FORK: bool = false;

    fn is_main_thread() -> bool {
        match MAIN_THREAD.load(Ordering::Relaxed) {
            0 => std::thread::current().name() == Some("main"),
            main => main == this::thread_id(),
        }
    }

    fn is_in_executable() -> bool {
        this::is_in_executable()
    }

    fn before_main(init: fn()) {
        MAIN_THREAD.store(this::thread_id(), Ordering::Relaxed);
        init();
    }

    fn exit_after(body: impl FnOnce() -> ExitStatus) -> ! {
        this::exit_now(native::code_of(body()).unwrap_or(native::FAILURE))
    }

    fn own_executable() -> io::Result<PathBuf> {
        std::env::current_exe()
    }

    fn start_guard(
        program: &Path,
        args: &[OsString],
        handles: &Handles,
        plan: &mut Plan,
    ) -> Result<Started, Error> {
        let name = pipe::unique_name();
        let mut listener =
            Listener::bind(&name, None).map_err(Error::while_trying("make a pipe"))?;
        let summons = OsString::from(format!("{name}:{}", std::process::id()));
        let failed = || Error::while_trying(format!("start the supervisor {program:?}"));
        if plan.first_share.is_some() {
            let go_between = go_between::start_guard(program, args, &summons, CALL_LIMIT);
            let guard = GuardProcess(go_between.map_err(failed())?);
            let connection = await_call(&mut listener, None).map_err(failed())?;
            return Ok(Started { guard, connection, pipes: [None, None, None] });
        }
        let mut command = Command::new(program);
        command.args(args).env(HOST_VARIABLE, summons);
        let console = set_streams(&mut command, handles.streams)
            .map_err(Error::while_trying("set up the streams"))?;
        let mut child =
            command.creation_flags(console.creation_flags()).spawn().map_err(failed())?;
        drop(command);

        let pipes = [
            child.stdin.take().map(OwnedHandle::from),
            child.stdout.take().map(OwnedHandle::from),
            child.stderr.take().map(OwnedHandle::from),
        ];
        let guard = GuardProcess(OwnedHandle::from(child).into());
        let connect = || {
            let give = |report: &OwnedHandle| guard.0.give(report.as_handle());
            let report = handles.report.map(give).transpose()?;
            Ok((await_call(&mut listener, Some(&guard.0))?, report))
        };
        match { connect }() {
            Ok((connection, report)) => {
                plan.report_fd = report;
                Ok(Started { guard, connection, pipes })
            }
            Err(error) => {
                Host::reap(&guard, None, Reap::AfterKill);
                Err(failed()(error))
            }
        }
    }

    fn answer(summons: &OsStr) -> io::Result<(OwnedHandle, Pid)> {
        let parse = || {
            let (name, pid) = summons.to_str()?.split_once(':')?;
            Some((name, pid.parse().ok()?))
        };
        let (name, pid) = parse().ok_or(io::ErrorKind::InvalidInput)?;
        Ok((listener::connect(name)?.as_handle().try_clone_to_owned()?, pid))
    }

    fn answer_unconnected() -> io::Result<Vec<OsString>> {
        Ok(std::env::args_os().collect())
    }

    fn take_over(handles: &Handles, plan: &mut Plan) -> Result<(), Error> {
        let report = handles.report.map(OwnedHandle::try_clone).transpose();
        let report = report.map_err(Error::while_trying("open the report"))?;
        plan.report_fd = report.map(|report| report.into_raw_handle() as i32);
        let redirect = |(number, stream): (usize, &Stream)| match stream {
            Stream::Inherit | Stream::Piped => Ok(()),
            Stream::Null => inherited::set_standard(number, open_null()?),
            Stream::To(handle) => inherited::set_standard(number, handle.try_clone()?),
        };
        let mut streams = handles.streams.into_iter().enumerate();
        streams.try_for_each(redirect).map_err(Error::while_trying("set up the streams"))
    }

    /// There are no zombies here. But until its exit a guard keeps its working folder from being
    /// removed, so that is waited for.
    fn reap(GuardProcess(guard): &GuardProcess, _: Option<Identity>, when: Reap) {
        let is_exiting = match when {
            Reap::AtItsExit => true,
            Reap::AfterKill => guard.terminate(KILLED).is_ok(),
            Reap::IfExited => false,
        };
        if is_exiting {
            let _exits_anyway = event::wait_any(&[guard.as_handle()], Some(EXIT_LIMIT));
        }
    }
}

/// A guard gets the host's console only if the provider is to use it. It never gets one of its own,
/// whose window would flash.
fn set_streams(command: &mut Command, streams: [&Stream; 3]) -> io::Result<Console> {
    let is_console = |handle: &OwnedHandle| stream::kind(handle.as_handle()) == Kind::Console;
    let mut console = Console::None;
    for (number, stream) in streams.into_iter().enumerate() {
        let (stdio, is_at_console) = match stream {
            Stream::Inherit => {
                (Stdio::inherit(), inherited::standard(number)?.iter().any(is_console))
            }
            Stream::Null => (Stdio::null(), false),
            Stream::Piped => (Stdio::piped(), false),
            Stream::To(handle) => (handle.try_clone()?.into(), is_console(handle)),
        };
        [Command::stdin::<Stdio>, Command::stdout, Command::stderr][number](command, stdio);
        if is_at_console {
            console = Console::Ours;
        }
    }
    Ok(console)
}

fn await_call(listener: &mut Listener, guard: Option<&Process>) -> io::Result<Connection> {
    let mut pipe = listener.accept()?;
    if pipe.is_none() {
        let awaited = [listener.readable()].into_iter().chain(guard.map(AsHandle::as_handle));
        event::wait_any(&awaited.collect::<Vec<_>>(), Some(CALL_LIMIT))?;
        pipe = listener.accept()?;
    }
    Connection::new(pipe.ok_or_else(|| io::Error::other("it did not answer as a supervisor does"))?)
}

/// The handle keeps the pid from being reused.
#[derive(Debug)]
pub(crate) struct GuardProcess(Process);
