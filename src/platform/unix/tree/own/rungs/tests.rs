//! Whom each rung reaches, with the process table and without it.

#![cfg(target_os = "linux")]

use libc::{SIGKILL, SIGTERM};

use super::{Pid, Process, Tree, TreeSnapshot};
use crate::platform::unix::tree::own::tests::{adopting, sparing, tracking};
use crate::platform::unix::tree::stage::{UNTOUCHED, blindly, family, fates, sleeper, staged};

/// The fates of the root, of a member of its group, and of another child.
fn fates_after(mut tree: Tree, rung: impl FnOnce(&mut Tree)) -> [i32; 3] {
    let ([root, member], other) = (family(), sleeper());
    tree.set_root(root.pid);
    rung(&mut tree);
    fates([&root, &member, &other])
}

#[test]
fn without_the_table_a_rung_reaches_only_those_that_must_be_members() {
    staged(|| {
        let kill: fn(&mut Tree) = |tree| tree.kill(false);
        for (rung, sent) in [(kill, SIGKILL), (Tree::terminate, SIGTERM)] {
            let after = |tree| fates_after(tree, |tree| blindly(|| rung(tree)));
            assert_eq!(after(adopting()), [sent; 3]);
            assert_eq!(after(tracking()), [sent, sent, UNTOUCHED]);
            assert_eq!(after(sparing("daemon")), [sent, UNTOUCHED, UNTOUCHED]);
        }
    });
}

#[test]
fn without_the_table_new_orphans_are_asked_unless_one_may_be_spared() {
    staged(|| {
        let after = |tree| fates_after(tree, |tree| blindly(|| tree.terminate_new_orphans()));
        assert_eq!(after(adopting()), [SIGTERM; 3]);
        assert_eq!(after(sparing("daemon")), [UNTOUCHED; 3]);
    });
}

#[test]
fn a_quick_kill_takes_the_children_with_their_groups_but_not_the_spared() {
    staged(|| {
        let after = |tree| fates_after(tree, |tree| tree.kill(false));
        assert_eq!(after(adopting()), [SIGKILL; 3]);
        assert_eq!(after(sparing("sleep")), [SIGKILL, UNTOUCHED, UNTOUCHED]);
    });
}

#[test]
fn only_a_thorough_kill_goes_below_a_child_that_has_outlasted_its_sigkill() {
    staged(|| {
        for (thorough, fate) in [(false, UNTOUCHED), (true, SIGKILL)] {
            let (mut tree, [stuck, below]) = (adopting(), family());
            tree.killed.insert(stuck.pid);
            tree.kill(thorough);
            assert_eq!(fates([&stuck, &below]), [fate; 2]);
        }
    });
}

#[test]
fn a_new_orphan_is_asked_even_with_the_pid_of_one_that_was() {
    staged(|| {
        let (mut tree, asked) = (adopting(), sleeper());
        tree.assume_terminated();
        let ([asked_blindly, its_helper], successor) = (family(), sleeper());
        tree.asked.extend([(asked_blindly.pid, 0), (successor.pid, successor.start - 1)]);
        let [orphan, its_child] = family();
        tree.terminate_new_orphans();
        assert_eq!(fates([&asked, &asked_blindly, &its_helper]), [UNTOUCHED; 3]);
        assert_eq!(fates([&successor, &orphan, &its_child]), [SIGTERM; 3]);
    });
}

#[test]
fn a_signal_needs_more_than_a_pid_and_a_start_time_to_go_by() {
    staged(|| {
        let [parent, child] = family();
        let reaches = |mut tree: Tree, members: &[Process], as_seen: &Process| {
            let seen = TreeSnapshot { members: members.to_vec(), ..TreeSnapshot::default() };
            !tree.signal(&seen, vec![as_seen], &[0]).is_empty()
        };
        let moved = Process { parent: Pid::MAX, ..child.clone() };
        let stranger = Process { session: Pid::MAX, ..moved.clone() };
        assert!(reaches(adopting(), &[], &child), "its parent is the same");
        assert!(reaches(adopting(), &[parent], &stranger), "its new parent is a member");
        assert!(reaches(tracking(), &[], &moved), "its session is the same");
        assert!(!reaches(adopting(), &[], &moved));
        assert!(!reaches(tracking(), &[], &stranger));
    });
}
