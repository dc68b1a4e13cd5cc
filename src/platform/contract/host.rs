//! Starting a guard from a program that uses the library, and being started as one.

use std::ffi::{OsStr, OsString};
use std::fmt::Debug;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

use crate::model::error::Error;
use crate::model::identity::{Identity, Pid};
use crate::model::plan::Plan;
use crate::platform::{self, Connection, Handle};

/// Tells a process that a host has started it as a guard. No provider inherits it.
pub(crate) const HOST_VARIABLE: &str = "ORPHANLESS_HOST";

/// The first argument of a shared run's guard, by which a run around it knows to leave it alone.
pub(crate) const SHARED_GUARD_OPTION: &str = "--supervise-for-owners";

/// Where one standard stream of a provider leads.
#[derive(Clone, Debug)]
pub(crate) enum Stream {
    Inherit,
    Null,
    Piped,
    To(Arc<Handle>),
}

/// The part of a command that cannot be written into its plan.
#[derive(Debug)]
pub(crate) struct Handles<'a> {
    pub streams: [&'a Stream; 3],
    pub report: Option<&'a Handle>,
    /// What the provider inherits beside its streams, each under its number. Only Unix has any.
    #[cfg_attr(windows, allow(dead_code))]
    pub passed: &'a [(i32, Arc<Handle>)],
}

/// A guard that has been started, and has not been told its plan yet.
pub(crate) struct Started {
    pub guard: platform::GuardProcess,
    pub connection: Connection,
    /// Our ends of the streams that are piped.
    pub pipes: [Option<Handle>; 3],
}

/// The program that the library is part of. Starting a guard leaves its state unchanged.
pub(crate) trait Host {
    /// Whether a guard makes its supervisor by forking. If not, it starts its own executable again,
    /// and that has to call `init`.
    const CAN_FORK: bool;

    /// Whether the caller is on the thread that runs `main`.
    fn is_main_thread() -> bool;

    /// Whether this crate is part of the executable. If it is in a shared library, starting the
    /// executable again would run some other program's `main`.
    fn is_in_executable() -> bool;

    /// Runs `init` before `main`. It first notes what the Rust runtime is about to change, and a
    /// provider is to inherit unchanged.
    fn before_main(init: fn());

    /// Runs `body`, and ends this process with the status that it returns. No code of the caller
    /// runs again, and no exit handler. A signal that comes meanwhile waits until `body` asks for it.
    fn exit_after(body: impl FnOnce() -> ExitStatus) -> !;

    /// The path that starts this executable again. It is refused for a program that has rights
    /// which its caller lacks.
    fn own_executable() -> io::Result<PathBuf>;

    /// Starts `program` as a guard, with [`HOST_VARIABLE`] set for [`answer`](Host::answer). The
    /// numbers that the handles have in the guard are written into `plan`. The guard of a shared
    /// run is no part of any run that this process is in.
    fn start_guard(
        program: &Path,
        args: &[OsString],
        handles: &Handles,
        plan: &mut Plan,
    ) -> Result<Started, Error>;

    /// In the guard: its end of the connection and the host's pid, from the value of
    /// [`HOST_VARIABLE`]. It is refused for a program that has rights which its caller lacks.
    fn answer(summons: &OsStr) -> io::Result<(Handle, Pid)>;

    /// In a guard that has no connection to its host: returns the guard's arguments. It is refused
    /// for a program that has rights which its caller lacks.
    fn answer_unconnected() -> io::Result<Vec<OsString>>;

    /// Makes `handles`, of which none is piped, this process's own, so that it can become the
    /// guard itself.
    fn take_over(handles: &Handles, plan: &mut Plan) -> Result<(), Error>;

    /// Frees what the system keeps of a guard that is this process's child. The host's own code may
    /// have done that, and another child may have got its pid. With the guard's `identity`, that
    /// other child is never touched.
    fn reap(guard: &platform::GuardProcess, identity: Option<Identity>, when: Reap);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reap {
    /// It is exiting or has exited, and is waited for.
    AtItsExit,
    /// It may still run, and is killed first.
    AfterKill,
    /// It is left alone if it still runs.
    IfExited,
}
