//! A server for the length of a test: started, awaited, and gone afterwards, whether the test
//! passes, panics or is killed.
//!
//! `cargo test --example test_server`, or `cargo run --example test_server`

use std::time::Duration;

use orphanless::{Child, Command, Error, Stdio};

/// Stands in for a real one: a launcher that starts a worker, and then says where it listens.
const SERVER: &str = "sleep 600 & echo 'listening on http://127.0.0.1:4096'; wait";

struct Server {
    url: String,
    /// Dropping it stops the launcher and the worker, and waits for that.
    child: Child,
}

impl Server {
    fn start(script: &str) -> Result<Server, Error> {
        let mut child = Command::new("sh")
            .args(["-c", script])
            .ready_line("listening on")
            .ready_timeout(Duration::from_secs(30))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .no_register()
            .spawn()?;
        // If it exits first, the error has its status and the end of its stderr.
        let url = child.wait_ready()?.url.expect("its line has a URL");
        Ok(Server { url, child })
    }
}

fn main() -> Result<(), Error> {
    orphanless::init();
    let server = Server::start(SERVER)?;
    println!("process {} serves {}", server.child.id(), server.url);
    Ok(())
}

// A test has no `main` to call `init` in.
#[cfg(test)]
orphanless::init_before_main!();

#[test]
fn the_server_is_there_for_the_test_and_gone_after_it() -> Result<(), Error> {
    let server = Server::start(SERVER)?;
    assert_eq!(server.url, "http://127.0.0.1:4096");
    let closer = server.child.closer();
    drop(server);
    let report = closer.wait_timeout(Duration::ZERO)?.expect("it has ended");
    assert_eq!(report.root, orphanless::Verdict::Exited);
    Ok(())
}

#[test]
fn a_server_that_fails_to_start_says_why() {
    let error = Server::start("echo 'address in use' >&2; exit 1").err().expect("a failure");
    assert!(error.to_string().contains("address in use"));
}
