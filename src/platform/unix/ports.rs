//! Who listens on which TCP port.

use std::io;
use std::net::SocketAddr;

use crate::model::identity::Pid;
use crate::platform::unix::sys::os;

/// The addresses on which one of these processes listens, lowest port first. A process that has
/// ended has none. The cost does not grow with other processes or their connections.
///
/// An ordinary user may not look into a process that is undumpable or setuid. Its listeners are
/// never guessed: where no other was found, the error says which process could not be seen.
pub(crate) fn listeners(pids: &[Pid]) -> io::Result<Vec<SocketAddr>> {
    let mut search = os::ListenerSearch::new()?;
    let (mut found, mut unseen) = (Vec::new(), None);
    for &pid in pids {
        match search.held_by(pid) {
            Ok(addresses) => found.extend(addresses),
            // The files of a process that is on its way out are refused too.
            Err(_) if has_ended(pid) => {}
            Err(error) => unseen = unseen.or(Some((pid, error))),
        }
    }
    found.sort_by_key(|address| (address.port(), *address));
    found.dedup();
    match unseen {
        Some((pid, error)) if found.is_empty() => {
            let text = format!("the sockets of process {pid} could not be seen: {error}");
            Err(io::Error::new(error.kind(), text))
        }
        _ => Ok(found),
    }
}

/// Whether anybody listens on `port`. Nothing is connected to, and nothing is bound.
pub(crate) fn is_taken(port: u16) -> io::Result<bool> {
    let all = match os::ListenerSearch::new()?.everybodys() {
        Some(all) => all,
        None => listeners(&os::pids()?)?,
    };
    Ok(all.iter().any(|address| address.port() == port))
}

fn has_ended(pid: Pid) -> bool {
    os::is_dying(pid).unwrap_or_else(|_| matches!(os::inspect(pid), Ok(None)))
}

#[cfg(test)]
mod tests;
