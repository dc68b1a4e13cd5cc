//! A process that plays rounds one after the other. It adopts every orphan, so whatever a round
//! leaves is its child, and no other process has to be looked at.

use std::fs;

use serde::{Deserialize, Serialize};

use crate::plan::Plan;
use crate::round::{Round, TEMP_FOLDERS};
use crate::witness::require;

const LOGS: &str = "state/orphanless-logs";
pub const ORDER: &str = "STORM_ORDER";
/// After this many failed rounds it gives up, since each may have taken long.
const MOST_FAILURES: usize = 5;

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub test: String,
    pub number: u64,
    /// The first, the end and the step.
    pub seeds: (u64, u64, usize),
    pub reuses_pids: bool,
}

/// All that the round has logged, which it then removes.
fn take_logs() -> String {
    let list = |folder: std::path::PathBuf| {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path())
    };
    let files = list(LOGS.into()).flat_map(list);
    let bytes: Vec<u8> = files.flat_map(|file| fs::read(file).expect("a log")).collect();
    let _there_may_be_none = fs::remove_dir_all(LOGS);
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Returns what happened, in words to be counted.
fn play(plan: &Plan, reuses_pids: bool) -> Result<Vec<String>, String> {
    let mut round = Round::begin(plan, reuses_pids);
    let played = round.play().and_then(|reused| Ok((reused, round.witness.judge(plan)?)));
    let (witness, logs) = (&round.witness, take_logs());
    let played = played.and_then(|(reused, finished)| {
        let lost = "the supervisor was lost";
        let is_owed = plan.is_in_background()
            && finished["error"].as_str().is_some_and(|it| it.contains(lost));
        require(
            !is_owed || logs.contains(lost),
            "the log does not say that the supervisor was lost",
        )?;
        Ok((reused, finished))
    });
    let (reused, finished) = played.map_err(|problem| {
        let texts = [&witness.outside, &witness.tree, &witness.report].map(|tail| &tail.text[..]);
        format!("{problem}\n{plan:?}\n{}", texts.concat())
    })?;
    let mut tally = vec!["pids reused by a bystander".into(); reused];
    tally.push("rounds".into());
    tally.push(format!("cause: {}", finished["cause"].as_str().unwrap_or("(no last word)")));
    tally.extend(witness.tree.text.is_empty().then(|| "struck before the root ran".into()));
    tally.extend((finished["forced"] == true).then(|| "trees that needed SIGKILL".into()));
    let kinds = [
        (plan.launchers > 0, "behind launchers"),
        (plan.is_in_background(), "in the background"),
        (!logs.is_empty(), "with a log"),
        (plan.options.contains("--temp-dir"), "with a temporary folder"),
        (plan.dozes(), "with --doze"),
        (plan.options.contains("--trim-output"), "with trimmed output"),
        (witness.report.text.contains(r#""event":"ready""#), "ready by port"),
        (witness.tree.text.contains("inner up"), "with an inner run"),
        (witness.hooks_owed > 0, "inner hooks that had to run"),
    ];
    tally.extend(kinds.into_iter().filter(|&(is, _)| is).map(|(_, kind)| kind.into()));
    Ok(tally)
}

#[test]
#[ignore = "no test: the others start it, as a process of its own"]
fn worker() {
    let Ok(order) = std::env::var(ORDER) else { return };
    let Order { test, number, seeds: (first, end, step), reuses_pids } =
        serde_json::from_str(&order).expect("an order");
    nix::sys::prctl::set_child_subreaper(true).expect("a subreaper");
    fs::create_dir(number.to_string()).expect("a folder");
    std::env::set_current_dir(number.to_string()).expect("a folder");
    fs::create_dir(TEMP_FOLDERS).expect("a folder");

    let (mut tally, mut failures) = (String::new(), 0);
    for seed in (first..end).step_by(step) {
        match play(&Plan::draw(seed), reuses_pids) {
            Ok(happenings) => tally += &(happenings.join("\n") + "\n"),
            Err(problem) => {
                let again =
                    format!("STORM_SEED={seed} STORM_ROUNDS=1 cargo test --test storm {test}");
                // In one write, or the lines of two workers would mix.
                let message = format!("\n{again}: {problem}");
                eprint!("{message}");
                failures += 1;
                assert!(failures < MOST_FAILURES);
            }
        }
    }
    fs::write("tally", tally).expect("a file");
    assert_eq!(failures, 0);
}
