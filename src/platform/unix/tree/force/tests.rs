//! What the force concludes from what it sees and from what was known before.

#![cfg(target_os = "linux")]

use std::collections::HashMap;
use std::process::Command;
use std::time::{Duration, Instant};

use libc::{SIGKILL, SIGTERM};

use super::{Force, SUPERVISORS_PATIENCE};
use crate::model::identity::Identity;
use crate::model::policy::Policy;
use crate::model::report::Verdict::{Exited, Live, Unverifiable};
use crate::model::report::{Cause, Report, Step};
use crate::platform::contract::force::Force as _;
use crate::platform::unix::tree::snapshot::TreeSnapshot;
use crate::platform::unix::tree::stage::{
    UNTOUCHED, asleep, family, fates, run_processes, sleeper, spawn, staged,
};
use crate::supervisor::polling;

fn applied(mut force: Force, mut report: Report) -> Report {
    polling::force(&mut force, Policy::default(), Step::Sigkill, &mut report);
    report
}

fn unseen() -> Report {
    Report::unseen(Cause::SupervisorLost)
}

#[test]
fn a_root_that_cannot_be_seen_keeps_its_verdict_and_the_tree_is_no_better() {
    staged(|| {
        let root = Some(Identity::unverified(sleeper().pid));
        for (known, tree) in [(Exited, Exited), (Live, Unverifiable), (Unverifiable, Unverifiable)]
        {
            let force = Force::new(&run_processes(sleeper().identity(), root, true), &unseen());
            let report = applied(force, Report { root: known, ..unseen() });
            assert_eq!((report.root, report.tree), (known, Some(tree)));
        }
    });
}

#[test]
fn a_tree_that_goes_at_its_sigkill_is_seen_gone() {
    staged(|| {
        let [supervisor, root] = family();
        let force = Force::new(
            &run_processes(supervisor.identity(), Some(root.identity()), true),
            &unseen(),
        );
        let report = applied(force, unseen());
        assert_eq!((report.root, report.tree, report.forced), (Exited, Some(Exited), true));
    });
}

#[test]
fn a_supervisor_that_is_not_seen_to_go_is_waited_for() {
    staged(|| {
        let force =
            Force::new(&run_processes(Identity::unverified(sleeper().pid), None, true), &unseen());
        let began = Instant::now();
        assert!(!applied(force, unseen()).forced);
        assert!(began.elapsed() >= SUPERVISORS_PATIENCE);
    });
}

#[test]
fn an_earlier_survivor_that_is_spared_now_is_a_survivor_no_longer() {
    staged(|| {
        let [supervisor, daemon] = family();
        let mut force = Force::new(&run_processes(supervisor.identity(), None, true), &unseen());
        force.exempt.add(daemon.identity());
        let earlier = TreeSnapshot { members: vec![daemon.clone()], ..TreeSnapshot::default() };
        let survivors = earlier.survivors(&HashMap::new());
        let report = applied(force, Report { root: Exited, survivors, ..unseen() });
        assert_eq!(
            (report.tree, report.survivors.len(), report.spared.len()),
            (Some(Exited), 0, 1)
        );
        assert_eq!(fates([&supervisor, &daemon]), [SIGKILL, UNTOUCHED]);
    });
}

#[test]
fn the_grace_ends_with_the_tree_or_else_with_its_time() {
    staged(|| {
        let [supervisor, member] = family();
        let terminate = |mut force: Force, term_grace| {
            polling::stop(&mut force, Policy { term_grace, ..Policy::default() }, Step::Sigterm)
        };
        let force = Force::new(&run_processes(supervisor.identity(), None, true), &unseen());
        assert!(!terminate(force, Duration::MAX));
        assert_eq!(fates([&supervisor, &member]), [UNTOUCHED, SIGTERM]);

        let deaf = asleep(spawn(Command::new("sh").args(["-c", "trap '' TERM; exec sleep 1000"])));
        let force = Force::new(
            &run_processes(supervisor.identity(), Some(deaf.identity()), false),
            &unseen(),
        );
        let (began, grace) = (Instant::now(), Duration::from_millis(200));
        assert!(terminate(force, grace));
        assert!(began.elapsed() >= grace);
    });
}
