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
    /// The shell that the owner started.
    KillLauncher,
    /// The process that exits once a background run is under way.
    KillFront,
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

/// For a run that has such a process.
const AT_A_LAUNCHER: &[&[Blow]] = &[
    &[KillLauncher],
    &[KillLauncher, KillGuard],
    &[KillLauncher, KillSupervisor],
    &[KillSupervisor, KillLauncher],
];
const AT_THE_FRONT: &[&[Blow]] =
    &[&[KillFront, KillOwner], &[KillFront, KillSupervisor], &[KillGuard, KillFront]];

/// In `options` and `provider`, a space parts two words, and a `+` is a space inside a word.
#[derive(Debug)]
pub struct Plan {
    pub stdio: &'static str,
    /// How many shells stand between the owner and orphanless.
    pub launchers: usize,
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

/// Gives `text` in one case out of `cases`, and nothing in the others.
fn one_in(rng: &mut Rng, cases: u8, text: &'static str) -> &'static str {
    if rng.u8(..cases) == 0 { text } else { "" }
}

impl Plan {
    pub fn draw(seed: u64) -> Plan {
        let rng = &mut Rng::with_seed(seed);
        let extras = [
            "",
            "",
            "--stdio direct",
            "--stdio splice",
            "--no-register",
            "--on-stop true",
            "--timeout 3ms",
            "--idle-timeout 4ms",
            "--key k",
        ];
        let readiness = ["--ready-port any", "--ready-port any --ready-timeout 6ms"];
        let readiness = pick(rng, &readiness);
        let extra = pick(rng, &extras);
        let copies = ["", "", "", "--log", "--trim-output 1KiB", "--log --trim-output 100KB"];
        let options = [
            &ladder(rng)[..],
            extra,
            if extra == "--stdio direct" { "" } else { pick(rng, &copies) },
            one_in(rng, 5, readiness),
            one_in(rng, 5, "--stop-signal USR1"),
            one_in(rng, 4, "--background"),
            one_in(rng, 4, "--temp-dir"),
            // It leaves inner runs 20 s, so one that hangs is not killed before that shows.
            "--reap-timeout 10s",
        ];
        let mut options = options.join(" ");
        let can_doze = ["direct", "--background"].iter().all(|refused| !options.contains(refused));
        let dozes = can_doze && options.contains("session") && rng.bool();
        if dozes {
            options += " --doze 1ms";
        }
        let listens = if options.contains("--ready-port") {
            one_in(rng, 2, "listen:127.0.0.1:0")
        } else {
            ""
        };
        let ending = match rng.u8(..12) {
            _ if dozes => format!("{} {}", pick(rng, &["mcp", "mcp", ""]), ending(rng)),
            0 => inner_run(rng, "", 1),
            _ => ending(rng),
        };
        let provider = format!("say:born {} {listens} up {ending}", family(rng, 2));

        let (launchers, in_background) =
            (pick(rng, &[0, 0, 0, 0, 1, 1, 2]), options.contains("--background"));
        let mut choices = BLOWS.to_vec();
        choices.extend(AT_A_LAUNCHER.iter().filter(|_| launchers > 0));
        choices.extend(AT_THE_FRONT.iter().filter(|_| in_background));
        let mut blows = pick(rng, &choices).to_vec();
        // A background run outlasts its launchers.
        blows.extend((in_background && blows == [KillLauncher]).then_some(KillOwner));
        // Half are spread evenly, and half evenly over the orders of magnitude, up to 16 ms.
        // A doze and a wake take longer than that.
        let delay = |rng: &mut Rng| match rng.bool() {
            true if dozes => Duration::from_micros(rng.u64(..1 << 16)),
            true => Duration::from_micros(rng.u64(..1 << 14)),
            false => Duration::from_micros(2f64.powf(rng.f64() * 14.0) as u64 - 1),
        };
        Plan {
            stdio: pick(
                rng,
                if dozes { &["mcp", "mcp", "socket"] } else { &["pipe", "socket", "null"] },
            ),
            launchers,
            options,
            report_is_fifo: rng.bool(),
            // An inner run is seldom up before an early blow.
            waits_for_tree: rng.bool() || (provider.contains("nests") && rng.bool()),
            provider,
            blows: blows.into_iter().map(|blow| (delay(rng), blow)).collect(),
        }
    }

    pub fn has(&self, any_of: &[Blow]) -> bool {
        self.blows.iter().any(|(_, blow)| any_of.contains(blow))
    }

    pub fn is_in_background(&self) -> bool {
        self.options.contains("--background")
    }

    pub fn dozes(&self) -> bool {
        self.options.contains("--doze")
    }

    pub fn has_inner_run(&self) -> bool {
        self.provider.contains("nests")
    }

    /// Whether the root makes itself the guard of an inner run.
    pub fn root_is_a_guard(&self) -> bool {
        self.provider.ends_with('}')
    }

    pub fn root_can_end(&self) -> bool {
        !self.provider.trim_end_matches([' ', '}']).ends_with("hang")
    }

    /// The command line of orphanless.
    pub fn words(&self) -> Vec<String> {
        let Plan { options, provider, .. } = self;
        let line = format!("../orphanless --report report {options} -- ../standin tree {provider}");
        line.split_whitespace().map(|word| word.replace('+', " ")).collect()
    }

    /// The script of the outermost launcher.
    pub fn script(&self) -> String {
        let quote = |word: &str| format!("'{}'", word.replace('\'', r"'\''"));
        // A shell says that its child was killed, and would wait for ever with that at a full pipe.
        let run = |line: String| format!("exec 3>&2 2>/dev/null; ({line} 2>&3 3>&-); :");
        let words = self.words().into_iter();
        let words = words.map(|word| if word.contains(' ') { quote(&word) } else { word });
        let innermost = run(Vec::from_iter(words).join(" "));
        (1..self.launchers).fold(innermost, |script, _| run(format!("sh -c {}", quote(&script))))
    }
}

fn ladder(rng: &mut Rng) -> String {
    let lifetimes =
        ["command", "one-shot", "session", "session --close stdin-end-and-sigterm", "tree"];
    format!(
        "--lifetime {} {} --linger {} --stdin-grace {}ms --term-grace {}ms --drain-timeout 5ms",
        pick(rng, &lifetimes),
        one_in(rng, 4, "--stop-order all"),
        pick(rng, &["0", "2ms", "8ms", "1s"]),
        rng.u8(..5),
        // Only a long grace lets the polite rung come down from parent to child.
        if rng.u8(..25) == 0 { 200 } else { rng.u8(..15) },
    )
}

/// What a root does once it is up. A burst fills a pipe as a flood does, at less cost.
fn ending(rng: &mut Rng) -> String {
    let exit = format!("exit:{ROOT_CODE}");
    let (at_eof, burst) = (format!("eof {exit}"), format!("out-bytes:300000 {exit}"));
    let flood = pick(rng, &["flood", &burst, &burst]);
    pick(rng, &["hang", "hang", flood, &exit, &at_eof]).to_owned()
}

/// The steps that make a process the guard of a run of its own.
fn inner_run(rng: &mut Rng, options: &str, depth: usize) -> String {
    let (name, hook) = pick(
        rng,
        &[("inner", ""), ("hooked-inner", "--on-stop exec+../standin+tree+name:hook+up")],
    );
    format!(
        "say:nests exec {{ ../orphanless --no-register {} {options} {} {hook} --reap-timeout 100s \
         -- ../standin tree name:{name} {} up {} }}",
        ladder(rng),
        one_in(rng, 3, "--spare standin"),
        family(rng, depth),
        ending(rng),
    )
}

/// The steps of a process up to its `up`: how it takes a stop signal, and whom it starts.
fn family(rng: &mut Rng, depth: usize) -> String {
    let handles = "note:SIGTERM note:SIGUSR1";
    let mut steps = pick(rng, &["", "", "", handles, handles, "ignore:SIGTERM"]).to_owned();
    for _ in 0..rng.usize(..=depth + usize::from(depth == 2)) {
        let start = pick(
            rng,
            &["fork {", "fork {", "fork { setsid", "fork { setpgid", "daemon {", "fork { hop:2"],
        );
        if rng.u8(..16) == 0 {
            let options = one_in(rng, 4, "--background");
            // A daemon lets its parent go on only at `up`.
            steps += &format!(" {start} up {} }}", inner_run(rng, options, depth - 1));
            continue;
        }
        let flood = pick(rng, &["flood-err", "err-bytes:300000 hang", "err-bytes:300000 hang"]);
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
            flood,
        ];
        steps += &format!(" {start} {} up {} }}", family(rng, depth - 1), pick(rng, &lives));
    }
    steps
}
