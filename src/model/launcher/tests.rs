//! Command lines as real programs show them. A `|` with a space on each side parts two arguments.

use super::{Ancestor, Us};
use crate::mutate::Trial;

const OURS: &str = "--label | my app | -- | node | server.js";

/// The input is a command line as the system keeps it, with a NUL between two arguments.
pub(crate) const TRIAL: Trial = Trial {
    samples: || {
        let lines = [
            "bash | -eo | pipefail | -c | cd 'a b' && \"$BIN\"/orphanless --label x -- node",
            "npm exec orphanless --label x node server.js",
            "pwsh | -NoProfile | -ex | Bypass | -Command | dir",
            r"cmd.exe | /d/s | /c | C:\bin\orphanless.cmd --label %A% -- node server.js",
        ];
        lines.map(|line| line.replace(" | ", "\0").into()).into()
    },
    check: |bytes| {
        let line: Vec<&[u8]> = bytes.split(|&byte| byte == 0).collect();
        // Whatever the provider is, a tool that hands on its arguments is a launcher, and an outer
        // run is an owner.
        let ours = [&[&b"--"[..]], &line[..]].concat();
        let behind = |first: &'static str| {
            let first: Vec<_> = first.split(' ').map(str::as_bytes).collect();
            Ancestor::new(&[first, ours.clone()].concat(), false)
        };
        let us_here = Us { arguments: Ancestor::new(&ours, false).arguments, ..us(OURS) };
        assert!(behind("uvx orphanless").is_launcher(&us_here));
        assert!(!behind("orphanless -- orphanless").is_launcher(&us_here));
        Ancestor::new(&line, false).is_launcher(&us(OURS))
    },
};

#[test]
fn any_command_line_is_judged() {
    TRIAL.run();
}

fn words(line: &str) -> Vec<String> {
    line.split(" | ").map(String::from).collect()
}

fn us(arguments: &str) -> Us {
    Us::new(words(&format!("orphanless | {arguments}")))
}

#[track_caller]
fn judge(ours: &str, expected: bool, lines: &[&str]) {
    let is_launcher = |line| Ancestor::new(&words(line), false).is_launcher(&us(ours));
    let wrong: Vec<_> = lines.iter().filter(|line| is_launcher(line) != expected).collect();
    assert_eq!(wrong, [&""; 0]);
}

#[track_caller]
fn launchers(lines: &[&str]) {
    judge(OURS, true, lines);
}

#[track_caller]
fn owners(lines: &[&str]) {
    judge(OURS, false, lines);
}

#[test]
fn a_shell_with_a_command_string_is_a_launcher_whatever_that_says() {
    launchers(&[
        "sh | -c | $ANYTHING",
        "/bin/bash | -lc | . ./start.sh",
        "-zsh | -c | -l | start",
        "bash | --noprofile | --norc | -eo | pipefail | +x | -O | extglob | -c | start",
        "bash | --rcfile | my.rc | -ic | start",
        "/usr/bin/zsh-5.9 | --emulate | sh | -c | start",
        "ksh93 | -c | start",
        "busybox | sh | -c | start",
        "fish | --command=start",
        r"C:\Git\usr\bin\BASH.EXE | -c | start",
    ]);
    owners(&[
        "bash",
        "-zsh | -il",
        "sh | test.sh | -c",
        "bash | -s | -- | -c",
        "sh | -o | noclobber",
    ]);
    owners(&["python3 | -c | start()", "ssh | -c | aes | host", "bash | --norc | -C | test.sh"]);
}

#[test]
fn a_fork_is_a_launcher_only_if_it_is_a_shell() {
    let is_launcher = |line| Ancestor::new(&words(line), true).is_launcher(&us(OURS));
    assert_eq!(["-bash", "sh | test.sh", "python3 | app.py"].map(is_launcher), [true, true, false]);
}

#[test]
fn a_shell_of_windows_is_a_launcher_unless_it_runs_a_file_or_stays() {
    launchers(&[
        r"C:\Windows\system32\CMD.EXE | /C | start",
        "cmd | /d | /e:on | /s | /cstart",
        "cmd | /d/s/c | start /k",
        "pwsh.exe | -NoProfile | -NonInteractive | -Command | start",
        "pwsh | -ex | Bypass | -c | start",
        "pwsh | -no | -c | start",
        "pwsh | -wd | app | -EncodedCommand | ZABpAHIA",
        "powershell | -ExecutionPolicy | Bypass | start",
        "powershell | -Sta | /command | start",
    ]);
    owners(&[
        "cmd.exe",
        "cmd | /k | setup.cmd | /c",
        "powershell | -ExecutionPolicy | Bypass",
        "powershell | -File | test.ps1 | -c | x",
        "pwsh | test.ps1 | -Command | x",
        "pwsh | -noexit | -command | . shellIntegration.ps1",
        "pwsh | -Command | -",
    ]);
}

#[test]
fn a_program_that_was_told_to_start_us_is_a_launcher() {
    let programs = [
        "node | /usr/bin/npx | -y | orphanless",
        "/root/.local/bin/uv | tool | uvx | --from | orphanless==0.1.0 | orphanless",
        "uv | tool | run | orphanless@0.1.0",
        "pipx | run | orphanless==0.1.0",
        "python3 | -m | orphanless",
        "node | /app/node_modules/orphanless/bin/orphanless.js",
        "/bin/sh | node_modules/.bin/orphanless",
        "timeout | -k | 5 | 60 | orphanless",
        "cargo | run | --bin | orphanless | --",
        "/home/me/.volta/bin/orphanless",
        r"C:\venv\Scripts\Orphanless.EXE",
    ];
    for program in programs {
        launchers(&[&format!("{program} | {OURS}")]);
        owners(&[&format!("{program} | --key | other | -- | node | server.js")]);
    }
    launchers(&[
        "timeout | 60 | bash | -ec | cd app&&'/my tools/orphanless' '--label' x -- $SERVER; :",
        r#"su | me | -c | sh -c "(\"orphanless\" \"--label\" x -- server)""#,
        "node | nodemon | --exec | orphanless \\\n --label x -- node server.js",
        "xargs | orphanless | --label",
    ]);
    judge("node | server.js", true, &["npx | orphanless | -- | node | server.js"]);
}

#[test]
fn npm_is_a_launcher_where_it_runs_us_and_the_owner_where_it_runs_a_script() {
    launchers(&[
        "npm exec orphanless@0.1.0 --label my app -- node ser |  |  | ",
        "npm exec cross-env A=1 orphanless --label my app -- node server.js",
        "npm exec |  | ",
    ]);
    owners(&["npm run dev |  | ", "npm run orphanless", "npm exec vitest orphanless", "npm test"]);
}

#[test]
fn a_process_that_merely_mentions_the_name_is_an_owner() {
    owners(&[
        "python | app.py | --project | /src/orphanless | --notes | orphanless",
        "python | -c | run(['/bin/orphanless', '--label', 'my app', '--', 'node', 'server.js'])",
        "pytest | /src/orphanless/tests | --label",
        "not-orphanless | --label",
        "runner | orphanless-tests | --label",
        "make | -C | /src/orphanless | dev",
        "tail | orphanless.log | --label",
        "busybox",
        "",
    ]);
}

#[test]
fn an_outer_run_is_an_owner() {
    owners(&[
        "orphanless | --label | outer | -- | orphanless | --label | my app | -- | node | server.js",
        "orphanless | -- | sh | -c | orphanless --label 'my app' -- node server.js",
        "orphanless | --supervise-for-host | orphanless",
    ]);
}

#[test]
fn a_renamed_copy_is_known_by_its_own_name_alone() {
    let line = words("timeout | 60 | bin/orphanless-arm64 | --label | x");
    let is_launcher =
        |path| Ancestor::new(&line, false).is_launcher(&Us::new([path, "--label", "x"]));
    assert_eq!(["bin/orphanless-arm64", "orphanless", "60"].map(is_launcher), [true, false, false]);
}
