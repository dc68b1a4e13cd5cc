//! What the project holds itself to, and how a run compares.

use crate::contender::{BARE, CAT, DEFAULT, NODE};
use crate::crowd::{KEYED, START_IN_A_CROWD};
use crate::dozing::{self, ALL_PAGES, DOZING};
use crate::figure::{Figure, short};
use crate::footprint::{AFTER_BURST, AFTER_GIB, AFTER_TEN_GIB, BEFORE_BURST, MEMORY, WAKE_UPS};
use crate::life::{DEATH, LIBRARY, OWN_SUPERVISOR, START, STD};
use crate::relay::{PIPES, PIPES_CPU, ROUND_TRIP, SOCKET};
use crate::sharing::{self, JOIN};

use Bound::{AtLeast, AtMost};

const SPLICE: &str = "orphanless --stdio splice";
const SESSION: &str = "orphanless --lifetime session";

#[derive(Clone, Copy)]
enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

/// A figure's name, and a row's.
type Cell = (&'static str, &'static str);

/// What it is called, what is measured, what that is divided by, and the bound of the result.
type Target = (&'static str, Cell, Option<Cell>, Bound);

const fn versus(
    name: &'static str,
    figure: &'static str,
    [ours, theirs]: [&'static str; 2],
    bound: Bound,
) -> Target {
    (name, (figure, ours), Some((figure, theirs)), bound)
}

#[rustfmt::skip]
const TARGETS: [Target; 22] = [
    versus("bulk through pipes, against no supervisor", PIPES, [DEFAULT, BARE], AtLeast(0.65)),
    versus("the same with --stdio splice", PIPES, [SPLICE, BARE], AtLeast(1.1)),
    versus("bulk to a socket, against cat", SOCKET, [DEFAULT, CAT], AtLeast(0.9)),
    versus("a session's round trip, against no supervisor", ROUND_TRIP, [SESSION, BARE], AtMost(2.1)),
    versus("start to exit with options, against tini", START, [SESSION, "tini"], AtMost(1.4)),
    versus("a start with --key in a crowd, against none", START_IN_A_CROWD, [KEYED, DEFAULT], AtMost(1.5)),
    versus("the library's output, against std::process", LIBRARY, [OWN_SUPERVISOR, STD], AtMost(3.5)),
    versus("the owner's SIGKILL, against bubblewrap", DEATH, [DEFAULT, "bubblewrap"], AtMost(1.0)),
    versus("private memory, against tini", MEMORY, [DEFAULT, "tini"], AtMost(2.0)),
    ("wake-ups while idle", (WAKE_UPS, DEFAULT), None, AtMost(0.0)),
    versus("bulk through pipes, against Node", PIPES, [DEFAULT, NODE], AtLeast(1.0)),
    versus("its CPU time, against Node", PIPES_CPU, [DEFAULT, NODE], AtMost(1.0)),
    versus("a round trip, against Node", ROUND_TRIP, [SESSION, NODE], AtMost(1.0)),
    versus("memory under load, against Node", AFTER_TEN_GIB, [DEFAULT, NODE], AtMost(1.0)),
    ("memory after 10 GiB, against 1 GiB", (AFTER_TEN_GIB, DEFAULT), Some((AFTER_GIB, DEFAULT)), AtMost(1.1)),
    ("memory after a burst, against before", (AFTER_BURST, DEFAULT), Some((BEFORE_BURST, DEFAULT)), AtMost(1.1)),
    versus("a join, against a plain start", sharing::SECOND, [JOIN, DEFAULT], AtMost(2.0)),
    versus("the same as the thousandth owner", sharing::THOUSANDTH, [JOIN, DEFAULT], AtMost(2.0)),
    ("wake-ups of an idle shared run", (sharing::WAKE_UPS, JOIN), None, AtMost(0.0)),
    ("eight dozing servers, in MiB", (dozing::MEMORY, ALL_PAGES), None, AtMost(16.0)),
    ("wake-ups while they doze", (dozing::WAKE_UPS, DOZING), None, AtMost(0.0)),
    ("what --doze adds to a call, in µs", (dozing::CALL, DOZING), None, AtMost(300.0)),
];

/// One line for each target.
pub fn judge(figures: &[Figure]) -> String {
    let median = |(figure, row): Cell| {
        let rows = &figures.iter().find(|found| found.name == figure)?.rows;
        rows.iter().find(|found| found.name == row).map(|row| row.median)
    };
    let line = |(name, ours, baseline, bound): Target| {
        let unit = if baseline.is_some() { "x" } else { "" };
        let value = median(ours).zip(baseline.map_or(Some(1.0), median)).map(|(a, b)| a / b);
        let (wanted, is_met) = match bound {
            AtLeast(least) => (format!("at least {least}{unit}"), value >= Some(least)),
            AtMost(most) => (format!("at most {most}{unit}"), value <= Some(most)),
        };
        let (value, verdict) = match value {
            Some(value) => (short(value) + unit, if is_met { "met" } else { "SHORT" }),
            None => (String::new(), "not measured"),
        };
        format!("\n  {name:<46} {value:>9}   {wanted:<15} {verdict}")
    };
    format!("targets{}", TARGETS.map(line).concat())
}
