//! Search strategies, which propose the configs to try next. A strategy depends only on stored trials, so a sweep
//! resumes with no saved state.

mod encoding;
mod gaussian_process;
mod model;
mod prior;
mod ranking;
mod space;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use rand::SeedableRng;
use rand::rngs::SmallRng;

use crate::types::{Config, Family};

/// A way to search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Strategy {
    /// Learn from the trials so far which configs may beat the best.
    #[default]
    Model,
    /// Draw configs at random.
    Random,
    /// Try every config, in a fixed order.
    Exhaustive,
}

/// The trials of one search: each config with its seconds per call, or `None` if it failed.
pub type Trials = Vec<(Config, Option<f64>)>;

/// A strategy's whole input.
pub struct Search<'a> {
    /// The families to search.
    pub families: &'a [&'static Family],
    /// Seconds per call, or `None` for a config that failed.
    pub tried: &'a [(Config, Option<f64>)],
    /// Priors: this device's searches of similar problems.
    pub similar_problems: &'a [Trials],
    /// Priors: other devices' searches of this problem or a similar one.
    pub other_devices: &'a [Trials],
    /// Whether a config can run at all.
    pub fits: &'a dyn Fn(&Config) -> bool,
    /// The only source of randomness.
    pub seed: u64,
}

impl Strategy {
    /// Untried configs that fit, each once, most promising first, lazily.
    pub fn propose<'a>(self, search: &'a Search<'a>) -> Box<dyn Iterator<Item = Config> + 'a> {
        let mut seen: HashSet<Config> = search.tried.iter().map(|(config, _)| config.clone()).collect();
        let is_new = move |config: &Config| seen.insert(config.clone());
        // Each strategy falls back on the next, so none stops while untried configs are left.
        let random = space::draws(search).chain(space::all(search));
        match self {
            Self::Model => Box::new(model::proposals(search).chain(random).filter(is_new)),
            Self::Random => Box::new(random.filter(is_new)),
            Self::Exhaustive => Box::new(space::all(search).filter(is_new)),
        }
    }
}

impl Search<'_> {
    /// A generator whose seed changes with the number of trials, so that no call repeats the draws of the last.
    fn rng(&self) -> SmallRng {
        SmallRng::seed_from_u64(self.seed.rotate_left(32) ^ self.tried.len() as u64)
    }
}
