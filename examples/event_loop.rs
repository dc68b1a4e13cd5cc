//! Runs 200 children at once from one thread, in a mio loop of the host's own.
//!
//! `cargo run --example event_loop`

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use orphanless::{Command, Report};

const CHILDREN: usize = 200;

/// Child number N exits with N, and leaves a process behind.
fn run_all() -> io::Result<Vec<Report>> {
    let mut poll = Poll::new()?;
    let mut children = Vec::new();
    for number in 0..CHILDREN {
        let script = format!("sleep 600 & sleep 1; exit {number}");
        let child = Command::new("sh").args(["-c", &script]).no_register().spawn()?;
        let descriptor = child.as_fd().as_raw_fd();
        poll.registry().register(&mut SourceFd(&descriptor), Token(number), Interest::READABLE)?;
        children.push(child);
    }

    let mut reports = vec![None; CHILDREN];
    let mut events = Events::with_capacity(64);
    while reports.contains(&None) {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            other => other?,
        }
        for Token(number) in events.iter().map(|event| event.token()) {
            // It takes all the news, as edge-triggered events require. Not all news is the end.
            reports[number] = children[number].try_wait()?;
        }
    }
    Ok(reports.into_iter().flatten().collect())
}

fn main() -> io::Result<()> {
    orphanless::init();
    let reports = run_all()?;
    let leftovers: usize = reports.iter().map(|report| report.leftovers.count).sum();
    println!("{} children ended, and {leftovers} leftovers were stopped", reports.len());
    Ok(())
}

#[cfg(test)]
orphanless::init_before_main!();

#[test]
fn each_child_gives_its_own_report() -> io::Result<()> {
    let reports = run_all()?;
    assert_eq!(reports.len(), CHILDREN);
    for (number, report) in (0..).zip(reports) {
        assert_eq!(report.status.and_then(|status| status.code()), Some(number));
        assert_eq!(report.leftovers.count, 1);
    }
    Ok(())
}
