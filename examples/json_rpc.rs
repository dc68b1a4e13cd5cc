//! Talks JSON-RPC to a server over its stdin and stdout, as an MCP or language client does, and
//! closes it gracefully. Were this program killed, the server would get the same close.
//!
//! `cargo run --example json_rpc`

use std::io::{self, BufRead, BufReader, Write};
use std::process::ChildStdout;

use orphanless::{Child, Command, Lifetime, Report, Stdio};
use serde_json::{Value, json};

/// Answers each request with its own parameters, and has something to do at the end of its input.
const SERVER: &str = r#"
    while read -r request; do
        printf '%s\n' "$request" | sed 's/"method":"echo","params"/"result"/'
    done
    echo "state saved" >&2
"#;

struct Client {
    server: Child,
    answers: BufReader<ChildStdout>,
    last_id: u64,
}

impl Client {
    fn start() -> io::Result<Client> {
        let mut server = Command::new("sh")
            .args(["-c", SERVER])
            .lifetime(Lifetime::Session)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Nobody has to read it, and its end is still kept.
            .stderr(Stdio::null())
            .no_register()
            .spawn()?;
        let answers = BufReader::new(server.stdout.take().expect("stdout is piped"));
        Ok(Client { server, answers, last_id: 0 })
    }

    fn call(&mut self, method: &str, params: Value) -> io::Result<Value> {
        self.last_id += 1;
        let request =
            json!({"id": self.last_id, "jsonrpc": "2.0", "method": method, "params": params});
        let stdin = self.server.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        stdin.write_all(format!("{request}\n").as_bytes())?;
        let mut line = String::new();
        if self.answers.read_line(&mut line)? == 0 {
            return Err(io::Error::other(format!("the server has gone: {}", self.log())));
        }
        Ok(serde_json::from_str::<Value>(&line)?["result"].take())
    }

    /// Ends its input. Only a server that carries on gets SIGTERM, and in the end SIGKILL.
    fn close(&mut self) -> io::Result<Report> {
        Ok(self.server.close()?)
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&self.server.stderr_tail()).trim_end().to_owned()
    }
}

fn main() -> io::Result<()> {
    orphanless::init();
    let mut client = Client::start()?;
    println!("answer: {}", client.call("echo", json!(["hello"]))?);
    let report = client.close()?;
    println!("closed; SIGKILL needed: {}; its last words: {}", report.forced, client.log());
    Ok(())
}

#[cfg(test)]
orphanless::init_before_main!();

#[test]
fn the_server_answers_and_gets_to_save_its_state() -> io::Result<()> {
    let mut client = Client::start()?;
    assert_eq!(client.call("echo", json!([1, "two"]))?, json!([1, "two"]));
    assert!(client.close()?.success());
    assert_eq!(client.log(), "state saved");
    Ok(())
}
