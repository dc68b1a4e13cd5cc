//! The one loop: it waits, tells the core what has happened, and does what the core says.

use std::process::ExitStatus;
use std::time::Duration;

use super::key_wait::{self, KeyWait, Turn};
use super::meter::{self, Meter};
use super::outcome::Outcome;
use super::output_monitor::OutputMonitor;
use super::probes::Probes;
use super::proxied::{self, Proxied};
use super::registration::Registration;
use super::reporter::Reporter;
use super::resources::Resources;
use super::setup::Setup;
use super::shared_output::SharedOutput;
use super::shares::Shares;
use crate::core::event::{Action, Condition, Event};
use crate::core::lifecycle::{Lifecycle, Surroundings};
use crate::model::identity::Pid;
use crate::model::plan::Bytes;
use crate::model::policy::Lifetime;
use crate::model::report::{Cause, Step};
use crate::model::share::{Denial, Share};
use crate::model::start_error::StartError;
use crate::model::stop::{RootChange, SignalKind};
use crate::platform::contract::job::{GuardNote, JobNews};
use crate::platform::contract::pair::{Loss, Parts, SharedPipes};
use crate::platform::contract::streams::ClosedStreams;
use crate::platform::poller::Source;
use crate::platform::prelude::*;
use crate::platform::{Host, ProviderEnds, Streams};
use crate::protocol::message::{Message, Request, RootExit};
use crate::protocol::proxy::{self, ProxyNews};
use crate::registry::key::KeyLock;
use crate::registry::record::BehindProxy;

/// Tells the stop hook why the run has ended.
const CAUSE_VARIABLE: &str = "ORPHANLESS_CAUSE";
/// After the wait has failed, so that the loop does not spin.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(5);

pub(super) struct Supervisor {
    setup: Setup,
    run: Lifecycle,
    parts: Box<Parts>,
    /// The wait for the key. `None` once the run has started or been refused.
    key_wait: Option<KeyWait>,
    streams: Streams,
    /// Only a shared run uses this and `shares`.
    shared_output: Option<SharedOutput>,
    shares: Shares,
    monitor: OutputMonitor,
    meter: Meter,
    probes: Probes,
    reporter: Reporter,
    registration: Registration,
    resources: Resources,
    outcome: Outcome,
    proxied: Proxied,
    is_finished: bool,
}

impl Supervisor {
    /// It is boxed because it is large: each move on the stack would touch another page, which the
    /// run then keeps.
    pub fn new(setup: Setup, reporter: Reporter, parts: Box<Parts>) -> Box<Supervisor> {
        let surroundings = Surroundings {
            at_terminal: parts.at_terminal,
            is_hosted: reporter.is_hosted(),
            needs_looking_at: parts.needs_looking_at,
        };
        Box::new(Supervisor {
            run: Lifecycle::new(&proxied::for_ladder(&setup.plan), surroundings),
            key_wait: None,
            streams: Streams::default(),
            shared_output: None,
            shares: Shares::default(),
            monitor: OutputMonitor::new(&setup.plan, setup.log(parts.processes.guard)),
            meter: Meter::default(),
            probes: Probes::default(),
            registration: Registration::new(&setup, &parts.processes, parts.owner.pid()),
            resources: Resources::new(&setup, &parts.processes),
            outcome: Outcome::default(),
            proxied: Proxied::default(),
            is_finished: false,
            setup,
            parts,
            reporter,
        })
    }

    /// The whole life of a supervisor.
    pub fn supervise(mut self: Box<Self>) -> ExitStatus {
        self.key_wait = Some(KeyWait::new());
        self.try_to_start();
        self.run_to_the_end()
    }

    fn try_to_start(&mut self) {
        let Some(wait) = &mut self.key_wait else { return };
        let turn = match wait.try_turn(&self.setup, self.parts.processes.guard) {
            Ok(Turn::NotYet) => return,
            Ok(Turn::Now(lock)) => Ok(lock),
            Err(refusal) => Err(refusal),
        };
        self.key_wait = None;
        match turn.and_then(|lock| self.start(lock)) {
            Ok(()) => {
                self.handle(Event::Started);
                self.join(self.setup.plan.first_share);
            }
            Err(refusal) => {
                let cause = refusal.cause();
                let had_its_turn = self.registration.has_key() == self.setup.plan.key.is_some();
                self.outcome.note_refusal(refusal, &self.setup.plan);
                self.handle(Event::Refused { cause, had_its_turn });
            }
        }
    }

    /// The rest of the life of a guard whose supervisor was killed.
    pub fn take_over(mut self: Box<Self>, loss: &Loss) -> ExitStatus {
        let &Loss { death, progress, root_runs, stop_was_asked, hook_has_run, .. } = loss;
        self.take_up_sharing();
        self.registration.resume();
        self.resources.resume();
        self.listen();
        let is_healthy = progress.cause.is_none()
            && !stop_was_asked
            && (root_runs || self.setup.plan.policy.lifetime == Lifetime::Tree);
        match self.registration.shared().filter(|shared| shared.up.is_some() && is_healthy) {
            // A healthy shared run goes on under the guard. Its owners still want it, and none of
            // their streams passed through the supervisor.
            Some(shared) => {
                let shares = shared.shares.clone();
                log::info!("the supervisor is gone, and the guard carries on");
                self.outcome.detach();
                self.monitor.stop_scanning();
                self.handle(Event::CarriedOn { root_runs });
                self.join(shares);
            }
            None => {
                self.outcome.note_lost_supervisor(death);
                self.registration.note_stopping();
                self.handle(Event::TookOver { progress, root_runs, stop_was_asked, hook_has_run });
            }
        }
        self.parts.poller.all_again();
        self.run_to_the_end()
    }

    /// Returns the provider's streams, if the run is shared.
    fn take_up_sharing(&mut self) -> Option<ProviderEnds> {
        let SharedPipes { output, input, ends } = self.parts.shared.take()?;
        self.shared_output = Some(SharedOutput::new(output, input, &mut self.monitor));
        self.reporter.peers.share_with_host(self.setup.plan.first_share?);
        Some(ends)
    }

    fn start(&mut self, lock: Option<KeyLock>) -> Result<(), StartError> {
        let shared_ends = self.take_up_sharing();
        if let Some(lock) = lock {
            self.registration.hold_key(lock).map_err(key_wait::unusable(&self.setup))?;
            self.monitor.log.take_over_key(self.setup.plan.may_log());
        }
        // Listen before the provider starts, so that an outer run that finds the provider can
        // always reach its supervisor.
        self.listen();
        let plan = &*self.resources.take(&self.setup.plan)?;
        let Parts { poller, job, owner, processes, .. } = &mut *self.parts;
        self.probes = Probes::new(plan, poller)?;
        self.monitor.look_for(plan.ready_line.as_deref());
        let (streams, ends) = match shared_ends {
            Some(ends) => (Streams::default(), ends),
            None => Streams::open(plan, owner.pid(), &self.monitor, poller)
                .map_err(StartError::while_trying("set up the streams"))?,
        };
        if owner.is_gone() {
            return Err(StartError::OwnerGone);
        }
        let own = plan.proxy.as_ref().map(|_| Host::own_executable()).transpose();
        let own = own.map_err(StartError::while_trying("start the proxy"))?;
        let proxy = own.map(|own| proxy::plan_of_proxy(plan, &own, &self.setup.state.path));
        processes.root = Some(job.start(proxy.as_ref().unwrap_or(plan), ends)?);
        self.streams = streams;
        // The record comes first, so that whoever hears of the start can also find it.
        self.registration.note_start(processes);
        self.resources.note_start(processes.root);
        self.reporter.peers.give_ticket(processes, plan.policy, &self.setup.state.path);
        self.proxied.owes_start = true;
        if proxy.is_none() || !self.reporter.peers.is_listening() {
            self.announce_start(None);
        }
        Ok(())
    }

    /// Reports `started`, once and before any other event.
    fn announce_start(&mut self, behind_proxy: Option<Pid>) {
        if std::mem::take(&mut self.proxied.owes_start) {
            let Parts { processes, owner, .. } = &*self.parts;
            self.reporter.announce_start(&self.setup.plan, processes, owner.pid(), behind_proxy);
        }
    }

    fn names_in_tree(&mut self) -> Vec<String> {
        let names = meter::names_of(&self.parts.job.members());
        if self.setup.plan.proxy.is_some() { proxied::without_own(names) } else { names }
    }

    fn hear_proxy(&mut self, news: ProxyNews) {
        match news {
            _ if self.setup.plan.proxy.is_none() => return,
            ProxyNews::Started(pid) => {
                self.registration.note_behind_proxy(BehindProxy::Provider(pid));
                self.announce_start(Some(pid));
            }
            ProxyNews::Dozes => self.registration.note_behind_proxy(BehindProxy::Dozing),
            _ => {}
        }
        if let Some(cause) = self.run.cause().filter(|_| self.proxied.is_last_rung(&news)) {
            self.reporter.announce(Message::Stopping { cause, step: Step::Sigkill });
        }
        self.proxied.note(news, self.run.cause().is_some());
    }

    fn listen(&mut self) {
        let name = self.setup.id(self.parts.processes.guard).socket_name();
        let stop_time = self.setup.plan.policy.full_stop_time();
        self.reporter.peers.listen(&self.setup.state.path, &name, stop_time, &self.parts.poller);
    }

    fn run_to_the_end(mut self: Box<Self>) -> ExitStatus {
        loop {
            self.turn();
            if self.is_finished {
                return self.finish();
            }
            if let Err(error) = self.wait() {
                // Without events, everything is looked at in each turn. The tree is still stopped.
                log::warn!("the event loop has failed: {error}");
                std::thread::sleep(PAUSE_AFTER_FAILURE);
                self.parts.poller.all_again();
            }
        }
    }

    fn wait(&mut self) -> std::io::Result<()> {
        self.reporter.tend(&self.parts.poller)?;
        self.shared_output.iter_mut().try_for_each(|output| output.tend(&self.parts.poller))?;
        self.monitor.log.write(&self.reporter.take_diverted());
        let limits = [
            self.key_wait.as_ref().map(KeyWait::time_to_next_try),
            self.streams.state().next_turn,
            self.registration.is_sweeping().then_some(Duration::ZERO),
            self.run.next_deadline().map(|at| at.saturating_sub(self.reporter.now())),
        ];
        self.parts.poller.wait(limits.into_iter().flatten().min())
    }

    /// The order of the sources decides the cause when several things have happened at once. The
    /// owner's death explains a hang-up, a close explains the end of input, and each of them
    /// explains the root's exit.
    fn turn(&mut self) {
        if self.parts.poller.take(Source::Owner) {
            self.look_at_owners();
        }
        if self.parts.poller.take(Source::Peers) {
            self.hear_peers();
        }
        if self.parts.poller.take(Source::Pair) {
            let news = self.parts.job.hear(&self.parts.poller);
            self.follow_job(news);
        }
        self.try_to_start();
        if self.key_wait.is_some() {
            // Nothing is behind the other sources yet, and a source that stayed due would end every
            // wait at once.
            let is_heard = |source: &Source| matches!(source, Source::Peers | Source::Pair);
            let unheard = Source::ALL.into_iter().filter(|source| !is_heard(source));
            return unheard.for_each(|source| _ = self.parts.poller.take(source));
        }
        self.relay();
        // Only cleared here, since `wait` writes whatever has been waiting for room.
        self.parts.poller.take(Source::Room);
        if self.parts.poller.take(Source::HookOutput) {
            self.reporter.hear_hook(&self.parts.poller);
        }
        if self.parts.poller.take(Source::Probe) && self.probes.hear() {
            self.handle(Event::Holds(Condition::Url));
        }
        // Look at the tree before a deadline is acted on, since an exit may not have been announced
        // yet.
        let is_due = self.run.next_deadline().is_some_and(|at| at <= self.reporter.now());
        if self.parts.poller.take(Source::Tree) || is_due {
            self.look_at_tree();
        }
        if is_due {
            self.handle(Event::Tick);
        }
        if self.run.is_draining() {
            self.relay();
            if self.streams.state().is_drained {
                self.handle(Event::Drained);
            }
        }
        self.registration.sweep_a_little();
    }

    fn look_at_owners(&mut self) {
        if self.parts.owner.is_gone() {
            self.handle(Event::OwnerGone);
        }
        self.shares
            .departed()
            .into_iter()
            .for_each(|process| self.handle(Event::Departed(process)));
        self.settle_shares();
    }

    fn join(&mut self, shares: impl IntoIterator<Item = Share>) {
        for share in shares {
            match self.shares.watch(share, &self.parts.poller) {
                Ok(()) => self.handle(Event::Join(share)),
                Err(denial) => {
                    self.reporter.peers.tell_sharers(Some(share), &Message::Denied(denial))
                }
            }
        }
        self.settle_shares();
    }

    fn settle_shares(&mut self) {
        let (processes, peers) = (&self.parts.processes, &mut self.reporter.peers);
        self.shares.settle(self.run.shares(), processes, &mut self.registration, peers);
    }

    fn hear_peers(&mut self) {
        let mut joins = Vec::new();
        let heard = self.reporter.peers.hear(&self.parts.poller);
        heard.from_proxy.into_iter().for_each(|news| self.hear_proxy(news));
        for request in heard.requests {
            match request {
                Request::Join(share) => joins.push(share),
                Request::Close => self.handle(Event::Close),
                Request::Terminate => self.handle(Event::Terminate),
                Request::Kill => self.handle(Event::Kill),
                Request::Signal(number) => self.handle(Event::Forward(number.into())),
                Request::Abandon(number) => self.streams.abandon((number as usize).wrapping_sub(1)),
                Request::Tail => {
                    self.relay_what_is_there();
                    self.reporter.peers.tell_tail(self.monitor.tail(), true);
                }
                Request::Register => {
                    self.registration.write_or_log();
                    self.reporter.peers.tell(&Message::Registered);
                }
                Request::Publish(port) => {
                    self.monitor.stop_scanning();
                    self.probes.note_published(port);
                    self.handle(Event::Published);
                }
            }
        }
        if !joins.is_empty() {
            // Look first, so that nobody is admitted to a run whose root has just exited.
            self.look_at_tree();
            self.join(joins);
        }
        // An owner that we cannot watch, as one in another pid namespace, counts as gone when its
        // connection ends.
        if heard.host_left && self.parts.owner.pid().is_none() && !self.setup.plan.share {
            self.handle(Event::OwnerGone);
        }
    }

    fn follow_job(&mut self, news: Vec<JobNews>) {
        for news in news {
            match news {
                JobNews::GuardLost => self.handle(Event::GuardLost),
                JobNews::Signal(caught) => {
                    // Whether a SIGCONT is passed on depends on whether the root is suspended at
                    // this moment.
                    if caught.kind == SignalKind::Resume {
                        self.look_at_tree();
                    }
                    self.handle(Event::Signal(caught));
                }
            }
        }
    }

    fn relay(&mut self) {
        let mut news = self.streams.pump(&mut self.monitor, &mut self.parts.poller);
        if let Some(output) = &mut self.shared_output {
            news.has_moved_bytes |= output.pump(&mut self.monitor, &self.parts.poller);
        }
        if let Some(ready) = self.monitor.take_ready() {
            self.probes.note_line(ready);
            self.handle(Event::Holds(Condition::Line));
        }
        news.input_failure.into_iter().for_each(|failure| self.outcome.note_failure(&failure));
        let hit_the_limit = self.monitor.take_limit_hit();
        let awaits_line = self.run.awaited() == Some(Condition::Line);
        let times_silence = self.setup.plan.idle_timeout.is_some();
        let events = [
            awaits_line.then(|| Event::ReadyTextPending(self.monitor.is_promising())),
            hit_the_limit.then_some(Event::OutputLimit),
            news.output_broken.then_some(Event::OutputBroken),
            news.input_ended.then_some(Event::StdinEnded),
            (times_silence && news.has_moved_bytes).then_some(Event::Traffic),
            times_silence.then(|| Event::HeldUp(self.streams.state().is_held_up)),
            (news.stderr_closed && self.reporter.take_may_release()).then_some(Event::StderrClosed),
        ];
        events.into_iter().flatten().for_each(|event| self.handle(event));
    }

    /// Also reads what has been written a moment ago, whose event has not come yet.
    fn relay_what_is_there(&mut self) {
        self.parts.poller.again(Source::Streams);
        self.relay();
    }

    fn look_at_tree(&mut self) {
        let news = self.parts.job.look();
        if news.has_more {
            self.parts.poller.again(Source::Tree);
        }
        if let Some(RootChange::Exited(_)) = news.root {
            // Relay before the exit is reported. The root's last output may hold the ready line,
            // and it may have exited because of an end of input that we have not seen yet.
            self.relay_what_is_there();
            if self.setup.plan.proxy.is_some() {
                self.hear_peers();
            }
        }
        self.handle(Event::Tree(news));
    }

    /// Gives `event` to the core, after any Ctrl-C that is on its way. A Ctrl-C that ends the
    /// owner, or makes it close the run, has reached the tree too. The core has to know that first,
    /// or it would send the stop signal on top.
    fn handle(&mut self, event: Event) {
        use Event::{Close, OutputBroken, OwnerGone, StdinEnded, Terminate};
        let may_begin_a_stop = self.run.cause().is_none()
            && matches!(event, OwnerGone | Close | Terminate | StdinEnded | OutputBroken);
        if !may_begin_a_stop {
            return self.tell(event);
        }
        let is_interrupt = |news: &JobNews| matches!(news, JobNews::Signal(caught) if caught.kind == SignalKind::Interrupt);
        let (interrupts, others): (Vec<_>, Vec<_>) =
            self.parts.job.hear_keys(&self.parts.poller).into_iter().partition(is_interrupt);
        self.follow_job(interrupts);
        self.tell(event);
        self.follow_job(others);
    }

    fn tell(&mut self, event: Event) {
        if let Some(wait) = &mut self.key_wait {
            return wait.hear(event);
        }
        self.run.handle(event, self.reporter.now());
        while let Some(action) = self.run.next_action() {
            if let Some(answer) = self.perform(action) {
                self.run.handle(answer, self.reporter.now());
            }
        }
    }

    /// Returns the answer, for an action that has one.
    fn perform(&mut self, action: Action) -> Option<Event> {
        if let Action::Announce(..) | Action::AnnounceRootExit(_) | Action::Ready = action {
            // If the proxy could not start the provider, the report has no event but `finished`.
            if self.proxied.refusal.is_some() {
                return None;
            }
            self.announce_start(None);
        }
        if let (Action::Announce(_, Step::Sigkill), Some(_)) = (&action, &self.setup.plan.proxy) {
            let names = self.names_in_tree();
            self.proxied.note_last_rung(names);
        }
        let Supervisor { streams, probes, reporter, registration, outcome, .. } = self;
        let Parts { poller, job, owner, .. } = &mut *self.parts;
        match action {
            Action::CheckOwner => return Some(Event::OwnerChecked(owner.fate())),
            Action::Admit(share) => self.shares.admit(share),
            Action::DenyAsFull(share) => {
                reporter.peers.tell_sharers(Some(share), &Message::Denied(Denial::Full))
            }
            Action::DenyAsStopping(share) => {
                reporter.peers.tell_sharers(Some(share), &Message::Denied(Denial::Stopping))
            }
            Action::Release(share) => reporter.peers.tell_sharers(Some(share), &Message::Released),
            Action::AbandonOutputs => (0..2).for_each(|output| streams.abandon(output)),
            Action::EndBrokenOutputs { discard } => {
                let failures = streams.end_broken_outputs(discard, poller);
                failures.iter().for_each(|failure| outcome.note_failure(failure));
            }
            Action::SignalRoot { signal, whole_group } => job.signal_root(signal, whole_group),
            Action::MirrorSuspension(signal) => {
                job.tell_guard(GuardNote::Suspension(signal), poller)
            }
            Action::AnnounceRootExit(status) => {
                outcome.note_root_exit(status, self.run.cause());
                let status = self.proxied.status().or(status);
                reporter.announce(Message::RootExited(RootExit { status }));
            }
            Action::EndInput => streams.end_input(poller),
            Action::Ask(ask) => return Some(Event::Round(job.ask(ask, reporter.now()))),
            Action::Kill(kill) => return Some(Event::Round(job.kill(kill, reporter.now()))),
            Action::Measure => return Some(Event::Measured(self.meter.read(&job.members()))),
            Action::CheckMemory => {
                let held = meter::memory_above(self.setup.plan.max_memory?, &job.members())?;
                outcome.note_memory(held);
                return Some(Event::MemoryLimit);
            }
            Action::NoteCut(cut) => {
                let names = self.names_in_tree();
                self.outcome.note_cut(cut, &names);
                let named = self.outcome.outlasted_grace();
                self.reporter.peers.tell(&Message::OutlastedGrace(named?));
            }
            Action::Save(progress) => job.tell_guard(GuardNote::Progress(progress), poller),
            Action::Withdraw(cause) => {
                registration.note_stopping();
                if cause == Cause::NotReady {
                    let output = self.monitor.summary(streams.state().is_held_up);
                    outcome.note_why_not_ready(probes.explain(self.run.awaited(), output));
                }
                probes.stop();
            }
            Action::Announce(cause, step) => reporter.announce(Message::Stopping { cause, step }),
            Action::Postpone(by) => reporter.peers.tell(&Message::Postponed(by)),
            Action::EndLines => {
                (0..2).for_each(|output| self.monitor.end_line(output));
                probes.note_line(self.monitor.take_ready()?);
                return Some(Event::Holds(Condition::Line));
            }
            Action::Probe(condition) => {
                return probes.probe(condition, job, poller).then_some(Event::Holds(condition));
            }
            Action::Ready => {
                probes.stop();
                if self.run.cause().is_none() {
                    registration.note_ready(probes.found());
                }
                reporter.announce_ready(probes.found(), probes.has_line());
            }
            Action::Detach if self.setup.plan.share => {
                let status = Some(outcome.detach()).filter(|_| outcome.has_root_exited());
                registration.note_up(RootExit { status });
                reporter.peers.tell_sharers(None, &Message::Up);
            }
            Action::Detach => {
                if streams.detach(&mut self.monitor, poller) {
                    reporter.release_stderr(Some(poller));
                }
                job.tell_guard(GuardNote::Detach(outcome.detach()), poller);
            }
            Action::ReleaseStderr => reporter.release_stderr(Some(poller)),
            Action::Conclude { was_stopped } => {
                outcome.judge_provider(job, was_stopped);
                streams.begin_drain(poller);
            }
            Action::StartHook(cause) => {
                let cause = self.proxied.cause().unwrap_or(cause);
                let script = self.setup.plan.on_stop.clone().unwrap_or_default();
                let mut variables = self.resources.variables();
                variables.push((Bytes::of(CAUSE_VARIABLE), Bytes::of(cause.to_string())));
                match job.start_hook(&script, &variables) {
                    Ok(output) => reporter.pass_on_hook(output, poller),
                    Err(error) => {
                        outcome.note_error(&format!("the stop hook cannot be started: {error}"));
                        return Some(Event::HookFailed);
                    }
                }
            }
            Action::EndHook { timed_out } => {
                reporter.end_hook(poller);
                outcome.judge_hook(job, timed_out);
            }
            Action::Finish => self.is_finished = true,
        }
        None
    }

    fn finish(mut self: Box<Self>) -> ExitStatus {
        let Supervisor { setup, run, parts, mut streams, mut reporter, mut outcome, .. } = *self;
        let ClosedStreams { undelivered, stderr_is_mid_line } = streams.close(&parts.poller);
        outcome.note_run(&run);
        outcome.note_proxied(self.proxied, &setup.plan);
        outcome.note_stranger(|| self.probes.stranger());
        outcome.note_loss((undelivered.bytes + self.monitor.excess(), undelivered.had_reader));
        outcome.note_loss(reporter.deliver_hook_output(setup.plan.policy.drain_timeout));
        // The log is finished before the record is removed, since a reader takes the missing record
        // for the end of the log.
        if setup.plan.may_log() {
            let log = &mut self.monitor.log;
            log.write(&reporter.take_diverted());
            log.write_lines(&outcome.lines_for_the_log(&setup.plan));
            log.close();
        }
        self.resources.give_back(outcome.report(), &mut reporter.peers);
        // Whoever hears `finished` may start again at once, and has to find the key free.
        reporter.peers.stop_listening();
        self.registration.leave(outcome.report());
        reporter.peers.tell_tail(self.monitor.tail(), false);

        let position = reporter.report_position().unwrap_or(0);
        let time = run.time_for_last_words(reporter.now());
        let was_stopped = outcome.report().cause != Cause::ProviderExited || parts.owner.is_gone();
        let last_words = || outcome.say(&setup.plan, &mut reporter, time, stderr_is_mid_line);
        let status = parts.job.leave(position, was_stopped, last_words);
        // Closing each descriptor would only delay the exit.
        std::mem::forget((reporter, parts.poller, parts.owner));
        status
    }
}
