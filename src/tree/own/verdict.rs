//! Says what has become of the tree, from what can be seen.

use std::collections::HashSet;
use std::io;

use super::{Root, Tree};
use crate::model::identity::Identity;
use crate::model::report::{Leftovers, Report, Verdict};
use crate::sys::table::{self, Process};
use crate::tree::RollCall;

const LEFTOVERS_NAMED: usize = 5;

impl Tree {
    pub fn note_leftovers(&mut self) {
        self.leftovers = self.roll_call().map(|roll| roll.members).unwrap_or_default();
    }

    /// Writes what can be seen now into `report`. Whatever is still running is out of the tree
    /// from here on, so that the stop hook is not waited for together with it.
    pub fn judge(&mut self, report: &mut Report) {
        // It may have gone since it was last asked after, and no status comes with that.
        if matches!(self.root, Root::Elsewhere(root) if self.is_tracked() && table::is_gone(root)) {
            self.note_root_exit(None);
        }
        let gone = self.parting_look.is_some() || self.is_gone();
        let roll = self.parting_look.take().map_or_else(|| self.look_and_kill(), Ok);
        let roll = roll.unwrap_or_else(|error| {
            report.add_error(&format!("the process table cannot be read: {error}"));
            RollCall { incomplete: true, ..RollCall::default() }
        });
        let seen_alive = |pid| roll.members.iter().any(|member| member.pid == pid);
        report.status = self.root_status();
        report.root = match self.root {
            Root::None => Verdict::NeverStarted,
            Root::Exited(_) => Verdict::Exited,
            Root::Child(_) => Verdict::Live,
            Root::Elsewhere(root) if seen_alive(root.pid) => Verdict::Live,
            Root::Elsewhere(_) => Verdict::Unverifiable,
        };
        report.tree = Some(match (gone, roll.incomplete) {
            _ if !roll.members.is_empty() || report.root == Verdict::Live => Verdict::Live,
            (true, false) => Verdict::Exited,
            (false, _) | (_, true) => Verdict::Unverifiable,
        });
        report.survivors = roll.survivors(&self.refusals);
        report.spared = roll.spared();

        let remaining: HashSet<Identity> =
            roll.members.iter().chain(&roll.spared).map(Process::identity).collect();
        self.leftovers.retain(|leftover| !remaining.contains(&leftover.identity()));
        let names =
            self.leftovers.iter().take(LEFTOVERS_NAMED).map(Process::display_name).collect();
        report.leftovers = Leftovers { count: std::mem::take(&mut self.leftovers).len(), names };
        remaining.into_iter().for_each(|process| self.exempt.add(process));
        self.root = Root::None;
    }

    /// No process is called a survivor that has not had SIGKILL, however late it shows.
    fn look_and_kill(&mut self) -> io::Result<RollCall> {
        let roll = self.roll_call()?;
        self.signal(&roll, roll.members.iter().collect(), &[libc::SIGKILL]);
        Ok(roll)
    }
}
