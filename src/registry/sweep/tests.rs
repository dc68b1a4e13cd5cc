use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::{MINUTE, Sweep, Swept};
use crate::model::plan::{Bytes, Plan};
use crate::platform::Processes;
use crate::platform::contract::processes::Processes as _;
use crate::protocol::message::{RunProcesses, to_line};
use crate::registry::lease::Lease;
use crate::registry::log::tests::state;
use crate::registry::orphans::tests::killed;
use crate::registry::record::Record;
use crate::registry::state::State;

fn file_of_age(state: &State, name: &str, age: Duration) -> PathBuf {
    let folder = state.folder_of("/project".as_ref());
    let file = state.in_folder(&folder, || File::create(folder.join(name))).unwrap();
    file.set_modified(SystemTime::now() - age).unwrap();
    folder.join(name)
}

fn killed_holder(state: &State) -> Record {
    let processes = RunProcesses::alone(&killed(state, 1));
    Record::new(processes, state, "/project".as_ref(), std::iter::empty())
}

fn sweep(state: &State) -> Swept {
    Sweep::new(state).unwrap().finish()
}

#[test]
fn an_empty_lease_is_corrupt_only_once_its_writer_has_had_time() {
    let (_folder, state) = state();
    let new = file_of_age(&state, "1.lease", Duration::ZERO);
    let old = file_of_age(&state, "2.lease", 2 * MINUTE);
    assert_eq!(sweep(&state), Swept { corrupt: 1, ..Swept::default() });
    assert_eq!([new.exists(), old.exists()], [true, false]);
}

#[test]
fn a_file_that_only_resembles_a_lock_is_left() {
    let (_folder, state) = state();
    let names = ["key-0123456789abc.lock", "key-abc.lock", "key-not-our-locks.lock", "notes"];
    let files = names.map(|name| file_of_age(&state, name, Duration::ZERO));
    assert_eq!(sweep(&state).temporary, 1);
    assert_eq!(files.map(|file| file.exists()), [false, true, true, true]);
}

#[test]
fn a_temporary_folder_stays_while_the_root_runs_that_its_lease_names() {
    let (_folder, state) = state();
    let holder = killed_holder(&state);
    let killed = holder.processes.guard;
    let mut lease = Lease::new(&state, holder, true);
    lease.take(false).and_then(|()| lease.make_temp_dir(&Plan::default())).unwrap();
    let stays = |lease: &mut Lease, root| {
        lease.note_root(Some(root));
        sweep(&state);
        fs::exists(lease.temp_dir().unwrap()).unwrap()
    };
    assert_eq!([Processes::own(), killed].map(|root| stays(&mut lease, root)), [true, false]);
}

#[test]
#[cfg_attr(windows, ignore = "there a path below a file counts as gone")]
fn a_lease_is_kept_while_its_folder_cannot_be_removed() {
    let (folder, state) = state();
    let mut holder = killed_holder(&state);
    let own_name = Lease::new(&state, holder.clone(), true).temp_dir().unwrap();
    let obstacle = folder.path().join("no folder");
    holder.temp_dir = Some(Bytes::of(obstacle.join(own_name.file_name().unwrap())));
    fs::write(file_of_age(&state, "1.lease", Duration::ZERO), to_line(&holder)).unwrap();
    File::create(&obstacle).unwrap();
    assert_eq!(sweep(&state), Swept { kept: 1, ..Swept::default() });
    fs::remove_file(obstacle).unwrap();
    assert_eq!(sweep(&state), Swept { temporary: 1, folders: 1, ..Swept::default() });
}
