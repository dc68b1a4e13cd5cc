//! The state folder and the folders in it.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::model::identity::PidScope;
use crate::platform::contract::files::{Access, Files as _};
use crate::platform::contract::processes::Processes as _;
use crate::platform::{Files, Processes};
use crate::protocol::run_id::{self, stable_hash};

const STATE_VARIABLE: &str = "ORPHANLESS_STATE_DIR";
const FOLDER_PREFIX: &str = "orphanless-";
/// How often folder, write and rename are tried, when a sweep or an ending run removes the folder.
const TRIES: usize = 16;

/// One state folder, as seen from this boot and pid namespace.
#[derive(Clone, Debug)]
pub(crate) struct State {
    pub path: PathBuf,
    pub pid_scope: PidScope,
    is_default: bool,
    /// In a folder that the users share, what sets this one's names and keys apart.
    user: Option<String>,
}

impl State {
    /// Makes nothing on disk.
    pub fn locate(chosen: Option<&Path>) -> State {
        let from_environment = || std::env::var_os(STATE_VARIABLE).filter(|path| !path.is_empty());
        let chosen = chosen.map(Path::to_owned).or_else(|| from_environment().map(PathBuf::from));
        let default = Files::default_state_folder();
        let path = chosen.filter(|path| *path != default).map(|path| resolve(&path));
        let is_shared = |path: &&PathBuf| {
            Files::inspect_folder(path).is_ok_and(|access| access == Some(Access::System))
        };
        State {
            user: path.as_ref().filter(is_shared).map(|_| Files::user_name()),
            is_default: path.is_none(),
            path: path.unwrap_or(default),
            pid_scope: Processes::scope(),
        }
    }

    pub fn scope(&self) -> u64 {
        run_id::scope(self.path.as_os_str().as_encoded_bytes(), &self.pid_scope)
    }

    /// What tells `project` from the others that have records here.
    fn name_of(&self, project: &Path) -> Vec<u8> {
        let user = self.user.iter().map(String::as_bytes);
        [project.as_os_str().as_encoded_bytes()]
            .into_iter()
            .chain(user)
            .collect::<Vec<_>>()
            .join(&0)
    }

    pub fn key_mark(&self, project: &Path, key: &str) -> u64 {
        run_id::key_mark(&self.name_of(project), key)
    }

    pub fn folder_of(&self, project: &Path) -> PathBuf {
        self.path.join(format!("{FOLDER_PREFIX}{:016x}", stable_hash(&[&self.name_of(project)])))
    }

    pub(super) fn logs_folder(&self) -> PathBuf {
        let user = self.user.as_ref().map(|user| format!("-{user}")).unwrap_or_default();
        self.path.join(format!("{FOLDER_PREFIX}logs{user}"))
    }

    /// An empty file, whose time is that of the last sweep by a starting run.
    pub(super) fn sweep_stamp(&self) -> PathBuf {
        self.path.join(self.user.as_ref().map_or(".swept".into(), |user| format!(".swept-{user}")))
    }

    /// Whoever can write here can forge a record, and `stop` signals what a record names.
    pub(super) fn check(&self) -> io::Result<()> {
        let (kind, problem) = match (Files::inspect_folder(&self.path)?, self.is_default) {
            (None, _) => (io::ErrorKind::NotADirectory, "it is not a folder"),
            // In one that others share, each folder and record is checked too.
            (Some(Access::Private), _) | (Some(Access::Own | Access::System), false) => {
                return Ok(());
            }
            (Some(Access::Own), true) => {
                (io::ErrorKind::PermissionDenied, "other users have access to it")
            }
            (Some(_), _) => (io::ErrorKind::PermissionDenied, "it belongs to another user"),
        };
        Err(io::Error::new(kind, problem))
    }

    /// The project folders. There are none before the first run.
    pub fn folders(&self) -> io::Result<Vec<PathBuf>> {
        let entries = match self.check().and_then(|()| Files::list_folder(&self.path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut folders = Vec::new();
        for entry in entries {
            let entry = entry?;
            // One that cannot be looked at may be ours, and reading it says what is wrong.
            let may_be_ours = || Files::inspect_folder(&entry.path()).map_or(true, is_own);
            if is_project_folder(&entry.file_name()) && may_be_ours() {
                folders.push(entry.path());
            }
        }
        Ok(folders)
    }

    /// Does what a run does to keep its record, and leaves nothing but the state folder.
    pub fn try_writing(&self) -> io::Result<()> {
        let folder = self.folder_of(Path::new(&format!("trial by {}", std::process::id())));
        let file = folder.join("run-trial.tmp");
        let written = self.in_folder(&folder, || fs::write(&file, b"trial"));
        let _swept_later_if_not_now = (fs::remove_file(&file), fs::remove_dir(&folder));
        written
    }

    /// Runs `write` with `folder` in place, and again if it has been removed in the meantime.
    pub fn in_folder<T>(
        &self,
        folder: &Path,
        mut write: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        let mut attempt = || {
            ensure(&self.path, || self.check())?;
            ensure(folder, || check_folder(folder))?;
            write()
        };
        for _ in 1..TRIES {
            match attempt() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                result => return result,
            }
        }
        attempt()
    }
}

fn ensure(folder: &Path, check: impl Fn() -> io::Result<()>) -> io::Result<()> {
    match check() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        found => return found,
    }
    match create_with_parents(folder) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => check(),
    }
}

fn create_with_parents(folder: &Path) -> io::Result<()> {
    match (Files::create_folder(folder), folder.parent()) {
        (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
            match create_with_parents(parent) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
                _ => Files::create_folder(folder),
            }
        }
        (result, _) => result,
    }
}

pub(super) fn check_folder(folder: &Path) -> io::Result<()> {
    if is_own(Files::inspect_folder(folder)?) {
        return Ok(());
    }
    Err(io::Error::new(
        io::ErrorKind::PermissionDenied,
        format!("{folder:?} is not a folder of this user's"),
    ))
}

fn is_own(access: Option<Access>) -> bool {
    matches!(access, Some(Access::Private | Access::Own))
}

fn is_project_folder(name: &OsStr) -> bool {
    let hash = name.as_encoded_bytes().strip_prefix(FOLDER_PREFIX.as_bytes());
    hash.is_some_and(|hash| hash.len() == 16 && hash.iter().all(u8::is_ascii_hexdigit))
}

/// The one spelling of a project's folder. The default is the working folder.
pub(crate) fn project(chosen: Option<&Path>) -> PathBuf {
    let chosen = chosen.filter(|path| !path.as_os_str().is_empty());
    chosen.map_or_else(Files::working_folder, resolve)
}

/// Absolute and without links as far as it exists, so that it is spelled alike before and after
/// it is made.
fn resolve(path: &Path) -> PathBuf {
    let Ok(path) = std::path::absolute(path) else {
        // The working folder has been deleted.
        return Files::working_folder().join(path).components().collect();
    };
    let resolved = path.ancestors().find_map(|existing| {
        Some(Files::canonical(existing).ok()?.join(path.strip_prefix(existing).ok()?))
    });
    resolved.unwrap_or(path).components().collect()
}

#[cfg(all(test, unix))]
mod tests;
