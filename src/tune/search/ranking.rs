//! The trials of one search, fastest first, and the choice of those that the model learns from.

use std::iter;

use ndarray::Array1;

use crate::types::{Config, Family};

/// The score of the fastest trial.
pub const BEST_SCORE: f64 = 1.0;

/// A config that takes this many times as long as the fastest is no contender, even on another device.
const MAX_SLOWDOWN: f64 = 2.0;

/// Configs with their seconds, which are infinite for a failure.
pub struct Ranking<'a>(Vec<(&'a Config, f64)>);

impl<'a> Ranking<'a> {
    /// Ranks those `trials` that are of one of the `families`.
    pub fn new(trials: &'a [(Config, Option<f64>)], families: &[&Family]) -> Self {
        let is_searched = |config: &Config| families.iter().any(|family| family.name == config.family().name);
        let time = |seconds: Option<f64>| seconds.filter(|seconds| *seconds > 0.0).unwrap_or(f64::INFINITY);
        let trials = trials.iter().filter(|(config, _)| is_searched(config));
        let mut trials: Vec<_> = trials.map(|(config, seconds)| (config, time(*seconds))).collect();
        trials.sort_by(|(_, one), (_, other)| one.total_cmp(other));
        Self(trials)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn trials(&self) -> impl Iterator<Item = (&'a Config, f64)> {
        self.0.iter().copied()
    }

    pub fn configs(&self) -> impl Iterator<Item = &'a Config> {
        self.0.iter().map(|(config, _)| *config)
    }

    pub fn passed(&self) -> impl Iterator<Item = &'a Config> {
        self.0.iter().take_while(|(_, seconds)| seconds.is_finite()).map(|(config, _)| *config)
    }

    pub fn seconds(&self, config: &Config) -> Option<f64> {
        self.trials().find(|(tried, _)| *tried == config).map(|(_, seconds)| seconds)
    }

    /// Whether a config has been tried, and failed or was far slower than the fastest.
    pub fn rules_out(&self, config: &Config) -> bool {
        let fastest = self.trials().next();
        self.seconds(config).zip(fastest).is_some_and(|(seconds, (_, best))| seconds >= MAX_SLOWDOWN * best)
    }

    /// At most `count` trials. Half are the fastest. The others are those most like `best`, which show the changes that
    /// do not pay.
    pub fn fastest_and_nearest(&self, count: usize, best: &Config) -> Self {
        self.select(count, (0..count / 2).collect(), best)
    }

    /// At most `count` trials. Most have ranks that grow geometrically, since the fastest of thousands are all alike
    /// and do not show what is slow. The last quarter are those most like `best`.
    pub fn spread_and_nearest(&self, count: usize, best: &Config) -> Self {
        let spread = count - count / 4;
        let rank = |index: usize| (self.0.len() as f64).powf(index as f64 / spread as f64) as usize;
        self.select(count, (0..spread).map(|index| rank(index).saturating_sub(1).max(index)).collect(), best)
    }

    /// The trials with these ascending `ranks`, and as many of those most like `best` as make `count`.
    fn select(&self, count: usize, ranks: Vec<usize>, best: &Config) -> Self {
        let mut kept: Vec<usize> = (0..self.0.len()).collect();
        kept.sort_by_cached_key(|rank| {
            let config = self.0[*rank].0;
            let changes = iter::zip(config.values(), best.values()).filter(|(one, other)| one != other).count();
            ranks.binary_search(rank).is_err().then(|| (config.family().name != best.family().name, changes))
        });
        kept.truncate(count);
        kept.sort_unstable();
        Self(kept.into_iter().map(|rank| self.0[rank]).collect())
    }

    /// A trial's score is (its speed / the best speed)². The square spreads the fast configs out, and brings slow ones
    /// close to the 0 of failures, so that no outlier can distort the model. At least one trial must have passed.
    pub fn scores(&self) -> Array1<f64> {
        let best = self.0.iter().map(|(_, seconds)| *seconds).fold(f64::INFINITY, f64::min);
        let ratios: Array1<f64> = self.0.iter().map(|(_, seconds)| (best / seconds).powi(2)).collect();
        // The prior mean is 0. If all trials are close, 0 is moved to just below the worst of them.
        let worst = ratios.iter().copied().fold(BEST_SCORE, f64::min);
        let floor = (worst - (BEST_SCORE - worst) / 3.0).max(0.0);
        if floor < BEST_SCORE { (ratios - floor) / (BEST_SCORE - floor) } else { ratios }
    }
}
