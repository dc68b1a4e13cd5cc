//! Whom a tracker counts, what it reports of them, and whose group it signals.

use libc::SIGKILL;

use super::specimen::{PATIENCE, Specimen, eventually, run_processes};
use super::*;

fn roll_of(tracker: &mut Tracker) -> TreeSnapshot {
    tracker.snapshot(&mut Exemptions::default()).unwrap()
}

fn members(tracker: &mut Tracker) -> Vec<Identity> {
    roll_of(tracker).members.iter().map(Process::identity).collect()
}

fn row_of(identity: Identity) -> Process {
    table::find(identity).unwrap().unwrap()
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "the system's own programs may hide their environment")]
fn an_empty_environment_says_less_than_one_without_the_id() {
    let mark = |specimen: Specimen| lineage::mark_of(specimen.identity.pid);
    assert_eq!(mark(Specimen::of_run("one")), Mark::Of("one".into()));
    assert_eq!(mark(Specimen::start(|cat| cat.env("OTHER", "one"))), Mark::Unmarked);
    assert_eq!(mark(Specimen::bare()), Mark::Unknown);
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "the system's own programs may hide their environment")]
fn the_id_makes_a_member_only_of_one_that_is_no_older_than_the_guard() {
    let mut processes = run_processes(None);
    let marked = Specimen::of_run(&processes.id);
    let _strangers = [Specimen::of_run(&format!("{}x", processes.id)), Specimen::bare()];
    for (start, expected) in [
        (marked.identity.start - 1, vec![marked.identity]),
        (marked.identity.start, vec![marked.identity]),
        (marked.identity.start + 1, vec![]),
    ] {
        processes.guard.start = start;
        assert_eq!(members(&mut Tracker::new(&processes)), expected);
    }
}

#[test]
fn neither_the_guard_nor_whoever_looks_is_a_member() {
    let (root, guard) = (Specimen::bare(), Specimen::bare());
    let mut tracker =
        Tracker::new(&RunProcesses { guard: guard.identity, ..run_processes(Some(root.identity)) });
    tracker.add_findings([guard.identity, table::identify(process::own_pid())], 0);
    assert_eq!(members(&mut tracker), [root.identity]);
}

#[test]
fn what_an_earlier_look_found_is_a_member_until_it_goes() {
    let (mut found, mut tracker) = (Specimen::bare(), Tracker::new(&run_processes(None)));
    tracker.add_findings([found.identity], u64::MAX);
    assert_eq!([members(&mut tracker), members(&mut tracker)], [[found.identity]; 2]);
    // A look is also incomplete when the machine forks all through it.
    assert!(eventually(|| !roll_of(&mut tracker).incomplete));
    found.finish();
    assert_eq!(members(&mut tracker), []);
    assert!(eventually(|| !roll_of(&mut tracker).incomplete));
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "the system's own programs may hide their environment")]
fn a_member_stays_known_without_its_id_until_it_is_reaped() {
    let processes = run_processes(None);
    let (mut member, mut tracker) = (Specimen::of_run(&processes.id), Tracker::new(&processes));
    assert_eq!(members(&mut tracker), [member.identity]);
    // A zombie has no environment.
    member.exit();
    for _ in 0..2 {
        assert_eq!(roll_of(&mut tracker).zombies, [member.identity.pid]);
    }
    member.finish();
    assert!(roll_of(&mut tracker).zombies.is_empty());
}

#[test]
fn a_stranger_that_could_be_a_lost_descendant_makes_the_roll_incomplete() {
    let stray = Specimen::bare();
    let job_session = Some(row_of(stray.identity).session);
    let seen = roll_of(&mut Tracker::new(&RunProcesses { job_session, ..run_processes(None) }));
    assert!(seen.incomplete && seen.members.is_empty());
}

#[test]
fn a_member_that_comes_or_goes_is_news_until_that_is_taken() {
    let mut root = Specimen::bare();
    let mut tracker = Tracker::new(&run_processes(Some(root.identity)));
    let mut has_news_after = |looks: usize| {
        (0..looks).for_each(|_| drop(roll_of(&mut tracker)));
        tracker.take_news()
    };
    assert!(has_news_after(2));
    assert!(!has_news_after(1));
    root.finish();
    assert!(has_news_after(1));
}

#[test]
fn only_a_member_that_runs_and_is_not_spared_counts_as_running() {
    let mut root = Specimen::bare();
    let mut tracker = Tracker::new(&run_processes(Some(root.identity)));
    let (mut nobody, mut spared) = (Exemptions::default(), Exemptions::default());
    spared.add(root.identity);
    roll_of(&mut tracker);
    assert!(tracker.has_running_member(&mut nobody));
    assert!(!tracker.has_running_member(&mut spared));
    root.finish();
    assert!(!tracker.has_running_member(&mut nobody));
}

#[test]
fn a_tracker_needs_looking_at_unless_the_system_tells_it_all() {
    let tracker = Tracker::new(&run_processes(None));
    assert!(tracker.events().is_none() && tracker.needs_looking_at());
    let mut tracker = tracker.with_events().unwrap();
    assert!(tracker.events().is_some());
    assert_eq!(tracker.needs_looking_at(), !ProcessEvents::ARE_EXACT);
    tracker.has_unwatched = true;
    assert!(tracker.needs_looking_at());
}

#[test]
fn a_root_is_watched_and_may_have_forked_unless_the_system_would_have_said_so() {
    let root = Specimen::bare();
    let mut tracker = Tracker::new(&run_processes(None)).with_events().unwrap();
    tracker.add_root(root.identity.pid);
    assert_eq!(tracker.may_have_forked, !ProcessEvents::ARE_EXACT);
    assert_eq!(members(&mut tracker), [root.identity]);
    assert!(!tracker.add(root.identity));
}

#[test]
fn the_roots_group_is_signalled_after_the_root_and_forgotten_once_it_is_empty() {
    let mut root = Specimen::in_group(0);
    let mut follower = Specimen::in_group(root.identity.pid);
    let mut tracker = Tracker::new(&run_processes(Some(root.identity)));
    tracker.signal_group(0);
    root.finish();
    tracker.signal_group(0);
    assert!(tracker.has_group());
    tracker.signal_group(SIGKILL);
    assert_eq!(follower.finish(), Some(SIGKILL));
    tracker.signal_group(0);
    assert!(!tracker.has_group());
}

#[test]
fn a_root_that_leads_no_group_yet_may_still_start_one() {
    let root = Specimen::bare();
    let mut tracker = Tracker::new(&run_processes(Some(root.identity)));
    tracker.signal_group(0);
    assert!(tracker.has_group());
}

#[test]
fn the_group_of_a_stranger_with_the_roots_pid_gets_no_signal() {
    let (mut stranger, mut tracker) = (Specimen::in_group(0), Tracker::new(&run_processes(None)));
    tracker.group = Some(Identity { start: stranger.identity.start - 1, ..stranger.identity });
    tracker.signal_group(SIGKILL);
    assert!(!tracker.has_group());
    assert_eq!(stranger.finish(), None);
}

#[test]
fn an_orphan_that_shows_its_arguments_or_has_gone_is_not_waited_for() {
    let (mut orphan, until) = (Specimen::bare(), Instant::now() + PATIENCE);
    let row = row_of(orphan.identity);
    assert!(!Tracker::new(&run_processes(None)).carries_id(&row, Some(until)));
    orphan.finish();
    assert!(!Tracker::new(&run_processes(None)).carries_id(&row, Some(until)));
    assert!(Instant::now() < until);
}

/// Its row as macOS would have it.
fn forked_by(parent_serial: u64, serial: u64, specimen: &Specimen) -> Process {
    let (serial, parent_serial) = (Some(serial), Some(parent_serial));
    let origin = table::Origin { serial, parent_serial, coalition: None };
    Process { origin, ..row_of(specimen.identity) }
}

#[test]
fn an_orphan_that_a_member_has_forked_is_a_member_and_spared_if_that_was() {
    let [root, daemon, orphan, daemons_orphan, stranger] = [(); 5].map(|()| Specimen::bare());
    let mut tracker = Tracker::new(&run_processes(Some(root.identity)));
    let mut exempt = Exemptions::default();
    tracker.add_findings([daemon.identity], 0);
    exempt.add(daemon.identity);
    let mut look = |table: &[Process]| {
        let (seen, _) = tracker.judge(table, true, &mut exempt);
        [seen.members, seen.spared].map(|list| Vec::from_iter(list.iter().map(Process::identity)))
    };
    look(&[forked_by(1, 10, &root), forked_by(10, 11, &daemon)]);

    let (orphans, others) = (forked_by(10, 12, &orphan), forked_by(9, 14, &stranger));
    let seen = look(&[orphans, forked_by(11, 13, &daemons_orphan), others]);
    assert_eq!(seen, [[orphan.identity], [daemons_orphan.identity]]);
    let seen = look(&[forked_by(10, 14, &stranger)]);
    assert_eq!(seen, [[]; 2], "the root's number was kept past its last child's birth");
}

#[test]
fn the_serial_number_of_a_process_that_has_taken_a_members_pid_makes_no_member() {
    let (taker, child) = (Specimen::bare(), Specimen::bare());
    let member = Process { start: taker.identity.start - 1, ..forked_by(1, 10, &taker) };
    let mut parentage = Parentage::default();
    parentage.note_member(&member, false);
    assert_eq!(parentage.of(&forked_by(10, 11, &child)), None);
    parentage.note_member(&forked_by(1, 10, &taker), false);
    assert_eq!(parentage.of(&forked_by(10, 11, &child)), Some(false));
}

#[test]
fn a_stranger_of_another_coalition_raises_no_doubt() {
    let (root, stray) = (Specimen::bare(), Specimen::bare());
    let row = |specimen: &Specimen, coalition| {
        let origin = table::Origin { coalition, ..Default::default() };
        Process { origin, ..row_of(specimen.identity) }
    };
    for (coalition, raises_doubt) in [(Some(8), false), (Some(7), true), (None, true)] {
        let (mut tracker, mut exempt) =
            (Tracker::new(&run_processes(Some(root.identity))), Exemptions::default());
        tracker.judge(&[row(&root, Some(7))], true, &mut exempt);
        let (seen, _) =
            tracker.judge(&[row(&root, None), row(&stray, coalition)], true, &mut exempt);
        assert_eq!((seen.incomplete, seen.members.len()), (raises_doubt, 1), "{coalition:?}");
    }
}
