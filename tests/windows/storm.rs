//! The kill storm: random runs, of which the owner, the guard, the supervisor or several are
//! terminated at a random moment. Nothing of a run may be left, and a bystander may notice nothing.
//!
//! `STORM_ROUNDS` says how many rounds are played, from the seed `STORM_SEED` on.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::common::Staging;
use crate::support::{CLOSELY, PATIENCE, Process, Scene, poll};

const USUAL_ROUNDS: u64 = 30;

const TREES: [&str; 6] = [
    "up hang",
    "note:SIGTERM up eof hang",
    "fork { up hang } up flood",
    "note:SIGTERM fork { setsid up hang } up hang",
    "ignore:SIGTERM daemon { up hang } up exit:3",
    "ignore:SIGTERM repeat:999 { fork { up hang } }",
];
const LIFETIMES: [&str; 4] = ["command", "one-shot", "session", "tree"];
const VICTIMS: [&[&str]; 6] = [
    &["owner"],
    &["guard"],
    &["supervisor"],
    &["guard", "supervisor"],
    &["owner", "guard"],
    &["owner", "guard", "supervisor"],
];

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a number"))
}

/// `start` is about how long a run takes to reach its provider. Returns what has become of it.
fn play(seed: u64, start: &mut Duration) -> String {
    let (mut random, scene) = (fastrand::Rng::with_seed(seed), Scene::new());
    let (tree, lifetime) = (random.choice(TREES).unwrap(), random.choice(LIFETIMES).unwrap());
    let options = format!(
        "--lifetime {lifetime} --stdin-grace 20ms --term-grace {}ms --linger 20ms",
        random.u32(..200)
    );
    let owner = scene.owner(random.choice(["pipe", "null"]).unwrap(), &scene.words(&options, tree));
    let (guard, began) = (scene.guard(), Instant::now());
    let supervisor =
        || scene.running().into_iter().find(|one| one.is_alive() && one.parent() == guard);

    if random.bool() {
        poll(PATIENCE, CLOSELY, || scene.events().into_iter().next()).expect("a start");
        *start = began.elapsed();
    }
    std::thread::sleep(start.mul_f64(random.f64()));
    let victims = random.choice(VICTIMS).unwrap();
    let find = |&victim: &&str| match victim {
        "owner" => Some(owner.process()),
        "guard" => Some(guard),
        // Before there is one, or after its end, the guard stands in for it.
        _ => supervisor().or(Some(guard)),
    };
    for victim in victims.iter().filter_map(find).collect::<Vec<Process>>() {
        victim.kill();
        std::thread::sleep(start.mul_f64(random.f64() * random.f64() * 0.2));
    }

    scene.await_none_but(&[owner.process()]);
    let noted = scene.journal().into_iter().filter(|entry| entry.who != "owner");
    assert_eq!(noted.map(|entry| entry.process).find(|process| process.is_alive()), None);
    assert_eq!(owner.process().is_alive(), !victims.contains(&"owner"));
    assert_eq!(scene.all("owner", "SIGTERM"), []);
    let events = scene.events();
    let finished: Vec<_> = events.iter().filter(|event| event["event"] == "finished").collect();
    let has_started = events.iter().any(|event| event["event"] == "started");
    let has_a_witness = !(victims.contains(&"guard") && victims.contains(&"supervisor"));
    assert!(
        finished.len() <= 1 && (finished.len() == 1 || !has_started || !has_a_witness),
        "{events:?}"
    );
    match finished.first() {
        Some(finished) => {
            assert!(
                finished["tree"] == "exited" || finished["root"] == "never-started",
                "{finished}"
            );
            format!("{}, root {}", finished["cause"], finished["root"])
        }
        None => format!("no verdict, {}", if has_started { "started" } else { "not started" }),
    }
}

#[test]
fn nothing_is_left_and_no_bystander_is_hit() {
    let (first, rounds) =
        (variable("STORM_SEED").unwrap_or(0), variable("STORM_ROUNDS").unwrap_or(USUAL_ROUNDS));
    let (mut outcomes, mut start) = (BTreeMap::<String, u32>::new(), Duration::from_millis(200));
    let seeds: Vec<u64> = (first..first + rounds).collect();
    // A stand-in does not live through more.
    for seeds in seeds.chunks(10) {
        let street = Scene::new();
        let bystander = street.start(&street.standin("name:bystander note:SIGTERM up hang"));
        street.saw("bystander", "up");
        for &seed in seeds {
            let played =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| play(seed, &mut start)));
            *outcomes
                .entry(played.unwrap_or_else(|_| panic!("with STORM_SEED={seed}")))
                .or_default() += 1;
            assert!(
                bystander.process().is_alive() && street.journal().len() == 1,
                "with STORM_SEED={seed}"
            );
        }
    }
    println!("{outcomes:#?}");
}
