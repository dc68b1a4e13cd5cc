use super::{Lifetime, Policy};

#[test]
fn only_the_default_waits_of_a_command_or_a_tree_are_stretched() {
    use Lifetime::{Command, OneShot, Session, Tree};
    for (lifetime, is_so) in [(Command, true), (Tree, true), (OneShot, false), (Session, false)] {
        let stretches = |is_grace_named, is_linger_named| {
            let policy = Policy { lifetime, is_grace_named, is_linger_named, ..Policy::default() };
            (policy.stretches_grace(), policy.stretches_linger())
        };
        assert_eq!(stretches(false, true), (is_so, false), "{lifetime:?}");
        assert_eq!(stretches(true, false), (false, is_so), "{lifetime:?}");
    }
}
