//! Which words of a command line count as a process's name.

use super::is_interpreter;

#[test]
fn an_interpreter_may_have_a_folder_and_a_version() {
    for path in ["sh", "/usr/bin/python3", "python3.13"] {
        assert!(is_interpreter(path.as_bytes()), "{path}");
    }
    for path in ["shred", "/opt/node/tool", "python3-config"] {
        assert!(!is_interpreter(path.as_bytes()), "{path}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_later_argument_counts_only_as_the_whole_of_a_name_that_was_cut_short() {
    use super::{NAME_KEPT, Process, has_marked_name, name_mark};
    use crate::platform::unix::tree::stage::{asleep, spawn, staged};

    staged(|| {
        let word = "00000000000000001000";
        let process = asleep(spawn(std::process::Command::new("sleep").args(["1000", word])));
        let is_marked = |name: &str| {
            let renamed = Process { name: name.into(), ..process.clone() };
            has_marked_name(&renamed, &[name_mark(word.as_bytes())])
        };
        assert!(is_marked(&word[..NAME_KEPT]));
        assert!(!is_marked(&word[..NAME_KEPT - 1]));
        assert!(!is_marked(&"x".repeat(NAME_KEPT)));
    });
}
