//! The recipes of docs/recipes.md that start a server in the background, as they stand there.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::install;
use crate::recipes::{recipe, shell, write};
use crate::sandbox::{START_PATIENCE, Sandbox, sandboxed};
use crate::support::{AT_LEISURE, ORPHANLESS, Started, can_run, poll};
use crate::work::postgres_state;

#[track_caller]
fn kill_owner_of(sandbox: &Sandbox, mut owner: Started, servers: &[&str]) {
    let names = sandbox.names();
    for server in servers {
        assert!(names.iter().any(|name| name.starts_with(server)), "no {server} in {names:?}");
    }
    owner.kill();
}

fn write_tests(script: &str) {
    write("run-tests", &format!("#!/bin/sh -e\n{script}\n"));
    shell("chmod +x run-tests");
}

#[test]
fn postgres_through_pg_ctl() {
    if !install::server("pg_ctl") {
        return;
    }
    sandboxed(|sandbox| {
        write("script", recipe("Postgres in a test script"));
        write_tests("psql -c 'create table work as select 42'; echo ready");
        assert!(sandbox.owner(&["sh", "script"]).wait().success());

        // At once, while the first may be shutting down, and with a client that stays connected.
        write_tests(r"exec psql -c 'table work' -c '\! echo ready' -c 'select pg_sleep(600)'");
        kill_owner_of(&sandbox, sandbox.owner(&["sh", "script"]), &["postgres", "psql"]);
        sandbox.assert_only_left(&[]);
        assert_eq!(postgres_state(), "shut down");
        let log = fs::read_to_string("postgres.log").expect("a log");
        assert_eq!(log.matches("database system is shut down").count(), 2, "{log}");
    });
}

#[test]
fn postgres_with_no_further_option() {
    const SCRIPT: &str = r#"
        export PGDATA=db PGHOST="$PWD"
        orphanless --background --lifetime tree -- pg_ctl -w start
        psql postgres -c 'select 1'
        echo ready
        exec sleep 600"#;
    if !install::server("pg_ctl") {
        return;
    }
    sandboxed(|sandbox| {
        // Without fsync, a slow disk cannot use up the default grace.
        shell("initdb --no-sync --auth=trust db");
        shell("printf \"fsync=off\\nunix_socket_directories='$PWD'\\n\" >> db/postgresql.conf");
        write("script", SCRIPT);
        kill_owner_of(&sandbox, sandbox.owner(&["sh", "-e", "script"]), &["postgres"]);
        sandbox.assert_only_left(&[]);
        assert_eq!(postgres_state(), "shut down");
    });
}

#[test]
fn redis_and_nginx_from_a_script() {
    const TESTS: &str = r#"
        redis-cli -p 6390 set work kept
        python -c 'import urllib.request as web; web.urlopen("http://127.0.0.1:8080/")'
        echo ready
        exec sleep 600"#;
    if !(install::server("redis-server") && install::server("nginx")) {
        return;
    }
    sandboxed(|sandbox| {
        write("script", recipe("Redis and nginx in a test script"));
        write_tests(TESTS);
        kill_owner_of(&sandbox, sandbox.owner(&["sh", "script"]), &["redis-server", "nginx"]);
        sandbox.assert_only_left(&["sleep"]);
        assert!(fs::exists("dump.rdb").expect("a folder"), "redis saves at a clean shutdown");
        assert!(fs::read_to_string("nginx.log").expect("a log").contains("gracefully"));
    });
}

#[test]
fn a_daemon_that_has_closed_its_outputs_does_not_keep_a_pipeline_waiting() {
    const SCRIPT: &str = "\
        orphanless --background --lifetime tree -- redis-server --bind 127.0.0.1 --daemonize yes 2>&1 | cat
        echo ready
        exec sleep 600";
    if !install::server("redis-server") {
        return;
    }
    sandboxed(|sandbox| {
        write("script", SCRIPT);
        kill_owner_of(&sandbox, sandbox.owner(&["sh", "script"]), &["redis-server"]);
        sandbox.assert_only_left(&[]);
    });
}

#[test]
fn one_server_under_nextest() {
    // Each test counts itself on the server, and holds it until the file `go` is there.
    const TESTS: &str = r#"
        fn count() {
            let (_server, port) = redis();
            let mut client = std::process::Command::new("redis-cli");
            let count = client.args(["-p", &port.to_string(), "incr", "tests"]).output().unwrap().stdout;
            std::fs::write(format!("count-{}", String::from_utf8(count).unwrap().trim()), "").unwrap();
            while !std::fs::exists("../go").unwrap() {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        }
        #[test] fn one() { count() }
        #[test] fn two() { count() }"#;
    if !(can_run("cargo-nextest --version") && install::server("redis-server")) {
        return;
    }
    sandboxed(|sandbox| {
        for checkout in ["a", "b"] {
            shell(&format!("mkdir -p {checkout}/src"));
            let manifest = "package = { name = 'app', edition = '2024' }\n[workspace]";
            write(&format!("{checkout}/Cargo.toml"), manifest);
            let source = [recipe("One server for all tests under nextest"), TESTS].concat();
            write(&format!("{checkout}/src/lib.rs"), &source);
        }
        // rustup finds no toolchain from the scratch home.
        let tools = Path::new(env!("CARGO")).parent().expect("a folder").display();
        let variables =
            format!("PATH=\"{tools}:$PATH\" RUSTFLAGS='{}'", flags_to_link_the_library());
        write(
            "nextest",
            &format!("cd $1; shift; {variables} exec cargo-nextest nextest run \"$@\""),
        );
        shell("sh nextest a --no-run && sh nextest b --no-run");

        let mut runners = ["a", "a", "b"].map(|checkout| {
            Started(
                Command::new("sh").args(["nextest", checkout, "-j2"]).spawn().expect("a runner"),
            )
        });
        let has_counted = || ["a/count-4", "b/count-2"].iter().all(|it| Path::new(it).exists());
        assert!(poll(START_PATIENCE, AT_LEISURE, || has_counted().then_some(())).is_some());
        assert_eq!(sandbox.names().iter().filter(|name| *name == "redis-server").count(), 2);
        runners[1..].iter_mut().for_each(Started::kill);
        write("go", "");
        assert!(runners[0].wait().success());
        sandbox.assert_only_left(&[]);
    });
}

/// The sandbox has no network, so a crate there takes the library that this test was built with.
fn flags_to_link_the_library() -> String {
    let folder = Path::new(ORPHANLESS).with_file_name("deps");
    let files = fs::read_dir(&folder).expect("a folder").map(|entry| entry.expect("a file").path());
    let is_library = |name: &str| name.contains("/liborphanless-") && name.ends_with(".rlib");
    let builds = files.filter(|path| is_library(&path.to_string_lossy()));
    let latest = builds.max_by_key(|path| path.metadata().and_then(|it| it.modified()).ok());
    format!("--extern orphanless={} -L {}", latest.expect("a build").display(), folder.display())
}
