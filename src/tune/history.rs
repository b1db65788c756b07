//! What is known of one problem on one device: the latest trial of each config.

use std::collections::HashMap;

use crate::store::db::{Failure, Measurement, Trial};
use crate::types::Config;
use crate::types::stats::median;

#[derive(Debug, Default)]
pub struct History {
    latest: HashMap<Config, Trial>,
}

impl History {
    pub fn add(&mut self, trial: Trial) {
        self.latest.insert(trial.config.clone(), trial);
    }

    pub fn retain(&mut self, keep: impl Fn(&Trial) -> bool) {
        self.latest.retain(|_, trial| keep(trial));
    }

    pub fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.latest.values()
    }

    pub fn get(&self, config: &Config) -> Option<&Trial> {
        self.latest.get(config)
    }

    pub fn measurement(&self, config: &Config) -> Option<&Measurement> {
        self.get(config)?.outcome.as_ref().ok()
    }

    pub fn failure(&self, config: &Config) -> Option<&Failure> {
        self.get(config)?.outcome.as_ref().err()
    }

    /// The seconds per call of a config that passed. It is the median, so that one lucky sample does not count.
    pub fn seconds(&self, config: &Config) -> Option<f64> {
        self.measurement(config).map(|measurement| median(&measurement.samples)).filter(|seconds| *seconds > 0.0)
    }

    /// The configs that passed, fastest first, with their seconds.
    pub fn fastest_first(&self) -> Vec<(&Config, f64)> {
        let mut timed: Vec<_> = self.latest.keys().filter_map(|config| Some((config, self.seconds(config)?))).collect();
        timed.sort_by(|(a, a_time), (b, b_time)| a_time.total_cmp(b_time).then_with(|| a.values().cmp(b.values())));
        timed
    }

    pub fn fastest(&self) -> Option<&Config> {
        self.fastest_first().first().map(|(config, _)| *config)
    }

    /// Every config with its seconds, or `None` if it failed, in a deterministic order.
    pub fn results(&self) -> Vec<(Config, Option<f64>)> {
        let mut results: Vec<_> = self.latest.keys().map(|config| (config.clone(), self.seconds(config))).collect();
        results.sort_by(|(a, _), (b, _)| (a.family().name, a.values()).cmp(&(b.family().name, b.values())));
        results
    }

    pub fn best_seconds(&self) -> Option<f64> {
        self.latest.keys().filter_map(|config| self.seconds(config)).min_by(f64::total_cmp)
    }
}

impl FromIterator<Trial> for History {
    /// The trials must be in the order in which they were made.
    fn from_iter<I: IntoIterator<Item = Trial>>(trials: I) -> Self {
        Self { latest: trials.into_iter().map(|trial| (trial.config.clone(), trial)).collect() }
    }
}
