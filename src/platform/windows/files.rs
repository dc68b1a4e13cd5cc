//! Files and locks that are private to the user. A file takes its access list from its folder.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsHandle;
use std::path::{Path, PathBuf};
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_DELETE_PENDING, ERROR_SHARING_VIOLATION,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, READ_CONTROL,
};

use super::lookup::without_verbatim_prefix;
use super::sys::security::{self, Ownership};
use super::sys::{self, has_code};
use crate::platform::contract::files::{self as contract, Access, Open};

/// The pauses between tries. Windows refuses a file for a moment while it is being removed, or
/// while a virus scanner reads it.
const PAUSES_MS: [u64; 5] = [1, 4, 15, 50, 150];

pub(crate) struct Files;

impl contract::Files for Files {
    const TEMP_VARIABLES: &[&str] = &["TEMP", "TMP"];

    fn user_name() -> String {
        security::own_user().unwrap_or_default()
    }

    fn default_state_folder() -> PathBuf {
        match security::profile_folder() {
            // Not in `AppData`, of which a packaged app and its children have a private copy.
            Ok(profile) => profile.join(".orphanless"),
            // An account whose profile has never been made.
            Err(_) => std::env::temp_dir().join(format!("orphanless-{}", Files::user_name())),
        }
    }

    /// Windows keeps it as the user typed it, in any letter case or as a short name. It cannot be
    /// deleted here.
    fn working_folder() -> PathBuf {
        let folder = std::env::current_dir().unwrap_or_default();
        Files::canonical(&folder).unwrap_or(folder)
    }

    fn canonical(path: &Path) -> io::Result<PathBuf> {
        fs::canonicalize(path).map(without_verbatim_prefix)
    }

    fn inspect_folder(path: &Path) -> io::Result<Option<Access>> {
        let folder = open_to_inspect(path)?;
        if !folder.metadata()?.is_dir() {
            return Ok(None);
        }
        Ok(Some(match Ownership::of(folder.as_handle())? {
            Ownership { is_trusted: false, .. } => Access::Foreign,
            Ownership { is_private: true, .. } => Access::Private,
            Ownership { .. } => Access::Own,
        }))
    }

    fn create_folder(path: &Path) -> io::Result<()> {
        patiently(|| sys::fs::create_private_folder(path))
    }

    fn remove_folder(path: &Path, go_on: &mut dyn FnMut() -> bool) -> io::Result<bool> {
        // A process that has just ended may hold its files for a moment longer.
        patiently(|| super::removal::remove_folder(path, go_on))
    }

    fn open(path: &Path, how: Open) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(how != Open::Read).custom_flags(FILE_FLAG_OPEN_REPARSE_POINT);
        options.create(how == Open::Create).create_new(how == Open::CreateNew);
        patiently(|| options.open(path))
    }

    fn replace(from: &Path, to: &Path) -> io::Result<()> {
        patiently(|| fs::rename(from, to))
    }

    fn is_own(file: &File) -> io::Result<bool> {
        Ok(Ownership::of(file.as_handle())?.is_trusted)
    }

    fn is_named(file: &File, path: &Path) -> bool {
        let ids = || {
            Ok::<_, io::Error>([
                sys::fs::file_id(file)?,
                sys::fs::file_id(&open_to_inspect(path)?)?,
            ])
        };
        ids().is_ok_and(|[held, named]| held == named)
    }

    fn try_lock(file: &File) -> io::Result<bool> {
        sys::fs::try_lock(file)
    }
}

fn open_to_inspect(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.access_mode(READ_CONTROL | FILE_READ_ATTRIBUTES);
    options.custom_flags(FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT);
    patiently(|| options.open(path))
}

fn patiently<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let passing = [ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION, ERROR_DELETE_PENDING];
    for pause in PAUSES_MS.map(Duration::from_millis) {
        match attempt() {
            Err(error) if passing.iter().any(|&code| has_code(&error, code)) => {
                std::thread::sleep(pause)
            }
            outcome => return outcome,
        }
    }
    attempt()
}
