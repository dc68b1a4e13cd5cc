//! The free port and the temporary folder that a run holds.
//!
//! A lease is a copy of the run's record. The leases of all projects are in one folder, and one
//! with a port is named after it, so that only one run can make it. It is a file and no lock,
//! because it has to outlast a killed supervisor: the guard, or else a sweep, gives it back.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::record::{self, Content, Record};
use super::state::State;
use crate::model::identity::Identity;
use crate::model::plan::{Bytes, Plan};
use crate::model::report::{Report, Survivor, Verdict};
use crate::platform::contract::files::{Files as _, Open};
use crate::platform::contract::network::Network as _;
use crate::platform::{Files, Network};
use crate::protocol::message::to_line;
use crate::protocol::run_id::RunId;

const SUFFIX: &str = ".lease";
const TEMP_DIR_PREFIX: &str = "orphanless-tmp-";
/// How many ports are drawn, of which each is another run's that does not listen yet.
const DRAWS: usize = 100;

#[derive(Debug)]
pub(crate) struct Lease {
    state: State,
    /// Its `port` and `temp_dir` are what is held.
    holder: Record,
    /// `None` until it is written. A registry that fails stops no run.
    file: Option<PathBuf>,
}

impl Lease {
    /// Takes nothing yet.
    pub fn new(state: &State, mut holder: Record, with_temp_dir: bool) -> Lease {
        let name = temp_dir_name(&holder).filter(|_| with_temp_dir);
        holder.temp_dir = name.map(|name| Bytes::of(place_for_temp_dirs().join(name)));
        Lease { state: state.clone(), holder, file: None }
    }

    pub fn port(&self) -> Option<u16> {
        self.holder.port
    }

    pub fn temp_dir(&self) -> Option<PathBuf> {
        self.holder.temp_dir.as_ref().map(Bytes::to_path)
    }

    /// Chooses the port if one is wanted, and writes the lease.
    pub fn take(&mut self, with_port: bool) -> io::Result<()> {
        for _ in 0..DRAWS {
            self.holder.port = with_port.then(Network::unused_port).transpose()?;
            match self.create() {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                Err(error) => log::warn!("the lease is not in {:?}: {error}", self.state.path),
                Ok(file) => self.file = Some(file),
            }
            return Ok(());
        }
        Err(io::Error::other(
            "other runs have them all; `orphanless sweep` frees those of dead ones",
        ))
    }

    fn create(&self) -> io::Result<PathBuf> {
        let folder = folder_in(&self.state);
        let name = self.port().map_or(self.holder.processes.id.clone(), |port| port.to_string());
        let path = folder.join(name + SUFFIX);
        let mut file = self.state.in_folder(&folder, || Files::open(&path, Open::CreateNew))?;
        file.write_all(&to_line(&self.holder)).inspect_err(|_| drop(fs::remove_file(&path)))?;
        Ok(path)
    }

    /// After [`take`](Lease::take), so that there is never a folder which no sweep knows of.
    pub fn make_temp_dir(&mut self, plan: &Plan) -> io::Result<()> {
        let Some(path) = self.temp_dir() else { return Ok(()) };
        // What was there already is not ours to remove.
        Files::create_folder(&path).inspect_err(|_| self.holder.temp_dir = None)?;
        Files::give_folder(&path, &plan.unix)
    }

    /// A sweep has no other way to a root that has emptied its environment.
    pub fn note_root(&mut self, root: Option<Identity>) {
        self.holder.processes.root = root;
        self.rewrite();
    }

    /// For a guard that takes over. Where there is no lease, the folder's name still follows from
    /// the run's id.
    pub fn resume(&mut self) {
        let entries = Files::list_folder(&folder_in(&self.state)).into_iter().flatten().flatten();
        let leases = entries.filter(|entry| is_lease_name(&entry.file_name()));
        let mut holders = leases.filter_map(|entry| match record::read(&entry.path()) {
            Content::Record(holder) => Some(holder),
            Content::Corrupt | Content::NotOurs => None,
        });
        if let Some(own) = holders.find(|it| it.processes.id == self.holder.processes.id) {
            self.file = own.read_from.clone();
            self.holder = *own;
        }
    }

    fn rewrite(&self) {
        if let Some(Err(error)) = self.file.as_ref().map(|file| self.holder.write_as(file)) {
            log::warn!("the lease in {:?} is not up to date: {error}", self.state.path);
        }
    }

    /// What may still be used by a process of the tree stays, until a sweep finds it free.
    /// `on_progress` is called after each entry of the folder that has been removed.
    pub fn give_back(mut self, report: &Report, mut on_progress: impl FnMut()) {
        let spared = report.spared.iter().map(|spared| Survivor {
            pid: spared.pid,
            name: spared.name.clone(),
            why: "spared".into(),
            // Unknown, so whichever process has the pid keeps the folder.
            start: 0,
        });
        self.holder.survivors = report.survivors.iter().cloned().chain(spared).collect();
        if !self.holder.survivors.is_empty() || report.tree.is_some_and(|it| it != Verdict::Exited)
        {
            return self.rewrite();
        }
        let mut to_the_end = || {
            on_progress();
            true
        };
        if let Err(error) = remove_temp_dir(&self.holder, &mut to_the_end) {
            return log::warn!(
                "{:?} cannot be removed: {error}",
                self.temp_dir().unwrap_or_default()
            );
        }
        if let Some(file) = self.file {
            let _swept_later_if_not_now =
                (fs::remove_file(file), fs::remove_dir(folder_in(&self.state)));
        }
    }
}

/// No project has this name, since it is no absolute path.
fn folder_in(state: &State) -> PathBuf {
    state.folder_of(Path::new("leases"))
}

pub(super) fn is_lease_name(name: &OsStr) -> bool {
    name.as_encoded_bytes().ends_with(SUFFIX.as_bytes())
}

/// Short, because the path of a socket in it has room for about a hundred bytes.
fn temp_dir_name(holder: &Record) -> Option<String> {
    Some(format!("{TEMP_DIR_PREFIX}{}", RunId::known_parts(&holder.processes.id)?.socket_name()))
}

/// Where the provider would have put its files, but never inside another run's temporary folder:
/// a shared run can outlive the run that started it.
fn place_for_temp_dirs() -> PathBuf {
    let usual = Some(std::env::temp_dir()).filter(|it| it.is_absolute()).unwrap_or("/tmp".into());
    let is_a_runs = |folder: &&Path| {
        let name = folder.file_name().unwrap_or_default();
        name.as_encoded_bytes().starts_with(TEMP_DIR_PREFIX.as_bytes())
    };
    usual.ancestors().filter(is_a_runs).last().and_then(Path::parent).unwrap_or(&usual).to_owned()
}

/// Removes entries of the holder's temporary folder while `go_on` says so, and returns whether it is
/// gone.
pub(super) fn remove_temp_dir(
    holder: &Record,
    go_on: &mut dyn FnMut() -> bool,
) -> io::Result<bool> {
    // Whatever a damaged lease says, only a folder that has the run's own name is removed.
    let own_name = temp_dir_name(holder);
    let is_own = |path: &PathBuf| own_name.as_ref().is_some_and(|name| path.ends_with(name));
    match holder.temp_dir.as_ref().map(Bytes::to_path).filter(is_own) {
        Some(path) => Files::remove_folder(&path, go_on),
        None => Ok(true),
    }
}
