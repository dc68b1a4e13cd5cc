//! The search through all states of a scene.

use std::collections::HashSet;

use super::fingerprint::EPOCH;
use super::scene::{Input, Scene};
use super::world::World;

/// Tries every input in every state until no new state turns up, which covers every order of
/// inputs of any length. Returns the number of states.
pub fn explore(scene: &Scene) -> usize {
    let inputs = [&[Input::TimePasses, Input::Wakes], &scene.inputs[..]].concat();
    let mut known = HashSet::new();
    // For each state, the one before it and the input that led from there.
    let mut origins: Vec<Option<(usize, Input)>> = vec![None];
    let (mut newest, mut has_finished) = (vec![(0, World::new(scene))], false);
    while !newest.is_empty() {
        for (number, world) in std::mem::take(&mut newest) {
            for &input in inputs.iter().filter(|&&input| world.allows(input)) {
                let mut next = world.clone();
                let verdict = next.take(input).and_then(|()| next.stay_finished());
                if let Err(rule) = verdict {
                    let way = std::iter::successors(Some((number, input)), |at| origins[at.0]);
                    fail(scene, rule, way.map(|(_, input)| input).collect());
                }
                has_finished |= next.is_finished();
                if !next.is_finished() && known.insert(next.fingerprint()) {
                    newest.push((origins.len(), next));
                    origins.push(Some((number, input)));
                }
            }
        }
    }
    assert!(has_finished);
    origins.len()
}

/// Plays the shortest way to a broken rule again, to show it.
fn fail(scene: &Scene, rule: &str, backwards: Vec<Input>) -> ! {
    let (mut world, mut story) = (World::new(scene), String::new());
    for input in backwards.into_iter().rev() {
        let _the_last_one_fails = world.take(input);
        story += &format!("{:?} {input:?}: {:?}\n", world.now - EPOCH, world.actions);
    }
    panic!("broken: {rule}\n{story}{:?}\n{:?}", scene.plan.policy, scene.surroundings);
}
