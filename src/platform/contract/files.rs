//! Files and locks that are private to the user.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::model::plan::UnixOptions;

/// Whoever can write to the state folder can forge a record, and `stop` kills what a record names.
/// So what is made here is for the user alone, whatever the process's own defaults are, and no
/// call follows a link at the end of a path.
pub(crate) trait Files {
    /// The variables that tell a program where to put its temporary files.
    const TEMP_VARIABLES: &[&str];

    /// A name that differs from user to user, and can be part of a file name.
    fn user_name() -> String;

    /// It must not depend on a variable that a client may strip from a server's environment.
    fn default_state_folder() -> PathBuf;

    /// The one spelling of a path that exists: absolute, and without links.
    fn canonical(path: &Path) -> io::Result<PathBuf> {
        std::fs::canonicalize(path)
    }

    /// The working folder, in its [canonical](Files::canonical) spelling. One that has been deleted
    /// gets a name which no other folder shares.
    fn working_folder() -> PathBuf;

    /// Who owns the folder at `path`, and whether others have access. `None` if it is no folder.
    fn inspect_folder(path: &Path) -> io::Result<Option<Access>>;

    fn list_folder(path: &Path) -> io::Result<std::fs::ReadDir> {
        std::fs::read_dir(path)
    }

    /// Makes one folder, without its parents.
    fn create_folder(path: &Path) -> io::Result<()>;

    /// Gives the folder to the user that a provider is started as, if that is another.
    fn give_folder(_path: &Path, _to: &UnixOptions) -> io::Result<()> {
        Ok(())
    }

    /// Removes a folder, and returns whether it is gone. After each entry that it has removed, it
    /// asks whether to `go_on`. No link, mount or junction is followed. After an entry that cannot
    /// be removed, it goes on with the others.
    fn remove_folder(path: &Path, go_on: &mut dyn FnMut() -> bool) -> io::Result<bool>;

    /// Never blocks, not even if `path` is a FIFO.
    fn open(path: &Path, how: Open) -> io::Result<File>;

    /// Renames `from` in one step, also while `to` is being read.
    fn replace(from: &Path, to: &Path) -> io::Result<()> {
        std::fs::rename(from, to)
    }

    fn is_own(file: &File) -> io::Result<bool>;

    /// Whether `path` still leads to `file`.
    fn is_named(file: &File, path: &Path) -> bool;

    /// Takes the lock on `file`, and returns false if somebody else holds it. The lock lasts until
    /// the file and its clones are closed, and keeps nobody from reading or removing the file.
    fn try_lock(file: &File) -> io::Result<bool>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    /// It is this user's, and no other has access.
    Private,
    /// It is this user's, and others have access.
    Own,
    /// It belongs to the system, as `/tmp` and a container's volume do.
    System,
    /// It is another user's.
    Foreign,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Open {
    Read,
    /// To read and write a file that exists.
    Update,
    /// To read and write a file, which is made if it does not exist.
    Create,
    /// To read and write a new file. It fails if the file exists.
    CreateNew,
}
