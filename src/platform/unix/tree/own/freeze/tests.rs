//! Real processes held still, and the root's group ended with the tree.

use super::*;
use crate::platform::unix::sys::table;
use crate::platform::unix::tree::tracked::specimen::{Specimen, eventually, run_processes};

fn tree_of(root: &Specimen) -> Tree {
    Tree::new(Some(Tracker::new(&run_processes(Some(root.identity)))), &[])
}

#[test]
fn freezing_ends_with_a_look_that_shows_all_stopped_unless_the_time_is_up() {
    let root = Specimen::bare();
    let (mut tree, began) = (tree_of(&root), Instant::now());
    let seen = tree.freeze().unwrap();
    assert_eq!(seen.members.iter().map(Process::identity).collect::<Vec<_>>(), [root.identity]);
    assert!(seen.members[0].stopped || began.elapsed() >= FREEZE_LIMIT);
    assert!(eventually(|| table::find(root.identity).unwrap().is_some_and(|root| root.stopped)));
}

#[test]
fn a_tree_is_gone_with_its_last_member_and_takes_the_rest_of_the_roots_group_along() {
    let mut root = Specimen::in_group(0);
    let (mut unseen, mut tree) = (Specimen::in_group(root.identity.pid), tree_of(&root));
    assert!(!tree.is_gone());
    root.finish();
    assert!(tree.is_gone());
    assert_eq!(unseen.finish(), Some(SIGKILL));
}

#[test]
fn a_tree_without_a_group_is_not_gone_while_a_member_runs_that_no_look_has_shown_yet() {
    let (mut member, mut tracker) = (Specimen::bare(), Tracker::new(&run_processes(None)));
    tracker.add_findings([member.identity], 0);
    let mut tree = Tree::new(Some(tracker), &[]);
    assert!(!tree.is_gone());
    member.finish();
    assert!(tree.is_gone());
}
