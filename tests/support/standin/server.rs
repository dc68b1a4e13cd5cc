//! The least of a web server.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::OnceLock;

use crate::journal;

static LISTENER: OnceLock<TcpListener> = OnceLock::new();

pub fn listen(address: &str) -> io::Result<()> {
    let listener = TcpListener::bind(address)?;
    let port = LISTENER.get_or_init(|| listener).local_addr()?.port();
    std::fs::write("port", format!("{port}\n"))
}

pub fn serve() -> io::Result<()> {
    for stream in LISTENER.get().expect("a listener").incoming() {
        let mut stream = stream?;
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        head.first().inspect(|first| journal::write(first));
        let status = std::fs::read_to_string("status")?;
        let _the_client_may_have_left = write!(stream, "HTTP/1.1 {status} Status\r\n\r\n");
    }
    Ok(())
}
