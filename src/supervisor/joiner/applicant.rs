//! A joiner until it has a share: it finds the run that has the key, or starts one.

use std::time::{Duration, Instant};

use super::run_line::RunLine;
use super::{Heard, Joiner, UNJOINABLE, failed_to_join, is_stop, refusal_for};
use crate::model::share::Share;
use crate::model::signal::Signal;
use crate::model::start_error::StartError;
use crate::platform::prelude::*;
use crate::protocol::message::{Admission, Message};
use crate::registry::record::Record;
use crate::registry::sharing::Terms;
use crate::registry::{key, restore};
use crate::supervisor::key_wait::{FIRST_PAUSE, LONGEST_PAUSE};
use crate::supervisor::setup::Setup;

/// How long a key may be held without a record, by a run that is just starting or ending.
const BETWEEN_RUNS: Duration = Duration::from_secs(2);

/// How one attempt to get a share has gone.
enum Attempt {
    Admitted(Box<(RunLine, Admission)>),
    /// The run has ended. The next attempt can start another at once.
    RunEnded,
    /// The key is held, for this reason, by something that cannot be joined.
    Held(String),
}

pub(super) struct Applicant<'a> {
    pub joiner: &'a mut Joiner,
}

impl Applicant<'_> {
    pub fn enter(&mut self) -> Result<(RunLine, Admission), StartError> {
        let (mut began, mut pause, mut last_holder) = (Instant::now(), FIRST_PAUSE, None);
        loop {
            let Setup { plan, state, project, .. } = &self.joiner.setup;
            let key = plan.key.as_deref().unwrap_or_default();
            let holder = key::holder(state, project, key);
            // The time that was spent on one run does not count against the next.
            let guard = holder.as_ref().map(|record| record.processes.guard);
            if std::mem::replace(&mut last_holder, guard) != guard {
                (began, pause) = (Instant::now(), FIRST_PAUSE);
            }
            // Taken before the attempt, so that a slow one is always followed by another.
            let waited = began.elapsed();
            let (attempt, patience) = match holder {
                Some(record) if record.shared.is_none() => {
                    let reason =
                        format!("{}; it was started without --share", key::held_by(&record));
                    (Attempt::Held(reason), plan.key_wait)
                }
                Some(record) => {
                    let patience = plan.key_wait.max(UNJOINABLE);
                    (self.try_to_join(&record)?, patience)
                }
                None => {
                    let patience = plan.key_wait.max(BETWEEN_RUNS);
                    (self.try_to_start()?, patience)
                }
            };
            match attempt {
                Attempt::Admitted(admitted) => return Ok(*admitted),
                Attempt::RunEnded => {}
                Attempt::Held(reason) if waited >= patience => {
                    return Err(StartError::KeyHeld { reason });
                }
                Attempt::Held(_) if guard.is_none() => self.ask_for_missing_record(),
                Attempt::Held(_) => {}
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
            if self.joiner.owner.is_gone() {
                return Err(StartError::OwnerGone);
            }
            if self.joiner.hear_host().is_some_and(is_stop) {
                return Err(interrupted());
            }
        }
    }

    /// A cleaner of temporary files may have removed the record of the run that has the key.
    fn ask_for_missing_record(&self) {
        let Setup { plan, state, project, .. } = &self.joiner.setup;
        if key::holder(state, project, plan.key.as_deref().unwrap_or_default()).is_none() {
            // The name of a run's socket does not show its key, so each run is asked.
            restore::missing_records(state, &[], LONGEST_PAUSE);
        }
    }

    fn try_to_start(&mut self) -> Result<Attempt, StartError> {
        let line = RunLine::start(&self.joiner.setup.plan, self.joiner.share);
        self.await_answer(line.map_err(StartError::while_trying("start the shared run"))?, true)
    }

    fn try_to_join(&mut self, record: &Record) -> Result<Attempt, StartError> {
        let shared = record.shared.as_ref();
        let differences =
            shared.map(|shared| shared.terms.differences(&Terms::of(&self.joiner.setup.plan)));
        if let Some(differences) = differences.filter(|differences| !differences.is_empty()) {
            let differences = differences.join(", ");
            let reason = format!(
                "this command differs from the shared run in its {differences}; {}",
                key::held_by(record)
            );
            // A run that has no owner left will end after its linger, so its key is worth waiting
            // for.
            return match shared.is_some_and(|shared| shared.shares.is_empty()) {
                true => Ok(Attempt::Held(reason)),
                false => Err(StartError::KeyHeld { reason }),
            };
        }
        // If the run is up already, a command has nothing to wait for. It asks at once for a share
        // with no holder, which lasts as long as the owner does.
        if shared.is_some_and(|shared| shared.up.is_some()) && !self.joiner.reporter.is_hosted() {
            let share = Share { holder: None, ..self.joiner.share };
            return self.ask_for(share, record);
        }
        self.ask_for(self.joiner.share, record)
    }

    fn ask_for(&mut self, share: Share, record: &Record) -> Result<Attempt, StartError> {
        match RunLine::join(&self.joiner.setup.state.path, &record.processes, share) {
            Ok(line) => self.await_answer(line, false),
            Err(error) => {
                Ok(Attempt::Held(format!("{}; it does not answer: {error}", key::held_by(record))))
            }
        }
    }

    fn await_answer(&mut self, mut line: RunLine, is_ours: bool) -> Result<Attempt, StartError> {
        loop {
            let message = match self.joiner.hear(&mut line).map_err(failed_to_join)? {
                Heard::FromRun(message) => *message,
                Heard::FromHost(request) if is_stop(request) => return Err(interrupted()),
                Heard::FromHost(_) => continue,
                Heard::Silence if is_ours => return Err(StartError::GuardLost),
                Heard::Silence => {
                    return Ok(Attempt::Held("the shared run does not answer".into()));
                }
            };
            match message {
                Message::Admitted(admission) => {
                    return Ok(Attempt::Admitted(Box::new((line, admission))));
                }
                // Another joiner has started the run at the same moment.
                Message::Refused(StartError::KeyHeld { reason }) => {
                    return Ok(Attempt::Held(reason));
                }
                Message::Refused(refusal) => return Err(refusal),
                Message::Denied(denial) => match refusal_for(denial) {
                    Some(refusal) => return Err(refusal),
                    None => log::info!("waiting for the end of the shared run, which is stopping"),
                },
                Message::Finished(_) if is_ours => return Err(StartError::GuardLost),
                Message::Finished(_) => return Ok(Attempt::RunEnded),
                _ => {}
            }
        }
    }
}

fn interrupted() -> StartError {
    StartError::Interrupted { signal: Signal::TERM.number() }
}
