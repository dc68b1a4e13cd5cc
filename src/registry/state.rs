//! The state folder and the folders in it.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::model::identity::PidScope;
use crate::platform::unix::sys::{os, process};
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
}

impl State {
    /// Touches nothing on disk. The default is not below `XDG_RUNTIME_DIR` or `TMPDIR`, since
    /// clients strip those variables from a server's environment.
    pub fn locate(chosen: Option<&Path>) -> State {
        let from_environment = || std::env::var_os(STATE_VARIABLE).filter(|path| !path.is_empty());
        let chosen = chosen.map(Path::to_owned).or_else(|| from_environment().map(PathBuf::from));
        let default = PathBuf::from(format!("/tmp/orphanless-{}", process::own_user()));
        let path = chosen.filter(|path| *path != default).map(|path| resolve(&path));
        State {
            is_default: path.is_none(),
            path: path.unwrap_or(default),
            pid_scope: os::pid_scope(),
        }
    }

    pub fn scope(&self) -> u64 {
        run_id::scope(self.path.as_os_str().as_bytes(), &self.pid_scope)
    }

    pub fn folder_of(&self, project: &Path) -> PathBuf {
        self.path
            .join(format!("{FOLDER_PREFIX}{:016x}", stable_hash(&[project.as_os_str().as_bytes()])))
    }

    /// Whoever can write here can forge a record, and `stop` signals what a record names.
    pub(super) fn check(&self) -> io::Result<()> {
        let found = fs::symlink_metadata(&self.path)?;
        let is_own = found.uid() == process::own_user();
        let problem = match self.is_default {
            _ if !found.is_dir() => {
                return Err(io::Error::new(io::ErrorKind::NotADirectory, "it is not a folder"));
            }
            true if is_own && found.mode() & 0o077 != 0 => "other users have access to it",
            // Such as `/tmp` or a container's volume. Each folder and record in it is checked too.
            false if found.uid() == 0 => return Ok(()),
            _ if !is_own => "it belongs to another user",
            _ => return Ok(()),
        };
        Err(io::Error::new(io::ErrorKind::PermissionDenied, problem))
    }

    /// The project folders. There are none before the first run.
    pub fn folders(&self) -> io::Result<Vec<PathBuf>> {
        let entries = match self.check().and_then(|()| fs::read_dir(&self.path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let ours =
            entries.map_while(Result::ok).filter(|entry| is_project_folder(&entry.file_name()));
        Ok(ours.map(|entry| entry.path()).filter(|path| check_folder(path).is_ok()).collect())
    }

    /// Does what a run does to keep its record, and leaves nothing but the state folder.
    pub fn try_writing(&self) -> io::Result<()> {
        let folder = self.folder_of(Path::new(&format!("trial by {}", process::own_pid())));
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
    match DirBuilder::new().recursive(true).mode(0o700).create(folder) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => check(),
    }
}

fn check_folder(folder: &Path) -> io::Result<()> {
    let found = fs::symlink_metadata(folder)?;
    if found.is_dir() && found.uid() == process::own_user() {
        return Ok(());
    }
    Err(io::Error::new(
        io::ErrorKind::PermissionDenied,
        format!("{folder:?} is not a folder of this user's"),
    ))
}

fn is_project_folder(name: &OsStr) -> bool {
    let hash = name.as_bytes().strip_prefix(FOLDER_PREFIX.as_bytes());
    hash.is_some_and(|hash| hash.len() == 16 && hash.iter().all(u8::is_ascii_hexdigit))
}

/// The one spelling of a project's folder. The default is the working folder.
pub(crate) fn project(chosen: Option<&Path>) -> PathBuf {
    let chosen = chosen.filter(|path| !path.as_os_str().is_empty());
    chosen.map_or_else(|| std::env::current_dir().unwrap_or_default(), resolve)
}

/// Absolute and without links as far as it exists, so that it is spelled alike before and after
/// it is made.
fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path.ancestors().find_map(|existing| {
        Some(fs::canonicalize(existing).ok()?.join(path.strip_prefix(existing).ok()?))
    });
    resolved.unwrap_or(path).components().collect()
}

#[cfg(test)]
mod tests;
