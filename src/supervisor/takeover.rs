//! The guard's way into the loop, after the supervisor has been killed.

use std::io;
use std::process::ExitStatus;
use std::time::Instant;

use super::entry::Entry;
use super::machinery::Machinery;
use super::run::{PAUSE_AFTER_FAILURE, Run};
use super::setup::Setup;
use super::voice::{Voice, deadline_in};
use crate::decide::exit;
use crate::decide::ladder::{Input, Ladder};
use crate::decide::wheel::Timer;
use crate::model::event::Cast;
use crate::model::identity::{Identity, Pid};
use crate::model::policy::Policy;
use crate::model::report::{Cause, Report, Step};
use crate::owner::{Fate, Owner};
use crate::sys::table;
use crate::tree::Tree;
use crate::tree::tracked::Tracker;

/// What the guard knows of the supervisor's end, besides the ledger.
pub(super) struct Loss {
    pub supervisor: Pid,
    pub death: Option<ExitStatus>,
    /// Whether it has passed on a stop signal, which the supervisor may not have lived to read.
    pub stop_was_asked: bool,
}

pub(super) fn take_over(setup: Setup, mut voice: Voice, owner: Owner, loss: Loss) -> ExitStatus {
    let Loss { supervisor, death, stop_was_asked } = loss;
    let ledger = setup.ledger;
    // Where it cannot be seen whether `finished` was written, a second is worse than none.
    if ledger.last_word_at().is_some_and(|at| voice.report_position() != Some(at)) {
        voice.close_report();
    }
    // A root whose start was never noted has not been reaped either, so its pid is its own.
    let root = ledger.root().map(|root| {
        if root.start == 0 && setup.guard_adopts { table::identify(root.pid) } else { root }
    });
    // One that did not get to note its start has started nothing, and any earlier time will do.
    let start = ledger.supervisor_start().unwrap_or(setup.id.guard.start);
    let cast = setup.cast(Identity { pid: supervisor, start }, root);
    let mut tree = Tree::new(tracker(&cast), &setup.id.spare);
    if let Some(root) = root {
        tree.inherit(root, ledger.root_status());
    }
    let death = death.map(|status| format!(" ({status})")).unwrap_or_default();
    let error = format!("the supervisor was lost{death}, and the guard stopped the tree");
    log::info!("the supervisor is gone{death}");

    let policy = Policy {
        has_hook: setup.plan.policy.has_hook && !ledger.hook_has_run(),
        ..setup.plan.policy
    };
    let ladder = Ladder::resume(policy, ledger.cause(), ledger.rung());
    let machinery = Machinery::new(&setup, &owner, &tree)
        .or_else(|_| Machinery::new(&setup, &Owner::OutOfSight, &tree));
    match machinery {
        Ok(machinery) => {
            let mut run = Run::new(setup, voice, owner, tree, ladder, machinery);
            run.report.add_error(&error);
            run.resume(cast, stop_was_asked);
            run.until_finished()
        }
        Err(failure) => kill_without_a_loop(&setup, &mut voice, tree, &failure),
    }
}

fn tracker(cast: &Cast) -> Option<Tracker> {
    let tracker = || Tracker::new(cast).trusting_session();
    (!cast.adopts_orphans).then(|| tracker().with_events().unwrap_or_else(|_| tracker()))
}

impl Run {
    fn resume(&mut self, cast: Cast, stop_was_asked: bool) {
        self.mishaps.failed = true;
        self.entry = Entry::new(&self.setup, cast, self.owner.pid());
        self.entry.iter_mut().for_each(|entry| entry.resume(&self.setup));
        self.open_control_socket();
        self.wheel.set(Timer::Ladder, self.ladder.deadline());
        match self.setup.ledger.rung() {
            Some((Step::Sigterm, _)) => self.tree.assume_terminated(),
            Some((Step::Sigkill, _)) => self.report.forced = true,
            Some((Step::StdinEnd, _)) | None => {}
        }
        // The root's exit, or the end of the whole tree, is to be seen before any rung is climbed.
        self.due.children = true;
        self.due.peers = true;
        if stop_was_asked {
            self.feed(Input::Terminate(Cause::Signal));
        }
        match self.owner.fate() {
            Fate::Gone => self.on_owner_gone(),
            Fate::Alive | Fate::Unsure => self.feed(Input::Close(Cause::SupervisorLost)),
        }
        self.look();
    }
}

/// The last resort, with no descriptor left to wait on: the ladder from SIGTERM, by looking.
fn kill_without_a_loop(
    setup: &Setup,
    voice: &mut Voice,
    mut tree: Tree,
    failure: &io::Error,
) -> ExitStatus {
    let mut report = Report::unseen(setup.ledger.cause().unwrap_or(Cause::SupervisorLost));
    let policy = setup.plan.policy;
    let kill_at = deadline_in(policy.term_grace);
    // Counted from the first SIGKILL, so that no slow look at the tree uses up the time for it.
    let mut give_up_at = None;
    tree.terminate();
    while (tree.reap().more || !tree.is_gone()) && give_up_at.is_none_or(|at| Instant::now() < at) {
        if Instant::now() >= kill_at {
            report.forced = true;
            tree.kill(true);
            give_up_at.get_or_insert_with(|| deadline_in(policy.reap_timeout));
        }
        std::thread::sleep(PAUSE_AFTER_FAILURE);
    }
    tree.judge(&mut report);
    setup.backstop.iter().filter(|_| tree.spares_any()).for_each(|backstop| backstop.disarm());
    report.add_error(&format!(
        "the supervisor was lost, and the guard could not set up its loop: {failure}"
    ));
    voice.finish(&report, deadline_in(policy.drain_timeout));
    exit::failure()
}
