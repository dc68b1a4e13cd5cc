use std::time::Duration;

use super::Activity;

fn activity(count: u64, waits_for_disk: bool) -> Activity {
    let cpu = Duration::from_millis(count);
    Activity { cpu, stored_bytes: 10 * count, written_bytes: 100 * count, waits_for_disk }
}

#[test]
fn counts_add_up_and_one_process_that_waits_is_enough() {
    assert_eq!(activity(2, false).plus(activity(3, true)), activity(5, true));
    assert_eq!(activity(5, true).since(activity(2, false)), activity(3, true));
}
