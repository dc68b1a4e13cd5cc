//! Sets up what the loop runs on: in a new supervisor, or in a guard that takes over.

use std::io;
use std::rc::Rc;

use super::brief::Brief;
use crate::platform::contract::pair::{Parts, SharedPipes, Summoned};
use crate::platform::contract::processes::Processes as _;
use crate::platform::poller::Poller;
use crate::platform::poller::Source;
use crate::platform::windows::channel::Channel;
use crate::platform::windows::context::{self, Context};
use crate::platform::windows::job::Job;
use crate::platform::windows::link::Link;
use crate::platform::windows::owner::Owner;
use crate::platform::windows::processes::Processes;
use crate::platform::windows::streams::ProviderEnds;
use crate::platform::windows::sys::event::Wake;
use crate::platform::windows::sys::inherited::take;
use crate::platform::windows::sys::job::JobObject;
use crate::platform::windows::sys::pipe::Pipe;
use crate::platform::windows::sys::process::Process;
use crate::platform::windows::tree::Tree;
use crate::protocol::message::RunProcesses;

/// `link` is the value of the handle on which the guard sends its brief.
pub(super) fn supervisor(link: &str) -> io::Result<Summoned> {
    context::join_console();
    let mut link = Pipe::new(take(link.parse().map_err(io::Error::other)?)?)?;
    let (brief, early) = Brief::receive(&mut link)?;
    let poller = Poller::new()?;
    link.wake_with(&Wake::new(poller.waker(Source::Pair)))?;
    let id = brief.id.parse().map_err(|()| io::ErrorKind::InvalidData)?;
    let context = Rc::new(Context::new(id, brief.plan.background, Some(link)));

    let process = |&value: &i32| take(value).map(Process::from);
    let line = brief.owner.iter().map(process).collect::<io::Result<Vec<Process>>>()?;
    let owner = if line.is_empty() { Owner::OutOfSight } else { Owner::Watched(line) };
    let (object, guard) = (JobObject::from(take(brief.job)?), process(&brief.guard)?);
    let tree = Tree::new(context.clone(), object, Wake::new(poller.waker(Source::Tree)));
    let mut link = Link::new(context.clone(), Some(guard), early);
    link.wake(&poller, &owner)?;
    let job = Job::new(context.clone(), tree, link);
    let processes = context.run_processes(Processes::own(), None);
    let shared = brief.pipes.map(shared_pipes).transpose()?;
    let parts = parts(&context, poller, job, owner, processes, shared);
    Ok(Summoned {
        began: brief.began(),
        report: brief.report.map(|it| take(it).and_then(Channel::for_writing)).transpose()?,
        host: brief.host.map(|it| take(it).and_then(Pipe::new).map(Channel::from)).transpose()?,
        plan: brief.plan,
        parts,
    })
}

fn shared_pipes(values: [i32; 4]) -> io::Result<SharedPipes> {
    let [input, output, stdin, stdout] = values.map(take);
    let ends = ProviderEnds::merged(stdin?, stdout?)?;
    Ok(SharedPipes { output: Pipe::new(output?)?.into(), input: input?, ends })
}

pub(super) fn parts(
    context: &Context,
    poller: Poller,
    job: Job,
    owner: Owner,
    processes: RunProcesses,
    shared: Option<SharedPipes>,
) -> Parts {
    // What has happened before now, such as a signal that came with the brief, wakes nobody.
    poller.all_again();
    let at_terminal = context.at_terminal;
    Parts { poller, job, owner, processes, shared, at_terminal, needs_looking_at: false }
}
