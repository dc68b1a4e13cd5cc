use std::time::Duration;

use super::Drain;
use crate::core::agenda::Agenda;

#[test]
fn the_last_words_get_what_a_hurried_drain_has_left_of_its_timeout() {
    let second = Duration::from_secs(1);
    let (mut drain, agenda) = (Drain::new(3 * second), &mut Agenda::default());
    drain.begin(agenda, second);
    assert_eq!((drain.has_a_cut_off(), drain.time_left(9 * second)), (false, 3 * second));
    drain.hurry(agenda, 10 * second);
    assert_eq!((drain.has_a_cut_off(), drain.time_left(11 * second)), (true, 2 * second));
}
