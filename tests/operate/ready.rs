//! `--ready-line`, `--ready-timeout` and `wait_ready`.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Stdio;
use std::time::Duration;

use orphanless::{Cause, Error};
use serde_json::json;

use crate::desk::Said;
#[cfg(target_os = "linux")]
use crate::support::Started;
use crate::support::{ENDLESS, PATIENCE, Scene, pattern, within};

/// The stand-in, with steps that may hold white space.
fn printing(scene: &Scene, steps: &[&str]) -> Vec<String> {
    scene.standin("").into_iter().chain(steps.iter().map(|&step| step.into())).collect()
}

#[test]
fn the_lines_of_real_programs_give_their_addresses() {
    let vite = "out:  \x1b[32m➜\x1b[39m  \x1b[1mLocal\x1b[22m:   \
                \x1b[36mhttp://localhost:\x1b[1m5173\x1b[22m/\x1b[39m\n";
    let devtools = "ws://127.0.0.1:41181/devtools/browser/5b1c-77";
    let chromium = format!("err:\nDevTools listening on {devtools}\n");
    let opencode = "out:opencode server listening on http://127.0.0.1:4096\n";
    for (step, text, url, port) in [
        (opencode, "listening on", Some("http://127.0.0.1:4096"), Some(4096)),
        (&chromium, "DevTools listening", Some(devtools), Some(41181)),
        (vite, "Local:", Some("http://localhost:5173/"), Some(5173)),
        ("out:up at http://[::1]:8080/\r\n", "up at", Some("http://[::1]:8080/"), Some(8080)),
        ("err:12:30:01 db:5432 bound [::]:9000\r\n", "bound", None, Some(9000)),
        ("out:see http://a:1\nready\nready on b:2\n", "ready", None, None),
    ] {
        let scene = Scene::new();
        let mut command = scene.embedded(&printing(&scene, &[step, "hang"]));
        let mut child =
            command.ready_line(text).report(scene.path("report")).spawn().expect("a child");
        let ready = child.wait_ready_timeout(PATIENCE).expect("readiness").expect("in time");
        assert_eq!((ready.url.as_deref(), ready.port), (url, port), "{step:?}");
        assert!(ready.line.contains(text) && !ready.line.contains(['\x1b', '\r', '\n']));
        assert_eq!(child.wait_ready().expect("the same again"), ready);

        let event = scene.event("ready");
        assert_eq!(
            [&event["line"], &event["url"], &event["port"]],
            [&json!(ready.line), &json!(url), &json!(port)]
        );
        assert_eq!(scene.column("list", "port"), [json!(port)]);
    }
}

#[test]
fn a_line_that_is_split_across_writes_is_found_and_relayed_as_it_comes() {
    let scene = Scene::new();
    let mut run = scene.supervise("--ready-line listening", "cat");
    for piece in ["lis\x1b[", "1mtening on 127.0.0.1:40", "96\n"] {
        run.stdin.as_mut().expect("a pipe").write_all(piece.as_bytes()).expect("a write");
        let mut stdout = run.stdout.take().expect("a pipe");
        run.stdout = Some(within("the echo", move || {
            let mut echo = vec![0; piece.len()];
            stdout.read_exact(&mut echo).expect("bytes");
            assert_eq!(echo, piece.as_bytes());
            stdout
        }));
    }
    assert_eq!(scene.event("ready")["port"], 4096);
}

#[test]
fn a_prompt_without_a_line_end_counts_after_a_while() {
    let scene = Scene::new();
    let run = scene.live("--ready-line prompt", "out:prompt> up hang");
    assert_eq!(run.event("ready")["line"], "prompt>");
}

#[test]
fn output_to_a_file_or_to_null_is_looked_at_too() {
    for target in ["out", "/dev/null"] {
        let scene = Scene::new();
        let words = scene.supervised("--ready-line on", &printing(&scene, &["out:on :80\nmore"]));
        let mut command = scene.command(&words);
        command.stdout(File::create(scene.path(target)).expect("a file")).stdin(Stdio::null());
        Said::by(&mut command).success();
        let names: Vec<_> = scene.events().iter().map(|event| event["event"].clone()).collect();
        assert_eq!(names, ["started", "ready", "root-exited", "finished"]);
        if target == "out" {
            assert_eq!(std::fs::read(scene.path("out")).expect("a file"), b"on :80\nmore");
        }
    }
}

#[test]
fn bulk_before_and_after_the_line_arrives_whole_with_one_ready_event() {
    let scene = Scene::new();
    let steps = ["out-bytes:300000", "out:\nREADY\nREADY\n", "out-bytes:3000000"];
    let output = scene.run(&scene.supervised("--ready-line READY", &printing(&scene, &steps)));
    assert!(
        output.stdout
            == [&pattern(300_000), &b"\nREADY\nREADY\n"[..], &pattern(3_000_000)].concat()
    );
    assert_eq!(scene.events().iter().filter(|event| event["event"] == "ready").count(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn an_endless_line_takes_bounded_memory() {
    let scene = Scene::new();
    let script = "echo; read _; head -c 4000000 /dev/zero; echo ' READY on :81'; read _";
    let mut command = scene.command(&scene.supervised("--ready-line READY", &["sh", "-c", script]));
    let mut run = Started(command.stdout(Stdio::null()).spawn().expect("a start"));
    let [_, supervisor] = scene.supervisors();
    let kib = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", supervisor.0));
        let status = status.expect("a process");
        let size = status.split("VmPeak:").nth(1).and_then(|rest| rest.split_whitespace().next());
        size.expect("a size").parse::<u64>().expect("a number")
    };
    let before = kib();
    run.stdin.as_mut().expect("a pipe").write_all(b"\n").expect("a write");
    let ready = scene.event("ready");
    assert_eq!(ready["port"], 81);
    assert!(ready["line"].as_str().expect("a line").len() <= 8192);
    assert!(kib() < before + 2000, "from {before} KiB to {} KiB", kib());
}

#[test]
fn the_ready_timeout_stops_only_a_provider_that_is_not_ready() {
    let scene = Scene::new();
    let words = scene.supervised("--ready-line READY --ready-timeout 50ms", &scene.standin("hang"));
    let said = Said::from(scene.run(&words));
    said.assert_failure(124, &["ready timeout", "\"READY\""]);
    assert_eq!(said.stderr.lines().count(), 1);
    assert_eq!(scene.event("finished")["cause"], "not-ready");

    // The later limit shows that the earlier one has passed.
    let options = "--ready-line READY --ready-timeout 2s --timeout 2010ms";
    scene.run(&scene.supervised(options, &["sh", "-c", "echo READY; sleep 100"]));
    assert_eq!(scene.event("finished")["cause"], "timeout");
}

#[test]
fn an_exit_before_the_line_is_reported_at_once_with_the_stderr_tail() {
    let scene = Scene::new();
    let steps = "fork { note:SIGTERM up hang } err:port-in-use exit:3";
    let mut command = scene.embedded(&scene.standin(steps));
    command.ready_line("READY").ready_timeout(PATIENCE * 2).term_grace(PATIENCE * 2);
    let mut child = command.spawn().expect("a child");
    let outcome = child.wait_ready_timeout(PATIENCE);
    child.kill().expect("a report");

    let error = outcome.expect_err("no readiness");
    assert!(error.to_string().ends_with("port-in-use"), "{error}");
    let Error::NotReady { report, stderr_tail, .. } = error else { panic!("{error}") };
    assert_eq!(report.status.and_then(|status| status.code()), Some(3));
    assert_eq!((report.cause, &stderr_tail[..]), (Cause::ProviderExited, &b"port-in-use"[..]));

    let options = format!("--ready-line READY --ready-timeout {ENDLESS}");
    assert_eq!(scene.supervise(&options, "exit:3").wait().code(), Some(3));
}

#[test]
fn wait_ready_gives_up_at_its_own_limit_or_at_the_ready_timeout() {
    let scene = Scene::new();
    let mut command = scene.embedded(&scene.standin("hang"));
    let mut child = command.ready_line("READY").spawn().expect("a child");
    assert_eq!(child.wait_ready_timeout(Duration::from_millis(10)).expect("no error"), None);
    assert!(child.try_wait().expect("a look").is_none());

    let mut child = command.ready_timeout(Duration::from_millis(10)).spawn().expect("a child");
    let error = within("the timeout", move || child.wait_ready()).expect_err("no readiness");
    assert!(matches!(&error, Error::NotReady { report, .. } if report.cause == Cause::NotReady));
}

#[test]
fn options_that_cannot_work_are_refused() {
    let scene = Scene::new();
    for (options, named) in [
        ("--ready-timeout 1s", "--ready-timeout"),
        ("--ready-line=", "--ready-line"),
        ("--ready-line up --stdio direct", "--ready-line"),
        ("--key=", "--key"),
        ("--spare /usr/bin/tmux", "--spare"),
    ] {
        scene.cli(&format!("{options} -- touch ran")).assert_failure(125, &[named]);
    }
    assert!(!scene.path("ran").exists());
}

#[test]
#[cfg_attr(any(orphanless_force_portable, not(target_os = "linux")), ignore = "it has no splice")]
fn once_it_is_ready_a_splicing_relay_no_longer_reads_the_bulk() {
    if !std::fs::exists("/proc/self/io").unwrap_or(false) {
        return crate::support::skip("this kernel does not count what a process reads");
    }
    const BULK: u64 = 32 << 20;
    let scene = Scene::new();
    let steps = ["out:READY\n", "eof", &format!("out-bytes:{BULK}"), "hang"];
    let mut run = scene
        .start(&scene.supervised("--stdio splice --ready-line READY", &printing(&scene, &steps)));
    scene.event("ready");
    run.stdin = None;
    let mut output = run.stdout.take().expect("a pipe").take(BULK);
    let copied =
        within("the bulk", move || (std::io::copy(&mut output, &mut std::io::sink()), output));
    assert_eq!(copied.0.expect("bytes"), BULK);

    let counts = std::fs::read_to_string(format!("/proc/{}/io", scene.supervisors()[1].0));
    let counts = counts.expect("a process");
    let read: u64 = counts.split_whitespace().nth(1).expect("a count").parse().expect("a number");
    assert!(read < BULK / 2, "{counts}");
}
