//! Removes a folder with all that is in it, and nothing outside it.
//!
//! The standard library's removal goes on into what is mounted in the folder, and gives up at a
//! folder that is read-only, as those of Go's module cache are.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, renameat};
use nix::sys::stat::{FchmodatFlags, Mode, fchmod, fchmodat, fstat};
use nix::unistd::{UnlinkatFlags, unlinkat};

/// Each level takes a descriptor and some stack. A folder that lies deeper is moved to the top, and
/// removed from there in a later pass.
const DEEPEST: usize = 16;

/// Returns whether the folder is gone. It stops early once `go_on` has said no.
pub(super) fn remove_folder(path: &Path, go_on: &mut dyn FnMut() -> bool) -> io::Result<bool> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let mut removal = Removal { go_on, is_called_off: false, has_got_on: false, failure: None };
    loop {
        if removal.remove(AT_FDCWD, &path, None, 0) {
            return Ok(true);
        }
        // Another pass finds the folders that were moved to the top, and entries that a listing has
        // missed.
        let failure = removal.failure.take();
        if removal.is_called_off {
            return Ok(false);
        }
        if !std::mem::take(&mut removal.has_got_on) {
            return Err(failure.unwrap_or(Errno::ENOTEMPTY).into());
        }
    }
}

struct Removal<'a> {
    go_on: &'a mut dyn FnMut() -> bool,
    is_called_off: bool,
    /// Whether this pass has removed or moved an entry.
    has_got_on: bool,
    /// The first error. Removal goes on after it.
    failure: Option<Errno>,
}

impl Removal<'_> {
    /// Returns whether `name` is gone. `top` is `None` for the whole folder.
    fn remove(
        &mut self,
        parent: BorrowedFd,
        name: &CStr,
        top: Option<BorrowedFd>,
        depth: usize,
    ) -> bool {
        // A folder is entered only after `unlinkat` has failed with "not empty". For a link the
        // error is "not a folder" and for a mount point "busy", so neither is entered.
        let outcome = match unlinkat(parent, name, UnlinkatFlags::RemoveDir) {
            Err(Errno::ENOTDIR) => unlinkat(parent, name, UnlinkatFlags::NoRemoveDir),
            Err(Errno::ENOTEMPTY | Errno::EEXIST) => self.remove_full(parent, name, top, depth),
            outcome => outcome,
        };
        match outcome {
            Ok(()) => {
                self.has_got_on = true;
                self.is_called_off |= !(self.go_on)();
            }
            Err(Errno::ENOENT) => {}
            Err(errno) => {
                self.failure.get_or_insert(errno);
                return false;
            }
        }
        true
    }

    fn remove_full(
        &mut self,
        parent: BorrowedFd,
        name: &CStr,
        top: Option<BorrowedFd>,
        depth: usize,
    ) -> nix::Result<()> {
        let folder = open_for_removal(parent, name)?;
        if let Some(top) = top.filter(|_| depth >= DEEPEST) {
            return renameat(parent, name, top, &*format!(".moved-{}", fstat(&folder)?.st_ino));
        }
        let (inside, top) = (folder.as_fd(), top.unwrap_or(folder.as_fd()));
        let mut listing = Dir::openat(inside, c".", OFlag::O_CLOEXEC, Mode::empty())?;
        for entry in listing.iter() {
            let entry = entry?;
            if self.is_called_off {
                break;
            }
            if ![c".", c".."].contains(&entry.file_name()) {
                self.remove(inside, entry.file_name(), Some(top), depth + 1);
            }
        }
        unlinkat(parent, name, UnlinkatFlags::RemoveDir)
    }
}

fn open_for_removal(parent: BorrowedFd, name: &CStr) -> nix::Result<std::os::fd::OwnedFd> {
    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let open = || nix::fcntl::openat(parent, name, flags, Mode::empty());
    let folder = match open() {
        // Following links is safe here: with `O_NOFOLLOW`, a link would have given another error.
        Err(Errno::EACCES) => {
            fchmodat(parent, name, Mode::S_IRWXU, FchmodatFlags::FollowSymlink)?;
            open()?
        }
        opened => opened?,
    };
    let _found_out_in_emptying_it = fchmod(&folder, Mode::S_IRWXU);
    Ok(folder)
}
