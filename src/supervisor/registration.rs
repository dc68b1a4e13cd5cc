//! A run's place in the registry: its record, its key and the sweep that it owes.

use std::io;
use std::path::PathBuf;

use super::setup::Setup;
use crate::model::identity::Pid;
use crate::model::report::{Cause, Ready, Report};
use crate::platform::unix::sys::os;
use crate::protocol::message::RunProcesses;
use crate::registry::key::KeyLock;
use crate::registry::record::{self, Found, Record};
use crate::registry::sweep::Sweep;

/// How many entries are swept between two looks at the streams and the deadlines.
const SWEPT_A_TURN: usize = 8;

#[derive(Debug)]
pub(super) struct Registration {
    record: Record,
    folder: PathBuf,
    pub key: Option<KeyLock>,
    sweep: Option<Sweep>,
}

impl Registration {
    /// Writes nothing yet. `None` for a run that stays out of the registry.
    pub fn new(
        setup: &Setup,
        processes: RunProcesses,
        owner_pid: Option<Pid>,
    ) -> Option<Registration> {
        let plan = Some(&setup.plan).filter(|plan| !plan.unregistered)?;
        let words = std::iter::once(&plan.program).chain(&plan.args).map(|word| &word.0[..]);
        let record = Record {
            stop_time_ms: plan.policy.full_stop_time().as_millis().try_into().unwrap_or(u64::MAX),
            owner_pid,
            label: plan.label.clone(),
            key: plan.key.clone(),
            ..Record::new(processes, &setup.state, &setup.project, words)
        };
        Some(Registration {
            record,
            folder: setup.state.folder_of(&setup.project),
            key: None,
            sweep: None,
        })
    }

    pub fn write(&self, setup: &Setup) -> io::Result<()> {
        self.record.write(&setup.state, &self.folder)
    }

    pub fn write_or_log(&self, setup: &Setup) {
        if let Err(error) = self.write(setup) {
            log::warn!("the run is not in the registry at {:?}: {error}", setup.state.path);
        }
    }

    pub fn note_start(&mut self, setup: &Setup, processes: RunProcesses) {
        self.record.processes = processes;
        self.write_or_log(setup);
        self.sweep = Sweep::if_due(&setup.state);
    }

    /// For a guard that takes over. The key's lock has died with the supervisor, so from here on
    /// it is the record that holds the key.
    pub fn resume(&mut self, setup: &Setup) {
        match record::read(&self.record.path_in(&self.folder)) {
            Found::Record(left) => {
                self.record = Record { processes: self.record.processes.clone(), ..*left }
            }
            _ if self.record.processes.root.is_some() => self.write_or_log(setup),
            Found::Corrupt | Found::NotOurs => {}
        }
    }

    pub fn note_ready(&mut self, setup: &Setup, ready: &Ready) {
        (self.record.ready, self.record.port) = (true, ready.port);
        self.record.url = ready.url.clone();
        self.write_or_log(setup);
    }

    /// A run that is stopping is not one to connect to.
    pub fn note_stopping(&mut self, setup: &Setup) {
        if std::mem::take(&mut self.record.ready) {
            self.write_or_log(setup);
        }
    }

    pub fn is_sweeping(&self) -> bool {
        self.sweep.is_some()
    }

    pub fn sweep_a_little(&mut self) {
        self.sweep.take_if(|sweep| !(0..SWEPT_A_TURN).all(|_| sweep.step()));
    }

    /// The record stays only to name survivors, which also keep the key from the next start.
    pub fn leave(mut self, setup: &Setup, report: &Report) {
        os::stop_listening(&setup.state.path, &setup.id.socket_name());
        if report.survivors.is_empty() {
            let _may_never_have_been_written =
                std::fs::remove_file(self.record.path_in(&self.folder));
        } else {
            self.record.survivors = report.survivors.clone();
            self.write_or_log(setup);
        }
        drop(self.key);
        // Commands that end by themselves come in series, and removing a folder can add a tenth
        // to each. Only an empty one can go, and a start that was about to use it makes it again.
        if report.cause != Cause::ProviderExited {
            let _in_use_if_it_stays = std::fs::remove_dir(&self.folder);
        }
    }
}
