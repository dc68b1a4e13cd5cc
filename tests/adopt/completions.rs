//! The completion scripts, loaded as the help says and asked by the real shells.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{ORPHANLESS, Scene, can_run};
use crate::{orphanless, printed};

/// What is typed before the tab, and the one word that it has to lead to.
const CASES: [(&str, &str); 7] = [
    ("orphanless doc", "doctor"),
    ("orphanless --lifet", "--lifetime"),
    ("orphanless --lifetime se", "session"),
    ("orphanless run --term-g", "--term-grace"),
    ("orphanless reclaim --ki", "--kill"),
    ("orphanless doctor --j", "--json"),
    ("orphanless completions fi", "fish"),
];

/// `script` gets the typed line as its argument, and prints what the shell makes of it.
fn assert_completes(shell: &[&str], script: &str) {
    if !can_run(&format!("{} --version", shell[0])) {
        return;
    }
    let scene = Scene::new();
    symlink(ORPHANLESS, scene.path("orphanless")).expect("a link");
    fs::write(scene.path("script"), script).expect("a file");
    let inherited = std::env::var("PATH").expect("a PATH");
    let path = format!("PATH={}:{inherited}", scene.folder().display());
    let home = format!("HOME={}", scene.folder().display());
    for (typed, word) in CASES {
        let command = [&["env", &path, &home, "TERM=dumb"], shell, &["script", typed]].concat();
        let offered = printed(scene.run(&command));
        assert!(offered.split_whitespace().any(|it| it == word), "{typed}: {offered:?}");
    }
}

#[test]
fn bash_completes() {
    let script = r#"
        eval "$(orphanless completions bash)"
        COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        function=$(complete -p orphanless | sed 's/.*-F \([^ ]*\).*/\1/')
        $function orphanless "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
        echo "${COMPREPLY[@]}""#;
    assert_completes(&["bash"], script);
}

#[test]
fn zsh_completes() {
    // It completes only at a terminal. Ctrl-A and `print` then write the line out, and not run it.
    let script = r#"
        zmodload zsh/zpty
        zpty shell zsh -f -i
        zpty -w shell 'bindkey -e; autoload compinit; compinit -u; source <(orphanless completions zsh); PS1=$((6*7))%%'
        zpty -r shell seen '*42%*'
        zpty -w shell "$1"$'\t\C-a'"print -r -- >line "
        zpty -w shell exit
        while zpty -r shell seen; do :; done
        cat line"#;
    assert_completes(&["zsh", "-f"], script);
}

#[test]
fn fish_completes() {
    let script = "orphanless completions fish | source; complete --do-complete $argv[1]";
    assert_completes(&["fish", "--no-config"], script);
}

#[test]
fn an_unknown_shell_is_refused_with_the_known_ones() {
    let output = orphanless(&Scene::new(), &["completions", "csh"]);
    assert_eq!(output.status.code(), Some(125));
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(["csh", "bash", "zsh", "fish"].iter().all(|name| message.contains(name)), "{message}");
}
