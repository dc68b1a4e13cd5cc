//! Every order of events, on a virtual clock, under the eyes of a [`Judge`].

mod judge;

use std::collections::HashMap;
use std::time::Duration;

use super::{Action, Input, Ladder, Phase};
use crate::model::policy::{Close, Lifetime, Policy};
use crate::model::report::{Cause, Step};
use judge::{Judge, SECOND};

#[derive(Clone, Copy, Debug)]
enum Event {
    Input(Input),
    SecondPasses,
    /// The supervisor is killed, and the guard goes on from what it had noted.
    Takeover,
}

const EVENTS: [Event; 13] = [
    Event::Input(Input::StdinEnded),
    Event::Input(Input::Close(Cause::OwnerGone)),
    Event::Input(Input::Terminate(Cause::Timeout)),
    Event::Input(Input::Terminate(Cause::OutputLimit)),
    Event::Input(Input::Kill(Cause::Signal)),
    Event::Input(Input::Close(Cause::Close)),
    Event::Input(Input::RootExited),
    Event::Input(Input::TreeGone),
    Event::Input(Input::HookOver),
    Event::Input(Input::Drained),
    Event::Input(Input::Tick),
    Event::SecondPasses,
    Event::Takeover,
];

#[derive(Clone, Debug)]
struct World {
    now: Duration,
    ladder: Ladder,
    judge: Judge,
    history: Vec<Event>,
}

impl World {
    /// `None` where the event cannot happen now.
    fn after(&self, event: Event) -> Option<World> {
        let mut next = self.clone();
        next.history.push(event);
        let verdict = match (event, self.ladder.phase()) {
            (Event::Input(input), _) => next.feed(input),
            // A deadline that is due is attended to before the clock moves on.
            (Event::SecondPasses, _) if self.judge.is_due() => return None,
            (Event::SecondPasses, _) => {
                next.now += SECOND;
                next.judge.let_a_second_pass()
            }
            (Event::Takeover, Phase::Running) => next.take_over(None),
            (Event::Takeover, Phase::Stopping { step, until }) => {
                next.take_over(Some((step, until)))
            }
            (Event::Takeover, Phase::Concluded { .. } | Phase::Finished) => return None,
        };
        if let Err(broken) = verdict.and_then(|()| next.judge.inspect(&next.ladder, next.now)) {
            panic!("{broken}: {next:#?}");
        }
        Some(next)
    }

    fn feed(&mut self, input: Input) -> Result<(), &'static str> {
        self.judge.hear(input, self.ladder.handle(input, self.now))
    }

    fn take_over(&mut self, rung: Option<(Step, Duration)>) -> Result<(), &'static str> {
        self.ladder = Ladder::resume(self.ladder.policy, self.ladder.cause(), rung);
        self.feed(Input::Close(Cause::SupervisorLost))
    }

    /// Two worlds that differ only in the time on their clocks have the same future.
    fn essence(&self) -> impl std::hash::Hash + Eq + use<> {
        let Ladder { policy: _, mut phase, cause, hurried } = self.ladder;
        if let Phase::Stopping { until: at, .. } | Phase::Concluded { cut_off: Some(at), .. } =
            &mut phase
        {
            *at = at.saturating_sub(self.now);
        }
        (phase, cause, hurried, self.judge.memory)
    }
}

/// Tries every event in every state until no new state turns up, which covers every order of
/// events of any length. Returns, for each state, the states that follow it.
fn explore(policy: Policy) -> Vec<Vec<usize>> {
    let (ladder, judge) = (Ladder::new(policy), Judge::new(policy));
    let mut worlds = vec![World { now: Duration::ZERO, ladder, judge, history: Vec::new() }];
    let mut numbers = HashMap::from([(worlds[0].essence(), 0)]);
    let mut successors = Vec::new();
    while let Some(world) = worlds.get(successors.len()).cloned() {
        let number_of = |next: World| {
            *numbers.entry(next.essence()).or_insert_with(|| {
                worlds.push(next);
                worlds.len() - 1
            })
        };
        let following = EVENTS.into_iter().filter_map(|event| world.after(event));
        successors.push(following.map(number_of).collect());
    }
    assert!(worlds.iter().any(|world| world.ladder.phase() == Phase::Finished));
    successors
}

/// Each wait has a length of its own, so that none can stand in for another; or all are zero.
fn explore_policies(lifetime: Lifetime, close: Close) {
    let (mut states, mut steps) = (0, 0);
    for (waits, has_hook) in [[2, 3, 1, 4], [0; 4]].map(|w| [(w, false), (w, true)]).concat() {
        let [stdin_grace, term_grace, reap_timeout, drain_timeout] = waits.map(|n| SECOND * n);
        let successors = explore(Policy {
            lifetime,
            close,
            stdin_grace,
            term_grace,
            reap_timeout,
            drain_timeout,
            has_hook,
        });
        states += successors.len();
        steps += successors.iter().map(Vec::len).sum::<usize>();
    }
    println!("{lifetime:?}, {close:?}: {states} states, {steps} steps between them");
}

#[test]
fn a_command_keeps_the_rules_in_every_order_of_events() {
    explore_policies(Lifetime::Command, Close::StdinEnd);
    explore_policies(Lifetime::Command, Close::StdinEndAndSigterm);
}

#[test]
fn a_one_shot_keeps_the_rules_in_every_order_of_events() {
    explore_policies(Lifetime::OneShot, Close::StdinEnd);
    explore_policies(Lifetime::OneShot, Close::StdinEndAndSigterm);
}

#[test]
fn a_session_keeps_the_rules_in_every_order_of_events() {
    explore_policies(Lifetime::Session, Close::StdinEnd);
    explore_policies(Lifetime::Session, Close::StdinEndAndSigterm);
}

fn session() -> Policy {
    Policy { lifetime: Lifetime::Session, ..Policy::default() }
}

#[test]
fn by_default_a_deaf_session_is_given_up_after_five_and_a_half_seconds() {
    let mut ladder = Ladder::new(session());
    let mut actions = vec![(0, ladder.handle(Input::Close(Cause::OwnerGone), Duration::ZERO))];
    while let Some(at) = ladder.deadline().filter(|_| actions.len() < 9) {
        actions.push((at.as_millis(), ladder.handle(Input::Tick, at)));
    }
    let expected = [
        (0, Action::Climb(Step::StdinEnd)),
        (1000, Action::Climb(Step::Sigterm)),
        (4000, Action::Climb(Step::Sigkill)),
        (5500, Action::Conclude),
        (6500, Action::Finish),
    ];
    assert_eq!(actions, expected.map(|(at, action)| (at, Some(action))));
    assert_eq!(session().full_stop_time().as_millis(), 6500);
}

#[test]
fn a_supervisor_that_wakes_late_still_gives_each_rung_its_time() {
    let mut ladder = Ladder::new(session());
    ladder.handle(Input::StdinEnded, Duration::ZERO);
    assert_eq!(ladder.handle(Input::Tick, SECOND * 60), Some(Action::Climb(Step::Sigterm)));
    assert_eq!(ladder.handle(Input::Tick, SECOND * 60), None);
    assert_eq!(ladder.deadline(), Some(SECOND * 63));
}

#[test]
fn endless_waits_do_not_overflow() {
    let endless = Duration::MAX;
    let policy = Policy { term_grace: endless, drain_timeout: endless, ..session() };
    let mut ladder = Ladder::new(policy);
    for input in [Input::Terminate(Cause::Signal), Input::TreeGone, Input::Kill(Cause::Close)] {
        ladder.handle(input, SECOND);
        assert_eq!(ladder.deadline(), Some(endless));
    }
    assert_eq!(policy.full_stop_time(), endless);
}

#[test]
fn a_run_that_started_nothing_keeps_its_cause_and_runs_its_hook() {
    let policy = Policy { has_hook: true, ..Policy::default() };
    let mut ladder = Ladder::resume(policy, Some(Cause::SpawnFailed), None);
    let actions = [Input::TreeGone, Input::Drained, Input::HookOver]
        .map(|input| ladder.handle(input, Duration::ZERO));
    assert_eq!(actions, [Some(Action::Conclude), None, Some(Action::Finish)]);
    assert_eq!(ladder.cause(), Some(Cause::SpawnFailed));
}
