//! One round, drawn from its seed.

use std::time::Duration;

use fastrand::Rng;

/// What the root exits with, if it gets to.
pub const ROOT_CODE: i32 = 7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blow {
    KillOwner,
    /// Which the guard is in.
    KillOwnersGroup,
    KillGuard,
    KillSupervisor,
    /// Starts a stop, for the next blow to land in.
    TerminateGuard,
}

use Blow::*;

/// Guard and supervisor are never both killed: that is where the promise ends.
const BLOWS: &[&[Blow]] = &[
    &[KillOwner],
    &[KillOwner],
    &[KillOwnersGroup],
    &[KillGuard],
    &[KillSupervisor],
    &[KillSupervisor],
    &[KillOwner, KillGuard],
    &[KillOwner, KillSupervisor],
    &[KillGuard, KillOwner],
    &[KillSupervisor, KillOwner],
    &[TerminateGuard, KillOwner],
    &[TerminateGuard, KillGuard],
    &[TerminateGuard, KillSupervisor],
];

#[derive(Debug)]
pub struct Plan {
    pub stdio: &'static str,
    pub options: String,
    pub report_is_fifo: bool,
    pub provider: String,
    /// Whether the clock starts when the tree is complete, and not as soon as the victims exist.
    pub waits_for_tree: bool,
    /// Each comes that long after the last.
    pub blows: Vec<(Duration, Blow)>,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Plan {
    pub fn draw(seed: u64) -> Plan {
        let rng = &mut Rng::with_seed(seed);
        let lifetimes = ["command", "one-shot", "session", "session --close stdin-end-and-sigterm"];
        let extras = [
            "",
            "",
            "",
            "--stdio direct",
            "--no-register",
            "--on-stop true",
            "--timeout 3ms",
            "--key k",
        ];
        let options = format!(
            "--lifetime {} {} --stdin-grace {}ms --term-grace {}ms --drain-timeout 5ms --reap-timeout 100s",
            pick(rng, &lifetimes),
            pick(rng, &extras),
            rng.u8(..5),
            rng.u8(..15),
        );
        let exit = format!("exit:{ROOT_CODE}");
        let ending =
            pick(rng, &["hang", "hang", "flood", &exit, &format!("eof {exit}")]).to_owned();
        // Half are spread evenly, and half evenly over the orders of magnitude, up to 16 ms.
        let delay = |rng: &mut Rng| match rng.bool() {
            true => Duration::from_micros(rng.u64(..1 << 14)),
            false => Duration::from_micros(2f64.powf(rng.f64() * 14.0) as u64 - 1),
        };
        Plan {
            stdio: pick(rng, &["pipe", "socket", "null"]),
            options,
            report_is_fifo: rng.bool(),
            provider: format!("say:born {} up {ending}", family(rng, 2)),
            waits_for_tree: rng.bool(),
            blows: pick(rng, BLOWS).iter().map(|&blow| (delay(rng), blow)).collect(),
        }
    }

    pub fn has(&self, any_of: &[Blow]) -> bool {
        self.blows.iter().any(|(_, blow)| any_of.contains(blow))
    }
}

/// The steps of a process up to its `up`: how it takes SIGTERM, and whom it starts.
fn family(rng: &mut Rng, depth: usize) -> String {
    let mut steps = pick(rng, &["", "note:SIGTERM"]).to_owned();
    for _ in 0..rng.usize(..=depth + usize::from(depth == 2)) {
        let start = pick(
            rng,
            &["fork {", "fork {", "fork { setsid", "fork { setpgid", "daemon {", "fork { hop:2"],
        );
        let lives = [
            "hang",
            "hang",
            "hang",
            "",
            "raise:SIGSTOP hang",
            "threads:2 hang",
            "threads:1 end-main-thread",
            "hop:12 say:landed hang",
            "repeat:4 { fork { setsid up hang } } hang",
            "flood-err",
        ];
        steps += &format!(" {start} {} up {} }}", family(rng, depth - 1), pick(rng, &lives));
    }
    steps
}
