use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;
use crate::registry::sweep::Sweep;

fn state_at(path: PathBuf, is_default: bool) -> State {
    State { path, pid_scope: PidScope::default(), is_default, user: None }
}

#[test]
fn the_default_is_known_also_where_it_is_spelled_out() {
    let default = Files::default_state_folder();
    assert!(State::locate(Some(&default)).is_default);
    assert!(!State::locate(Some(&default.join("other"))).is_default);
}

#[test]
fn only_the_default_has_to_be_private() {
    let folder = tempfile::tempdir().expect("a folder");
    for (mode, is_private) in [(0o700, true), (0o740, false), (0o701, false), (0o1777, false)] {
        fs::set_permissions(&folder, fs::Permissions::from_mode(mode)).expect("a mode");
        let is_usable = |is_default| state_at(folder.path().into(), is_default).folders().is_ok();
        assert_eq!([true, false].map(is_usable), [is_private, true], "{mode:o}");
    }
}

#[test]
fn a_default_that_is_a_link_is_refused_and_gets_no_file() {
    let folder = tempfile::tempdir().expect("a folder");
    let (link, target) = (folder.path().join("link"), folder.path().join("target"));
    Files::create_folder(&target).expect("a folder");
    symlink(&target, &link).expect("a link");
    let state = state_at(link, true);
    assert_eq!(state.try_writing().expect_err("a refusal").to_string(), "it is not a folder");
    assert!(Sweep::if_due(&state).is_none());
    assert_eq!(fs::read_dir(target).expect("a folder").count(), 0);
}

#[test]
fn a_link_in_place_of_the_stamp_is_not_followed() {
    let folder = tempfile::tempdir().expect("a folder");
    let state = state_at(folder.path().into(), false);
    let (stamp, target) = (folder.path().join(".swept"), folder.path().join("target"));
    let long_ago = nix::sys::time::TimeVal::new(1, 0);
    let is_due_once_old = || {
        nix::sys::stat::lutimes(&stamp, &long_ago, &long_ago).expect("a time");
        Sweep::if_due(&state).is_some()
    };
    symlink(&target, &stamp).expect("a link");
    assert!(!is_due_once_old() && !target.exists());
    fs::remove_file(&stamp).and_then(|()| fs::write(&stamp, "")).expect("a file");
    assert!(is_due_once_old());
}

#[test]
fn a_write_is_retried_only_for_a_removed_folder_and_not_for_ever() {
    let top = tempfile::tempdir().expect("a folder");
    let state = state_at(top.path().join("state"), true);
    let folder = state.folder_of(Path::new("/project"));
    for (removals, expected) in [(3, (true, 4)), (TRIES - 1, (true, TRIES)), (99, (false, TRIES))] {
        let mut tries = 0;
        let written = state.in_folder(&folder, || {
            tries += 1;
            if tries <= removals {
                fs::remove_dir_all(&state.path)?;
            }
            fs::write(folder.join("file"), "")
        });
        assert_eq!((written.is_ok(), tries), expected);
    }

    let mut tries = 0;
    let written = state.in_folder(&folder, || {
        tries += 1;
        Err::<(), _>(io::ErrorKind::StorageFull.into())
    });
    assert_eq!((written.is_err(), tries), (true, 1));
}

#[test]
fn a_name_that_appears_just_before_the_folder_is_made_is_checked() {
    let top = tempfile::tempdir().expect("a folder");
    let path = top.path().join("late");
    let check = || check_folder(&path).inspect_err(|_| fs::write(&path, "").expect("a file"));
    let refusal = ensure(&path, check).expect_err("a refusal");
    assert_eq!(refusal.kind(), io::ErrorKind::PermissionDenied);
}

#[test]
fn a_folder_that_cannot_be_made_gives_the_systems_reason() {
    let top = tempfile::tempdir().expect("a folder");
    let missing = || Err(io::ErrorKind::NotFound.into());
    let error = ensure(&top.path().join("x".repeat(300)), missing).expect_err("a failure");
    assert_eq!(error.raw_os_error(), Some(libc::ENAMETOOLONG));
}

#[test]
fn a_folder_is_made_only_where_the_check_misses_it() {
    let top = tempfile::tempdir().expect("a folder");
    for (kind, is_made) in [(io::ErrorKind::Other, false), (io::ErrorKind::NotFound, true)] {
        let path = top.path().join("new");
        assert_eq!(ensure(&path, || Err(kind.into())).expect_err("a failure").kind(), kind);
        assert_eq!(path.exists(), is_made, "{kind}");
    }
}
