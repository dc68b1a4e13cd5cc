//! Command lines as real programs show them. A `|` with a space on each side parts two arguments.

use super::Invocation;
use crate::mutate::Trial;

/// The input is a command line as the system keeps it, with a NUL between two arguments.
pub(crate) const TRIAL: Trial =
    Trial {
        samples: || {
            let lines = [
                "sh | -c | cd 'a b' && \"$BIN\"/orphanless --label x -- node server.js 2>&1; :",
                "npm exec orphanless node server.js",
                "uvx | orphanless==1.2 | --label | x | -- | node | server.js",
                r"cmd.exe | /c | C:\bin\orphanless.cmd --label %A% -- node server.js",
            ];
            lines.map(|line| line.replace(" | ", "\0").into()).into()
        },
        check: |bytes| {
            let line: Vec<&[u8]> = bytes.split(|&byte| byte == 0).collect();
            // Whatever the provider is, a tool that hands on its arguments is a launcher, and an outer
            // run is an owner.
            let arguments = [&[&b"--"[..]], &line[..]].concat();
            let theirs = Invocation::new(&arguments, &line);
            let behind =
                |first: [&'static str; 2]| [&first.map(str::as_bytes)[..], &arguments].concat();
            assert!(theirs.is_launched_by(&behind(["uvx", "orphanless"])));
            assert!(!theirs.is_launched_by(
                &[&[&b"orphanless"[..]], &behind(["--", "orphanless"])[..]].concat()
            ));
            theirs.is_followed_by_work(&line);

            let provider = words("node | server.js");
            let ours = Invocation::new(&words("--label | x | -- | node | server.js"), &provider);
            ours.is_followed_by_work(&line);
            ours.is_launched_by(&line)
        },
    };

#[test]
fn any_command_line_is_judged() {
    TRIAL.run();
}

fn words(line: &str) -> Vec<&str> {
    line.split(" | ").collect()
}

#[track_caller]
fn judge(options: &str, provider: &str, expected: bool, lines: &[&str]) {
    let invocation = Invocation::new(&[words(options), words(provider)].concat(), &words(provider));
    let is_wrong = |line: &&&str| invocation.is_launched_by(&words(line)) != expected;
    assert_eq!(lines.iter().filter(is_wrong).collect::<Vec<_>>(), [&""; 0]);
}

#[track_caller]
fn launchers(lines: &[&str]) {
    judge("--label | my app | --", "node | server.js", true, lines);
}

#[track_caller]
fn owners(lines: &[&str]) {
    judge("--label | my app | --", "node | server.js", false, lines);
}

#[test]
fn a_shell_whose_script_starts_us_is_a_launcher_however_that_is_quoted() {
    launchers(&[
        "sh | -c | orphanless --label 'my app' -- node server.js",
        r#"/bin/bash | -lc | cd "/my project" && A=1 ./bin/orphanless --label my\ app -- "node" 'server.js'; :"#,
        "-zsh | -c | (orphanless -- node server.js>log 2>&1)&wait",
        "/bin/sh | -ec | true\norphanless \\\n  --label \"my app\" \\\n  -- node server.js\ntrue",
        r#"bash | -c | source env.sh && eval 'orphanless --label '"'"'my app'"'"' -- node server.js' < /dev/null"#,
        r#"sh | -c | sh -c "\"/opt/my tools/orphanless\" -- node server.js; :"; :"#,
        "busybox | sh | -c | timeout 5 npx -y orphanless@latest -- node server.js|cat",
        r#"sh | -c | "$@"; : | sh | /usr/bin/orphanless | --label | my app | -- | node | server.js"#,
        "/bin/sh | node_modules/.bin/orphanless | -- | node | server.js",
    ]);
}

#[test]
fn what_a_shell_expands_may_be_anything() {
    launchers(&[
        r#"sh | -c | orphanless --label "$NAME" -- node server.js"#,
        "sh | -c | orphanless --label `basename $PWD` -- node $(ls *.js)",
        "sh | -c | orphanless $OPTIONS -- ~/bin/node server.js",
        "sh | -c | orphanless -- node serv*.js",
        "sh | -c | orphanless -- $RUNNER -- server.js",
        r#"sh | -c | orphanless "$@"; : | sh | -- | node | server.js"#,
        r#"sh | -c | "$ORPHANLESS" --label 'my app' -- node server.js; :"#,
        "sh | -c | $(which orphanless) -- node server.js",
    ]);
    owners(&[
        "sh | -c | orphanless $OPTIONS -- python other.py; . ./more.sh",
        "sh | -c | $TOOL -- $SERVER",
        "sh | -c | cd /src/orphanless; $TOOL",
    ]);
}

#[test]
fn package_runners_and_wrappers_are_launchers() {
    let programs = [
        "node | /usr/bin/npx | -y | orphanless",
        "uvx | orphanless",
        "/root/.local/bin/uv | tool | uvx | --from | orphanless==0.1.0 | orphanless",
        "uv | tool | run | orphanless@0.1.0",
        "uv | run | --with | orphanless | orphanless",
        "pipx | run | orphanless==0.1.0",
        "python3 | -m | orphanless",
        "node | /usr/lib/pnpm.cjs | dlx | orphanless",
        "bunx | orphanless",
        "node | /app/node_modules/orphanless/bin/orphanless.js",
        "timeout | -k | 5 | 60 | orphanless",
        "/usr/bin/time | -v | env | A=1 | orphanless",
        "sudo | -E | orphanless",
        "cargo | run | --bin | orphanless | --",
        "/home/me/.volta/bin/orphanless",
    ];
    for program in programs {
        launchers(&[&format!("{program} | --label | my app | -- | node | server.js")]);
        owners(&[&format!("{program} | --label | my app | -- | node | other.js")]);
    }
    launchers(&[
        "su | me | -c | cd app && orphanless -- node server.js",
        "node | nodemon | --exec | orphanless -- node server.js",
    ]);
    let without_dashes = ["uvx | orphanless | run | true", "sh | -c | orphanless run true; :"];
    judge("run", "true", true, &without_dashes);
}

#[test]
fn npm_is_a_launcher_where_it_runs_us_and_the_owner_where_it_runs_a_script() {
    launchers(&[
        "npm exec orphanless node server.js |  |  | ",
        "npm exec orphanless@0.1.0 --label my app -- node ser",
        "npm x orphanless",
        "npm exec cross-env A=1 orphanless -- node server.js",
    ]);
    owners(&["npm run dev |  | ", "npm run orphanless", "npm exec vitest orphanless", "npm exec"]);
}

#[test]
fn windows_has_launchers_too() {
    launchers(&[
        r"C:\Windows\system32\CMD.EXE | /c | npx.cmd | orphanless | --label | my app | -- | node | server.js",
        r#"cmd.exe | /d | /s | /c | C:\app\.bin\orphanless.cmd ^"--label^" ^"my^ app^" ^"--^" ^"node^" ^"server.js^""#,
        r"cmd | /c | set A=1&& Orphanless.EXE --label %NAME% -- node server.js",
        r"pwsh.exe | -Command | & 'C:\Program Files\orphanless.exe' -- node server.js",
        r"C:\node\node.exe | C:\node\npx-cli.js | orphanless | -- | node | server.js",
        r"C:\venv\Scripts\orphanless.exe | -- | node | server.js",
    ]);
    owners(&[r"cmd.exe | /c | C:\orphanless\test.cmd", "cmd.exe"]);
}

#[test]
fn a_process_that_merely_mentions_the_name_is_an_owner() {
    owners(&[
        "python | app.py | --project | /src/orphanless | --notes | orphanless",
        "python | app.py | --project | /src/orphanless | node | server.js",
        "python | app.py | --project | /src/orphanless | --verbose | -- | node | server.js",
        "python | -c | run(['orphanless', '--', 'node', 'server.js'])",
        "agent | -p | please run orphanless -- node server.js",
        "pytest | /src/orphanless/tests | -- | node | server.js",
        "not-orphanless | -- | node | server.js",
        "runner | orphanless-tests | -- | node | server.js",
        "runner | orphanless | -- | node | server.js | and | then | more",
        "sh | -c | orphanless -- node other.js; . ./more.sh",
        "sh | -c | orphanless list; ./start.sh",
        "bash | test.sh",
        "make | -C | /src/orphanless | dev",
        "",
    ]);
    assert!(!Invocation::new(&["--", "true"], &["true"]).is_launched_by(&[""; 0]));
}

#[test]
fn an_outer_run_is_an_owner() {
    owners(&[
        "orphanless | -- | orphanless | --label | my app | -- | node | server.js",
        "orphanless | -- | sh | -c | orphanless -- node server.js",
        "orphanless | run | ./wrap.sh | node | server.js",
        "orphanless | --supervise-for-host | orphanless",
        "orphanless | doctor | --play | owner | -- | node | server.js",
    ]);
}

#[test]
fn a_provider_may_hold_any_bytes() {
    let line = r#"sh | -c | orphanless -- sh -c 'echo "a;b" & wait $!' it\'s '' C:\\x; :"#;
    judge("--", r#"sh | -c | echo "a;b" & wait $! | it's |  | C:\x"#, true, &[line]);
    let (ours, theirs): (&[&[u8]], &[&[u8]]) = (&[b"--", b"\xff"], &[b"uvx", b"orphanless"]);
    assert!(Invocation::new(ours, &ours[1..]).is_launched_by(&[theirs, ours].concat()));
}

#[test]
fn only_a_script_with_more_to_do_goes_on_after_a_background_start() {
    let provider = ["sh", "-c", "prepare; serve 2>&1"];
    let arguments = [&["--background", "--"], &provider[..]].concat();
    let invocation = super::Invocation::new(&arguments, &provider);
    let start = "orphanless --background -- sh -c 'prepare; serve 2>&1'";
    for (rest, goes_on) in [
        ("", false),
        (" >log 2>&1", false),
        (" &>log; :", false),
        (" && echo started || cat log", false),
        ("; orphanless --background -- other", false),
        (" && ./test.sh", true),
        (" >log 2>&1\npytest", true),
    ] {
        let script = format!("build && {start}{rest}");
        assert_eq!(invocation.is_followed_by_work(&["sh", "-c", &script]), goes_on, "{script}");
    }
}
