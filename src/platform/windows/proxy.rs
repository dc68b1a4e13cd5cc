//! A proxy's console events and streams, and its look at its provider's ports.

use std::io;
use std::os::windows::io::OwnedHandle;

use super::context;
use super::names::object_name;
use super::streams::open_null;
use super::sys::event::Wake;
use super::sys::job::JobObject;
use super::sys::{console, inherited, tcp};
use crate::model::signal::Signal;
use crate::platform::contract::proxy as contract;
use crate::protocol::message::RunProcesses;

pub(crate) struct Proxy;

impl contract::Proxy for Proxy {
    fn catch_signals(deliver: impl Fn(Signal) + Send + Sync + 'static) -> io::Result<()> {
        // The provider shares a console that is one of our streams, and hears its Ctrl-C itself.
        let is_at_terminal = !context::consoles().is_empty();
        console::catch_events(&Wake::new(move || {
            if !is_at_terminal {
                deliver(Signal::TERM);
            }
        }))
    }

    fn take_streams() -> io::Result<[OwnedHandle; 2]> {
        let [input, output, errors] = inherited::take_standard()?;
        errors.into_iter().try_for_each(|errors| inherited::set_standard(2, errors))?;
        Ok([input.map_or_else(open_null, Ok)?, output.map_or_else(open_null, Ok)?])
    }

    fn has_listener(run: &RunProcesses) -> io::Result<bool> {
        let members = JobObject::open(&object_name(run.supervisor))?.pids()?;
        Ok(tcp::listeners()?.iter().any(|(_, pid)| members.contains(pid)))
    }
}
