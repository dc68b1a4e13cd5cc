//! Real processes held still, and the root's group ended with the tree.

use super::*;
use crate::platform::unix::sys::table;
use crate::platform::unix::tree::signaller::Standpoint;
use crate::platform::unix::tree::tracked::specimen::{Specimen, eventually, run_processes};

fn tree_of(root: &Specimen) -> Followed {
    Followed::new(Tracker::new(&run_processes(Some(root.identity))))
}

fn is_gone(tree: &mut Followed) -> bool {
    tree.last_look(Children::default(), &mut Exemptions::default()).is_some()
}

#[test]
fn freezing_ends_with_a_look_that_shows_all_stopped() {
    let root = Specimen::bare();
    let mut tree = Followed { freeze_limit: Duration::from_secs(30), ..tree_of(&root) };
    let mut signaller = Signaller::new(Standpoint::Parent);
    let seen = tree.freeze(&mut Exemptions::default(), &mut signaller).unwrap();
    assert_eq!(seen.members.iter().map(Process::identity).collect::<Vec<_>>(), [root.identity]);
    assert!(seen.members[0].stopped);
    assert!(eventually(|| table::find(root.identity).unwrap().is_some_and(|root| root.stopped)));
}

#[test]
fn a_tree_is_gone_with_its_last_member_and_takes_the_rest_of_the_roots_group_along() {
    let mut root = Specimen::in_group(0);
    let (mut unseen, mut tree) = (Specimen::in_group(root.identity.pid), tree_of(&root));
    assert!(!is_gone(&mut tree));
    root.finish();
    assert!(is_gone(&mut tree));
    assert_eq!(unseen.finish(), Some(SIGKILL));
}

#[test]
fn a_tree_without_a_group_is_not_gone_while_a_member_runs_that_no_look_has_shown_yet() {
    let (mut member, mut tracker) = (Specimen::bare(), Tracker::new(&run_processes(None)));
    tracker.add_findings([member.identity], 0);
    let mut tree = Followed::new(tracker);
    assert!(!is_gone(&mut tree));
    member.finish();
    assert!(is_gone(&mut tree));
}
