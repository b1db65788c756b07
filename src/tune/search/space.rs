//! Enumerates, samples and mutates the configs that fit. The spaces are far too large to list.

use std::collections::{HashSet, VecDeque};
use std::f64::consts::SQRT_2;
use std::iter;

use num_integer::gcd;
use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use super::Search;
use crate::types::{Config, Family};

/// After this many configs in a row that do not fit, a family is taken to have no more. They take about a second.
const MAX_MISFITS: usize = 1 << 18;

/// Random draws repeat themselves, and cannot tell when a space is exhausted, so they stop at this many.
const MAX_DRAWS: u128 = 1 << 18;

/// The number of candidates wanted, and of attempts allowed. Many attempts are repeats or do not fit.
const POOL: usize = 700;
const ATTEMPTS: usize = 4000;

/// The fractions of attempts that are random draws and crossovers. The rest are mutations.
const RANDOM: f64 = 0.3;
const CROSSOVER: f64 = 0.15;

/// The probability that a config is chosen as a parent if no faster one was.
const PARENT_PROBABILITY: f64 = 0.2;

/// The most knobs that a mutation changes. Knobs are coupled: changes that each hurt or do not fit often help together.
const MAX_STEPS: usize = 4;

/// The probability that a knob may change to any of its values, and not only to a near one.
const JUMP_PROBABILITY: f64 = 0.5;

/// Every config that fits, tried or not, in a fixed order. The families are interleaved.
pub fn all<'a>(search: &'a Search<'a>) -> impl Iterator<Item = Config> + 'a {
    let walk = |family| {
        let mut configs = scattered(family);
        iter::from_fn(move || configs.by_ref().take(MAX_MISFITS).find(search.fits))
    };
    let mut walks: VecDeque<_> = search.families.iter().copied().map(walk).collect();
    iter::from_fn(move || {
        loop {
            let mut walk = walks.pop_front()?;
            if let Some(config) = walk.next() {
                walks.push_back(walk);
                return Some(config);
            }
        }
    })
}

/// Random configs that fit, with repeats.
pub fn draws<'a>(search: &'a Search<'a>) -> impl Iterator<Item = Config> + 'a {
    let mut rng = search.rng();
    let total = search.families.iter().map(|family| size(family)).fold(0, u128::saturating_add);
    (0..total.min(MAX_DRAWS)).filter_map(move |_| draw(search.families, &mut rng)).filter(search.fits)
}

/// A random config, which may not fit.
fn draw(families: &[&'static Family], rng: &mut SmallRng) -> Option<Config> {
    let family = families.choose(rng)?;
    nth(family, rng.random())
}

/// Each config of a family once. Plain counting would hold the last knobs still, and one bad value of those would then
/// last for millions of configs. A long stride moves every knob.
fn scattered(family: &'static Family) -> impl Iterator<Item = Config> {
    let size = size(family);
    // An irrational fraction of the size spreads the visits evenly, and a stride coprime to the size repeats none.
    let stride = ((size as f64 * (SQRT_2 - 1.0)) as u128..size).find(|&stride| gcd(stride, size) == 1).unwrap_or(1);
    (0..size).filter_map(move |step| nth(family, step * stride))
}

fn size(family: &Family) -> u128 {
    family.knobs.iter().map(|knob| knob.values.len() as u128).fold(1, u128::saturating_mul)
}

/// The config whose knobs are the digits of `number`, which wraps around at the family's size.
fn nth(family: &'static Family, mut number: u128) -> Option<Config> {
    let mut config = family.config("").ok()?;
    for (index, knob) in family.knobs.iter().enumerate() {
        let base = knob.values.len() as u128;
        config = config.with(index, knob.values[number.checked_rem(base)? as usize]);
        number /= base;
    }
    Some(config)
}

/// The untried configs over which expected improvement is maximised, starting with the `given` ones. Few random configs
/// are any good, so most are mutations or crossovers of `parents`, which are the configs that passed, fastest first.
pub fn candidates(given: impl Iterator<Item = Config>, parents: &[&Config], search: &Search) -> Vec<Config> {
    let mut rng = search.rng();
    let mut seen: HashSet<Config> = search.tried.iter().map(|(config, _)| config.clone()).collect();
    let attempts = (0..ATTEMPTS).filter_map(|_| attempt(parents, search, &mut rng));
    given.chain(attempts).filter(|config| seen.insert(config.clone())).filter(search.fits).take(POOL).collect()
}

fn attempt(parents: &[&Config], search: &Search, rng: &mut SmallRng) -> Option<Config> {
    match rng.random::<f64>() {
        kind if kind < RANDOM => draw(search.families, rng),
        kind if kind < RANDOM + CROSSOVER => cross(choose(parents, rng)?, choose(parents, rng)?, rng),
        _ => (0..rng.random_range(1..=MAX_STEPS)).try_fold(choose(parents, rng)?.clone(), |from, _| step(&from, rng)),
    }
}

fn choose<'a>(parents: &[&'a Config], rng: &mut SmallRng) -> Option<&'a Config> {
    parents.iter().copied().cycle().find(|_| rng.random_bool(PARENT_PROBABILITY))
}

/// Uniform crossover: takes each knob from either parent, if they are of one family.
fn cross(one: &Config, other: &Config, rng: &mut SmallRng) -> Option<Config> {
    let taken = other.values().iter().enumerate().filter(|_| rng.random());
    (one.family().name == other.family().name)
        .then(|| taken.fold(one.clone(), |child, (index, &value)| child.with(index, value)))
}

/// Changes one knob. Its near values are the next lower and higher ones, and any others within a factor of two.
fn step(from: &Config, rng: &mut SmallRng) -> Option<Config> {
    let knobs = from.family().knobs;
    let index = (!knobs.is_empty()).then(|| rng.random_range(0..knobs.len()))?;
    let (values, present) = (knobs[index].values, from.values()[index]);
    let rank = values.partition_point(|&value| value < present);
    let is_near = |at: usize| at.abs_diff(rank) == 1 || values[at].max(present).div_ceil(2) <= values[at].min(present);
    let jumps = rng.random_bool(JUMP_PROBABILITY);
    let options: Vec<usize> = (0..values.len()).filter(|&at| at != rank && (jumps || is_near(at))).collect();
    Some(from.with(index, values[*options.choose(rng)?]))
}
