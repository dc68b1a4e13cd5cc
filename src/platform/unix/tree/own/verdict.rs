//! Says what has become of the tree, from what can be seen.

use std::collections::HashSet;
use std::io;

use super::{Root, Tree};
use crate::model::identity::Identity;
use crate::model::report::{Leftovers, Report, Verdict};
use crate::platform::unix::sys::table::{self, Process};
use crate::platform::unix::tree::TreeSnapshot;

const LEFTOVERS_NAMED: usize = 5;

impl Tree {
    pub fn note_leftovers(&mut self) {
        self.leftovers = self.snapshot().map(|seen| seen.members).unwrap_or_default();
    }

    /// Writes what can be seen now into `report`. Whatever is still running is out of the tree
    /// from here on, so that the stop hook is not waited for together with it.
    pub fn judge(&mut self, report: &mut Report) {
        // It may have gone since it was last asked after, and no status comes with that.
        if matches!(self.root, Root::Elsewhere(root) if self.is_tracked() && table::is_gone(root)) {
            self.note_root_exit(None);
        }
        let gone = self.parting_look.is_some() || self.is_gone();
        let seen = self.parting_look.take().map_or_else(|| self.look_and_kill(), Ok);
        let seen = seen.unwrap_or_else(|error| {
            report.add_error(&format!("the process table cannot be read: {error}"));
            TreeSnapshot { incomplete: true, ..TreeSnapshot::default() }
        });
        let seen_alive = |pid| seen.members.iter().any(|member| member.pid == pid);
        report.status = self.root_status();
        report.root = match self.root {
            Root::None => Verdict::NeverStarted,
            Root::Exited(_) => Verdict::Exited,
            Root::Child(_) => Verdict::Live,
            Root::Elsewhere(root) if seen_alive(root.pid) => Verdict::Live,
            Root::Elsewhere(_) => Verdict::Unverifiable,
        };
        report.tree = Some(match (gone, seen.incomplete) {
            _ if !seen.members.is_empty() || report.root == Verdict::Live => Verdict::Live,
            (true, false) => Verdict::Exited,
            (false, _) | (_, true) => Verdict::Unverifiable,
        });
        report.survivors = seen.survivors(&self.refusals);
        report.spared = seen.spared();

        let remaining: HashSet<Identity> =
            seen.members.iter().chain(&seen.spared).map(Process::identity).collect();
        self.leftovers.retain(|leftover| !remaining.contains(&leftover.identity()));
        let names =
            self.leftovers.iter().take(LEFTOVERS_NAMED).map(Process::display_name).collect();
        report.leftovers = Leftovers { count: std::mem::take(&mut self.leftovers).len(), names };
        remaining.into_iter().for_each(|process| self.exempt.add(process));
        self.root = Root::None;
    }

    /// No process is called a survivor that has not had SIGKILL, however late it shows.
    fn look_and_kill(&mut self) -> io::Result<TreeSnapshot> {
        let seen = self.snapshot()?;
        self.signal(&seen, seen.members.iter().collect(), &[libc::SIGKILL]);
        Ok(seen)
    }
}
