//! The configs that fit, tried or not, from spaces that are far too large to list.

use std::collections::VecDeque;
use std::f64::consts::SQRT_2;
use std::iter;

use num_integer::gcd;
use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use super::Search;
use crate::types::{Config, Family};

/// After this many misfits in a row, a family is taken to have no more configs. They take about a second.
const PATIENCE: usize = 1 << 18;

/// Random draws come to repeat themselves, and cannot tell when a space is used up. So they stop at this many.
const MAX_DRAWS: u128 = 1 << 18;

/// Every config that fits, in a fixed order. The families take turns.
pub fn all<'a>(search: &'a Search<'a>) -> impl Iterator<Item = Config> + 'a {
    let walk = |family| {
        let mut configs = scattered(family);
        iter::from_fn(move || configs.by_ref().take(PATIENCE).find(search.fits))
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
pub fn draw(families: &[&'static Family], rng: &mut SmallRng) -> Option<Config> {
    let family = families.choose(rng)?;
    nth(family, rng.random())
}

/// Each config of a family once. Plain counting would hold the last knobs still, and one misfit among those would then
/// last for millions of configs. A long stride moves every knob.
fn scattered(family: &'static Family) -> impl Iterator<Item = Config> {
    let size = size(family);
    // An irrational share of the size spreads the visits evenly, and with no common factor none comes twice.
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
