//! Starts a command under a filter, and answers the calls of the product's processes below it.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Weak, mpsc};
use std::thread;

use nix::poll::{PollFd, PollFlags, poll};

use crate::calls::{self, Failure, Held};
use crate::support::{ORPHANLESS, Process, Started, require, until};
use crate::sys::Listener;

/// A run that makes more calls than this is spinning.
const MOST_CALLS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The process that returns, in a background run or a shared one.
    Front,
    /// What a shared run's front starts. It forks the guard, and exits.
    Starter,
    Guard,
    Supervisor,
    /// The provider or the stop hook, between its fork and its exec. With `--doze` also each thread
    /// of the proxy, and the run inside it.
    Child,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    pub role: Role,
    pub name: &'static str,
    /// Counts from 1, for each role and name.
    pub nth: usize,
}

/// Says how a call is to fail, if at all.
pub type Rule = Box<dyn FnMut(Call) -> Option<Failure> + Send>;

#[derive(Clone, Debug, Default)]
pub struct Log {
    /// Whether the first process is a front, and which that is.
    has_front: bool,
    pub front: Option<Process>,
    has_starter: bool,
    starter: Option<Process>,
    /// The product's other processes, oldest first.
    pub processes: Vec<Process>,
    /// Those that have called exec, and have not come to a call of the product's since.
    loading: Vec<Process>,
    pub counts: BTreeMap<(Role, &'static str), usize>,
    pub failed: Vec<Call>,
    /// How many SIGTERMs were let through.
    pub sigterms: usize,
    /// That of the front, where there is one.
    pub guard_exit_code: Option<i32>,
    /// While this is set, calls are neither counted nor failed.
    pub is_paused: bool,
}

impl Log {
    /// Whether the guard or the supervisor runs, or the process that is about to fork them.
    pub fn has_a_supervisor(&self) -> bool {
        self.processes.iter().take(2).chain(&self.starter).any(|process| process.is_alive())
    }

    pub fn total(&self) -> usize {
        self.counts.values().sum()
    }

    pub fn count(&self, name: &str) -> usize {
        self.counts.iter().filter(|((_, made), _)| *made == name).map(|(_, count)| count).sum()
    }
}

pub struct Injector(Arc<Mutex<Log>>);

impl Injector {
    /// Where it is not, the test is skipped.
    pub fn is_available() -> bool {
        static WORKS: LazyLock<bool> =
            LazyLock::new(|| thread::spawn(|| Listener::install(&[], &[]).is_ok()).join().unwrap());
        require(*WORKS, "it needs seccomp's user notification, as of Linux 5.19")
    }

    pub fn start(mut command: Command, rule: Rule, is_paused: bool) -> (Started, Injector) {
        let has = |option: &str| command.get_args().any(|word| word == option);
        let (has_front, has_starter) = (has("--background") || has("--share"), has("--share"));
        let log = Arc::new(Mutex::new(Log { has_front, has_starter, is_paused, ..Log::default() }));
        let (hand_over, listener) = mpsc::sync_channel(1);
        let shared = Arc::downgrade(&log);
        thread::spawn(move || serve(&listener.recv().expect("a filter"), &shared, rule));
        // A filter is for ever, so it goes on a thread that ends.
        let starter = thread::spawn(move || {
            let listener =
                Listener::install(&calls::numbers(), &calls::ONLY_WITH).expect("a filter");
            hand_over.send(listener).expect("a server");
            command.spawn().expect("a start")
        });
        (Started(starter.join().expect("a child")), Injector(log))
    }

    /// Each call waits for the injector, so on a busy machine a run takes any time. One that makes
    /// no more calls hangs, and one that makes too many spins.
    pub fn await_while_it_works(&self, is_done: impl Fn() -> bool) {
        while !is_done() {
            let before = self.log().total();
            until("a run that hangs", || {
                (is_done() || self.log().total() > before + 100).then_some(())
            });
            let log = self.log().clone();
            // How many these are depends on how many processes the machine has. A debug build adds
            // an `fcntl` for each file that it closes.
            let opened = log.count("open-proc");
            let reading_the_table =
                opened + log.count("read-proc") + log.count("fcntl").min(opened);
            let work = log.total() - reading_the_table + reading_the_table / 100;
            assert!(work < MOST_CALLS, "it spins: {:?}", log.counts);
        }
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.0.lock().expect("a log")
    }
}

fn serve(listener: &Listener, log: &Weak<Mutex<Log>>, mut rule: Rule) {
    let product = std::fs::canonicalize(ORPHANLESS).expect("the binary");
    let is_product =
        |pid| std::fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|exe| exe == product);
    while let Some(log) = log.upgrade() {
        let mut asked = [PollFd::new(listener.0.as_fd(), PollFlags::POLLIN)];
        if poll(&mut asked, 100u8) != Ok(1) {
            continue;
        }
        if asked[0].revents().is_some_and(|events| events.contains(PollFlags::POLLHUP)) {
            return;
        }
        let Some(held) = listener.receive().map(Held) else { continue };
        let result = is_product(held.pid())
            .then(|| decide(&held, &mut log.lock().expect("a log"), &mut rule));
        listener.answer(held.0.id, result.flatten());
    }
}

fn decide(held: &Held, log: &mut Log, rule: &mut Rule) -> Option<Result<usize, i32>> {
    let (process, name) = (Process(held.pid()), held.name());
    // From the start of the product to its first `fcntl`, the calls are the dynamic loader's.
    let is_first = log.processes.is_empty() && log.front.is_none();
    if (is_first || log.loading.contains(&process)) && name != "fcntl" {
        return None;
    }
    log.loading.retain(|&loading| loading != process);
    let is_front = log.has_front && *log.front.get_or_insert(process) == process;
    let is_starter = !is_front && log.has_starter && *log.starter.get_or_insert(process) == process;
    if !is_front && !is_starter && !log.processes.contains(&process) {
        log.processes.push(process);
    }
    let role = match log.processes.iter().position(|&known| known == process) {
        _ if is_front => Role::Front,
        _ if is_starter => Role::Starter,
        Some(0) => Role::Guard,
        Some(1) => Role::Supervisor,
        _ => Role::Child,
    };
    if name == "exit" && role == if log.has_front { Role::Front } else { Role::Guard } {
        log.guard_exit_code = Some(held.argument(0));
    }
    if log.is_paused {
        return None;
    }
    let count = log.counts.entry((role, name)).or_default();
    *count += 1;
    let call = Call { role, name, nth: *count };
    let failure = rule(call);
    log.loading.extend((name == "exec" && failure.is_none()).then_some(process));
    let is_sigterm =
        matches!(name, "kill" | "pidfd_send_signal") && held.argument(1) == libc::SIGTERM;
    log.sigterms += usize::from(is_sigterm && failure.is_none());
    let result = match failure? {
        Failure::Error(errno) => Err(errno as i32),
        Failure::ShortWrite => Ok(held.write_a_part()?),
    };
    log.failed.push(call);
    Some(result)
}
