//! Removes a folder with all that is in it, and nothing outside it.

use std::fs;
use std::io;
use std::path::Path;

/// Each level takes some stack. What lies deeper is left to the standard library, all at once.
const DEEPEST: usize = 32;

/// Returns whether the folder is gone. It stops early once `go_on` has said no.
pub(super) fn remove_folder(path: &Path, go_on: &mut dyn FnMut() -> bool) -> io::Result<bool> {
    // The parent is resolved to a verbatim path, under which names such as `nul` and `file.` mean
    // files of exactly that name.
    let resolved = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let mut removal = Removal { go_on, is_called_off: false };
    match removal.remove(resolved().as_deref().unwrap_or(path), 0) {
        Err(_) if removal.is_called_off => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

struct Removal<'a> {
    go_on: &'a mut dyn FnMut() -> bool,
    is_called_off: bool,
}

impl Removal<'_> {
    fn remove(&mut self, path: &Path, depth: usize) -> io::Result<()> {
        let found = match fs::symlink_metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            found => found?,
        };
        // A junction and a mount point count as links, and not as folders.
        if !found.is_symlink() && found.permissions().readonly() {
            let mut writable = found.permissions();
            #[allow(
                clippy::permissions_set_readonly_false,
                reason = "here it is only an attribute"
            )]
            writable.set_readonly(false);
            fs::set_permissions(path, writable)?;
        }
        if found.is_dir() && depth < DEEPEST {
            // After an entry that cannot be removed, the others are still removed.
            let mut emptied = Ok(());
            for entry in fs::read_dir(path)? {
                if self.is_called_off {
                    break;
                }
                emptied = emptied.and(self.remove(&entry?.path(), depth + 1));
            }
            emptied.and_then(|()| fs::remove_dir(path))?;
        } else if found.is_dir() {
            fs::remove_dir_all(path)?;
        } else {
            // A link to a folder is removed as a folder is.
            fs::remove_file(path).or_else(|error| fs::remove_dir(path).map_err(|_| error))?;
        }
        self.is_called_off |= !(self.go_on)();
        Ok(())
    }
}
