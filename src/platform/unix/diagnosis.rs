//! What this system offers, found out by trying each thing.

use std::os::fd::AsFd;

use crate::model::diagnosis::{Diagnosis, Mechanism};
use crate::platform::unix::sys::backend::{self, Backstop};
use crate::platform::unix::sys::{fd, os, process};

impl Diagnosis {
    /// Tries each mechanism. This process is left as it was.
    pub fn of_this_system() -> Diagnosis {
        let own_pid = process::own_pid();
        let pipes = fd::pipe().and_then(|one| Ok((one, fd::pipe()?))).ok();
        let with_pipes = |trial: &dyn Fn([std::os::fd::BorrowedFd; 3]) -> bool| {
            pipes.as_ref().is_some_and(|((read, write), (_, other))| {
                trial([read, write, other].map(AsFd::as_fd))
            })
        };
        let tried = [
            (
                "process-table",
                os::pids().is_ok() && os::inspect(own_pid).is_ok_and(|found| found.is_some()),
                match backend::can_adopt_orphans() {
                    true => {
                        "the tree is found by trying every pid, which is slower; its processes have no \
                         names, so --spare and `orphanless reclaim` find none"
                    }
                    false => {
                        "only the provider's process group is stopped, and a tree with others in it is \
                         `unverifiable`"
                    }
                },
            ),
            (
                "subreaper",
                backend::can_adopt_orphans(),
                "the tree is followed through the process table: a quick double fork that also leaves the \
                 session and empties its environment escapes, and the verdict is then `unverifiable`",
            ),
            (
                "pidfd",
                backend::open_process(own_pid)
                    .and_then(|this| backend::signal_through(&this, 0))
                    .is_ok(),
                match os::ProcessEvents::ARE_EXACT {
                    true => {
                        "a process is checked and signalled in two steps, between which its pid could be reused"
                    }
                    false => {
                        "the owner is looked at every 50 ms; a process is checked and signalled in two steps, \
                         between which its pid could be reused"
                    }
                },
            ),
            (
                "backstop",
                Backstop::new().is_ok(),
                "if guard and supervisor are killed together, the whole tree is left for `orphanless reclaim`",
            ),
            (
                "children-files",
                backend::children(own_pid, 1).is_ok(),
                "each look at a tree reads the whole process table, so stops are slower",
            ),
            (
                "nowait-io",
                with_pipes(&|[_, write, _]| backend::write_nowait(write, b"x").is_ok()),
                "the owner's pipes are reopened, or else asked before each write, which is slower",
            ),
            (
                "splice",
                with_pipes(&|[read, write, other]| {
                    nix::unistd::write(write, b"x").is_ok()
                        && backend::splice(read, other, 1).is_ok()
                }),
                "bulk output is copied, which is slower",
            ),
            (
                "large-pipes",
                with_pipes(&|[read, ..]| {
                    backend::set_pipe_size(read, crate::platform::unix::relay::LARGE_PIPE).is_ok()
                }),
                "bulk output moves in smaller pieces, which is slower",
            ),
        ];
        let mechanisms =
            tried.map(|(name, available, without_it)| Mechanism { name, available, without_it });
        Diagnosis { backend: backend::BACKEND, mechanisms: mechanisms.into() }
    }
}
