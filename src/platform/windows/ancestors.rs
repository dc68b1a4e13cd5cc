//! The way up from this process, past its launchers, to its owner.

use std::cell::OnceCell;
use std::io;

use super::processes::{Parent, parent_of};
use super::sys::process::Process;
use super::{command_line, msys};
use crate::model::launcher::{Ancestor, Us};

/// One wait takes at most 64 handles, and the launchers' handles share it with others.
const MOST_LAUNCHERS: usize = 32;

/// The launchers, nearest first, and the parent of the last of them. An ancestor that cannot be
/// inspected does not count as a launcher.
pub(super) fn up_to_owner(in_background: bool) -> io::Result<(Vec<Process>, Parent)> {
    let walk = Walk { us: Us::new(std::env::args_os()), in_background, msys: OnceCell::new() };
    let (mut launchers, mut next) = (Vec::new(), parent_of(&Process::own()?)?);
    loop {
        let process = match next {
            Parent::Known(process) if launchers.len() < MOST_LAUNCHERS => process,
            top => return Ok((launchers, top)),
        };
        let child = launchers.last().map_or(std::process::id(), Process::pid);
        let Some(above) = walk.past(&process, child)? else {
            return Ok((launchers, Parent::Known(process)));
        };
        launchers.push(process);
        next = above;
    }
}

struct Walk {
    us: Us,
    in_background: bool,
    /// Reading this table means running `ps`, so it is read once, and only where the parents that
    /// Windows knows are not enough.
    msys: OnceCell<Option<msys::Table>>,
}

impl Walk {
    /// The parent of `process` if `process` is a launcher, and else `None`. `child` is the process
    /// from which the walk has come up.
    fn past(&self, process: &Process, child: u32) -> io::Result<Option<Parent>> {
        let Ok(line) = process.command_line() else { return Ok(None) };
        let above = parent_of(process);
        // Git Bash imitates a fork by starting its own command line again.
        let is_fork = matches!(&above, Ok(Parent::Known(parent))
            if parent.command_line().is_ok_and(|its| its == line));
        let words = command_line::split(&line);
        let arguments: Vec<_> = words.iter().map(|word| word.as_encoded_bytes()).collect();
        let is_launcher = Ancestor::new(&arguments, is_fork).is_launcher(&self.us);
        if msys::folder_of(process).is_none() {
            return is_launcher.then_some(above).transpose();
        }

        let table = || self.msys.get_or_init(|| msys::Table::around(process).ok()).as_ref();
        // After an exec, an MSYS script's old process stays only to wait for its replacement. It
        // would exit when a background command returns, so it cannot be the owner.
        let is_replaced = || table().is_some_and(|it| it.has(child) && !it.has(process.pid()));
        if !(is_launcher || (self.in_background && is_replaced())) {
            return Ok(None);
        }
        // A parent that is an MSYS process may be about to exit, having just exec'd `process`. Then
        // only the MSYS table knows the real parent.
        let above = above?;
        let is_certain = match &above {
            Parent::Known(it) => !it.has_exited() && (is_fork || msys::folder_of(it).is_none()),
            Parent::Gone => false,
            Parent::OutOfSight => true,
        };
        if is_certain {
            return Ok(Some(above));
        }
        let Some(table) = table() else {
            let is_alive = matches!(&above, Parent::Known(it) if !it.has_exited());
            return Ok(Some(if is_alive { above } else { Parent::OutOfSight }));
        };
        let listed_as = if table.has(process.pid()) { process.pid() } else { child };
        Ok(Some(match table.parent_of(listed_as) {
            Some(pid) => Process::open(pid)?.map_or(Parent::Gone, Parent::Known),
            None => above,
        }))
    }
}
