use super::{CHECK_EVERY, LogWriter};
use crate::registry::log::tests::{log_of, state};

#[test]
fn a_log_that_a_cleaner_has_removed_goes_on_in_a_new_file() {
    let (_folder, state) = state();
    let log = log_of(&state, 0);
    let mut writer = LogWriter::new(log.clone());
    writer.write(b"before");
    std::fs::remove_dir_all(&state.path).unwrap();
    writer.segment.as_mut().unwrap().checked_at -= CHECK_EVERY;
    writer.write(b"after");
    assert_eq!(log.read_from(0).unwrap().1, b"after");
}
