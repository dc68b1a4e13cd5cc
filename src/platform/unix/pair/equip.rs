//! Sets up what the loop runs on: in a new supervisor, or in a guard that takes over.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::rc::Rc;

use crate::model::identity::{Identity, Pid};
use crate::model::native;
use crate::model::report::Step;
use crate::platform::contract::pair::{Loss, Parts, Role, SharedPipes, Succession};
use crate::platform::poller::Poller;
use crate::platform::poller::Source;
use crate::platform::unix::context::Context;
use crate::platform::unix::job::Job;
use crate::platform::unix::link::Link;
use crate::platform::unix::owner::Owner;
use crate::platform::unix::sys::{backend, process, signal, table};
use crate::platform::unix::tree::OwnTree;
use crate::platform::unix::tree::tracked::Tracker;
use crate::protocol::message::RunProcesses;

pub(super) fn supervisor(
    context: Rc<Context>,
    owner: Owner,
    guard: UnixStream,
    front: Option<UnixStream>,
    extras: Vec<OwnedFd>,
    pipes: Option<SharedPipes>,
) -> Role {
    let shared = context.shared;
    let itself = table::identify(process::own_pid());
    shared.note_supervisor(itself);
    let equip = || {
        // A suspended supervisor relies on its guard to continue it. In case the guard is killed,
        // the kernel is asked to send SIGCONT then.
        backend::wake_at_parents_death();
        let owner = owner.after_fork()?;
        // Leave the owner's process group, which may be killed as a whole. At a terminal the
        // provider has to start in that group, so the supervisor leaves it only after that fork.
        if !context.at_terminal() {
            process::start_session()?;
        }
        let processes = context.run_processes(itself, None);
        let tracker = match backend::adopt_orphans() {
            true => None,
            false if context.guard_adopts => return Err(io::Error::last_os_error()),
            false => Some(Tracker::new(&processes).with_events()?),
        };
        let tree = OwnTree::new(tracker, &context.id.spare);
        let link = Link::new(context.clone(), Some(guard), front);
        let mut job = Job::new(context.clone(), tree, link, extras);
        let poller = poller_for(&owner, &mut job)?;
        Ok(parts(&context, poller, job, owner, processes, pipes))
    };
    match equip() {
        Ok(parts) => Role::Supervisor(Box::new(parts)),
        Err(error) => {
            shared.note_exit(native::exited_with(native::FAILURE));
            Role::Unfit(error)
        }
    }
}

fn poller_for(owner: &Owner, job: &mut Job) -> io::Result<Poller> {
    let poller = Poller::new()?;
    owner.descriptor().map_or(Ok(()), |fd| poller.watch(fd, Source::Owner))?;
    job.wake(&poller).map(|()| poller)
}

fn parts(
    context: &Context,
    poller: Poller,
    job: Job,
    owner: Owner,
    processes: RunProcesses,
    shared: Option<SharedPipes>,
) -> Parts {
    let (at_terminal, needs_looking_at) = (context.at_terminal(), job.needs_looking_at());
    Parts { poller, job, owner, processes, shared, at_terminal, needs_looking_at }
}

pub(super) fn successor(
    context: Rc<Context>,
    owner: Owner,
    supervisor: Pid,
    death: Option<ExitStatus>,
    stop_was_asked: bool,
    pipes: Option<SharedPipes>,
) -> Succession {
    let stop_signal = context.policy.stop_signal;
    let shared = context.shared;
    // If the supervisor died before it noted the root's start time, it has not reaped the root
    // either. So the pid is still the root's, and can be looked up.
    let root = shared.root().map(|root| {
        if root.start == 0 && context.guard_adopts { table::identify(root.pid) } else { root }
    });
    // A supervisor that died before it noted its own start time has started nothing, so the guard's
    // earlier time will do.
    let start = shared.supervisor_start().unwrap_or(context.id.guard.start);
    let processes = context.run_processes(Identity { pid: supervisor, start }, root);
    let tracker = || Tracker::new(&processes).trusting_session();
    let tracker =
        (!processes.adopts_orphans).then(|| tracker().with_events().unwrap_or_else(|_| tracker()));
    let mut tree = OwnTree::new(tracker, &context.id.spare);
    if let Some(root) = root {
        tree.inherit(root, shared.root_status());
    }
    let loss = Loss {
        death,
        progress: shared.progress(),
        root_runs: root.is_some() && shared.root_status().is_none(),
        stop_was_asked,
        hook_has_run: shared.hook_has_run(),
        last_word_at: shared.last_word_at(),
    };
    if matches!(loss.progress.rung, Some((Step::Sigterm, _))) {
        tree.assume_asked(loss.progress.reach, stop_signal);
    }

    let link = Link::new(context.clone(), None, None);
    let mut job = Job::new(context.clone(), tree, link, Vec::new());
    // The tree has to be stopped even where the owner can no longer be watched.
    match poller_for(&owner, &mut job).or_else(|_| poller_for(&Owner::OutOfSight, &mut job)) {
        Ok(poller) => {
            signal::block_all_but(context.open_signals().collect());
            let parts = parts(&context, poller, job, owner, processes, pipes);
            Succession::TakeOver(loss, Box::new(parts))
        }
        Err(error) => Succession::LastResort(loss, Box::new(job), error),
    }
}
