//! A local search. It depends on the history alone, so a sweep resumes with no state of its own.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::history::History;
use crate::config::Config;

/// The leaders whose neighbours are proposed.
const PARENTS: usize = 6;

/// Forecasts are in the logarithm of time, so these read as fractions: what a step that has not been tried is expected
/// to cost, and how much chance adds to the forecast of each step.
const UNTRIED_STEP: f64 = 0.01;
const CHANCE: f64 = 0.04;

/// What a step did alone is believed only this far. Two steps that each hurt, such as doubling the group's tile and the
/// work-item's, often help together.
const BELIEF: (f64, f64) = (-0.1, 0.12);

/// Untried configs one or two steps from a leader, most promising first. Many may not fit.
pub fn propose(history: &History) -> Vec<Config> {
    let mut rng = SmallRng::seed_from_u64(history.trials().count() as u64);
    let mut forecasts: Vec<(f64, Config)> = Vec::new();
    for (parent, seconds) in history.leaders().into_iter().take(PARENTS) {
        let steps = steps(parent, seconds, history);
        for (index, first) in steps.iter().enumerate() {
            let single = parent.with(first.knob, first.value);
            for second in steps[..index].iter().filter(|second| second.knob != first.knob) {
                let change = first.cost + second.cost + rng.random_range(0.0..2.0 * CHANCE);
                forecasts.push((seconds.ln() + CHANCE / 2.0 + change, single.with(second.knob, second.value)));
            }
            forecasts.push((seconds.ln() + first.cost + rng.random_range(0.0..CHANCE), single));
        }
    }
    forecasts.retain(|(_, config)| history.get(config).is_none());
    forecasts.sort_by(|(one, _), (other, _)| one.total_cmp(other));
    forecasts.into_iter().map(|(_, config)| config).collect()
}

/// A change of one knob.
struct Step {
    knob: usize,
    value: u32,
    /// The expected change in the logarithm of time.
    cost: f64,
}

/// Moves of each knob to its next value, or to any other within a factor of two.
fn steps(parent: &Config, seconds: f64, history: &History) -> Vec<Step> {
    let mut steps = Vec::new();
    for (knob, (spec, &present)) in parent.family().knobs.iter().zip(parent.values()).enumerate() {
        let rank = spec.values.partition_point(|&value| value < present);
        for (index, &value) in spec.values.iter().enumerate() {
            if value != present && (index.abs_diff(rank) == 1 || value.max(present) <= 2 * value.min(present)) {
                let seen = history.seconds(&parent.with(knob, value)).map(|changed| (changed / seconds).ln());
                let cost =
                    seen.map_or_else(|| elsewhere(parent, knob, value, history), |cost| cost.clamp(BELIEF.0, BELIEF.1));
                steps.push(Step { knob, value, cost });
            }
        }
    }
    steps
}

/// What the same step has cost other configs on average. Without it, each new leader would retry every bad idea.
fn elsewhere(parent: &Config, knob: usize, value: u32, history: &History) -> f64 {
    let alike = |config: &&Config| {
        config.family().name == parent.family().name && config.values()[knob] == parent.values()[knob]
    };
    let change = |config: &Config| Some((history.seconds(&config.with(knob, value))? / history.seconds(config)?).ln());
    let changes: Vec<f64> = history.trials().map(|trial| &trial.config).filter(alike).filter_map(change).collect();
    let total: f64 = changes.iter().map(|change| change.clamp(BELIEF.0, BELIEF.1)).sum();
    (total + UNTRIED_STEP) / (changes.len() as f64 + 1.0)
}
