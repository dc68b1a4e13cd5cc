//! How a sidecar makes its own port known.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::{Registry, run};
use crate::client::link::{Kinship, Link, RemoteState, after};
use crate::model::error::Error;
use crate::model::plan::Plan;
use crate::model::policy::Policy;
use crate::platform::contract::owner::{WatchOwner as _, Who};
use crate::platform::contract::processes::Processes as _;
use crate::platform::{Owner, Processes};
use crate::protocol::message::{Request, RunProcesses};
use crate::protocol::run_id::{ID_VARIABLE, RunId};
use crate::registry::key::{self, Claim, KeyLock};
use crate::registry::record::Record;
use crate::registry::state::State;
use crate::supervisor::polling::LOOK_EVERY;

/// A supervisor opens its socket just after it has started the provider, and answers at once.
const PATIENCE: Duration = Duration::from_secs(2);

/// Tells this process's supervisor that it is ready on `port`, as a ready line would: the owner's
/// [`wait_ready`](crate::Child::wait_ready) returns, and the run can be
/// [discovered](Registry::discover) by its key.
///
/// Returns `false`, and does nothing, in a process that is not supervised. Such a program can use
/// [`Registry::publish`].
///
/// ```no_run
/// # fn main() -> std::io::Result<()> {
/// let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
/// orphanless::publish_port(listener.local_addr()?.port())?;
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// The supervisor cannot be reached.
pub fn publish_port(port: u16) -> Result<bool, Error> {
    let Some(id) = own_run() else { return Ok(false) };
    tell_supervisor(&State::locate(None), &id, port).map(|()| true)
}

fn own_run() -> Option<RunId> {
    RunId::known_parts(&std::env::var(ID_VARIABLE).ok()?)
}

fn tell_supervisor(state: &State, id: &RunId, port: u16) -> Result<(), Error> {
    let failed = Error::while_trying("reach the supervisor");
    let began = Instant::now();
    let socket = loop {
        match run::connect(&state.path, id) {
            Ok(socket) => break socket,
            Err(error) if began.elapsed() > PATIENCE || Processes::is_gone(id.guard) => {
                return Err(failed(error));
            }
            Err(_) => std::thread::sleep(LOOK_EVERY),
        }
    };
    let link =
        Link::new(Some(socket), RunProcesses::alone(id), Kinship::OutOfSight, Duration::ZERO);
    let is_published =
        |remote: &RemoteState| remote.ready.as_ref().is_some_and(|ready| ready.port == Some(port));
    match link.ask(Request::Publish(port))
        && is_published(&link.wait_until(after(PATIENCE), is_published))
    {
        true => Ok(()),
        false => Err(failed(io::ErrorKind::TimedOut.into())),
    }
}

/// Keeps a port [published](Registry::publish). Dropping it removes the record and frees the key.
#[derive(Debug)]
#[must_use = "the port is published only for as long as this lives"]
pub struct Published {
    /// `None` where a supervisor keeps the record.
    own: Option<(PathBuf, KeyLock)>,
}

impl Drop for Published {
    fn drop(&mut self) {
        if let Some((record, _)) = self.own.as_ref().filter(|(_, lock)| lock.is_ours()) {
            let _swept_later_if_not_now = std::fs::remove_file(record);
        }
    }
}

impl Registry {
    /// Registers this process as ready on `port` under `key`, in the [project](Registry::project),
    /// so that it is listed and can be discovered. It needs no supervisor; where it has one that
    /// holds this key, it is [`publish_port`]. Stopping it sends it SIGTERM.
    ///
    /// # Errors
    ///
    /// [`Error::KeyHeld`] if another run or sidecar has the key.
    pub fn publish(&self, key: &str, port: u16) -> Result<Published, Error> {
        Plan { key: Some(key.to_owned()), ..Plan::default() }.check()?;
        let project = self.project_path();
        let (scope, mark) = (self.state.scope(), Some(self.state.key_mark(&project, key)));
        if let Some(id) = own_run().filter(|id| (id.scope, id.key) == (scope, mark)) {
            return tell_supervisor(&self.state, &id, port).map(|()| Published { own: None });
        }

        let id = RunId { guard: Processes::own(), scope, key: mark, spare: Vec::new() };
        let (folder, began) = (self.state.folder_of(&project), Instant::now());
        let lock = loop {
            let reason =
                match key::claim(&self.state, &project, key, &id).map_err(self.unusable())? {
                    Claim::Granted(lock) => break lock,
                    Claim::Held(reason) => reason,
                    Claim::Contended if began.elapsed() > PATIENCE => key::CONTENDED.into(),
                    Claim::Contended => {
                        std::thread::sleep(LOOK_EVERY);
                        continue;
                    }
                };
            return Err(Error::KeyHeld { key: key.to_owned(), reason });
        };
        let words: Vec<_> = std::env::args_os().collect();
        let record = Record {
            stop_time_ms: Policy::default().term_grace.as_millis() as u64,
            owner_pid: Owner::find(Who::Parent).ok().and_then(|owner| owner.pid()),
            key: Some(key.to_owned()),
            ready: true,
            port: Some(port),
            ..Record::new(
                RunProcesses::alone(&id),
                &self.state,
                &project,
                words.iter().map(|word| word.as_encoded_bytes()),
            )
        };
        record.write(&self.state, &folder).map_err(self.unusable())?;
        Ok(Published { own: Some((record.path_in(&folder), lock)) })
    }
}
