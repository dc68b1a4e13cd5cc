//! `orphanless man`.

use std::fs;

use crate::support::{Scene, can_run};
use crate::{SUBCOMMANDS, options_of, orphanless, printed};

#[test]
fn the_one_page_has_each_subcommand_with_its_options() {
    let scene = Scene::new();
    let page = printed(orphanless(&scene, &["man"])).replace("\\-", "-");
    let (general, commands) = page.split_once(".SH COMMANDS\n").expect("a section");
    assert!(options_of(&scene, "run").len() > 20);
    for name in SUBCOMMANDS {
        let mut sections = commands.split(".SS \"orphanless ");
        let own = sections.find(|section| section.starts_with(name)).expect(name);
        for option in options_of(&scene, name) {
            let section = if name == "run" { general } else { own };
            assert!(section.contains(&format!(".TP\n\\fB{option}\\fR")), "{name} {option}");
        }
    }
}

#[test]
fn it_renders_without_a_warning_and_its_examples_can_be_copied() {
    if !can_run("groff --version") {
        return;
    }
    let scene = Scene::new();
    fs::write(scene.path("page"), printed(orphanless(&scene, &["man"]))).expect("a file");
    let page = printed(scene.run(&["groff", "-man", "-ww", "-Tutf8", "-P-cbou", "page"]));
    for text in [
        "\nDESCRIPTION\n",
        "\nEXIT STATUS\n",
        "\nENVIRONMENT\n",
        "orphanless -- npm run dev\n",
        "# in ~/.bashrc\n",
    ] {
        assert!(page.contains(text), "{text:?} in\n{page}");
    }
    let words = page.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("Possible values: • command • one-shot • session"), "{page}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error_and_no_panic() {
    let scene = Scene::new();
    for args in ["man", "completions bash", "doctor", "--help"] {
        let output =
            scene.run(&["sh", "-c", &format!("\"$0\" {args} >/dev/full"), crate::ORPHANLESS]);
        assert_eq!(output.status.code(), Some(125), "{args}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("No space left"), "{args}");
    }
}
