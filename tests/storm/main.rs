//! The kill storm: random runs, whose owner, guard or supervisor is killed at a random moment.
//!
//! `STORM_ROUNDS=20000 cargo test --test storm -- --nocapture` shares that many rounds among the
//! tests below. A round's seed decides all of it but the scheduler's part, and a round that fails
//! prints the variables that play it again.
//!
//! | variable | meaning |
//! |---|---|
//! | `STORM_PART` | a number; no two parts share a seed |
//! | `STORM_BINARY` | the orphanless to try, in place of the one that was built with the test |
//! | `STORM_WORKERS` | how many rounds each test plays at a time |

#![cfg(all(feature = "cli", target_os = "linux", not(orphanless_force_portable)))]

#[path = "../support/mod.rs"]
mod support;

mod plan;
mod round;
mod sharing;
mod sys;
mod witness;
mod worker;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use support::{CONTAINER, NOBODY, ORPHANLESS, STANDIN, Scene, Started, unshare};
use worker::Order;

const USUAL_ROUNDS: u64 = 300;
/// For each test. A round spends most of its time waiting.
const USUAL_WORKERS: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Climate {
    Plain,
    Unprivileged,
    Loaded,
    PidReuse,
}

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a number"))
}

fn binary() -> PathBuf {
    let named = std::env::var_os("STORM_BINARY").unwrap_or(ORPHANLESS.into());
    std::fs::canonicalize(named).expect("a binary")
}

/// Puts a program where any user can run it. `cp` writes it, or a fork of ours could keep it busy.
fn install(program: &Path, to: &Path) {
    if std::fs::hard_link(program, to).is_err() {
        assert!(Command::new("cp").args([program, to]).status().expect("cp").success());
    }
}

/// Plays this test's share of the rounds, and prints how often each thing happened.
fn storm(climate: Climate) {
    let reuses_pids = climate == Climate::PidReuse;
    let Some(before) = (if reuses_pids { unshare(CONTAINER) } else { Some(Vec::new()) }) else {
        return;
    };
    let test = std::thread::current().name().expect("a test").to_owned();
    let tenths = if climate == Climate::Loaded { 1 } else { 3 };
    let rounds = (variable("STORM_ROUNDS").unwrap_or(USUAL_ROUNDS) * tenths).div_ceil(10);
    let part = variable("STORM_PART").unwrap_or(0);
    let first = variable("STORM_SEED").unwrap_or((part * 10 + climate as u64) * 1_000_000);
    let workers = variable("STORM_WORKERS").unwrap_or(USUAL_WORKERS);

    let scene = Scene::new();
    let open_to_all = std::fs::Permissions::from_mode(0o777);
    std::fs::set_permissions(scene.folder(), open_to_all).expect("a folder");
    install(&binary(), &scene.path("orphanless"));
    install(STANDIN.as_ref(), &scene.path("standin"));
    install(&std::env::current_exe().expect("our own path"), &scene.path("storm"));
    let start_worker = |number| {
        let words = ["./storm", "--ignored", "--exact", "worker::worker", "--nocapture"];
        let mut command = scene.command(&[&before[..], &words.map(String::from)].concat());
        let seeds = (first + number, first + rounds, workers as usize);
        let order = Order { test: test.clone(), number, seeds, reuses_pids };
        command.env(worker::ORDER, serde_json::to_string(&order).expect("an order"));
        if climate == Climate::Unprivileged && nix::unistd::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        Started(command.stdout(Stdio::null()).stderr(Stdio::inherit()).spawn().expect("a worker"))
    };
    let workers: Vec<Started> = (0..workers).map(start_worker).collect();

    let mut tally = BTreeMap::<String, u64>::new();
    let mut has_failed = false;
    for (number, mut worker) in workers.into_iter().enumerate() {
        // A worker bounds each of its own waits.
        has_failed |= !worker.0.wait().expect("a worker").success();
        for line in scene.lines(&format!("{number}/tally")) {
            *tally.entry(line).or_default() += 1;
        }
    }
    println!("{climate:?}: {tally:#?}");
    assert!(!has_failed, "a round has failed");
    assert_eq!(tally["rounds"], rounds);
    if rounds >= 30 {
        assert!(tally.contains_key("trees that needed SIGKILL"), "the storm has hit nothing");
        assert!(climate != Climate::PidReuse || tally.contains_key("pids reused by a bystander"));
    }
}

#[test]
fn plainly() {
    storm(Climate::Plain);
}

/// For anyone but root it is the plain storm, with other seeds.
#[test]
fn as_an_unprivileged_user() {
    storm(Climate::Unprivileged);
}

/// It plays a tenth of the rounds on top of the others', each with several owners.
#[test]
fn over_a_shared_run() {
    let rounds = variable("STORM_ROUNDS").unwrap_or(USUAL_ROUNDS).div_ceil(10);
    let first = variable("STORM_SEED").unwrap_or(variable("STORM_PART").unwrap_or(0) * 1_000_000);
    let workers = variable("STORM_WORKERS").unwrap_or(USUAL_WORKERS);
    let work = |number| {
        let play = |seed| {
            let played = std::panic::catch_unwind(|| sharing::play(seed));
            played.unwrap_or_else(|_| panic!("STORM_SEED={seed} STORM_ROUNDS=1 plays it again"))
        };
        (first + number..first + rounds).step_by(workers as usize).map(play).collect::<Vec<_>>()
    };
    let played: Vec<(u64, usize)> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..workers).map(|number| scope.spawn(move || work(number))).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("no round to fail")).collect()
    });
    let admissions: u64 = played.iter().map(|&(admissions, _)| admissions).sum();
    let restarts = played.iter().filter(|&&(_, trees)| trees > 1).count();
    println!(
        "Shared: {rounds} rounds, {admissions} owners admitted, {restarts} rounds with a second run"
    );
    assert!(rounds < 30 || admissions > 0, "the storm has hit nothing");
}

#[test]
fn under_load() {
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    for _ in 0..std::thread::available_parallelism().map_or(2, usize::from) {
        std::thread::spawn(|| {
            while !IS_OVER.load(Relaxed) {
                std::hint::spin_loop()
            }
        });
    }
    let outcome = std::panic::catch_unwind(|| storm(Climate::Loaded));
    IS_OVER.store(true, Relaxed);
    assert!(outcome.is_ok());
}

#[test]
fn while_bystanders_take_each_pid_that_comes_free() {
    storm(Climate::PidReuse);
}
