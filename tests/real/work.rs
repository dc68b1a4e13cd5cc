//! A program that is stopped under orphanless keeps the work that it keeps when it is signalled bare.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use nix::sys::signal::Signal::{self, SIGQUIT, SIGTERM};

use crate::install;
use crate::recipes::{shell, write};
use crate::sandbox::{START_PATIENCE, Sandbox, sandboxed};
use crate::support::{AT_LEISURE, PATIENCE, Started, assert_tree_gone, poll};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Bare,
    SigtermToOrphanless,
    OwnerKilled,
}

/// One start and stop of a program, whose outputs go to the file `stderr`.
struct Trial<'a> {
    sandbox: &'a Sandbox,
    way: Way,
    /// What asks the bare program to finish its work and end.
    signal: Signal,
}

/// Runs `test` once for each way to stop.
fn in_each_way(signal: Signal, test: impl Fn(Trial)) {
    sandboxed(|sandbox| {
        for way in [Way::Bare, Way::SigtermToOrphanless, Way::OwnerKilled] {
            test(Trial { sandbox: &sandbox, way, signal });
            shell("rm -rf began go done profile db nginx.log report");
        }
    });
}

impl Trial<'_> {
    fn start(&self, command: &str) -> Started {
        let signal = match self.signal {
            SIGTERM => String::new(),
            other => format!("--stop-signal {other}"),
        };
        // No machine is so slow that the grace decides.
        let supervised = format!("orphanless {signal} --term-grace 5m --report report --");
        let line = match self.way {
            Way::Bare => format!("exec {command}"),
            Way::SigtermToOrphanless => format!("exec {supervised} {command}"),
            Way::OwnerKilled => format!("{supervised} {command}; :"),
        };
        write("start", &format!("echo ready; exec >&2; {line}"));
        self.sandbox.owner(&["sh", "start"])
    }

    fn stop(&self, started: &mut Started) {
        match self.way {
            Way::Bare => started.process().signal(self.signal),
            Way::SigtermToOrphanless => started.process().signal(SIGTERM),
            Way::OwnerKilled => started.kill(),
        }
    }

    #[track_caller]
    fn until<T>(&self, what: &str, probe: impl FnMut() -> Option<T>) -> T {
        let found = poll(START_PATIENCE, AT_LEISURE, probe);
        found.unwrap_or_else(|| panic!("{:?}: no {what}, in {:?}", self.way, self.sandbox.names()))
    }

    /// Waits until `file` is there and holds `text`.
    #[track_caller]
    fn await_text(&self, file: &str, text: &str) {
        let holds = || fs::read_to_string(file).ok()?.contains(text).then_some(());
        self.until(&format!("{text:?} in {file}"), holds);
    }

    #[track_caller]
    fn await_end(&self) {
        self.until("end", || self.sandbox.processes().is_empty().then_some(()));
        let cause = match self.way {
            Way::Bare => return,
            Way::SigtermToOrphanless => "signal",
            Way::OwnerKilled => "owner-gone",
        };
        let finished = self.sandbox.finished();
        assert!(finished["cause"] == cause && finished["forced"] == false, "{finished}");
        assert_tree_gone(&finished["tree"]);
    }

    /// Sends a request to port 8080, as soon as that is open.
    fn get(&self, path: &str) -> TcpStream {
        let mut stream = self.until("listener", || TcpStream::connect("127.0.0.1:8080").ok());
        stream.set_read_timeout(Some(PATIENCE)).expect("a timeout");
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").expect("a request");
        stream
    }
}

fn body(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).expect("an answer");
    answer.split_once("\r\n\r\n").unwrap_or_default().1.to_owned()
}

/// A helper process holds the storage, and writes it out when the browser tells it to.
#[test]
fn chromium_keeps_its_local_storage() {
    let Some(chromium) = install::chromium() else { return };
    in_each_way(SIGTERM, |trial| {
        let browser = format!("{chromium} \"file://$PWD/storage.html\"");
        let is_kept = |_| {
            shell("rm -rf profile report");
            let mut started = trial
                .start(&format!("{browser} --remote-debugging-port=0 --enable-logging=stderr"));
            trial.await_text("stderr", "stored in local storage");
            trial.stop(&mut started);
            trial.await_end();
            let page = shell(&format!("orphanless --timeout 3m -- {browser} --dump-dom")).stdout;
            String::from_utf8_lossy(&page).contains("found: kept")
        };
        // Even the bare browser loses about one write in twenty that it gets so shortly before.
        assert!((0..3).any(is_kept), "{:?}", trial.way);
    });
}

/// The task runs in a child of the worker, which a SIGTERM of its own would end.
#[test]
fn celery_finishes_its_task() {
    in_each_way(SIGTERM, |trial| {
        let mut started = trial.start("celery --app slow_work worker --concurrency 1");
        trial.await_text("began", "");
        trial.stop(&mut started);
        trial.await_text("stderr", "Warm shutdown");
        write("go", "");
        trial.await_end();
        assert!(fs::exists("done").expect("a folder"), "{:?}", trial.way);
    });
}

#[test]
fn gunicorn_answers_its_request() {
    in_each_way(SIGTERM, |trial| {
        let mut started = trial.start("gunicorn --bind 127.0.0.1:8080 slow_work:site");
        let request = trial.get("/");
        trial.await_text("began", "");
        trial.stop(&mut started);
        trial.await_text("stderr", "Handling signal: term");
        write("go", "");
        assert_eq!(body(request), "done", "{:?}", trial.way);
        trial.await_end();
    });
}

#[test]
fn nginx_finishes_its_download_on_sigquit() {
    const SIZE: usize = 16 << 20;
    if !install::server("nginx") {
        return;
    }
    in_each_way(SIGQUIT, |trial| {
        write("large", &"x".repeat(SIZE));
        let mut started = trial.start("nginx -p \"$PWD\" -c nginx.conf -e stderr -g 'daemon off;'");
        let download = trial.get("/large");
        download.peek(&mut [0]).expect("the first byte");
        trial.stop(&mut started);
        trial.await_text("nginx.log", "gracefully shutting down");
        assert_eq!(body(download).len(), SIZE, "{:?}", trial.way);
        trial.await_end();
    });
}

#[test]
fn postgres_shuts_down_cleanly() {
    if !install::server("pg_ctl") {
        return;
    }
    in_each_way(SIGTERM, |trial| {
        shell("[ -d empty ] || initdb --no-sync --auth=trust empty; cp -a empty db");
        let mut started = trial.start("postgres -D db -h '' -k \"$PWD\"");
        trial.await_text("stderr", "ready to accept connections");
        shell(
            "psql -h \"$PWD\" postgres -c 'create table work as select generate_series(1, 9999)'",
        );
        assert_eq!(postgres_state(), "in production");
        trial.stop(&mut started);
        trial.await_end();
        assert_eq!(postgres_state(), "shut down", "{:?}", trial.way);
    });
}

/// That of the cluster in `db`. Any but "shut down" makes the next start a crash recovery.
pub fn postgres_state() -> String {
    let state = shell("pg_controldata db | sed -n 's/^Database cluster state://p'").stdout;
    String::from_utf8_lossy(&state).trim().to_owned()
}
