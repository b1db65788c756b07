//! Bayesian optimisation: a Gaussian process learns from the trials, and ranks candidates by expected improvement.

use std::iter;

use ndarray::{Array1, Array2};

use super::forecast::Forecast;
use super::{Search, candidates};
use crate::types::config::Knob;
use crate::types::{Config, Family};

/// With fewer configs that passed, there is too little to learn from.
const LEAST_PASSED: usize = 5;

/// The most trials that are learnt from. The cost grows with the cube of their number.
const MAX_TRIALS: usize = 160;

/// The first of a batch is chosen as if the model were this many times less sure. That leads out of local optima, but
/// a whole batch of such would be slow to refine a good start.
const BOLDNESS: f64 = 3.0;

/// One pick in this many is a single step from the best, if one is left. A model cannot know that a knob matters before
/// that knob has been moved.
const STEP_TURN: usize = 2;

/// That of the fastest trial.
const BEST_SCORE: f64 = 1.0;

/// Distances before the trials say how much each matters: across a knob's whole range, and past one of its values.
const RANGE: f64 = 1.0;
const NOTCH: f64 = 0.3;

/// So far apart that one family says little about another.
const FAMILY_DISTANCE: f64 = 4.0;

/// A config with its seconds, which are infinite if it failed.
type Timed<'a> = (&'a Config, f64);

/// Candidates, each chosen as if those before it had been measured, so that a batch is diverse.
pub fn proposals(search: &Search) -> Option<impl Iterator<Item = Config> + use<>> {
    let mut trials = ranked(search);
    let passed = trials.iter().take_while(|(_, seconds)| seconds.is_finite());
    let leaders: Vec<&Config> = passed.map(|(config, _)| *config).collect();
    if leaders.len() < LEAST_PASSED {
        return None;
    }
    keep_most_telling(&mut trials);
    let pool = candidates::around(&leaders, search);
    let known = points(search.families, trials.iter().map(|(config, _)| *config));
    let mut forecast = Forecast::new(&known, &scores(&trials), points(search.families, pool.iter()));

    let mut left: Vec<_> = pool.into_iter().enumerate().collect();
    let (mut steps, mut turns) = (steps_by_novelty(&trials), 0..);
    Some(iter::from_fn(move || {
        let turn = turns.next()?;
        let likeliest = || {
            let boldness = if turn == 0 { BOLDNESS } else { 1.0 };
            let hopes = left.iter().map(|(candidate, _)| forecast.improvement(*candidate, BEST_SCORE, boldness));
            hopes.enumerate().max_by(|(_, one), (_, other)| one.total_cmp(other)).map(|(place, _)| place)
        };
        let step = || steps.find_map(|step| left.iter().position(|(_, config)| *config == step));
        let place = (turn % STEP_TURN == 1).then(step).flatten().or_else(likeliest)?;
        let (candidate, config) = left.swap_remove(place);
        forecast.suppose(candidate);
        Some(config)
    }))
}

/// The single steps from the best. First come those in knobs on which the leaders agree, to values that few have had:
/// nothing shows yet whether that agreement is wise.
fn steps_by_novelty(ranked: &[Timed]) -> impl Iterator<Item = Config> + use<> {
    let (leaders, best) = (&ranked[..ranked.len().div_ceil(3)], ranked[0].0);
    let mut steps: Vec<Config> = best.neighbours().collect();
    steps.sort_by_cached_key(|step| {
        let knob = iter::zip(step.values(), best.values()).take_while(|(after, before)| after == before).count();
        let values = || leaders.iter().filter_map(|(leader, _)| leader.values().get(knob));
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

/// Keeps the fastest trials, and then those most like the best, which show the steps that do not pay.
fn keep_most_telling(ranked: &mut Vec<Timed>) {
    if let Some(([(best, _), ..], rest)) = ranked.split_at_mut_checked(MAX_TRIALS / 2) {
        rest.sort_by_cached_key(|(config, _)| {
            let changes = iter::zip(config.values(), best.values()).filter(|(one, other)| one != other).count();
            (config.family().name != best.family().name, changes)
        });
    }
    ranked.truncate(MAX_TRIALS);
}

/// The square of each trial's share of the best speed. It spreads the leaders out, and brings all that is far behind
/// close to 0, where failures are, so that no outlier can bend the model.
fn scores(trials: &[Timed]) -> Array1<f64> {
    let best = trials.iter().map(|(_, seconds)| *seconds).fold(f64::INFINITY, f64::min);
    let shares: Array1<f64> = trials.iter().map(|(_, seconds)| (best / seconds).powi(2)).collect();
    // The unknown is expected to score 0. If all trials are close, 0 is moved to just below the worst of them.
    let worst = shares.iter().copied().fold(BEST_SCORE, f64::min);
    let floor = (worst - (BEST_SCORE - worst) / 3.0).max(0.0);
    if floor < BEST_SCORE { (shares - floor) / (BEST_SCORE - floor) } else { shares }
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

/// As many as the knob has values. The first grows with the value's logarithm, and carries trends. Each of
/// the others marks whether one value is reached, and carries cliffs.
fn coordinates(knob: &Knob, value: u32) -> impl Iterator<Item = f64> {
    // A value of 0 lies one doubling below 1.
    let log = |value: u32| f64::from(value).max(0.5).log2();
    let [low, high] = [knob.values.first(), knob.values.last()].map(|end| log(*end.unwrap_or(&value)));
    let notches = knob.values.iter().skip(1).map(move |&mark| if value >= mark { NOTCH } else { 0.0 });
    iter::once(RANGE * (log(value) - low) / (high - low).max(1.0)).chain(notches)
}
