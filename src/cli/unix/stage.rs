//! The live proof: start an owner with an escaping helper, SIGKILL it, and watch what goes.

use std::io::{self, BufRead, BufReader};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::time::{Duration, Instant};

use orphanless::{Diagnosis, OwnerWatch, Report};

use super::parts::{self, ANNOUNCED};
use crate::proof::{Fate, Proof, TERM_GRACE_MS};

/// The bound of each wait: far more than the ladder takes, so that a busy system still passes.
const PATIENCE: Duration = Duration::from_secs(10);
/// The resolution of the times. Not every backend has an event for another process's exit.
const LOOK_EVERY: Duration = Duration::from_millis(1);

pub fn prove(diagnosis: &Diagnosis) -> Proof {
    // Without a subreaper, a helper that also drops its mark is beyond what is promised.
    let drops_mark = diagnosis.mechanisms.iter().any(|it| it.name == "subreaper" && it.available);
    Proof::judged(observe(drops_mark), drops_mark)
}

/// What was done, for a person.
pub fn describe_proof(proof: &Proof) -> String {
    let mark = if proof.helper_drops_mark { ", dropped ORPHANLESS_ID" } else { "" };
    format!(
        "An owner ran a provider under orphanless. The provider's helper forked twice,\n\
             left the session{mark} and ignored SIGTERM, with a grace of {} ms.\n\
             Then the owner got SIGKILL.\n",
        proof.term_grace_ms
    )
}

fn observe(drops_mark: bool) -> io::Result<(Vec<Fate>, Option<Report>)> {
    let mut stage = Stage::set(drops_mark)?;
    let mut fates = stage.await_parts()?;
    let watches: Vec<OwnerWatch> =
        fates.iter().map(|fate| OwnerWatch::pid(fate.pid)).collect::<Result<_, _>>()?;
    if let Some((fate, _)) = fates.iter().zip(&watches).find(|(_, watch)| watch.is_gone()) {
        return Err(io::Error::other(format!("the {} was gone too early", fate.part)));
    }

    let killed = Instant::now();
    stage.owner.kill().map_err(|error| io::Error::other(format!("SIGKILL is refused: {error}")))?;
    // Once guard and supervisor are gone, nobody is left to stop the others.
    let is_awaited = |fate: &Fate| fate.is_left() && !["provider", "helper"].contains(&fate.part);
    while fates.iter().any(is_awaited) && killed.elapsed() < PATIENCE {
        std::thread::sleep(LOOK_EVERY);
        // Where there is no process table, a zombie cannot be told from the living.
        let _watched_below = stage.owner.try_wait();
        for (fate, watch) in fates.iter_mut().zip(&watches) {
            if fate.is_left() && watch.is_gone() {
                fate.gone_after_ms = Some(killed.elapsed().as_millis() as u64);
            }
        }
    }
    Ok((fates, stage.last_report()))
}

/// The owner, and our end of the socket that all parts and the report write to.
struct Stage {
    owner: Child,
    socket: BufReader<UnixStream>,
}

impl Stage {
    fn set(drops_mark: bool) -> io::Result<Stage> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(PATIENCE))?;
        // Unlike `try_clone`, this gives a descriptor that is inherited.
        let report = nix::unistd::dup(&theirs)?;
        let options = [
            "--no-register".into(),
            format!("--term-grace={TERM_GRACE_MS}ms"),
            format!("--report-fd={}", report.as_raw_fd()),
        ];
        let stream = || theirs.try_clone().map(OwnedFd::from);
        let mut owner = parts::owner(&options, drops_mark);
        owner.stdin(stream()?).stdout(stream()?).stderr(stream()?).env_remove("ORPHANLESS_LOG");
        Ok(Stage { owner: owner.spawn()?, socket: BufReader::new(ours) })
    }

    fn await_parts(&mut self) -> io::Result<Vec<Fate>> {
        let mut fates = ANNOUNCED.map(|part| Fate { part, pid: 0, gone_after_ms: None });
        let mut lines = (&mut self.socket).lines();
        while let Some(silent) = fates.iter().find(|fate| fate.pid == 0) {
            let Some(Ok(line)) = lines.next() else {
                return Err(io::Error::other(format!("no word from the {}", silent.part)));
            };
            match line.split_once(' ') {
                Some(("orphanless:", complaint)) => return Err(io::Error::other(complaint)),
                Some((part, pid)) => {
                    if let Some(fate) = fates.iter_mut().find(|fate| fate.part == part) {
                        fate.pid = pid.parse().map_err(io::Error::other)?;
                    }
                }
                None => {}
            }
        }
        Ok(fates.into())
    }

    /// Of all that was written, only the `finished` event has the fields of a report.
    fn last_report(&mut self) -> Option<Report> {
        self.socket.get_ref().set_nonblocking(true).ok()?;
        let mut lines = (&mut self.socket).lines().map_while(Result::ok);
        lines.find_map(|line| serde_json::from_str(&line).ok())
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let _closed_next_anyway = self.socket.get_ref().shutdown(Shutdown::Write);
        if self.owner.kill().is_ok() {
            let _no_zombie = self.owner.wait();
        }
    }
}
