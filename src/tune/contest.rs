//! The tuning of one problem: a search, and then a final round that alone can change the winner.

use std::collections::HashSet;
use std::time::Instant;

use super::budget::{Budget, Share};
use super::history::History;
use super::sweep::{Progress, Starts, Sweep};
use super::{Effort, final_round, search};
use crate::config::Config;
use crate::db::{Failure, Fault, Measurement, Outcome, Stage, Trial};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::plan::Plan;
use crate::stats::Speed;

/// Samples of a config in the search.
const SEARCH_SAMPLES: u32 = 5;

/// A config that takes this many times as long as the best is not sampled further.
const HOPELESS: f64 = 1.3;

/// The leaders that reach the final round, besides the present winner and the default.
const FINALISTS: usize = 4;

/// The most of a problem's share that goes to the final round, and to one trial of a config that is far behind.
const FINAL_SHARE: f64 = 0.25;
const TRIAL_SHARE: f64 = 0.08;

/// How a problem stands after its final round.
#[derive(Clone, Debug)]
pub struct Standing {
    /// The winner.
    pub config: Config,
    /// Its speed in the final round.
    pub speed: Speed,
    /// Its relative error on random data.
    pub error: f64,
    /// The default's GFLOPS, if it passed.
    pub default_gflops: Option<f64>,
    /// The presets that fit the device, each with its GFLOPS or fault unless time ran out first.
    pub presets: Vec<(&'static str, Option<Result<f64, Fault>>)>,
    /// The trials that this run has stored.
    pub trials: usize,
    /// How many of those failed.
    pub failures: usize,
}

pub struct Contest<'a, 's> {
    sweep: &'a mut Sweep<'s>,
    budget: &'a mut Budget,
    op: &'a Op,
    share: Share,
    starts: Starts,
    history: History,
    /// Configs that differ only in knobs with no effect have one plan, which is tried once.
    planned: HashSet<Plan>,
    trials: usize,
    failures: usize,
}

impl<'a, 's> Contest<'a, 's> {
    /// Takes up the trials of earlier sweeps that still hold.
    pub fn new(sweep: &'a mut Sweep<'s>, budget: &'a mut Budget, op: &'a Op, share: Share) -> Result<Self> {
        let (starts, earlier) = (sweep.starts(op)?, sweep.run.trials(op)?);
        let (history, planned) = Default::default();
        let mut contest = Self { sweep, budget, op, share, starts, history, planned, trials: 0, failures: 0 };
        for trial in earlier {
            if let Ok(plan) = op.plan(&trial.config, contest.sweep.device)
                && plan.source.fingerprint() == trial.fingerprint
                && !contest.deserves_more_time(&trial)
            {
                contest.planned.insert(plan);
                contest.history.add(trial);
            }
        }
        Ok(contest)
    }

    pub fn decide(mut self) -> Result<Standing> {
        self.report();
        self.search()?;
        let winner = self.final_round()?;
        winner.and_then(|config| self.standing(config)).ok_or_else(|| self.no_winner())
    }

    fn deserves_more_time(&self, trial: &Trial) -> bool {
        match trial.outcome {
            Err(Failure { fault: Fault::Slow, .. }) => self.allowance() > 2.0 * trial.allowance,
            Err(Failure { fault: Fault::Timeout, .. }) => self.budget.patience() > 2.0 * trial.allowance,
            _ => false,
        }
    }

    fn search(&mut self) -> Result<()> {
        let mut starts = self.starts.all.clone().into_iter();
        // Until something has passed, configs go one at a time, so that no other build can delay the first result.
        while self.history.best_seconds().is_none()
            && self.budget.now() < if self.trials == 0 { self.budget.hard_stop() } else { self.share.starts_end }
            && self.try_some(&mut starts, 1, self.budget.hard_stop())?
        {}
        let width = self.sweep.bench.width();
        while self.try_some(&mut starts, width, self.share.starts_end - self.reserve())? {}
        while self.try_some(&mut search::propose(&self.history).into_iter(), width, self.share.end - self.reserve())? {}
        Ok(())
    }

    /// Tries the next `count` configs that fit and are new, starting none after `end`. Returns whether there were any.
    fn try_some(&mut self, configs: &mut impl Iterator<Item = Config>, count: usize, end: f64) -> Result<bool> {
        if self.budget.now() >= end {
            return Ok(false);
        }
        let (op, device) = (self.op, self.sweep.device);
        let is_new = |config: &Config| op.plan(config, device).is_ok_and(|plan| self.planned.insert(plan));
        let batch: Vec<Config> = configs.filter(is_new).take(count).collect();
        if batch.is_empty() {
            return Ok(false);
        }
        let asked = Instant::now();
        let _turn = self.sweep.turn();
        if self.history.best_seconds().is_none() {
            // Else sweeps that queue for one device could all end with nothing.
            self.budget.refund(asked.elapsed());
        }
        self.sweep.bench.prepare(op, self.budget.until(self.budget.hard_stop()))?;
        let cutoff = end.max(self.budget.end() - self.reserve());
        let built = self.sweep.bench.build(op, &batch, self.limit(0.0, cutoff))?;
        for (config, built) in batch.into_iter().zip(built) {
            match built {
                Err(failure) => self.conclude(config, Err(failure), cutoff)?,
                Ok(()) if self.budget.now() < end => self.measure(config, cutoff)?,
                Ok(()) => {}
            }
        }
        Ok(true)
    }

    fn measure(&mut self, config: Config, cutoff: f64) -> Result<()> {
        let effort = Effort {
            check: true,
            warmup_calls: self.sweep.options.warmup,
            samples: self.sweep.options.samples.min(SEARCH_SAMPLES),
            hopeless_above: self.history.best_seconds().map(|best| best * HOPELESS),
            ..self.sweep.effort(self.allowance())
        };
        self.sweep.bench.prepare(self.op, self.budget.until(self.budget.hard_stop()))?;
        let outcome = self.sweep.bench.measure(self.op, &config, &effort, self.limit(effort.allowance, cutoff))?;
        self.conclude(config, outcome, cutoff)
    }

    /// Stores a trial of the search, unless it was the budget's end that stopped it.
    fn conclude(&mut self, config: Config, outcome: Outcome, cutoff: f64) -> Result<()> {
        if is_timeout(&outcome) && self.budget.now() >= cutoff {
            return Ok(());
        }
        self.store(vec![self.trial(config, Stage::Search, outcome)?])
    }

    /// Times the finalists in turns, and stores them all in one commit. Returns the winner.
    fn final_round(&mut self) -> Result<Option<Config>> {
        let finalists = self.finalists();
        let outcomes = self.time_in_turns(&finalists)?;
        let times: Vec<Vec<f64>> = outcomes.iter().map(|outcome| outcome.clone().unwrap_or_default()).collect();
        let holder = finalists.iter().position(|config| Some(config) == self.starts.holder.as_ref());
        let winner = final_round::winner(&times, holder);
        let mut trials = Vec::new();
        for (index, (config, outcome)) in finalists.iter().zip(outcomes).enumerate() {
            if !outcome.as_ref().is_ok_and(Vec::is_empty) {
                let error = self.history.measurement(config).map_or(0.0, |checked| checked.error);
                let stage = if winner == Some(index) { Stage::Winner } else { Stage::Final };
                trials.push(self.trial(
                    config.clone(),
                    stage,
                    outcome.map(|samples| Measurement { samples, error }),
                )?);
            }
        }
        self.store(trials)?;
        Ok(winner.map(|index| finalists[index].clone()))
    }

    /// Only configs that have passed their checks. The present winner is first, so it is timed even if time runs out.
    fn finalists(&self) -> Vec<Config> {
        let leaders = self.history.leaders();
        let limit = leaders.first().map_or(0.0, |(_, best)| best * HOPELESS);
        let close = leaders.iter().take(FINALISTS).filter(|(_, seconds)| *seconds <= limit).map(|(config, _)| *config);
        let mut seen = HashSet::new();
        let all = self.starts.holder.iter().chain(close).chain(&self.starts.default);
        all.filter(|config| self.history.seconds(config).is_some() && seen.insert(*config)).cloned().collect()
    }

    fn time_in_turns(&mut self, finalists: &[Config]) -> Result<Vec<Result<Vec<f64>, Failure>>> {
        let mut outcomes = vec![Ok(Vec::new()); finalists.len()];
        let asked = Instant::now();
        let _turn = self.sweep.turn();
        self.budget.refund(asked.elapsed());
        let (end, stop) = (self.budget.now() + self.share.seconds * FINAL_SHARE, self.budget.hard_stop());
        let effort = self.sweep.effort(self.share.seconds);
        for round in 0..self.sweep.options.samples as usize {
            // Each round starts one further on, so that no finalist always follows the same one.
            for index in (0..finalists.len()).map(|place| (place + round) % finalists.len()) {
                let Ok(samples) = &mut outcomes[index] else { continue };
                self.sweep.bench.prepare(self.op, self.budget.until(stop))?;
                match self.sweep.bench.measure(
                    self.op,
                    &finalists[index],
                    &effort,
                    self.limit(effort.allowance, stop),
                )? {
                    Ok(measurement) => samples.extend(measurement.samples),
                    Err(_) if self.budget.now() >= stop => return Ok(outcomes),
                    Err(failure) => outcomes[index] = Err(failure),
                }
            }
            if self.budget.now() >= end.min(self.budget.end()) {
                break;
            }
        }
        Ok(outcomes)
    }

    /// The seconds that one trial may spend on the device.
    fn allowance(&self) -> f64 {
        match self.history.best_seconds() {
            Some(best) => (self.share.seconds * TRIAL_SHARE).max(8.0 * best).max(0.25),
            None => (self.share.starts_end - self.budget.now()).max(1.0),
        }
    }

    /// The seconds to keep back for the final round.
    fn reserve(&self) -> f64 {
        let effort = self.sweep.effort(0.0);
        let visit = self.history.best_seconds().unwrap_or(0.0) * 1.5 + effort.warmup_time + 2.0 * effort.burst_time;
        (visit * (FINALISTS + 1) as f64 * f64::from(self.sweep.options.samples)).min(self.share.seconds * FINAL_SHARE)
    }

    /// How long to wait for a task that was allowed `allowance`.
    fn limit(&self, allowance: f64, cutoff: f64) -> std::time::Duration {
        self.budget.until(cutoff.min(self.budget.now() + self.budget.patience() + 2.0 * allowance))
    }

    fn trial(&self, config: Config, stage: Stage, outcome: Outcome) -> Result<Trial> {
        let fingerprint = self.op.plan(&config, self.sweep.device)?.source.fingerprint();
        let allowance = if is_timeout(&outcome) { self.budget.patience() } else { self.allowance() };
        Ok(Trial { config, fingerprint, stage, allowance, outcome })
    }

    fn store(&mut self, trials: Vec<Trial>) -> Result<()> {
        self.sweep.run.record(self.op, &trials)?;
        for trial in trials {
            self.trials += 1;
            self.failures += usize::from(trial.outcome.is_err());
            self.history.add(trial);
        }
        self.report();
        Ok(())
    }

    fn report(&self) {
        let best_gflops = self.history.best_seconds().map(|seconds| self.gflops(seconds));
        let left = self.budget.until(self.budget.end());
        (self.sweep.report)(Progress::Searching { op: self.op, trials: self.trials, best_gflops, left });
    }

    fn gflops(&self, seconds: f64) -> f64 {
        self.op.flops() / seconds / 1e9
    }

    fn standing(&self, config: Config) -> Option<Standing> {
        let measurement = self.history.measurement(&config)?;
        let speed = |config: &Config| self.history.seconds(config).map(|seconds| self.gflops(seconds));
        let fault = |config: &Config| Some(self.history.get(config)?.outcome.as_ref().err()?.fault);
        let presets = self.op.families().iter().flat_map(|family| family.preset_configs());
        let fitting = presets.filter(|(_, preset)| self.op.plan(preset, self.sweep.device).is_ok());
        Some(Standing {
            speed: Speed::of(self.op.flops(), &measurement.samples),
            error: measurement.error,
            default_gflops: self.starts.default.as_ref().and_then(speed),
            presets: fitting.map(|(name, preset)| (name, speed(&preset).map(Ok).or(fault(&preset).map(Err)))).collect(),
            trials: self.trials,
            failures: self.failures,
            config,
        })
    }

    fn no_winner(&self) -> Error {
        if self.starts.default.is_none() {
            return self.op.no_kernel_fits(self.sweep.device);
        }
        let failure = self.starts.all.iter().find_map(|config| self.history.get(config)?.outcome.as_ref().err());
        Error::Environment(match failure {
            Some(Failure { fault: Fault::Slow | Fault::Timeout, detail }) => {
                format!("no kernel could be measured in time ({detail}). Raise --budget, or choose smaller --shapes")
            }
            Some(Failure { detail, .. }) if self.history.best_seconds().is_none() => {
                format!("all {} kernels that were tried failed. The first: {detail}", self.history.trials().count())
            }
            _ => "the budget ended before a kernel was measured. Raise --budget, or choose smaller --shapes".to_owned(),
        })
    }
}

fn is_timeout(outcome: &Outcome) -> bool {
    matches!(outcome, Err(Failure { fault: Fault::Timeout, .. }))
}
