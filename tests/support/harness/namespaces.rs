//! Linux's namespaces, through `unshare`.

use super::skip::can_run;

/// As in a container: the command is root and the first process, with a `/proc` of its own. All that
/// it has started is killed when it ends.
pub const CONTAINER: &str = "--map-root-user --pid --fork --kill-child --mount-proc";
/// The command is root, and may mount.
pub const OWN_MOUNTS: &str = "--map-root-user --mount";

/// The words that put the command after them into the namespaces of these options. Where the system
/// refuses those, the test is skipped.
#[track_caller]
pub fn unshare(options: &str) -> Option<Vec<String>> {
    let command = format!("unshare {options}");
    can_run(&format!("{command} true"))
        .then(|| command.split_whitespace().map(String::from).collect())
}
