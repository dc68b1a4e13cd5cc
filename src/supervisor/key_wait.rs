//! The wait for a key, which comes before there is a provider.

use std::time::{Duration, Instant};

use super::reporter::Reporter;
use super::setup::Setup;
use crate::model::error::StartError;
use crate::model::signal::Signal;
use crate::platform::contract::pair::{PairNews, Parts};
use crate::platform::contract::poller::Source;
use crate::platform::prelude::*;
use crate::protocol::message::Request;
use crate::registry::key::{self, Claim, KeyLock};

/// Nothing announces that a key has come free, so it is tried again, less and less often.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// How long a start waits to learn whether another that came at the same moment keeps the key.
const CONTENTION: Duration = Duration::from_secs(2);

/// For `map_err`.
pub(super) fn unusable(setup: &Setup) -> impl FnOnce(std::io::Error) -> StartError {
    let action = format!("use the registry at {:?} for the key", setup.state.path);
    move |error| StartError::while_trying(&action)(error)
}

pub(super) fn claim(
    key: &str,
    setup: &Setup,
    parts: &mut Parts,
    reporter: &mut Reporter,
) -> Result<KeyLock, StartError> {
    let id = setup.id(parts.processes.guard);
    let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        let claim = key::claim(&setup.state, &setup.project, key, &id).map_err(unusable(setup))?;
        let (reason, patience) = match claim {
            Claim::Granted(lock) => return Ok(lock),
            Claim::Held(reason) => (reason, setup.plan.key_wait),
            Claim::Contended => (key::CONTENDED.into(), setup.plan.key_wait.max(CONTENTION)),
        };
        let left = patience.saturating_sub(began.elapsed());
        if left.is_zero() {
            return Err(StartError::KeyHeld { reason });
        }
        if pause == FIRST_PAUSE {
            log::info!("waiting for the key {key:?}: {reason}");
        }
        let _said_later_if_not_now = reporter.tend(&parts.poller);
        sleep(pause.min(left), parts)?;
        let is_stop =
            |it: &Request| matches!(it, Request::Close | Request::Terminate | Request::Kill);
        if reporter.peers.hear(&parts.poller).requests.iter().any(is_stop) {
            return Err(StartError::Interrupted { signal: Signal::TERM.number() });
        }
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

fn sleep(pause: Duration, Parts { poller, owner, pair, .. }: &mut Parts) -> Result<(), StartError> {
    // A source that stayed due would end every wait at once.
    Source::ALL.into_iter().for_each(|source| _ = poller.take(source));
    poller.wait(Some(pause)).map_err(StartError::while_trying("wait for the key"))?;
    if owner.is_gone() {
        return Err(StartError::OwnerGone);
    }
    poller.again(Source::Peers);
    pair.hear(poller).into_iter().try_for_each(|news| match news {
        // There is no provider yet that the terminal could have given a Ctrl-C to.
        PairNews::Signal(caught) if caught.kind.is_stop() => {
            Err(StartError::Interrupted { signal: caught.signal.number() })
        }
        PairNews::Signal(_) => Ok(()),
        PairNews::GuardLost => Err(StartError::GuardLost),
    })
}
