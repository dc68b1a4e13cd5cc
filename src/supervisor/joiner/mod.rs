//! What `--share` makes of the process that the owner has started: it finds the shared run or
//! starts it, asks for a share, and passes on what the run says.
//!
//! On the command line it exits once the run is up, and leaves the share to the owner. For a
//! library or a control channel it stays, as the *holder* of that share, whose exit gives it up.

mod applicant;
mod member;
mod run_line;

use std::collections::VecDeque;
use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use super::outcome::Outcome;
use super::reporter::Reporter;
use super::setup::Setup;
use crate::model::share::{Denial, MOST_OWNERS, Share};
use crate::model::start_error::StartError;
use crate::platform::contract::processes::Processes as _;
use crate::platform::poller::Source;
use crate::platform::prelude::*;
use crate::platform::{Guard, Owner, Poller, Processes};
use crate::protocol::message::{Message, Request};
use applicant::Applicant;
use member::Member;
use run_line::{Received, RunLine};

/// How long to wait for a shared run that cannot be joined, because its guard is taking over, or
/// because it runs another command and has no owner left.
const UNJOINABLE: Duration = Duration::from_secs(10);

/// Returns how this process is to end.
// Inlined, its variables would take up pages of the stack in every run that is not shared.
#[inline(never)]
pub(super) fn join(setup: Setup, mut reporter: Reporter, owner: Owner) -> ExitStatus {
    Guard::stand_aside(reporter.is_hosted());
    if reporter.is_hosted() {
        reporter.release_stderr(None);
    }
    // An owner outside our pid namespace cannot be watched. Pid 1 stands in for it, so the share
    // lasts as long as the container.
    let share = Share {
        owner: Processes::identify(owner.pid().unwrap_or(1)),
        holder: Some(Processes::own()),
    };
    let poller = match Poller::new() {
        _ if owner.is_gone() => Err(StartError::OwnerGone),
        poller => poller.map_err(failed_to_join),
    };
    match poller {
        Ok(poller) => {
            Joiner { setup, reporter, poller, owner, share, asked: VecDeque::new() }.run()
        }
        Err(refusal) => Outcome::refuse(&setup.plan, &mut reporter, refusal),
    }
}

fn failed_to_join(error: io::Error) -> StartError {
    StartError::while_trying("join the shared run")(error)
}

/// What an [`Applicant`] and then a [`Member`] work with: the host, the owner and one wait.
struct Joiner {
    setup: Setup,
    reporter: Reporter,
    poller: Poller,
    owner: Owner,
    share: Share,
    /// What the host has asked for, and has not been answered yet.
    asked: VecDeque<Request>,
}

enum Heard {
    FromRun(Box<Message>),
    /// The connection to the run has ended.
    Silence,
    FromHost(Request),
}

impl Joiner {
    fn run(mut self) -> ExitStatus {
        match (Applicant { joiner: &mut self }).enter() {
            Ok((line, admission)) => Member::take_part(self, line, admission),
            Err(refusal) => Outcome::refuse(&self.setup.plan, &mut self.reporter, refusal),
        }
    }

    /// The host's next request. The end of its connection counts as a close.
    fn hear_host(&mut self) -> Option<Request> {
        let incoming = self.reporter.peers.hear(&self.poller);
        let mut requests = incoming.requests;
        requests.extend(incoming.host_left.then_some(Request::Close));
        self.asked.extend(requests);
        self.asked.pop_front()
    }

    fn hear(&mut self, line: &mut RunLine) -> io::Result<Heard> {
        loop {
            self.reporter.tend(&self.poller)?;
            match line.receive(&self.poller)? {
                Received::Message(message) => return Ok(Heard::FromRun(message)),
                Received::End => return Ok(Heard::Silence),
                Received::Nothing => {}
            }
            if let Some(request) = self.hear_host() {
                return Ok(Heard::FromHost(request));
            }
            self.poller.wait(None)?;
            // Each turn looks at everything anyway, so the sources are only cleared. One that
            // stayed due would make every wait return at once.
            Source::ALL.into_iter().for_each(|source| _ = self.poller.take(source));
        }
    }
}

fn is_stop(request: Request) -> bool {
    matches!(request, Request::Close | Request::Terminate | Request::Kill)
}

/// `None` for a run that is stopping, whose end is worth waiting for.
fn refusal_for(denial: Denial) -> Option<StartError> {
    Some(match denial {
        Denial::Stopping => return None,
        Denial::OwnerGone => StartError::OwnerGone,
        Denial::Unwatchable(why) => {
            failed_to_join(io::Error::other(format!("its owner cannot be watched: {why}")))
        }
        Denial::Full => StartError::KeyHeld {
            reason: format!(
                "the shared run is full: it takes {MOST_OWNERS} owners at most, with two handles each"
            ),
        },
    })
}
