//! Each call of a scenario fails in turn, in each way that it can: once, and from then on.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use nix::errno::Errno::{EINTR, EMFILE, EPERM, ESRCH};

use crate::calls::{Failure, failures};
use crate::dozing::Dozing;
use crate::injector::{Call, Injector, Role, Rule};
use crate::scenario::Scenario;
use crate::sharing::Shared;
use crate::support::ENDLESS;
use crate::trial::{Promise, Trial};

/// How many faults of a scenario are tried unless `FAULTS` is set.
const SAMPLE: usize = 20;
/// A trial spends most of its time waiting.
const AT_ONCE: usize = 4;

#[derive(Clone, Copy, Debug)]
struct Fault {
    call: Call,
    failure: Failure,
    /// Whether every later call of the kind fails too, in each process.
    lasts: bool,
}

impl Fault {
    fn describe(&self) -> String {
        let Call { role, name, nth } = self.call;
        format!(
            "{role:?} {name} #{nth} {:?} {}",
            self.failure,
            if self.lasts { "lasting" } else { "once" }
        )
    }

    fn rule(self) -> Rule {
        let mut has_begun = false;
        Box::new(move |call| {
            has_begun |= call == self.call;
            // With no descriptor for one call there is none for any other.
            let spreads = self.failure == Failure::Error(EMFILE)
                && failures(call.name).contains(&self.failure);
            let is_alike = call.name == self.call.name || spreads;
            (call == self.call || (self.lasts && has_begun && is_alike)).then_some(self.failure)
        })
    }

    /// Returns whether the run came to the call, which depends on its timing.
    fn try_on<T: Trial>(self, scenario: T) -> bool {
        // Where no signal may be sent, the run ends at its reap timeout.
        let is_powerless =
            self.lasts && (self.call.name, self.failure) == ("kill", Failure::Error(EPERM));
        let is_in_spawn = T::SPAWNS_A_GUARD
            && matches!(self.call, Call { role: Role::Starter | Role::Child, name: "dup2", .. });
        let promise = match self.failure {
            _ if is_in_spawn => Promise::Stopped,
            Failure::Error(EINTR) | Failure::ShortWrite => Promise::Unharmed,
            // Tracking can miss the daemon, and then says so in the verdict alone.
            _ if self.call.name == "subreaper" => Promise::TrueVerdict,
            _ if is_powerless => Promise::Honest,
            _ => Promise::Stopped,
        };
        let reap_timeout = if is_powerless { "50ms" } else { ENDLESS };
        !scenario.run(self.rule(), reap_timeout, promise).failed.is_empty()
    }
}

fn all_faults(scenario: impl Trial) -> Vec<Fault> {
    let untouched = scenario.run(Box::new(|_| None), ENDLESS, Promise::Unharmed);
    let mut faults = Vec::new();
    for (&(role, name), &count) in &untouched.counts {
        // A call that is made many times is made in a loop.
        for nth in (1..=count).filter(|nth| *nth <= 16 || nth % 5 == 0 || *nth == count) {
            for failure in failures(name) {
                let once = Fault { call: Call { role, name, nth }, failure, lasts: false };
                // A supervisor that never again hears its guard cannot know that it is to stop.
                let can_last = !matches!(failure, Failure::Error(EINTR | ESRCH)) && name != "recv";
                faults.push(once);
                // One that lasts from the next call on is much the same.
                faults.extend(
                    (can_last && (nth <= 3 || nth % 5 == 0))
                        .then_some(Fault { lasts: true, ..once }),
                );
            }
        }
    }
    faults
}

fn fail_each_call(scenario: impl Trial) {
    if !Injector::is_available() {
        return;
    }
    let mut faults = all_faults(scenario);
    match std::env::var("FAULTS").as_deref() {
        Ok("all") => {}
        Ok(text) => faults.retain(|fault| fault.describe().contains(text)),
        Err(_) => faults = fastrand::Rng::with_seed(0).choose_multiple(faults, SAMPLE),
    }
    let (next, reached, broken) =
        (AtomicUsize::new(0), AtomicUsize::new(0), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(&fault) = faults.get(next.fetch_add(1, SeqCst)) {
                    // The thread's name is in the message of its panic.
                    let trial = std::thread::Builder::new()
                        .name(format!("{scenario:?}: {}", fault.describe()));
                    match trial.spawn(move || fault.try_on(scenario)).expect("a thread").join() {
                        Ok(was_reached) => drop(reached.fetch_add(was_reached.into(), SeqCst)),
                        Err(_) => broken.lock().unwrap().push(fault.describe()),
                    }
                }
            });
        }
    });
    let (reached, broken) = (reached.into_inner(), broken.into_inner().unwrap());
    println!("{scenario:?}: {} faults tried, {reached} reached and withstood", faults.len());
    assert!(broken.is_empty(), "FAULTS='TEXT' tries one of these again: {broken:#?}");
    assert!(reached >= faults.len() / 2, "too few of the calls were reached");
}

#[test]
fn a_relay_between_pipes_loses_no_byte_unsaid() {
    fail_each_call(Scenario::Pipes);
}

#[test]
fn a_splicing_relay_loses_no_byte_unsaid() {
    fail_each_call(Scenario::Spliced);
}

#[test]
fn a_relay_between_sockets_loses_no_byte_unsaid() {
    fail_each_call(Scenario::Sockets);
}

#[test]
fn a_relay_that_logs_and_trims_loses_no_byte_unsaid() {
    fail_each_call(Scenario::Logged);
}

#[test]
fn a_run_in_the_background_leaves_nothing() {
    fail_each_call(Scenario::Background);
}

#[test]
fn a_keyed_run_with_a_hook_leaves_nothing() {
    fail_each_call(Scenario::Keyed);
}

#[test]
fn an_interrupted_look_at_the_registry_does_not_refuse_a_key() {
    if !Injector::is_available() {
        return;
    }
    let mut faults = all_faults(Scenario::Keyed);
    faults.retain(|fault| (fault.call.name, fault.failure) == ("open", Failure::Error(EINTR)));
    let reached = faults.into_iter().filter(|fault| fault.try_on(Scenario::Keyed)).count();
    assert!(reached > 0, "no call was interrupted");
}

#[test]
fn a_killed_owner_leaves_nothing() {
    fail_each_call(Scenario::OwnerKilled);
}

#[test]
fn a_killed_supervisor_leaves_nothing() {
    fail_each_call(Scenario::SupervisorKilled);
}

#[test]
fn a_killed_guard_leaves_nothing() {
    fail_each_call(Scenario::GuardKilled);
}

#[test]
fn sigterm_leaves_nothing() {
    fail_each_call(Scenario::Terminated);
}

#[test]
fn a_daemon_that_is_probed_leaves_nothing() {
    fail_each_call(Scenario::Daemon);
}

#[test]
fn a_run_with_an_inner_run_leaves_nothing() {
    fail_each_call(Scenario::Nested);
}

#[test]
fn a_shared_run_leaves_nothing() {
    fail_each_call(Shared);
}

#[test]
fn a_dozing_run_leaves_no_process_and_no_client_waiting() {
    fail_each_call(Dozing);
}
