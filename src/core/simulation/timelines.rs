//! Single runs with the default waits, to the millisecond.

use std::time::Duration;

use super::fingerprint::EPOCH;
use super::ms;
use super::scene::{InnerRun, Input, Scene};
use super::world::World;
use crate::core::event::{Action, Event};
use crate::core::hook::Hook;
use crate::core::ladder::Move;
use crate::core::lifecycle::{Lifecycle, Surroundings};
use crate::model::plan::Plan;
use crate::model::policy::{Lifetime, Policy, StopOrder};
use crate::model::ready::ReadyPort;
use crate::model::report::Step;
use crate::model::stop::{Fate, Kill, Reach};
use crate::model::usage::Activity;

fn session() -> Plan {
    Plan { policy: Policy { lifetime: Lifetime::Session, ..Policy::default() }, ..Plan::default() }
}

/// What is done to a tree that never goes and whose output is never read, each at its first time.
fn timeline(plan: Plan, inputs: &[Input]) -> Vec<String> {
    let scene = Scene::new(plan, &[Input::Plain(Event::Drained)]);
    let (mut world, mut told) = (World::new(&scene), Vec::<(u128, String)>::new());
    let mut inputs = inputs.iter().copied();
    while !world.is_finished() {
        if world.run.is_draining() && world.run.next_deadline().is_none() {
            break;
        }
        let input = inputs.next().unwrap_or_else(|| {
            world.now = world.run.next_deadline().expect("a deadline");
            Input::Wakes
        });
        world.take(input).expect("a lawful run");
        for action in &world.actions {
            let what = match action {
                Action::EndInput => "end of input".into(),
                Action::Ask(ask) => format!("ask {:?}", ask.reach),
                Action::Kill(Kill { spares_inner_runs: true, .. }) => "kill".into(),
                Action::Kill(_) => "kill inner runs".into(),
                Action::Conclude { .. } => "verdict".into(),
                Action::Finish => "finish".into(),
                _ => continue,
            };
            if told.iter().all(|(_, earlier)| *earlier != what) {
                told.push(((world.now - EPOCH).as_millis(), what));
            }
        }
    }
    told.into_iter().map(|(at, what)| format!("{at} {what}")).collect()
}

#[test]
fn a_deaf_session_is_given_up_after_five_and_a_half_seconds() {
    let expected = [
        "0 end of input",
        "1000 ask Root",
        "3000 ask All",
        "4000 kill",
        "5500 verdict",
        "6500 finish",
    ];
    assert_eq!(timeline(session(), &[Input::OwnerExits]), expected);
    assert_eq!(session().policy.full_stop_time().as_millis(), 6500);
}

#[test]
fn a_stop_cuts_the_linger_short_but_leaves_a_moment() {
    let told = timeline(session(), &[Input::RootExits(0), Input::Plain(Event::OutputLimit)]);
    assert_eq!(told[..3], ["0 ask Root", "0 end of input", "100 ask Orphans"]);
}

#[test]
fn work_without_end_buys_thirty_seconds_in_all() {
    let told = timeline(Plan::default(), &[Input::Works(true), Input::OwnerExits]);
    assert_eq!(told[2..], ["32000 ask All", "33000 kill", "34500 verdict", "35500 finish"]);
    let told = timeline(Plan::default(), &[Input::Works(true), Input::RootExits(0)]);
    assert_eq!(
        told[..4],
        ["31000 ask Orphans", "31000 end of input", "33000 ask All", "34000 kill"]
    );
}

#[test]
fn posing_as_an_inner_run_buys_sixty_seconds() {
    let told = timeline(session(), &[Input::InnerRunBecomes(InnerRun::Posing), Input::OwnerExits]);
    assert_eq!(told[3..], ["4000 kill", "58500 kill inner runs", "60000 verdict", "61000 finish"]);
}

#[test]
fn a_supervisor_that_wakes_late_still_gives_each_rung_its_time() {
    let (mut run, late) =
        (Lifecycle::new(&session(), Surroundings::default()), Duration::from_secs(60));
    for event in [Event::Started, Event::StdinEnded, Event::OwnerChecked(Fate::Alive)] {
        run.handle(event, Duration::ZERO);
    }
    for _ in 0..3 {
        run.handle(Event::Tick, late);
    }
    let actions = Vec::from_iter(std::iter::from_fn(|| run.next_action()));
    assert_eq!(actions.iter().filter(|action| matches!(action, Action::Ask(_))).count(), 1);
    assert!(!actions.iter().any(|action| matches!(action, Action::Kill(_))));
    let polite_rung = Some((Step::Sigterm, late + Duration::from_secs(3)));
    assert!(actions.iter().any(|it| matches!(it, Action::Save(it) if it.rung == polite_rung)));
}

fn started(plan: &Plan) -> Lifecycle {
    let mut run = Lifecycle::new(plan, Surroundings::default());
    run.handle(Event::Started, Duration::ZERO);
    run
}

fn actions_after(run: &mut Lifecycle, event: Event, now: Duration) -> Vec<Action> {
    run.handle(event, now);
    Vec::from_iter(std::iter::from_fn(|| run.next_action()))
}

#[test]
fn no_signal_goes_out_while_a_reading_is_awaited_that_may_put_it_off() {
    let run = &mut started(&Plan::default());
    actions_after(run, Event::Terminate, ms(0));
    assert!(actions_after(run, Event::Tick, ms(100)).contains(&Action::Measure));
    for _ in 0..3 {
        let actions = actions_after(run, Event::Tick, ms(60_000));
        assert!(!actions.iter().any(|action| matches!(action, Action::Ask(_) | Action::Kill(_))));
    }
}

#[test]
fn the_time_that_a_leftover_has_gained_is_saved_for_the_guard() {
    let scene = Scene::new(Plan::default(), &[]);
    let mut world = World::new(&scene);
    for input in [Input::Works(true), Input::RootExits(0), Input::Wakes, Input::Wakes] {
        world.now = world.run.next_deadline().unwrap_or(world.now);
        world.take(input).expect("a lawful run");
    }
    let is_saved = |it: &Action| matches!(it, Action::Save(it) if it.stretched > ms(0));
    assert!(world.actions.iter().any(is_saved), "{:?}", world.actions);
}

#[test]
fn a_probe_comes_after_an_eighth_of_the_time_so_far() {
    let run = &mut started(&Plan { ready_port: Some(ReadyPort::Any), ..Plan::default() });
    run.handle(Event::Tick, ms(400));
    assert_eq!(run.next_deadline(), Some(ms(450)));
}

#[test]
fn only_an_open_line_that_holds_the_ready_text_is_timed() {
    let run = &mut started(&Plan { ready_line: Some("up".into()), ..Plan::default() });
    for is_pending in [true, false] {
        run.handle(Event::ReadyTextPending(is_pending), ms(0));
        assert_eq!(run.next_deadline().is_some(), is_pending);
    }
}

#[test]
fn the_last_words_have_the_drain_timeout() {
    let plan = Plan::default();
    assert_eq!(started(&plan).time_for_last_words(ms(5)), plan.policy.drain_timeout);
}

#[test]
fn what_a_hook_leaves_has_the_exact_linger_and_the_runs_order() {
    let policy = Policy { stop_order: StopOrder::All, ..Policy::default() };
    let mut ladder = Hook::ladder(policy, ms(5000));
    ladder.note_root_exit(ms(0));
    let first_ask = (0..50).map(|tenths| ms(tenths * 100)).find_map(|now| {
        ladder.note_time(now);
        loop {
            match ladder.advance(now)? {
                Move::Ask(ask) => return Some((now, ask.reach)),
                _ => _ = ladder.note_activity(Activity { cpu: now, ..Activity::default() }, now),
            }
        }
    });
    assert_eq!(first_ask, Some((policy.linger, Reach::All)));
}
