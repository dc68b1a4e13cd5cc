//! The process that the owner started. It passes a console's events on, mirrors the exit, and
//! takes over if the supervisor is killed.

use std::io::{self, Read, Write};
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::brief::Brief;
use super::equip;
use crate::model::identity::Identity;
use crate::model::native;
use crate::model::plan::Plan;
use crate::model::start_error::StartError;
use crate::platform::contract::pair::{
    self as contract, Lines, Loss, Role, SharedPipes, Succession, Summoned,
};
use crate::platform::contract::processes::Processes as _;
use crate::platform::poller::{Poller, Source};
use crate::platform::windows::context::{self, Context, Journal};
use crate::platform::windows::go_between;
use crate::platform::windows::job::Job;
use crate::platform::windows::link::{self, Link};
use crate::platform::windows::names::{KILLED, identity_of, object_name};
use crate::platform::windows::owner::Owner;
use crate::platform::windows::processes::{self, Processes};
use crate::platform::windows::role;
use crate::platform::windows::streams::ProviderEnds;
use crate::platform::windows::sys::console::{self, ConsoleEvent};
use crate::platform::windows::sys::event::{self, EventObject, Wake};
use crate::platform::windows::sys::inherited::{self, Descriptors};
use crate::platform::windows::sys::job::JobObject;
use crate::platform::windows::sys::pipe::Pipe;
use crate::platform::windows::sys::process::Process;
use crate::platform::windows::sys::spawn::{Console, Lineage, Spawn};
use crate::platform::windows::sys::this;
use crate::platform::windows::tree::{Tree, messenger};
use crate::protocol::message::{Decoder, MESSAGE_LIMIT};
use crate::protocol::run_id::RunId;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(5);

pub(crate) struct Guard {
    context: Context,
    owner: Owner,
    job: JobObject,
    supervisor: Process,
    pipes: Option<SharedPipes>,
    link: Option<Pipe>,
    /// Set when the console has sent an event.
    bell: Arc<EventObject>,
    decoder: Decoder,
    journal: Journal,
    /// Opened as soon as it is heard of, since only a handle leads to its exit code.
    root: Option<Process>,
    stop_was_asked: bool,
}

impl contract::Guard for Guard {
    fn summoned() -> Option<io::Result<Summoned>> {
        match role::Role::given()? {
            (role::Role::Supervisor, link) => Some(equip::supervisor(&link)),
            (role::Role::GoBetween, _) => this::exit_now(go_between::serve()),
            (role::Role::Messenger, _) => this::exit_now(messenger::serve().is_err().into()),
        }
    }

    fn stand_aside(is_hosted: bool) {
        drop((inherited::take_standard(), Descriptors::take()));
        if is_hosted {
            let _it_only_ends_sooner = console::catch_events(&Wake::new(|| {}));
        }
    }

    fn split(
        plan: &Plan,
        owner: Owner,
        lines: Lines,
        id: impl FnOnce(Identity) -> RunId,
    ) -> Result<Role, StartError> {
        context::join_console();
        let context = Context::new(id(Processes::own()), plan.background, None);
        let guard = Guard::start(plan, context, owner, &lines);
        let guard = guard.map_err(StartError::while_trying("start the supervisor"))?;
        if plan.on_stop.is_none() {
            processes::leave_working_folder();
        }
        Ok(Role::Guard(Box::new(guard)))
    }

    fn outlive_supervisor(mut self) -> Succession {
        loop {
            // Checked before the link is read, so that all that the supervisor sent before its exit
            // is read below.
            let has_exited = self.supervisor.has_exited();
            self.hear();
            match self.journal {
                Journal { detached_with: Some(code), .. } => {
                    return Succession::Exit(native::exited_with(code));
                }
                Journal { exit_code: Some(code), .. } if has_exited => {
                    return Succession::Exit(native::exited_with(code));
                }
                _ if has_exited => return self.take_over(),
                _ => self.pass_on_events(),
            }
            let mut awaited = vec![self.supervisor.as_handle(), self.bell.as_handle()];
            awaited.extend(self.link.as_ref().map(Pipe::readable));
            if event::wait_any(&awaited, None).is_err() {
                std::thread::sleep(PAUSE_AFTER_FAILURE);
            }
        }
    }
}

impl Guard {
    fn start(plan: &Plan, context: Context, owner: Owner, lines: &Lines) -> io::Result<Guard> {
        let bell = Arc::new(EventObject::new()?);
        let ring = bell.clone();
        console::catch_events(&Wake::new(move || ring.set()))?;
        let (mut link, supervisor) = start_supervisor()?;
        let mut pipes = None;
        let mut brief = || {
            let job = JobObject::for_tree(&object_name(identity_of(&supervisor)))?;
            let give = |handle: BorrowedHandle<'_>| supervisor.give(handle);
            let mut give_pipes = || -> io::Result<[i32; 4]> {
                let ((input, stdin), (output, stdout)) = (Pipe::to_child()?, Pipe::from_child()?);
                let all =
                    [input.as_handle(), output.as_handle(), stdin.as_handle(), stdout.as_handle()];
                let [one, two, three, four] = all.map(give);
                let input = input.as_handle().try_clone_to_owned()?;
                pipes = Some(SharedPipes {
                    output: output.into(),
                    input,
                    ends: ProviderEnds::default(),
                });
                Ok([one?, two?, three?, four?])
            };
            let brief = Brief {
                pipes: plan.share.then(&mut give_pipes).transpose()?,
                plan: plan.clone(),
                id: context.id.to_string(),
                clock: (lines.began.elapsed(), SystemTime::now()),
                job: give(job.as_handle())?,
                guard: give(Process::own()?.as_handle())?,
                owner: owner.handles().map(give).collect::<io::Result<_>>()?,
                report: lines.report.map(|report| give(report.as_handle())).transpose()?,
                host: lines.host.map(|host| give(host.as_handle())).transpose()?,
            };
            brief.send(&mut link, &supervisor).map(|()| job)
        };
        let job = brief().inspect_err(|_| drop(supervisor.terminate(KILLED)))?;
        Ok(Guard {
            context,
            owner,
            job,
            supervisor,
            pipes,
            link: Some(link),
            bell,
            decoder: Decoder::new(MESSAGE_LIMIT),
            journal: Journal::default(),
            root: None,
            stop_was_asked: false,
        })
    }

    fn hear(&mut self) {
        let mut buffer = [0; 4096];
        while let Some(read) = self.link.as_mut().map(|link| link.read(&mut buffer)) {
            match read {
                Ok(count @ 1..) => {
                    if let Some(journal) = self.decoder.feed(&buffer[..count]).pop() {
                        self.journal = journal;
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Ok(0) | Err(_) => self.link = None,
            }
        }
        if let Some(root) = self.journal.root.filter(|_| self.root.is_none()) {
            let opened = Process::open(root.pid as u32).ok().flatten();
            self.root = opened.filter(|opened| identity_of(opened) == root);
        }
    }

    /// Passes console events on to the supervisor. Keys are left out at a terminal, where the
    /// provider and the supervisor get them directly.
    fn pass_on_events(&mut self) {
        self.bell.reset();
        for event in console::take_events() {
            let is_request = event == ConsoleEvent::Close || !self.context.at_terminal;
            self.stop_was_asked |= is_request;
            if let Some(link) = self.link.as_mut().filter(|_| is_request) {
                let _its_end_is_seen_next = link.write(&[link::to_byte(event)]);
            }
        }
    }

    fn take_over(self) -> Succession {
        let Guard { context, owner, job, supervisor, pipes, journal, root, stop_was_asked, .. } =
            self;
        let loss = Loss {
            death: supervisor.exit_code().map(native::exited_with),
            progress: journal.progress,
            root_runs: root.is_some() && journal.root_code.is_none(),
            stop_was_asked,
            hook_has_run: journal.hook_has_run,
            last_word_at: journal.last_word_at,
        };
        let context = Rc::new(context);
        let mut link = Link::new(context.clone(), None, Vec::new());
        let poller = Poller::new().and_then(|poller| link.wake(&poller, &owner).map(|()| poller));
        let wake = poller.as_ref().map_or(Wake::new(|| {}), |it| Wake::new(it.waker(Source::Tree)));
        let mut tree = Tree::new(context.clone(), job, wake);
        tree.inherit(&journal, root);
        let job = Job::new(context.clone(), tree, link);
        match poller {
            Ok(poller) => {
                let processes = context.run_processes(identity_of(&supervisor), journal.root);
                let parts = equip::parts(&context, poller, job, owner, processes, pipes);
                Succession::TakeOver(loss, Box::new(parts))
            }
            Err(error) => Succession::LastResort(loss, Box::new(job), error),
        }
    }
}

/// The supervisor gets all the handles that this process has inherited, and this process keeps none
/// of them.
fn start_supervisor() -> io::Result<(Pipe, Process)> {
    let (link, theirs) = Pipe::link()?;
    inherited::set_inheritable(theirs.as_handle(), true)?;
    let details = (theirs.as_raw_handle() as i32).to_string();
    let console = if context::consoles().is_empty() { Console::None } else { Console::Ours };
    let (streams, descriptors) = (inherited::take_standard()?, Descriptors::take());
    // Windows creates a process suspended and then resumes it. If we were killed in between it
    // would stay suspended for ever, so it starts in a job that would kill it with us.
    let cradle = JobObject::unnamed()?;
    let spawn = Spawn {
        executable: &std::env::current_exe()?,
        command_line: &this::command_line(),
        environment: &role::Role::Supervisor.environment(&details).to_block(),
        folder: None,
        streams: streams.each_ref().map(|stream| stream.as_ref().map(AsHandle::as_handle)),
        descriptors: Some(&descriptors),
        console,
        may_hide_windows: true,
        // In a job that is killed with the owner, the supervisor could not stop the tree politely.
        lineage: Lineage::OutsideOurJobs,
        jobs: &[&cradle],
    };
    let supervisor = spawn.start()?;
    cradle.release().map(|()| (link, supervisor))
}
