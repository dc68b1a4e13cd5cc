//! A helper that cleans up and exits when the program that started it has gone, with no
//! supervisor.
//!
//! `sleep 2 | cargo run --example sidecar` ends after two seconds, when its stdin closes.

use std::error::Error;
use std::time::Duration;
use std::{env, fs, process, thread};

use orphanless::OwnerWatch;

fn main() -> Result<(), Box<dyn Error>> {
    // Stdin catches an owner that died before this program started.
    let watch = OwnerWatch::parent()?.with_stdin()?;

    let lock = env::temp_dir().join(format!("sidecar-{}.lock", process::id()));
    fs::File::create_new(&lock)?;
    println!("holding {}", lock.display());

    // Should the clean-up hang, the process exits after two seconds all the same.
    watch.exit_when_gone(Duration::from_secs(2), move || {
        // Not `println!`, which panics now that nobody reads.
        let _ = fs::remove_file(lock);
    })?;

    loop {
        // The sidecar's real work goes here.
        thread::park();
    }
}

#[test]
fn it_cleans_up_after_its_owner_is_killed() -> Result<(), Box<dyn Error>> {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    // The owner is a shell. It runs this test again, which is the sidecar there.
    if env::var_os("IS_SIDECAR").is_some() {
        return main();
    }
    let mut owner = Command::new("sh")
        .args(["-c", r#"IS_SIDECAR=1 "$0" --nocapture </dev/null; exit"#])
        .arg(env::current_exe()?)
        .stdout(Stdio::piped())
        .spawn()?;
    let mut lines = BufReader::new(owner.stdout.take().expect("stdout is piped")).lines();
    let lock = lines.find_map(|line| Some(line.ok()?.split_once("holding ")?.1.to_owned()));
    let lock = lock.expect("it says what it holds");
    assert!(fs::exists(&lock)?);

    owner.kill()?;
    owner.wait()?;
    // Its stdout ends when it has exited.
    lines.for_each(drop);
    assert!(!fs::exists(&lock)?);
    Ok(())
}
