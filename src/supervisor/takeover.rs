//! The guard's way into the loop, after the supervisor has been killed.

use std::io;
use std::process::ExitStatus;
use std::time::Instant;

use super::poller::Poller;
use super::registration::Registration;
use super::reporter::{Reporter, deadline_in};
use super::run::{PAUSE_AFTER_FAILURE, Run};
use super::setup::Setup;
use crate::core::exit;
use crate::core::ladder::{Input, Ladder};
use crate::core::wheel::Timer;
use crate::model::identity::{Identity, Pid};
use crate::model::policy::Policy;
use crate::model::report::{Cause, Report, Step};
use crate::platform::unix::owner::{Fate, Owner};
use crate::platform::unix::sys::table;
use crate::platform::unix::tree::Tree;
use crate::platform::unix::tree::tracked::Tracker;
use crate::protocol::message::RunProcesses;

/// What the guard knows of the supervisor's end, besides the shared state.
pub(super) struct Loss {
    pub supervisor: Pid,
    pub death: Option<ExitStatus>,
    /// Whether it has passed on a stop signal, which the supervisor may not have lived to read.
    pub stop_was_asked: bool,
}

pub(super) fn take_over(
    setup: Setup,
    mut reporter: Reporter,
    owner: Owner,
    loss: Loss,
) -> ExitStatus {
    let Loss { supervisor, death, stop_was_asked } = loss;
    let shared = setup.shared;
    // Where it cannot be seen whether `finished` was written, a second is worse than none.
    if shared.last_word_at().is_some_and(|at| reporter.report_position() != Some(at)) {
        reporter.close_report();
    }
    // A root whose start was never noted has not been reaped either, so its pid is its own.
    let root = shared.root().map(|root| {
        if root.start == 0 && setup.guard_adopts { table::identify(root.pid) } else { root }
    });
    // One that did not get to note its start has started nothing, and any earlier time will do.
    let start = shared.supervisor_start().unwrap_or(setup.id.guard.start);
    let processes = setup.run_processes(Identity { pid: supervisor, start }, root);
    let mut tree = Tree::new(tracker(&processes), &setup.id.spare);
    if let Some(root) = root {
        tree.inherit(root, shared.root_status());
    }
    let death = death.map(|status| format!(" ({status})")).unwrap_or_default();
    let error = format!("the supervisor was lost{death}, and the guard stopped the tree");
    log::info!("the supervisor is gone{death}");

    let policy = Policy {
        has_hook: setup.plan.policy.has_hook && !shared.hook_has_run(),
        ..setup.plan.policy
    };
    let ladder = Ladder::resume(policy, shared.cause(), shared.rung());
    let poller = Poller::new(&setup, &owner, &tree)
        .or_else(|_| Poller::new(&setup, &Owner::OutOfSight, &tree));
    match poller {
        Ok(poller) => {
            let mut run = Run::new(setup, reporter, owner, tree, ladder, poller);
            run.report.add_error(&error);
            run.resume(processes, stop_was_asked);
            run.until_finished()
        }
        Err(failure) => kill_without_a_loop(&setup, &mut reporter, tree, &failure),
    }
}

fn tracker(processes: &RunProcesses) -> Option<Tracker> {
    let tracker = || Tracker::new(processes).trusting_session();
    (!processes.adopts_orphans).then(|| tracker().with_events().unwrap_or_else(|_| tracker()))
}

impl Run {
    fn resume(&mut self, processes: RunProcesses, stop_was_asked: bool) {
        self.flags.failed = true;
        self.entry = Registration::new(&self.setup, processes, self.owner.pid());
        self.entry.iter_mut().for_each(|entry| entry.resume(&self.setup));
        self.open_control_socket();
        self.wheel.set(Timer::Ladder, self.ladder.deadline());
        match self.setup.shared.rung() {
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
    reporter: &mut Reporter,
    mut tree: Tree,
    failure: &io::Error,
) -> ExitStatus {
    let mut report = Report::unseen(setup.shared.cause().unwrap_or(Cause::SupervisorLost));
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
    reporter.finish(&report, deadline_in(policy.drain_timeout));
    exit::failure()
}
