//! Bad input, and starts that fail.

#[cfg(target_os = "linux")]
use std::fs::File;

use crate::common::{Staging, complaint, shell, text};
#[cfg(target_os = "linux")]
use crate::support::until;
use crate::support::{ORPHANLESS, Scene, Started};
#[cfg(target_os = "linux")]
use crate::support::{can_act_as_nobody, can_run};

#[test]
fn a_bad_option_is_named_with_a_good_value_and_starts_nothing() {
    let scene = Scene::new();
    for (options, hint) in [
        ("--lifetime forever", "one-shot"),
        ("--close slam", "stdin-end-and-sigterm"),
        ("--stdio both", "direct"),
        ("--timeout soon", "250ms"),
        ("--timeout 99999999999999999999h", "250ms"),
        ("--term-grace -1s", "250ms"),
        ("--stdin-grace nan", "250ms"),
        ("--reap-timeout 1.2.3", "250ms"),
        ("--drain-timeout=", "250ms"),
        ("--max-output 1XB", "64KiB"),
        ("--max-output -1", "64KiB"),
        ("--max-output 10 --stdio direct", "direct"),
        ("--owner-pid 0", "4242"),
        ("--owner-pid -1", "4242"),
        ("--owner-pid 99999999999", "4242"),
        ("--env NAME", "NAME=VALUE"),
        ("--env =value", "NAME=VALUE"),
        ("--env-remove A=1", "RUST_LOG"),
        ("--report-fd -1", "such as 3"),
        ("--report-fd 1 --report file", "cannot be used with"),
        ("--timeuot 1s", "--timeout"),
    ] {
        let output = scene.run(&scene.words(options, "up"));
        let (stderr, name) = (text(&output.stderr), options.split([' ', '=']).next().unwrap());
        assert_eq!(output.status.code(), Some(125), "{options}");
        assert!(stderr.contains(name) && stderr.contains(hint), "{options}: {stderr}");
        assert!(output.stdout.is_empty() && scene.journal().is_empty(), "{options}");
    }
}

#[test]
fn an_option_that_needs_text_and_gets_other_bytes_is_named() {
    let scene = Scene::new();
    for (options, name) in [
        (r#"--label "$b""#, "--label"),
        (r#"run --env A="$b" --timeout="$b""#, "--timeout"),
        (r#"--cwd "$b" --key "--$b""#, "--key"),
        (r#"list --json --label="$b""#, "--label"),
    ] {
        let script = format!(r#"b=$(printf '\377'); exec "$1" {options} -- true"#);
        let output = scene.run(&shell(&script, &[ORPHANLESS.into()]));
        assert!(complaint(&output, 125).contains(&format!("bad {name}: ")), "{options}");
    }
}

#[test]
fn no_program_is_a_bad_option() {
    let scene = Scene::new();
    for words in [&[][..], &["--"], &["run"], &["--label", "x"], &["run", "--timeout"]] {
        let output = scene.run(&[&[ORPHANLESS], words].concat());
        assert_eq!(output.status.code(), Some(125), "{words:?}");
        assert!(output.stdout.is_empty() && !output.stderr.is_empty(), "{words:?}");
    }
}

#[test]
fn the_largest_and_smallest_durations_work() {
    let scene = Scene::new();
    for value in ["0", "5000000h", "0.000000001"] {
        let waits = ["stdin-grace", "term-grace", "drain-timeout"];
        let options = waits.map(|wait| format!("--{wait} {value}")).join(" ");
        let options = format!("{options} --timeout 5000000h --reap-timeout 5000000h");
        let output = scene.run(&scene.words(&options, "fork { up hang } out:ran exit:5"));
        assert_eq!((output.status.code(), text(&output.stdout)), (Some(5), "ran".into()));
    }
}

#[test]
fn a_failed_spawn_has_its_status_its_marked_line_and_its_report() {
    let scene = Scene::new();
    scene.write_program("orphaned", b"#!/missing/interpreter -x\n");
    scene.write_program("dos", b"#!/bin/sh\r\n");
    scene.write_program("foreign", b"\x7fELF\0\0\0\0 for another machine");
    std::fs::write(scene.path("plain"), "#!/bin/sh\n").unwrap();
    std::os::unix::fs::symlink("loop", scene.path("loop")).unwrap();
    for (options, program, status, errno, words) in [
        ("", "no-such-program", 127, "ENOENT", "program \"no-such-program\" was not found"),
        ("", "./two\nlines", 127, "ENOENT", "was not found"),
        ("", "", 127, "ENOENT", "was not found"),
        ("", "./orphaned", 127, "ENOENT", "interpreter \"/missing/interpreter\""),
        ("--env PATH=/missing:.", "dos", 127, "ENOENT", r#"interpreter "/bin/sh\r""#),
        ("", "./plain", 126, "EACCES", "cannot be started"),
        ("", "/", 126, "EACCES", "cannot be started"),
        ("", "./plain/below", 126, "ENOTDIR", "cannot be started"),
        ("", "./loop", 126, "ELOOP", "cannot be started"),
        ("", "./foreign", 126, "ENOEXEC", "cannot be started"),
        ("--cwd missing", "true", 125, "ENOENT", "working folder \"missing\""),
        ("--cwd plain", "true", 125, "ENOTDIR", "working folder \"plain\""),
    ] {
        let line = complaint(&scene.run(&scene.supervised(options, &[program])), status);
        assert!(line.starts_with(&format!("orphanless: spawn failed [{errno}]: ")), "{line}");
        assert!(line.contains(words), "{line}");
        let [finished] = &scene.events()[..] else { panic!("not one event") };
        assert_eq!([&finished["cause"], &finished["root"]], ["spawn-failed", "never-started"]);
        assert!(finished["code"].is_null() && finished["tree"].is_null(), "{finished}");
        assert!(finished["error"].as_str().unwrap().contains(words));
    }
    scene.await_none();
}

#[test]
fn the_marked_line_comes_after_the_log() {
    let scene = Scene::new();
    let mut command = scene.command(&scene.supervised("", &["no-such-program"]));
    let output = Started(command.env("ORPHANLESS_LOG", "trace").spawn().unwrap()).finish();
    let stderr = text(&output.stderr);
    let (log, last) = stderr.trim_end().rsplit_once('\n').unwrap();
    assert!(log.contains("info") && last.starts_with("orphanless: spawn failed ["), "{stderr}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_that_is_still_being_written_is_waited_for_but_only_briefly() {
    let scene = Scene::new();
    scene.write_program("busy", b"#!/bin/sh\nexit 5\n");
    let writer = File::options().append(true).open(scene.path("busy")).unwrap();
    let words = scene.supervised("", &["./busy"]);
    assert!(complaint(&scene.run(&words), 126).contains("[ETXTBSY]"));
    assert!(scene.event("finished")["elapsed_ms"].as_u64() >= Some(100));

    drop(writer);
    until("a start", || (scene.run(&words).status.code() == Some(5)).then_some(()));
}

#[test]
fn with_few_descriptors_it_runs_properly_or_says_why_not() {
    let scene = Scene::new();
    let reason = match cfg!(target_env = "musl") {
        true => "No file descriptors available",
        false => "Too many open files",
    };
    let mut statuses = Vec::new();
    for limit in 4..=32 {
        let steps = "fork { setsid up hang } out:ran exit:5";
        let words = scene.words("--lifetime session --term-grace 100ms", steps);
        let output =
            scene.start(&shell(&format!(r#"ulimit -n {limit}; exec "$@""#), &words)).finish();
        match output.status.code() {
            Some(5) => assert_eq!(output.stdout, b"ran"),
            _ => assert!(complaint(&output, 125).contains(reason), "at {limit}"),
        }
        statuses.push(output.status.code());
    }
    scene.await_none();
    assert_eq!((statuses[0], statuses.pop().unwrap()), (Some(125), Some(5)));
}

#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs capabilities")]
fn a_process_that_may_not_be_signalled_is_a_survivor_and_a_failure() {
    let scene = Scene::new();
    let powerless = ["setpriv", "--bounding-set=-kill", "--inh-caps=-kill"].map(String::from);
    // Out of the group, which the backstop would kill with the rights of root.
    let stranger = "setsid setpriv --reuid=65534";
    if !can_act_as_nobody() || !can_run(&format!("{} {stranger} true", powerless.join(" "))) {
        return;
    }
    let script =
        format!("{stranger} sh -c 'echo $$; exec sleep 120 >&- 2>&-' | head -n 1 & read x");
    let words = scene.supervised("--term-grace 20ms --reap-timeout 500ms", &shell(&script, &[]));
    let mut run = scene.start(&[&powerless[..], &words].concat());
    let mut stdout = std::io::BufRead::lines(std::io::BufReader::new(run.stdout.take().unwrap()));
    let pid = crate::support::within("its pid", move || stdout.next().unwrap().unwrap());
    // In the middle of its exec it has another name, and shows the portable backend no id.
    let has_id = |environment: Vec<u8>| text(&environment).contains("ORPHANLESS_ID=");
    let read = |file| std::fs::read(format!("/proc/{pid}/{file}")).unwrap();
    until("its exec", || (read("comm") == b"sleep\n" && has_id(read("environ"))).then_some(()));

    drop(run.stdin.take());
    assert!(complaint(&run.finish(), 125).contains(&pid));
    let finished = scene.event("finished");
    assert_eq!([&finished["root"], &finished["tree"]], ["exited", "live"]);
    let survivor = &finished["survivors"][0];
    assert_eq!([&survivor["name"], &survivor["why"]], ["sleep", "EPERM"]);
    assert_eq!(survivor["pid"].to_string(), pid);
}

#[test]
fn a_limit_on_file_sizes_does_not_kill_the_supervisor() {
    let scene = Scene::new();
    let words = scene.supervised("--report /dev/null", &shell("echo ran; exit 5", &[]));
    let output = scene.run(&shell(r#"ulimit -f 0; exec "$@""#, &words));
    assert_eq!((output.status.code(), text(&output.stdout)), (Some(5), "ran\n".into()));
}

#[test]
fn a_report_that_cannot_be_written_is_named_also_where_stderr_is_handed_over() {
    if !crate::support::require(std::fs::exists("/dev/full").unwrap(), "there is no /dev/full") {
        return;
    }
    let output = Scene::new().run_script("--stdio direct --report /dev/full", "sleep 0.3");
    assert!(complaint(&output, 125).contains("the report cannot be written"));
}
