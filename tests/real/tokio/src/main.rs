//! `tokio-app RECIPE PROGRAM ARG...` runs the program by one of the two recipes, on a runtime with
//! one thread, and cancels that at the program's first line. It then shows that the runtime still
//! turns, and runs the program once more, to its end.

use std::io;
use std::time::Duration;

use orphanless::{Child, Command, Report, Stdio};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncBufReadExt, BufReader, Interest};
use tokio::process::ChildStdout;
use tokio::sync::oneshot;

orphanless::init_before_main!();

/// Longer than the test waits: had a cancellation sat through it, the test would fail.
const GRACE: Duration = Duration::from_secs(100);

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let mut command = Command::new(&words[1]);
    command.args(&words[2..]).stdout(Stdio::piped()).term_grace(GRACE);
    let start = |command: Command| {
        let (began, has_begun) = oneshot::channel();
        let task = match words[0].as_str() {
            "into-std" => tokio::spawn(through_std(command, began)),
            _ => tokio::spawn(through_child(command, began)),
        };
        (task, has_begun)
    };

    let (task, has_begun) = start(command.clone());
    has_begun.await.map_err(io::Error::other)?;
    task.abort();
    assert!(task.await.is_err_and(|error| error.is_cancelled()));
    tokio::time::sleep(Duration::from_millis(1)).await;
    println!("cancelled");

    command.term_grace(Duration::from_millis(100));
    println!("{:?}", start(command).0.await??);
    Ok(())
}

async fn first_line(stdout: &mut ChildStdout, began: oneshot::Sender<()>) -> io::Result<()> {
    BufReader::new(stdout).read_line(&mut String::new()).await?;
    let _nobody_may_be_waiting = began.send(());
    Ok(())
}

async fn through_std(command: Command, began: oneshot::Sender<()>) -> io::Result<Option<i32>> {
    let mut child =
        tokio::process::Command::from(command.into_std()?).kill_on_drop(true).spawn()?;
    first_line(child.stdout.as_mut().expect("a pipe"), began).await?;
    Ok(child.wait().await?.code())
}

async fn through_child(
    mut command: Command,
    began: oneshot::Sender<()>,
) -> io::Result<Option<i32>> {
    let mut child = tokio::task::spawn_blocking(move || command.spawn()).await??;
    let stdout = child.stdout.take().expect("a pipe");
    let mut child = Supervised(Some(child));
    let mut stdout = ChildStdout::from_std(stdout)?;
    first_line(&mut stdout, began).await?;
    Ok(child.wait().await?.status.and_then(|status| status.code()))
}

struct Supervised(Option<Child>);

impl Supervised {
    async fn wait(&mut self) -> io::Result<Report> {
        let child = self.0.as_mut().expect("only `drop` takes it");
        let news = std::os::fd::AsFd::as_fd(child).try_clone_to_owned()?;
        let news = AsyncFd::with_interest(news, Interest::READABLE)?;
        loop {
            if let Some(report) = child.try_wait()? {
                return Ok(report);
            }
            news.readable().await?.clear_ready();
        }
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            child.begin_close();
            child.detach();
        }
    }
}
