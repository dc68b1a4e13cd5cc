//! The outcome of the doctor's live proof, in which an owner with an escaping helper is killed.

use std::io;

use orphanless::{Cause, Report, Verdict};
use serde::Serialize;

/// The grace that the proof's run is given.
pub const TERM_GRACE_MS: u64 = 100;

#[derive(Serialize)]
pub struct Proof {
    pub holds: bool,
    /// Why it does not hold, or could not be tried.
    pub problem: Option<String>,
    pub term_grace_ms: u64,
    pub helper_drops_mark: bool,
    /// Empty where it has not come to killing the owner.
    pub processes: Vec<Fate>,
    /// The supervisor's own account.
    pub report: Option<Report>,
}

/// What became of one process.
#[derive(Serialize)]
pub struct Fate {
    pub part: &'static str,
    pub pid: u32,
    /// From the owner's death on.
    pub gone_after_ms: Option<u64>,
}

impl Proof {
    pub fn judged(seen: io::Result<(Vec<Fate>, Option<Report>)>, helper_drops_mark: bool) -> Proof {
        let (processes, report, problem) = match seen {
            Ok((processes, report)) => {
                let problem = judge(&processes, report.as_ref());
                (processes, report, problem)
            }
            Err(error) => (Vec::new(), None, Some(format!("it could not be set up: {error}"))),
        };
        let (holds, term_grace_ms) = (problem.is_none(), TERM_GRACE_MS);
        Proof { holds, problem, term_grace_ms, helper_drops_mark, processes, report }
    }
}

/// What speaks against the guarantee, if anything does.
fn judge(fates: &[Fate], report: Option<&Report>) -> Option<String> {
    let left: Vec<&str> = fates.iter().filter(|it| it.is_left()).map(|it| it.part).collect();
    Some(match report {
        _ if !left.is_empty() => format!("left running: {}", left.join(", ")),
        None => "the supervisor gave no verdict".into(),
        Some(report) if report.cause != Cause::OwnerGone => {
            format!("the run ended for another cause than its owner's death: {}", report.cause)
        }
        Some(report) if report.tree == Some(Verdict::Live) => {
            "the supervisor gave up before the tree was gone".into()
        }
        Some(_) => return None,
    })
}

impl Fate {
    pub fn is_left(&self) -> bool {
        self.gone_after_ms.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(helper_gone_after_ms: Option<u64>, ending: Option<(&str, &str)>) -> Option<String> {
        let report = ending.map(|(cause, tree)| {
            let fields = serde_json::json!({
                "cause": cause, "root": "exited", "tree": tree, "forced": true, "dropped_bytes": 0,
                "leftovers": { "count": 0, "names": [] }, "survivors": [], "spared": [],
            });
            serde_json::from_value(fields).expect("a report")
        });
        let fate = |part, gone_after_ms| Fate { part, pid: 7, gone_after_ms };
        judge(&[fate("provider", Some(1)), fate("helper", helper_gone_after_ms)], report.as_ref())
    }

    #[test]
    fn the_proof_holds_only_if_all_went_and_the_owners_death_was_why() {
        assert_eq!(judged(Some(101), Some(("owner-gone", "exited"))), None);
        assert_eq!(judged(Some(101), Some(("owner-gone", "unverifiable"))), None);
        for (helper, ending, problem) in [
            (None, Some(("owner-gone", "exited")), "left running: helper"),
            (Some(101), None, "no verdict"),
            (Some(101), Some(("provider-exited", "exited")), "provider-exited"),
            (Some(101), Some(("owner-gone", "live")), "gave up"),
        ] {
            assert!(judged(helper, ending).is_some_and(|it| it.contains(problem)), "{problem}");
        }
    }
}
