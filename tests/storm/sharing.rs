//! The storm over a shared run: owners that join and are killed at random moments.

use std::time::Duration;

use crate::support::{PATIENCE, Process, Scene, Started, poll};
use crate::sys::Handle;

/// Every process of a tree holds the lock, so a second tree for the key fails with this status.
const SECOND_TREE: i32 = 77;

struct Owner {
    process: Started,
    /// Until it has returned.
    joiner: Option<Started>,
    /// The server that it has been admitted to.
    root: Option<Process>,
}

struct Round {
    scene: Scene,
    options: String,
    provider: Vec<String>,
    owners: Vec<Owner>,
    /// Those of dead owners, which may return anything but [`SECOND_TREE`].
    stray_joiners: Vec<Started>,
    /// A start may fail once a guard or a supervisor has been killed.
    has_struck_pair: bool,
    admissions: u64,
}

/// Returns how many owners were admitted, and how many trees there were.
pub fn play(seed: u64) -> (u64, usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut round = Round::new(&mut random);
    for _ in 0..random.usize(4..16) {
        match random.u8(0..10) {
            0..5 => round.join(),
            5..9 if !round.owners.is_empty() => {
                round.kill_owner(random.usize(..round.owners.len()))
            }
            _ => round.strike_pair(if random.bool() { "guard" } else { "supervisor" }),
        }
        let longest = if random.bool() { 2_000 } else { 30_000 };
        std::thread::sleep(Duration::from_micros(random.u64(..longest)));
        round.check();
    }
    round.end()
}

impl Round {
    fn new(random: &mut fastrand::Rng) -> Round {
        let scene = Scene::new();
        let (linger, start, stop) = (random.u8(0..3) * 10, random.u8(0..20), random.u8(0..20));
        let folder = if random.bool() { "--temp-dir" } else { "" };
        let options = format!(
            "--share --key k --share-linger {linger}ms --ready-line listening --term-grace 50ms \
             --reap-timeout 20s --report /dev/null {folder}"
        );
        let helper =
            ["", "fork { setsid ignore:SIGTERM up hang }", "daemon { up hang }"][random.usize(..3)];
        let steps = format!(
            "note:SIGTERM {helper} nap:{start} up args {{ listening }} await:SIGTERM nap:{stop}"
        );
        let lock = format!("flock --no-fork --nonblock --conflict-exit-code {SECOND_TREE} lock");
        let provider = lock.split(' ').map(String::from).chain(scene.standin(&steps)).collect();
        std::fs::create_dir(scene.path("tmp")).expect("a folder");
        let (owners, stray_joiners) = (Vec::new(), Vec::new());
        Round {
            scene,
            options,
            provider,
            owners,
            stray_joiners,
            has_struck_pair: false,
            admissions: 0,
        }
    }

    fn join(&mut self) {
        let process = self.scene.start(&self.scene.standin("name:owner hang"));
        let options = format!("{} --owner-pid {}", self.options, process.id());
        let mut words = self.scene.supervised(&options, &self.provider);
        words[0] = crate::binary().to_string_lossy().into_owned();
        let mut command = self.scene.command(&words);
        let joiner = command.env("TMPDIR", self.scene.path("tmp")).spawn().expect("a start");
        self.owners.push(Owner { process, joiner: Some(Started(joiner)), root: None });
    }

    fn kill_owner(&mut self, number: usize) {
        let mut owner = self.owners.swap_remove(number);
        owner.process.kill();
        self.stray_joiners.extend(owner.joiner);
    }

    /// Only once, since nothing is promised where both are killed.
    fn strike_pair(&mut self, which: &str) {
        let victim = || {
            let folders = std::fs::read_dir(self.scene.path("state")).ok()?.flatten();
            let files =
                folders.filter_map(|folder| std::fs::read_dir(folder.path()).ok()).flatten();
            let mut records = files.flatten().filter_map(|file| std::fs::read(file.path()).ok());
            let pid = records.find_map(|bytes| {
                serde_json::from_slice::<serde_json::Value>(&bytes).ok()?[which]["pid"].as_i64()
            })? as i32;
            Handle::open(pid).filter(|_| self.scene.running().contains(&Process(pid)))
        };
        if let Some(victim) = (!self.has_struck_pair).then(victim).flatten() {
            victim.signal(libc::SIGKILL);
            self.has_struck_pair = true;
        }
    }

    fn check(&mut self) {
        for owner in &mut self.owners {
            let has_returned = |joiner: &mut Started| joiner.try_wait().expect("a child").is_some();
            if let Some(output) = owner.joiner.take_if(has_returned).map(|mut it| it.finish()) {
                let may_fail = self.has_struck_pair && output.status.code() != Some(SECOND_TREE);
                assert!(output.status.success() || may_fail, "a join has failed: {output:?}");
                if output.status.success() {
                    owner.root = Some(self.scene.all("root", "up").pop().expect("a server"));
                    self.admissions += 1;
                }
            }
        }
        let asked = self.scene.all("root", "SIGTERM");
        for root in self.owners.iter().filter_map(|owner| owner.root) {
            assert!(
                root.is_alive() && !asked.contains(&root),
                "it was stopped while an owner lives"
            );
        }
    }

    fn end(mut self) -> (u64, usize) {
        let have_returned = poll(PATIENCE, Duration::from_millis(2), || {
            self.check();
            self.owners.iter().all(|owner| owner.joiner.is_none()).then_some(())
        });
        assert!(have_returned.is_some(), "a join hangs");
        while !self.owners.is_empty() {
            self.check();
            self.kill_owner(0);
        }
        for joiner in &mut self.stray_joiners {
            assert_ne!(joiner.wait().code(), Some(SECOND_TREE), "there were two trees for the key");
        }
        self.scene.await_none();
        let folders = std::fs::read_dir(self.scene.path("tmp")).expect("a folder").count();
        assert_eq!(folders, 0, "a temporary folder is left");
        (self.admissions, self.scene.all("root", "up").len())
    }
}
