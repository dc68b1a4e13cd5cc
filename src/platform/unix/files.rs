//! Files that are private by their mode, and locks by `flock`.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::sys::{fd, process, uninterrupted};
use crate::model::plan::UnixOptions;
use crate::platform::contract::files::{self as contract, Access, Open};

const FOLDER_MODE: u32 = 0o700;
const FILE_MODE: u32 = 0o600;

pub(crate) struct Files;

impl contract::Files for Files {
    const TEMP_VARIABLES: &[&str] = &["TMPDIR"];

    fn user_name() -> String {
        process::own_user().to_string()
    }

    fn default_state_folder() -> PathBuf {
        format!("/tmp/orphanless-{}", process::own_user()).into()
    }

    fn working_folder() -> PathBuf {
        std::env::current_dir().unwrap_or_else(|_| deleted_working_folder())
    }

    fn inspect_folder(path: &Path) -> io::Result<Option<Access>> {
        let found = fs::symlink_metadata(path)?;
        let access = match found.uid() {
            _ if !found.is_dir() => return Ok(None),
            user if user == process::own_user() && found.mode() & 0o077 == 0 => Access::Private,
            user if user == process::own_user() => Access::Own,
            0 => Access::System,
            _ => Access::Foreign,
        };
        // A folder made under a umask of 177 cannot be entered. Either another start has not set
        // its mode yet, or version 0.1.0 made it.
        if access == Access::Private && found.mode() & 0o777 == 0o600 {
            fs::set_permissions(path, Permissions::from_mode(FOLDER_MODE))?;
        }
        Ok(Some(access))
    }

    /// On a network or FUSE file system a signal can interrupt `read_dir`, and std does not try
    /// again.
    fn list_folder(path: &Path) -> io::Result<fs::ReadDir> {
        uninterrupted(|| fs::read_dir(path))
    }

    fn create_folder(path: &Path) -> io::Result<()> {
        DirBuilder::new().mode(FOLDER_MODE).create(path)?;
        // The umask may have taken the user's own rights away. Some file systems have no modes.
        let _found_out_in_using_it = fs::set_permissions(path, Permissions::from_mode(FOLDER_MODE));
        Ok(())
    }

    fn give_folder(path: &Path, to: &UnixOptions) -> io::Result<()> {
        to.uid.map_or(Ok(()), |uid| std::os::unix::fs::lchown(path, Some(uid), to.gid))
    }

    fn remove_folder(path: &Path, go_on: &mut dyn FnMut() -> bool) -> io::Result<bool> {
        super::removal::remove_folder(path, go_on)
    }

    fn open(path: &Path, how: Open) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(how != Open::Read).mode(FILE_MODE);
        options.create(how == Open::Create).create_new(how == Open::CreateNew);
        // Without the flags a FIFO would block us, and a link would lead anywhere.
        let file = options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
        if matches!(how, Open::Create | Open::CreateNew) {
            let _found_out_in_using_it = file.set_permissions(Permissions::from_mode(FILE_MODE));
        }
        Ok(file)
    }

    /// A rename onto an existing file makes ext4 and btrfs write the new file to disk, which can
    /// take longer than the rest of a start. Records need not survive a power cut, so the two files
    /// swap names instead, and the old one is removed.
    #[cfg(target_os = "linux")]
    fn replace(from: &Path, to: &Path) -> io::Result<()> {
        use super::sys::os::rename;
        let renamed = match rename(from, to, libc::RENAME_NOREPLACE) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                rename(from, to, libc::RENAME_EXCHANGE).map(|()| drop(fs::remove_file(from)))
            }
            renamed => renamed,
        };
        // Some file systems and sandboxes take neither flag.
        renamed.or_else(|_| fs::rename(from, to))
    }

    fn is_own(file: &File) -> io::Result<bool> {
        Ok(file.metadata()?.uid() == process::own_user())
    }

    fn is_named(file: &File, path: &Path) -> bool {
        let named = file.metadata().and_then(|held| Ok((held, fs::symlink_metadata(path)?)));
        named.is_ok_and(|(held, named)| (held.dev(), held.ino()) == (named.dev(), named.ino()))
    }

    fn try_lock(file: &File) -> io::Result<bool> {
        fd::try_lock(file)
    }
}

/// Inode numbers are reused, so the folder's time of creation is part of the name.
fn deleted_working_folder() -> PathBuf {
    let Ok(folder) = fs::metadata(".") else { return PathBuf::new() };
    let born = folder.created().ok().and_then(|at| at.duration_since(std::time::UNIX_EPOCH).ok());
    let born = born.unwrap_or_default().as_nanos();
    format!("(deleted folder {:x}-{:x}-{born:x})", folder.dev(), folder.ino()).into()
}
