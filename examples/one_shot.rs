//! Runs scripts that are not to be trusted to end: each gets a time limit and an output limit,
//! and whatever it leaves running is killed.
//!
//! `cargo run --example one_shot`

use std::time::Duration;

use orphanless::{Command, Error, Lifetime, Output};

const MOST_OUTPUT: u64 = 1000;

fn run(script: &str, limit: Duration) -> Result<Output, Error> {
    Command::new("sh")
        .args(["-c", script])
        .lifetime(Lifetime::OneShot)
        .timeout(limit)
        .max_output(MOST_OUTPUT)
        .no_register()
        .output()
}

fn main() -> Result<(), Error> {
    orphanless::init();
    for script in ["echo done", "sleep 600 & echo done", "sleep 600", "yes"] {
        let Output { stdout, report, .. } = run(script, Duration::from_millis(500))?;
        let (bytes, leftovers) = (stdout.len(), report.leftovers.count);
        println!("{script:22} {:16} {bytes:4} bytes, {leftovers} left over", report.cause);
    }
    Ok(())
}

#[cfg(test)]
orphanless::init_before_main!();

#[test]
fn each_limit_ends_its_script() -> Result<(), Error> {
    use orphanless::Cause;

    let ample = Duration::from_secs(30);
    let answered = run("sleep 600 & echo done", ample)?;
    assert_eq!((&answered.stdout[..], answered.report.leftovers.count), (&b"done\n"[..], 1));
    let flooded = run("yes", ample)?;
    assert_eq!(flooded.report.cause, Cause::OutputLimit);
    assert_eq!(flooded.stdout.len() as u64, MOST_OUTPUT);
    assert_eq!(run("sleep 600", Duration::from_millis(50))?.report.cause, Cause::Timeout);
    Ok(())
}
