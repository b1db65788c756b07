//! Bayesian optimisation: fits a Gaussian process to the trials, and ranks candidates by expected improvement.

use std::iter;

use ndarray::{Array1, Array2};

use super::gaussian_process::Posterior;
use super::{Search, space};
use crate::types::config::Knob;
use crate::types::{Config, Family};

/// With fewer configs that passed, there is too little to learn from.
const MIN_PASSED: usize = 5;

/// The most trials that the Gaussian process is fitted to. The cost grows with the cube of their number.
const MAX_TRIALS: usize = 160;

/// A batch's first pick multiplies the posterior standard deviation by this. That leads out of local optima, but a
/// whole batch of such picks would be slow to refine a good start.
const EXPLORATION: f64 = 3.0;

/// One pick in this many is a neighbour of the best config, which differs in one knob, if any is left. The model cannot
/// learn that a knob matters before that knob has been varied.
const NEIGHBOUR_PERIOD: usize = 2;

/// The score of the fastest trial.
const BEST_SCORE: f64 = 1.0;

/// Distances before the weights are learnt: across a knob's whole range, and from one of its values to the next.
const RANGE_DISTANCE: f64 = 1.0;
const STEP_DISTANCE: f64 = 0.3;

/// The distance between families, which is so large that one says little about another.
const FAMILY_DISTANCE: f64 = 4.0;

/// A config with its seconds, which are infinite if it failed.
type Timed<'a> = (&'a Config, f64);

/// Picks candidates one by one, each as if the earlier picks had been measured (the kriging believer heuristic), so
/// that a batch is diverse. Returns `None` if too few configs have passed.
pub fn proposals(search: &Search) -> Option<impl Iterator<Item = Config> + use<>> {
    let mut trials = ranked(search);
    let passed = trials.iter().take_while(|(_, seconds)| seconds.is_finite());
    let fastest: Vec<&Config> = passed.map(|(config, _)| *config).collect();
    if fastest.len() < MIN_PASSED {
        return None;
    }
    keep_most_informative(&mut trials);
    let pool = space::candidates(&fastest, search);
    let known = points(search.families, trials.iter().map(|(config, _)| *config));
    let mut posterior = Posterior::new(&known, &scores(&trials), points(search.families, pool.iter()));

    let mut left: Vec<_> = pool.into_iter().enumerate().collect();
    let (mut neighbours, mut picks) = (neighbours_by_novelty(&trials), 0..);
    Some(iter::from_fn(move || {
        let pick = picks.next()?;
        let most_promising = || {
            let exploration = if pick == 0 { EXPLORATION } else { 1.0 };
            let gains = left.iter().map(|(index, _)| posterior.expected_improvement(*index, BEST_SCORE, exploration));
            gains.enumerate().max_by(|(_, one), (_, other)| one.total_cmp(other)).map(|(place, _)| place)
        };
        let neighbour = || neighbours.find_map(|next| left.iter().position(|(_, config)| *config == next));
        let place = (pick % NEIGHBOUR_PERIOD == 1).then(neighbour).flatten().or_else(most_promising)?;
        let (index, config) = left.swap_remove(place);
        posterior.add_pending(index);
        Some(config)
    }))
}

/// The best config's neighbours. First come those that change a knob on which the fastest third of the trials agree, to
/// a value that few of them have, since nothing shows yet whether that agreement is right.
fn neighbours_by_novelty(ranked: &[Timed]) -> impl Iterator<Item = Config> + use<> {
    let (fastest, best) = (&ranked[..ranked.len().div_ceil(3)], ranked[0].0);
    let mut steps: Vec<Config> = best.neighbours().collect();
    steps.sort_by_cached_key(|step| {
        let knob = iter::zip(step.values(), best.values()).take_while(|(after, before)| after == before).count();
        let values = || fastest.iter().filter_map(|(config, _)| config.values().get(knob));
        values().filter(|value| **value != best.values()[knob]).count()
            + values().filter(|value| **value == step.values()[knob]).count()
    });
    steps.into_iter()
}

/// The trials of the searched families, fastest first.
fn ranked<'a>(search: &Search<'a>) -> Vec<Timed<'a>> {
    let is_searched = |config: &Config| search.families.iter().any(|family| family.name == config.family().name);
    let trials = search.tried.iter().filter(|(config, _)| is_searched(config));
    let time = |seconds: Option<f64>| seconds.filter(|seconds| *seconds > 0.0).unwrap_or(f64::INFINITY);
    let mut trials: Vec<Timed> = trials.map(|(config, seconds)| (config, time(*seconds))).collect();
    trials.sort_by(|(_, one), (_, other)| one.total_cmp(other));
    trials
}

/// Keeps the fastest trials, and then those most like the best, which show the changes that do not pay.
fn keep_most_informative(ranked: &mut Vec<Timed>) {
    if let Some(([(best, _), ..], rest)) = ranked.split_at_mut_checked(MAX_TRIALS / 2) {
        rest.sort_by_cached_key(|(config, _)| {
            let changes = iter::zip(config.values(), best.values()).filter(|(one, other)| one != other).count();
            (config.family().name != best.family().name, changes)
        });
    }
    ranked.truncate(MAX_TRIALS);
}

/// A trial's score is (its speed / the best speed)². The square spreads the fast configs out, and brings slow ones
/// close to the 0 of failures, so that no outlier can distort the model.
fn scores(trials: &[Timed]) -> Array1<f64> {
    let best = trials.iter().map(|(_, seconds)| *seconds).fold(f64::INFINITY, f64::min);
    let ratios: Array1<f64> = trials.iter().map(|(_, seconds)| (best / seconds).powi(2)).collect();
    // The prior mean is 0. If all trials are close, 0 is moved to just below the worst of them.
    let worst = ratios.iter().copied().fold(BEST_SCORE, f64::min);
    let floor = (worst - (BEST_SCORE - worst) / 3.0).max(0.0);
    if floor < BEST_SCORE { (ratios - floor) / (BEST_SCORE - floor) } else { ratios }
}

/// A row for each config. Each family has columns of its own, which are 0 for the configs of others.
fn points<'a>(families: &[&Family], configs: impl ExactSizeIterator<Item = &'a Config>) -> Array2<f64> {
    let width = |family: &&Family| 1 + family.knobs.iter().map(|knob| knob.values.len()).sum::<usize>();
    let mut points = Array2::zeros((configs.len(), families.iter().map(width).sum()));
    for (row, config) in points.outer_iter_mut().zip(configs) {
        let start = families.iter().take_while(|family| family.name != config.family().name).map(width).sum();
        let own = iter::zip(config.family().knobs, config.values()).flat_map(|(knob, &value)| coordinates(knob, value));
        let own = iter::once(FAMILY_DISTANCE).chain(own);
        row.into_iter().skip(start).zip(own).for_each(|(cell, coordinate)| *cell = coordinate);
    }
    points
}

/// Encodes a knob in as many coordinates as it has values. The first is linear in the value's logarithm, and models
/// trends. The others are a thermometer code of the value, and model cliffs.
fn coordinates(knob: &Knob, value: u32) -> impl Iterator<Item = f64> {
    // A value of 0 lies one doubling below 1.
    let log = |value: u32| f64::from(value).max(0.5).log2();
    let [low, high] = [knob.values.first(), knob.values.last()].map(|end| log(*end.unwrap_or(&value)));
    let thermometer = knob.values.iter().skip(1).map(move |&mark| if value >= mark { STEP_DISTANCE } else { 0.0 });
    iter::once(RANGE_DISTANCE * (log(value) - low) / (high - low).max(1.0)).chain(thermometer)
}
