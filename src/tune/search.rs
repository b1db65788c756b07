//! A local search. It depends on the history alone, so a sweep resumes with no state of its own.
//!
//! Each neighbour of a leader gets a forecast of the logarithm of its time, so the constants below read as fractions.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::history::History;
use crate::config::Config;

/// The leaders whose neighbours are proposed.
const PARENTS: usize = 6;

/// What a step that no config has taken is hoped to gain when the best takes it, and assumed to cost otherwise.
const HOPE: f64 = 0.03;
const DOUBT: f64 = 0.01;

/// The most that chance adds to the forecast of each step.
const CHANCE: f64 = 0.04;

/// What a second step costs in itself. There are so many pairs that they would otherwise crowd out the single steps.
const SECOND_STEP: f64 = 0.025;

/// What a step did alone is believed only this far. Two steps that each hurt, such as doubling the group's tile and the
/// work-item's, often help together.
const BELIEF: (f64, f64) = (-0.1, 0.12);

/// Untried configs one or two steps from a leader, most promising first. Many may not fit.
pub fn propose(history: &History) -> Vec<Config> {
    let mut rng = SmallRng::seed_from_u64(history.trials().count() as u64);
    let mut chance = || rng.random_range(0.0..CHANCE);
    let mut forecasts: Vec<(f64, Config)> = Vec::new();
    for (rank, (parent, seconds)) in history.leaders().into_iter().take(PARENTS).enumerate() {
        let steps = steps(parent, history);
        for (index, first) in steps.iter().enumerate() {
            let single = parent.with(first.knob, first.value);
            for second in steps[..index].iter().filter(|second| second.knob != first.knob) {
                let change = first.cost.unwrap_or(DOUBT) + second.cost.unwrap_or(DOUBT) + SECOND_STEP;
                forecasts.push((seconds.ln() + change + chance() + chance(), single.with(second.knob, second.value)));
            }
            let change = first.cost.unwrap_or(if rank == 0 { -HOPE } else { DOUBT });
            forecasts.push((seconds.ln() + change + chance(), single));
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
    /// What it did to this config, or else on average to others, if it has ever been taken.
    cost: Option<f64>,
}

/// Moves of each knob to its next value, or to any other within a factor of two.
fn steps(parent: &Config, history: &History) -> Vec<Step> {
    let mut steps = Vec::new();
    for (knob, (spec, &present)) in parent.family().knobs.iter().zip(parent.values()).enumerate() {
        let rank = spec.values.partition_point(|&value| value < present);
        for (index, &value) in spec.values.iter().enumerate() {
            if value != present && (index.abs_diff(rank) == 1 || value.max(present) <= 2 * value.min(present)) {
                steps.push(Step { knob, value, cost: cost(parent, knob, value, history) });
            }
        }
    }
    steps
}

/// Other configs count too, or each new leader would retry every bad idea.
fn cost(parent: &Config, knob: usize, value: u32, history: &History) -> Option<f64> {
    let change = |config: &Config| {
        let ratio = history.seconds(&config.with(knob, value))? / history.seconds(config)?;
        Some(ratio.ln().clamp(BELIEF.0, BELIEF.1))
    };
    let starts_alike = |config: &&Config| {
        config.family().name == parent.family().name && config.values()[knob] == parent.values()[knob]
    };
    change(parent).or_else(|| {
        let changes: Vec<f64> =
            history.trials().map(|trial| &trial.config).filter(starts_alike).filter_map(change).collect();
        // One more, of no effect, keeps a single case from being believed in full.
        (!changes.is_empty()).then(|| changes.iter().sum::<f64>() / (changes.len() + 1) as f64)
    })
}
