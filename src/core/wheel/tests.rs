//! The wheel against a sorted list.

use fastrand::Rng;

use super::{Moment, Timer, Wheel};

/// From nothing to centuries, so that every level is used.
fn span(rng: &mut Rng, most_bits: u32) -> Moment {
    Moment::from_nanos(rng.u64(..=u64::MAX >> (64 - most_bits)) >> rng.u32(..most_bits))
}

fn rounded_up(at: Moment) -> Moment {
    Moment::from_millis(at.as_nanos().div_ceil(1_000_000) as u64)
}

#[test]
fn it_agrees_with_a_sorted_list() {
    let mut fired = 0;
    for seed in 0..200 {
        let (rng, bits) = (&mut Rng::with_seed(seed), [24, 30, 40, 64][seed as usize % 4]);
        let (mut wheel, mut list) = (Wheel::default(), Vec::<(Moment, Timer)>::new());
        let (mut now, mut last_fired) = (Moment::ZERO, Moment::ZERO);
        for _ in 0..200 {
            let timer = rng.choice(Timer::ALL).unwrap();
            let change = match rng.u8(..10) {
                0..5 => Some(Some(now + span(rng, bits))),
                5 => Some(Some(now.saturating_sub(span(rng, bits)))),
                6 => Some(None),
                _ => None,
            };
            if let Some(at) = change {
                wheel.set(timer, at);
                list.retain(|&(_, listed)| listed != timer);
                // A deadline in the past does not overtake one that has already fired.
                list.extend(at.map(|at| (rounded_up(at).max(last_fired), timer)));
                list.sort_by_key(|&(at, timer)| (at, timer as usize));
            } else {
                let next = list.first().map(|&(at, _)| at.max(now)).filter(|_| rng.bool());
                now = next.unwrap_or(now + span(rng, bits));
                let due = list.first().copied().filter(|&(at, _)| at <= now);
                assert_eq!(wheel.pop_due(now), due.map(|(_, timer)| timer), "seed {seed}");
                if due.is_some() {
                    (last_fired, fired) = (list.remove(0).0, fired + 1);
                }
            }
            assert_eq!(wheel.next_deadline(), list.first().map(|&(at, _)| at), "seed {seed}");
            let filed: u32 = wheel.slots.as_flattened().iter().map(|set| set.count_ones()).sum();
            assert_eq!(filed as usize, list.len(), "seed {seed}");
            let is_listed = list.iter().any(|&(_, listed)| listed == timer);
            assert_eq!(wheel.is_armed(timer), is_listed, "seed {seed}");
        }
    }
    assert!(fired > 5000, "only {fired} timers fired");
}

#[test]
fn a_timer_never_fires_early() {
    let mut wheel = Wheel::default();
    wheel.arm(Timer::Timeout, Moment::from_nanos(1_000_001));
    assert_eq!(wheel.pop_due(Moment::from_nanos(1_999_999)), None);
    assert_eq!(wheel.pop_due(Moment::from_millis(2)), Some(Timer::Timeout));
}

#[test]
fn the_farthest_deadline_comes_after_all_others() {
    let (mut wheel, late) = (Wheel::default(), Moment::from_millis(u64::MAX - 1));
    wheel.arm(Timer::Ladder, Moment::MAX);
    wheel.arm(Timer::Probe, late);
    assert_eq!([wheel.pop_due(late), wheel.pop_due(late)], [Some(Timer::Probe), None]);
    assert!(wheel.is_armed(Timer::Ladder));
}

#[test]
fn an_idle_wheel_has_no_deadline() {
    let mut wheel = Wheel::default();
    wheel.arm(Timer::Probe, Moment::ZERO);
    wheel.cancel(Timer::Probe);
    assert_eq!((wheel.next_deadline(), wheel.pop_due(Moment::MAX)), (None, None));
}

/// Filed any other way the timers would still fire in order, but as from a plain list.
#[test]
fn a_deadline_is_filed_under_its_highest_digit_that_differs() {
    let mut wheel = Wheel { now: 0x120, ..Wheel::default() };
    for (timer, at) in [(Timer::Probe, 0x123), (Timer::Idle, 0x15f), (Timer::Ladder, 0x700)] {
        wheel.arm(timer, Moment::from_millis(at));
    }
    let filed = |level: usize, slot: usize| -> Vec<_> {
        super::members(wheel.deadlines, wheel.slots[level][slot]).map(|(_, timer)| timer).collect()
    };
    let slots = [filed(0, 3), filed(1, 5), filed(2, 7)];
    assert_eq!(slots, [[Timer::Probe], [Timer::Idle], [Timer::Ladder]]);
}

/// For the simulation, which tells states apart by their deadlines and not by where those are filed.
impl std::hash::Hash for Wheel {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        self.deadlines.iter().for_each(|tick| tick.map(Moment::from_millis).hash(hasher));
    }
}
