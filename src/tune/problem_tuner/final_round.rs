//! The second part of a contest: the leaders, the present winner and the default, timed in turns.

use super::{HOPELESS, LEAST_ALLOWANCE, ProblemTuner, is_timeout};
use crate::error::{Error, Result};
use crate::os::logging::warn_once;
use crate::store::db::{Failure, Measurement, Stage};
use crate::tune::starts::distinct;
use crate::tune::verdict;
use crate::types::Config;

/// The leaders that reach the final round, besides the present winner and the default.
const FINALISTS: usize = 4;

/// The most of a problem's share that goes to the final round.
const FINAL_SHARE: f64 = 0.25;

impl ProblemTuner<'_, '_> {
    /// Times the finalists in turns, and stores them all in one commit. Returns the winner.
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
        let outcomes = self.time_in_turns(&finalists)?;
        let times: Vec<Vec<f64>> = outcomes.iter().map(|outcome| outcome.clone().unwrap_or_default()).collect();
        // With no winner yet, the default is the one to beat.
        let place = |config: &Config| finalists.iter().position(|finalist| finalist == config);
        let holder = self.starts.holder.iter().chain(&self.starts.default).find_map(place);
        let winner = verdict::winner(&times, holder);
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
        let unmeasured = self.starts.incumbent().and_then(|config| self.history.get(config));
        if winner.is_some() && unmeasured.is_some_and(|trial| is_timeout(&trial.outcome)) {
            let (op, advice) = (self.op, self.sweep.options.advice);
            let message = format!("the kernel that {op} had before timed out, so its winner may be slower. {advice}");
            warn_once(&message, &message);
        }
        Ok(winner.map(|index| finalists[index].clone()))
    }

    /// Only configs that have passed their checks. The present winner is first, so it is timed even if time runs out.
    fn finalists(&self) -> Vec<Config> {
        let leaders = self.history.leaders();
        let limit = leaders.first().map_or(0.0, |(_, best)| best * HOPELESS);
        let close = leaders.iter().take(FINALISTS).filter(|(_, seconds)| *seconds <= limit).map(|(config, _)| *config);
        let all = self.starts.holder.iter().chain(close).chain(&self.starts.default);
        distinct(all.filter(|config| self.history.seconds(config).is_some()).cloned()).collect()
    }

    fn time_in_turns(&mut self, finalists: &[Config]) -> Result<Vec<Result<Vec<f64>, Failure>>> {
        let mut outcomes = vec![Ok(Vec::new()); finalists.len()];
        let _turn = self.needed_turn()?;
        match self.rebuild(finalists) {
            // If the builders are lost, whatever times the finalists can build them too.
            Err(Error::Environment(_)) => {}
            other => other?,
        }
        // If the search ran late, the round still gets what was reserved for it.
        let (now, stop) = (self.budget.now(), self.budget.hard_stop());
        let end = self.budget.end().max(now + self.reserve()).min(now + self.share.seconds * FINAL_SHARE);
        let effort = self.sweep.effort(self.share.seconds.max(LEAST_ALLOWANCE));
        for round in 0..self.sweep.options.samples as usize {
            // Each round starts one further on, so that no finalist always follows the same one.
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

    /// The seconds to keep back for the final round.
    pub(super) fn reserve(&self) -> f64 {
        let effort = self.sweep.effort(0.0);
        let visit = self.history.best_seconds().unwrap_or(0.0) * 1.5 + effort.warmup_time + 2.0 * effort.burst_time;
        (visit * (FINALISTS + 1) as f64 * f64::from(self.sweep.options.samples)).min(self.share.seconds * FINAL_SHARE)
    }
}
