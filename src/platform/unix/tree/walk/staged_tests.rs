//! Walks over real processes, some of which are hidden or are not who they were.

#![cfg(target_os = "linux")]

use std::collections::HashMap;

use super::{Lister, below, is_unchanged, own_children, this_process};
use crate::model::identity::Pid;
use crate::platform::unix::sys::table::Process;
use crate::platform::unix::tree::spare::Exemptions;
use crate::platform::unix::tree::stage::{blindly, family, fates, hide, sleeper, staged};

/// The members, and whether one may be missing.
fn seen_below(top: Process) -> (Vec<Pid>, bool) {
    let seen = below(&[top], &mut Exemptions::default()).unwrap();
    (seen.members.iter().map(|member| member.pid).collect(), seen.incomplete)
}

#[test]
#[cfg_attr(orphanless_force_portable, ignore = "only the kernel's lists name a hidden process")]
fn a_hidden_process_makes_the_walk_incomplete_and_is_a_member_if_it_is_our_child() {
    staged(|| {
        let [parent, child] = family();
        assert_eq!(seen_below(this_process()), (vec![parent.pid, child.pid], false));
        hide(&child);
        assert_eq!(seen_below(this_process()), (vec![parent.pid], true));
        hide(&parent);
        assert_eq!(seen_below(this_process()), (vec![parent.pid], true));
        let ours = &below(&[this_process()], &mut Exemptions::default()).unwrap().members[0];
        assert_eq!((ours.parent, &*ours.display_name()), (parent.parent, "?"));
    });
}

#[test]
fn the_children_of_a_stranger_that_has_a_members_pid_are_left_out() {
    staged(|| {
        let [parent, child] = family();
        assert_eq!(seen_below(parent.clone()), (vec![child.pid], false));
        assert_eq!(seen_below(Process { start: parent.start - 1, ..parent }), (vec![], false));
    });
}

#[test]
fn a_process_is_the_same_under_a_new_parent_only_if_that_is_in_the_tree() {
    staged(|| {
        let now = sleeper();
        let before = Process { parent: Pid::MAX, ..now.clone() };
        assert!(is_unchanged(&before, &[(now.parent, false)].into()));
        assert!(!is_unchanged(&before, &HashMap::new()));
    });
}

#[test]
fn an_unreadable_list_of_children_is_an_error_unless_the_parent_has_gone() {
    staged(|| {
        let gone = sleeper();
        fates([&gone]);
        assert!(blindly(|| Lister::default().children_of(&gone)).unwrap().is_empty());
        assert!(blindly(own_children).is_err());
    });
}
