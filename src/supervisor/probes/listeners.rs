//! What the tree listens on, followed from look to look.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use super::debugger::{DebugPort, debug_ports};
use crate::model::identity::Pid;
use crate::model::plan::Plan;
use crate::platform::contract::network::{Invocation, Listening, Network as _};
use crate::platform::prelude::*;
use crate::platform::{Job, Network};

/// Many servers test whether a port is free by listening on it and closing it again. A listener
/// that has stayed for this long counts as the real one.
const SETTLED_AFTER: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug)]
pub(super) struct Listener {
    socket: Listening,
    first_seen: Instant,
    pub is_settled: bool,
    pub is_debuggers: bool,
}

impl Listener {
    pub fn port(&self) -> u16 {
        self.socket.address.port()
    }

    pub fn address(&self) -> SocketAddr {
        self.socket.address
    }
}

#[derive(Debug, Default)]
pub(super) struct Listeners {
    /// Lowest port first.
    open: Vec<Listener>,
    /// Why the last look has shown nothing.
    failure: Option<io::Error>,
    /// For each process that has listened. A debugger's first port is replaced by its number.
    debug_ports: HashMap<Pid, Vec<DebugPort>>,
    /// How the root is started, from the plan. The system may not tell: a process can overwrite its
    /// command line, as npm does, and Windows does not show a process's variables.
    root: Invocation,
}

impl Listeners {
    pub fn new(plan: &Plan) -> Listeners {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let inherited = std::env::vars_os().filter(|_| !plan.env_clear);
        let mut variables: HashMap<_, _> = inherited.collect();
        for (name, value) in &plan.env {
            match value {
                Some(value) => variables.insert(name.to_os_string(), value.to_os_string()),
                None => variables.remove(&name.to_os_string()),
            };
        }
        let environment = variables
            .iter()
            .map(|(name, value)| format!("{}={}", name.to_string_lossy(), value.to_string_lossy()));
        let root = Invocation {
            program: String::new(),
            arguments: plan.words().map(text).collect(),
            environment: environment.collect(),
        };
        Listeners { root, ..Listeners::default() }
    }

    pub fn open(&self) -> &[Listener] {
        &self.open
    }

    pub fn failure(&self) -> Option<&io::Error> {
        self.failure.as_ref()
    }

    pub fn look(&mut self, job: &mut Job) {
        let (before, now) = (std::mem::take(&mut self.open), Instant::now());
        let sockets = sockets_of(job).map_err(|error| self.failure = Some(error));
        self.failure.take_if(|_| sockets.is_ok());
        for socket in sockets.unwrap_or_default() {
            // The pid is not compared, since a socket's holder changes when a daemon listens, forks
            // and exits.
            let same = |it: &&Listener| {
                (it.socket.address, it.socket.socket) == (socket.address, socket.socket)
            };
            let (first_seen, is_debuggers) = match before.iter().find(same) {
                Some(known) => (known.first_seen, known.is_debuggers),
                None => (now, self.is_debuggers(socket)),
            };
            let is_settled = now - first_seen >= SETTLED_AFTER;
            self.open.push(Listener { socket, first_seen, is_settled, is_debuggers });
        }
        self.open.sort_by_key(|listener| (listener.port(), listener.address()));
    }

    fn is_debuggers(&mut self, socket: Listening) -> bool {
        let (port, root) = (socket.address.port(), &self.root);
        let ports = self.debug_ports.entry(socket.pid).or_insert_with(|| {
            let mut process = Network::invocation_of(socket.pid);
            if process.environment.is_empty() {
                process.environment = root.environment.clone();
            }
            let numbered =
                debug_ports(root).into_iter().filter(|it| matches!(it, DebugPort::Number(_)));
            debug_ports(&process).into_iter().chain(numbered).collect()
        });
        if let Some(first) = ports.iter_mut().find(|it| **it == DebugPort::First) {
            *first = DebugPort::Number(port);
        }
        ports.contains(&DebugPort::Number(port)) || ports.contains(&DebugPort::Every)
    }

    /// Whether a connection to `address` is certain to reach the tree. A stranger can listen on
    /// the same port, for the other IP version or for one address of the machine.
    pub fn serves(&self, address: SocketAddr) -> bool {
        let count_own = |bound| self.open.iter().filter(|it| it.address() == bound).count();
        let bindings = bindings_for(address);
        if bindings.iter().all(|&bound| count_own(bound) == 0) || !is_of_this_machine(address.ip())
        {
            return false;
        }
        let Ok(all) = Network::all_listeners() else { return false };
        let count_all = |bound| all.iter().filter(|&&other| other == bound).count();
        let chosen = bindings.into_iter().find(|&bound| count_all(bound) > 0);
        chosen.is_some_and(|bound| count_own(bound) >= count_all(bound))
    }
}

fn sockets_of(job: &mut Job) -> io::Result<Vec<Listening>> {
    let mut sockets = Network::listeners_of(&job.pids()?)?;
    if !sockets.is_empty() {
        // A pid that is in the tree both before and after the reading was not reused by a stranger
        // in between.
        let after = job.pids()?;
        sockets.retain(|socket| after.contains(&socket.pid));
        let mut seen = HashSet::new();
        sockets.retain(|it| it.socket == 0 || seen.insert(it.socket));
    }
    Ok(sockets)
}

/// What a listener can be bound to that takes connections to `address`, in the order in which the
/// system prefers them.
fn bindings_for(address: SocketAddr) -> Vec<SocketAddr> {
    let every = IpAddr::from(Ipv6Addr::UNSPECIFIED);
    let hosts = match address.ip() {
        IpAddr::V4(host) => {
            vec![host.into(), host.to_ipv6_mapped().into(), Ipv4Addr::UNSPECIFIED.into(), every]
        }
        IpAddr::V6(host) => vec![host.into(), every],
    };
    hosts.into_iter().map(|host| SocketAddr::new(host, address.port())).collect()
}

fn is_of_this_machine(host: IpAddr) -> bool {
    host.is_loopback() || UdpSocket::bind((host, 0)).is_ok()
}
