//! The compatibility promises, tested against the last release as git's history has it.
//! `cargo test --test compat`; the first run builds that release.

#![cfg(all(unix, feature = "cli"))]

#[path = "../support/mod.rs"]
mod support;

/// Makes two tests of each function that takes two versions: one for either order.
macro_rules! both_ways {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn old_then_new() {
                if let Some([old, new]) = crate::versions::both() {
                    super::$test(old, new);
                }
            }

            #[test]
            fn new_then_old() {
                if let Some([old, new]) = crate::versions::both() {
                    super::$test(new, old);
                }
            }
        }
    )*};
}

mod hosts;
mod registry;
mod versions;

/// The release's command line, examples and library tests use nothing but the public API.
#[test]
fn programs_that_were_written_against_the_release_still_compile() {
    if versions::both().is_some() {
        versions::cargo("programs", "build --bins --examples --tests");
    }
}
