//! Fits a device's cost constants to its trials, so that configs are ranked better for the shapes that no sweep tuned.
//!
//! An estimate is a sum of terms: one for each constant, one for the arithmetic, and here one for the launch. The fit
//! scales each term, to make the logarithms of the estimates match those of the times.

use super::history::History;
use crate::error::Result;
use crate::ops::Op;
use crate::store::db::{Run, Winner};
use crate::types::Description;
use crate::types::device::FittedCosts;
use crate::types::stats::median;

/// Fewer problems cannot tell the constants apart, and more would add nothing.
const MIN_PROBLEMS: usize = 4;
const MAX_PROBLEMS: usize = 64;

/// A problem counts if this many of its trials do.
const MIN_TRIALS: usize = 4;

/// A config that takes this many times as long as its problem's best has probably spilled, which no term models.
const MAX_SLOWDOWN: f64 = 4.0;

/// The weight, in trials, of the belief that each constant is right as it is. It settles those that the trials do not.
const PRIOR_WEIGHT: f64 = 0.05;

/// Errors in the logarithm beyond this count linearly (Huber's loss), so that an outlier cannot pull far.
const HUBER: f64 = 0.2;

/// The seconds of a launch that the fit starts from.
const LAUNCH: f64 = 1e-5;

/// A trial's seconds, and the terms of its estimate: the arithmetic, and then each constant's.
struct Sample {
    terms: Vec<f64>,
    seconds: f64,
}

/// The constants that fit the device's stored trials, unless those are too few. If the fit would choose slower configs
/// than the built-in constants do, they are the better fit.
pub fn fit_costs(run: &Run, device: &Description) -> Result<Option<FittedCosts>> {
    let mut problems = Vec::new();
    let winners = if device.can.borrows_costs { run.stored_results()?.winners } else { Vec::new() };
    let modelled = |winner: &Winner| {
        let op: Op = winner.problem.parse().ok()?;
        op.time_to_fit(&op.parse_config(&winner.config).ok()?, device).map(|_| op)
    };
    for op in winners.iter().rev().filter_map(modelled).take(MAX_PROBLEMS) {
        problems.push(samples(&op, &run.trials(&op)?.into_iter().collect(), device));
    }
    problems.retain(|samples| samples.len() >= MIN_TRIALS);
    Ok(fit(&problems).map(|factors| scaled(device.costs, |index| factors[index + 1] / factors[0])))
}

fn scaled(mut costs: FittedCosts, factor: impl Fn(usize) -> f64) -> FittedCosts {
    costs.by_name().into_iter().enumerate().for_each(|(index, (_, constant))| *constant *= factor(index));
    costs
}

/// A constant's term is what doubling it adds.
fn samples(op: &Op, history: &History, device: &Description) -> Vec<Sample> {
    let doubled = |constant: usize| {
        let costs = scaled(device.costs, |index| if index == constant { 2.0 } else { 1.0 });
        Description { fitted_costs: Some(costs), ..device.clone() }
    };
    let devices: Vec<Description> = (0..FittedCosts::default().by_name().len()).map(doubled).collect();
    let limit = MAX_SLOWDOWN * history.best_seconds().unwrap_or(0.0);
    let trials = history.fastest_first().into_iter().take_while(|(_, seconds)| *seconds <= limit);
    let sample = |(config, seconds)| {
        let whole = op.time_to_fit(config, device)?;
        let terms = devices.iter().map(|device| Some(op.time_to_fit(config, device)? - whole));
        let mut terms: Vec<f64> = terms.collect::<Option<_>>()?;
        terms.insert(0, whole - terms.iter().sum::<f64>());
        Some(Sample { terms, seconds })
    };
    trials.filter_map(sample).collect()
}

/// The factor of each term, and last the seconds of a launch.
fn fit(problems: &[Vec<Sample>]) -> Option<Vec<f64>> {
    let samples = || problems.iter().flatten();
    let terms = samples().next().filter(|_| problems.len() >= MIN_PROBLEMS)?.terms.len();
    let unit = median(&Vec::from_iter(samples().map(|sample| sample.seconds / sample.terms.iter().sum::<f64>())));
    let start = [vec![unit; terms], vec![LAUNCH]].concat();
    let loss = |factors: &[f64]| {
        let errors = samples().map(|sample| (sample.estimate(factors) / sample.seconds).ln().abs());
        let changes = factors[1..terms].iter().map(|factor| (factor / factors[0]).ln().powi(2));
        errors.map(|error| error.min(HUBER) * (2.0 * error - error.min(HUBER))).sum::<f64>()
            + PRIOR_WEIGHT * changes.sum::<f64>()
    };
    let fitted = minimise(start.clone(), loss);
    Some(if regret(problems, &fitted) <= regret(problems, &start) { fitted } else { start })
}

impl Sample {
    fn estimate(&self, factors: &[f64]) -> f64 {
        self.terms.iter().chain(&[1.0]).zip(factors).map(|(term, factor)| term * factor).sum()
    }
}

/// Coordinate descent on positive numbers, in steps that shrink from a doubling to about 1%.
fn minimise(mut point: Vec<f64>, loss: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    const STEPS: i32 = 7;
    const PASSES: usize = 24;
    let mut least = loss(&point);
    for step in (0..STEPS).flat_map(|halvings| [0.5_f64.powi(halvings).exp2(); PASSES]) {
        for (index, factor) in (0..point.len()).flat_map(|index| [(index, step), (index, step.recip())]) {
            let mut next = point.clone();
            next[index] *= factor;
            let found = loss(&next);
            if found < least {
                (point, least) = (next, found);
            }
        }
    }
    point
}

/// The sum of the logarithms of the times of the configs that these factors rank first.
fn regret(problems: &[Vec<Sample>], factors: &[f64]) -> f64 {
    let by_estimate = |one: &&Sample, other: &&Sample| one.estimate(factors).total_cmp(&other.estimate(factors));
    problems.iter().filter_map(|samples| samples.iter().min_by(by_estimate)).map(|first| first.seconds.ln()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::db::{Measurement, Stage, Trial};
    use crate::store::select::{Origin, Selector};
    use crate::types::Config;
    use crate::types::device::samples::{hopper, polaris};

    const SHAPES: [&str; 6] = ["256", "2048", "1x3000x3000", "40x3000x3000", "100x100x30000", "100x100x60:b300"];

    /// A card whose memory is six times as slow for its arithmetic as the constants say, and whose latency is a third.
    fn seconds(op: &Op, config: &Config, device: &Description) -> Option<f64> {
        let costs = FittedCosts {
            global_read: 6.0 * device.costs.global_read,
            iteration: device.costs.iteration / 3.0,
            ..device.costs
        };
        Some(2e-5 + 1e-11 * op.time_to_fit(config, &Description { fitted_costs: Some(costs), ..device.clone() })?)
    }

    fn swept(shapes: &[&str], device: &Description) -> Run {
        let run = Run::in_memory(device).unwrap();
        for shape in shapes {
            let op: Op = format!("gemm {shape}").parse().unwrap();
            let trial = |(config, stage): (Config, Stage)| {
                let outcome =
                    Ok(Measurement { samples: vec![seconds(&op, &config, device)?], ..Measurement::default() });
                Some(Trial { config, is_default: false, fingerprint: String::new(), stage, allowance: 1.0, outcome })
            };
            let stages = [Stage::Winner].into_iter().chain(std::iter::repeat(Stage::Search));
            run.record(&op, &Vec::from_iter(op.defaults(device).into_iter().zip(stages).filter_map(trial))).unwrap();
        }
        run
    }

    #[test]
    fn the_fit_finds_a_cards_constants_and_then_ranks_untuned_shapes_by_them() {
        let (device, run) = (polaris(), swept(&SHAPES, &polaris()));
        let fitted = fit_costs(&run, &device).unwrap().unwrap();
        assert!((4.5..7.5).contains(&(fitted.global_read / device.costs.global_read)), "{fitted:?}");
        assert!(fitted.iteration < 0.6 * device.costs.iteration, "{fitted:?}");

        run.record_cost_constants(fitted).unwrap();
        let mut stored = run.stored_results().unwrap();
        stored.winners.clear();
        let total = |selector: Selector| -> f64 {
            let time = |shape: &str| {
                let op: Op = format!("gemm {shape}").parse().unwrap();
                let choice = selector.rank(&op, &device).next().filter(|choice| choice.origin == Origin::Default);
                seconds(&op, &choice.unwrap().config, &device).unwrap().ln()
            };
            ["400x300x500", "24x900x5000", "700x700x90", "60x200x9000", "1100"].map(time).iter().sum()
        };
        assert!(total(Selector::new(stored).0) < total(Selector::default()));
    }

    /// A sweep must not make an untuned shape slower, as a winner with a tile of twice its rows would.
    #[test]
    fn constants_that_a_fit_cannot_better_still_keep_a_poor_winner_from_another_shape() {
        let sample = |terms: [f64; 2], seconds: f64| Sample { terms: terms.into(), seconds };
        // The second term explains the slow trials, but would also put the fastest behind the next.
        let trials = || [([1.0, 1.0], 1.0), ([2.2, 0.0], 1.1), ([1.0, 3.0], 30.0), ([1.0, 5.0], 50.0)];
        let problems =
            Vec::from_iter((0..MIN_PROBLEMS).map(|_| trials().map(|(terms, time)| sample(terms, time)).into()));
        let factors = fit(&problems).unwrap();
        assert_eq!(factors[0], factors[1]);

        let (device, run) = (polaris(), swept(&["16x3000x3000:nt"], &polaris()));
        let origin = |run: &Run| {
            let mut stored = run.stored_results().unwrap();
            stored.winners[0].config = "tiled:tile_m=16,tile_n=16,thread_m=2,thread_n=2,wave=1".into();
            let op = "gemm 8x9000x3000:nt".parse().unwrap();
            Selector::new(stored).0.rank(&op, &device).next().unwrap().origin
        };
        assert_eq!(origin(&run), Origin::Nearest);
        run.record_cost_constants(device.costs).unwrap();
        assert_eq!(origin(&run), Origin::Default);
    }

    #[test]
    fn a_few_problems_fit_nothing_and_hopper_keeps_its_own_constants() {
        assert_eq!(fit_costs(&swept(&SHAPES[..3], &polaris()), &polaris()).unwrap(), None);
        assert_eq!(fit_costs(&swept(&SHAPES, &hopper()), &hopper()).unwrap(), None);
    }
}
