//! The final round: the fastest configs, the stored winner and the default are timed interleaved, to pick the winner.

use super::{MIN_ALLOWANCE, ProblemTuner, SLOW_RATIO, is_timeout};
use crate::error::{Error, Result};
use crate::os::logging::warn_once;
use crate::store::db::{Failure, Measurement, Stage};
use crate::tune::starts::distinct;
use crate::types::Config;
use crate::types::stats::{median, median_interval};

/// How many of the fastest configs reach the final round, besides the stored winner and the default.
const FINALISTS: usize = 4;

/// The largest fraction of a problem's share that goes to the final round.
const FINAL_SHARE: f64 = 0.25;

/// A challenger must be this much faster than the incumbent at the low end of its confidence interval.
const MARGIN: f64 = 1.002;

/// Fewer rounds than this say little about the noise, so they need a larger margin.
const FEW_ROUNDS: usize = 4;
const FEW_ROUNDS_MARGIN: f64 = 1.1;

impl ProblemTuner<'_, '_> {
    /// Times the finalists, and stores their trials in one commit. Returns the winner.
    pub(super) fn final_round(&mut self) -> Result<Option<Config>> {
        if self.awaits_incumbent() {
            return Ok(None);
        }
        // Calls refuse a program that was wrong on any problem, so it must not win this one.
        let wrong = self.sweep.run.wrong_programs()?;
        self.history.retain(|trial| trial.outcome.is_err() || !wrong.contains(&trial.fingerprint));
        let finalists = self.finalists();
        if finalists.is_empty() || self.budget.now() >= self.budget.hard_stop() {
            return Ok(None);
        }
        let outcomes = self.time_finalists(&finalists)?;
        let times: Vec<Vec<f64>> = outcomes.iter().map(|outcome| outcome.clone().unwrap_or_default()).collect();
        let index_of = |config: &Config| finalists.iter().position(|finalist| finalist == config);
        let incumbent = self.starts.winner.iter().chain(&self.starts.default).find_map(index_of);
        let winner = pick_winner(&times, incumbent);
        let mut trials = Vec::new();
        for (index, (config, outcome)) in finalists.iter().zip(outcomes).enumerate() {
            if !outcome.as_ref().is_ok_and(Vec::is_empty) {
                let checked = self.history.measurement(config).cloned().unwrap_or_default();
                let stage = if winner == Some(index) { Stage::Winner } else { Stage::Final };
                let outcome = outcome.map(|samples| Measurement { samples, ..checked });
                trials.push(self.trial(config.clone(), stage, outcome)?);
            }
        }
        self.store(trials)?;
        let incumbent_trial = self.starts.incumbent().and_then(|config| self.history.get(config));
        if winner.is_some() && incumbent_trial.is_some_and(|trial| is_timeout(&trial.outcome)) {
            let (op, advice) = (self.op, self.sweep.options.advice);
            let message = format!("the previous kernel of {op} timed out, so its winner may be slower. {advice}");
            warn_once(&message, &message);
        }
        Ok(winner.map(|index| finalists[index].clone()))
    }

    /// Only configs that have passed their checks. The stored winner is first, so it is timed even if time runs out.
    fn finalists(&self) -> Vec<Config> {
        let fastest = self.history.fastest_first();
        let limit = fastest.first().map_or(0.0, |(_, best)| best * SLOW_RATIO);
        let close = fastest.iter().take(FINALISTS).filter(|(_, seconds)| *seconds <= limit).map(|(config, _)| *config);
        let all = self.starts.winner.iter().chain(close).chain(&self.starts.default);
        distinct(all.filter(|config| self.history.seconds(config).is_some()).cloned()).collect()
    }

    fn time_finalists(&mut self, finalists: &[Config]) -> Result<Vec<Result<Vec<f64>, Failure>>> {
        let mut outcomes = vec![Ok(Vec::new()); finalists.len()];
        let _guard = self.lock_for_result()?;
        match self.rebuild(finalists) {
            // If the builders cannot run, the process that times the finalists builds them too.
            Err(Error::Environment(_)) => {}
            other => other?,
        }
        // If the search ran late, the round still gets what was reserved for it.
        let (now, stop) = (self.budget.now(), self.budget.hard_stop());
        let end = self.budget.end().max(now + self.final_round_time()).min(now + self.share.seconds * FINAL_SHARE);
        let effort = self.sweep.effort(self.share.seconds.max(MIN_ALLOWANCE));
        for round in 0..self.sweep.options.samples as usize {
            // Each round starts with the next finalist, so that none is always timed first.
            for index in (0..finalists.len()).map(|place| (place + round) % finalists.len()) {
                let Ok(samples) = &mut outcomes[index] else { continue };
                self.prepare()?;
                let limit = self.limit(effort.allowance, stop);
                match self.sweep.bench.measure(self.op, &finalists[index], &effort, limit)? {
                    Ok(measurement) => samples.extend(measurement.samples),
                    Err(_) if self.budget.now() >= stop => return Ok(outcomes),
                    Err(failure) => outcomes[index] = Err(failure),
                }
            }
            if self.budget.now() >= end {
                break;
            }
        }
        Ok(outcomes)
    }

    /// The seconds to reserve for the final round.
    pub(super) fn final_round_time(&self) -> f64 {
        let effort = self.sweep.effort(0.0);
        let sample = self.history.best_seconds().unwrap_or(0.0) * 1.5 + effort.warmup_time + 2.0 * effort.burst_time;
        (sample * (FINALISTS + 1) as f64 * f64::from(self.sweep.options.samples)).min(self.share.seconds * FINAL_SHARE)
    }
}

/// The index of the winner. Each finalist has one time for each round, or none if it failed. The incumbent wins unless
/// it is beaten by more than the noise.
fn pick_winner(times: &[Vec<f64>], incumbent: Option<usize>) -> Option<usize> {
    let incumbent = incumbent.filter(|&index| !times[index].is_empty());
    let can_win =
        |&index: &usize| !times[index].is_empty() && incumbent.is_none_or(|it| beats(&times[index], &times[it]));
    let by_median = |&one: &usize, &other: &usize| median(&times[one]).total_cmp(&median(&times[other]));
    (0..times.len()).filter(can_win).min_by(by_median).or(incumbent)
}

/// Times are compared round by round, which cancels a drift of the device's clock.
fn beats(challenger: &[f64], incumbent: &[f64]) -> bool {
    let gains: Vec<f64> = incumbent.iter().zip(challenger).map(|(old, new)| old / new).collect();
    median_interval(&gains)[0] > if gains.len() < FEW_ROUNDS { FEW_ROUNDS_MARGIN } else { MARGIN }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_lucky_sample_does_not_win() {
        assert_eq!(pick_winner(&[vec![0.1, 2.0, 2.0, 2.0, 2.0], vec![1.0; 5]], None), Some(1));
    }

    #[test]
    fn the_incumbent_loses_only_by_more_than_noise() {
        let incumbent = vec![1.00, 1.04, 0.97, 1.02, 0.99, 1.01];
        assert_eq!(pick_winner(&[incumbent.clone(), vec![0.99; 6]], Some(0)), Some(0));
        assert_eq!(pick_winner(&[incumbent.clone(), vec![0.99; 6]], None), Some(1));
        assert_eq!(pick_winner(&[incumbent, vec![0.95; 6]], Some(0)), Some(1));
        assert_eq!(pick_winner(&[vec![1.0], vec![0.95]], Some(0)), Some(0));
    }

    #[test]
    fn a_drifting_clock_does_not_hide_a_small_gain() {
        let incumbent = vec![2.0, 1.8, 1.5, 1.2, 1.0, 1.0];
        let challenger = incumbent.iter().map(|time| time * 0.98).collect();
        assert_eq!(pick_winner(&[incumbent, challenger], Some(0)), Some(1));
    }

    #[test]
    fn a_finalist_that_failed_cannot_win() {
        assert_eq!(pick_winner(&[vec![], vec![5.0]], Some(0)), Some(1));
        assert_eq!(pick_winner(&[vec![], vec![]], Some(0)), None);
    }
}
