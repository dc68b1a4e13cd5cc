//! What a signal means, and how the guard sends it down its link to the supervisor.

use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};

use crate::model::stop::{self, Origin, SignalKind};
use crate::platform::unix::context::Context;
use crate::platform::unix::sys::signal::Caught;
use crate::platform::unix::sys::{process, table};

pub(super) const SUSPENSIONS: [i32; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
const BY_TERMINAL: u8 = 0x80;

/// From the supervisor: the root is suspended, and the shared state says by which signal.
pub(super) const ROOT_IS_SUSPENDED: u8 = 0;
/// From the supervisor: the guard is to pass on any pending Ctrl-C, and then answer with
/// [`ALL_SENT`].
pub(super) const SEND_ALL: u8 = 1;
/// From the guard. No signal has this number.
pub(super) const ALL_SENT: u8 = 0;

pub(super) fn to_byte(caught: Caught) -> u8 {
    caught.number as u8 | if caught.by_terminal { BY_TERMINAL } else { 0 }
}

pub(super) fn from_byte(byte: u8) -> Caught {
    Caught { number: i32::from(byte & !BY_TERMINAL), by_terminal: byte & BY_TERMINAL != 0 }
}

/// Turns `caught` into the signals that the core is told of, in order. `route` is how it reached
/// this process, and is its origin unless a terminal sent it.
pub(super) fn interpret(context: &Context, caught: Caught, route: Origin) -> Vec<stop::Caught> {
    let Caught { number, by_terminal } = caught;
    let kind = match number {
        SIGTERM => SignalKind::Terminate,
        SIGINT => SignalKind::Interrupt,
        SIGHUP => SignalKind::HangUp,
        SIGTSTP | SIGTTIN | SIGTTOU => SignalKind::Suspend,
        SIGCONT => SignalKind::Resume,
        _ => SignalKind::Other,
    };
    let origin = if by_terminal { origin_of_key(number, context).unwrap_or(route) } else { route };
    let is_ignored = kind.is_stop() && context.ignored.contains(number);
    let may_be_a_message = !by_terminal && (is_ignored || matches!(number, SIGINT | SIGHUP));
    let root_takes_it = may_be_a_message && root_is_prepared_for(number, context);
    let plain = stop::Caught { signal: number.into(), kind, origin, root_takes_it };
    if is_ignored && origin != Origin::TerminalPastRoot {
        // A signal that was inherited as ignored stops nothing. It is still forwarded if the root
        // is prepared for it, as nginx is, which sets a SIGHUP handler under `nohup`.
        return Vec::from_iter(
            root_takes_it.then_some(stop::Caught { kind: SignalKind::Other, ..plain }),
        );
    }
    if number == SIGINT && by_terminal && origin == route && is_for_the_roots_group(context) {
        // A shell waits for its command before it acts on a Ctrl-C, so the signal goes to the
        // root's whole group, and then also begins the stop.
        return vec![stop::Caught { origin: Origin::TerminalPastRoot, ..plain }, plain];
    }
    vec![plain]
}

/// For a signal that a terminal has sent. `None` if it counts as one that a process has sent.
fn origin_of_key(number: i32, context: &Context) -> Option<Origin> {
    match (number, context.at_terminal()) {
        (SIGINT | SIGQUIT | SIGWINCH, true) if root_has_left_the_job(context) => {
            Some(Origin::TerminalPastRoot)
        }
        (SIGINT | SIGQUIT | SIGWINCH | SIGTSTP | SIGTTIN | SIGTTOU | SIGCONT, true) => {
            Some(Origin::Terminal)
        }
        (SIGQUIT, false) => Some(Origin::TerminalPastRoot),
        // A host may well live on after a Ctrl-C at its own terminal, and has not asked for a stop.
        (SIGINT, false) if context.is_hosted => Some(Origin::TerminalPastRoot),
        _ => None,
    }
}

/// Whether a Ctrl-C that stops a run away from the terminal also serves as its stop signal.
fn is_for_the_roots_group(context: &Context) -> bool {
    context.policy.stop_signal.is_none() && context.shared.root_status().is_none()
}

/// Whether the root handles, ignores or blocks the signal. A handler is usual, but a Jupyter kernel
/// ignores SIGINT between cells, and a program that reads signals from a descriptor blocks them.
fn root_is_prepared_for(number: i32, context: &Context) -> bool {
    let root = context.shared.root().and_then(|root| table::find(root).ok()?);
    root.is_some_and(|root| root.handles(number) || root.ignores(number) || root.blocks(number))
}

/// A program such as `timeout` starts a process group of its own. Run bare, it leads the job
/// already and nothing changes. Here the guard leads the job, so the program leaves it, and the
/// terminal's signals no longer reach the program.
fn root_has_left_the_job(context: &Context) -> bool {
    let root = context.shared.root().filter(|_| context.shared.root_status().is_none());
    root.is_some_and(|root| process::leads_its_group(root.pid))
        && process::leads_its_group(context.id.guard.pid)
}
