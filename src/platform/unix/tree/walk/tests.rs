//! Lists of children that the kernel has got wrong.

use super::{PASSES, inspect_listed};
use crate::model::identity::Pid;
use crate::platform::unix::sys::process::own_pid;

/// No system gives it out.
const REAPED: Pid = Pid::MAX;

/// Who is found, and how many of the `listings` were asked for.
fn found_in(listings: impl Fn(usize) -> Vec<Pid>) -> (Vec<Pid>, usize) {
    let mut asked = 0;
    let found = inspect_listed(|| {
        asked += 1;
        Ok(listings(asked))
    });
    (found.unwrap().into_iter().map(|(_, process)| process.unwrap().pid).collect(), asked)
}

#[test]
fn a_child_that_a_reaped_one_has_hidden_is_found() {
    let listings = |turn| vec![if turn == 1 { REAPED } else { own_pid() }];
    assert_eq!(found_in(listings), (vec![own_pid()], 2));
}

#[test]
fn a_child_that_two_threads_name_is_found_once() {
    assert_eq!(found_in(|_| vec![own_pid(); 2]), (vec![own_pid()], 1));
}

#[test]
fn a_parent_that_reaps_without_end_does_not_hold_up_the_walk() {
    assert_eq!(found_in(|turn| vec![own_pid(), REAPED - turn as Pid]), (vec![own_pid()], PASSES));
}
