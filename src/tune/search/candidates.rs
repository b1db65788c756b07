//! The configs among which the model chooses. Few random ones are any good, so most lie near a leader.

use std::collections::HashSet;

use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use super::{Search, space};
use crate::types::Config;

/// The candidates wanted, and the attempts allowed for them. Many attempts are repeats or do not fit.
const POOL: usize = 700;
const ATTEMPTS: usize = 4000;

/// The shares of attempts that are random, and that cross two leaders. The rest are steps from one leader.
const RANDOM: f64 = 0.3;
const CROSSED: f64 = 0.15;

/// The chance that a leader is chosen if no faster one was.
const FAVOUR: f64 = 0.2;

/// Knobs are coupled: steps that each hurt, or do not fit, often help together.
const MAX_STEPS: usize = 4;

/// The chance that a step may go to any value of its knob, and not only to a near one.
const LEAP: f64 = 0.5;

/// Distinct untried configs that fit. `leaders` are the configs that passed, fastest first.
pub fn around(leaders: &[&Config], search: &Search) -> Vec<Config> {
    let mut rng = search.rng();
    let mut seen: HashSet<Config> = search.tried.iter().map(|(config, _)| config.clone()).collect();
    let attempts = (0..ATTEMPTS).filter_map(|_| attempt(leaders, search, &mut rng));
    let steps = leaders.iter().take(1).flat_map(|best| best.neighbours());
    steps.chain(attempts).filter(|config| seen.insert(config.clone())).filter(search.fits).take(POOL).collect()
}

fn attempt(leaders: &[&Config], search: &Search, rng: &mut SmallRng) -> Option<Config> {
    match rng.random::<f64>() {
        kind if kind < RANDOM => space::draw(search.families, rng),
        kind if kind < RANDOM + CROSSED => cross(choose(leaders, rng)?, choose(leaders, rng)?, rng),
        _ => (0..rng.random_range(1..=MAX_STEPS)).try_fold(choose(leaders, rng)?.clone(), |from, _| step(&from, rng)),
    }
}

fn choose<'a>(leaders: &[&'a Config], rng: &mut SmallRng) -> Option<&'a Config> {
    leaders.iter().copied().cycle().find(|_| rng.random_bool(FAVOUR))
}

/// Takes each knob from either parent, if they are of one family.
fn cross(one: &Config, other: &Config, rng: &mut SmallRng) -> Option<Config> {
    let taken = other.values().iter().enumerate().filter(|_| rng.random());
    (one.family().name == other.family().name)
        .then(|| taken.fold(one.clone(), |child, (index, &value)| child.with(index, value)))
}

/// Changes one knob. Near values are the next on each side, and any others within a factor of two.
fn step(from: &Config, rng: &mut SmallRng) -> Option<Config> {
    let knobs = from.family().knobs;
    let index = (!knobs.is_empty()).then(|| rng.random_range(0..knobs.len()))?;
    let (values, present) = (knobs[index].values, from.values()[index]);
    let rank = values.partition_point(|&value| value < present);
    let is_near = |at: usize| at.abs_diff(rank) == 1 || values[at].max(present).div_ceil(2) <= values[at].min(present);
    let leaps = rng.random_bool(LEAP);
    let options: Vec<usize> = (0..values.len()).filter(|&at| at != rank && (leaps || is_near(at))).collect();
    Some(from.with(index, values[*options.choose(rng)?]))
}
