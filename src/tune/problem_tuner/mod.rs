//! Tunes one problem: a search (`explore.rs`), and then a final round (`final_round.rs`). Only the final round can
//! change the stored winner.

mod batch;
mod explore;
mod final_round;
mod priors;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use priors::Priors;

use super::Strategy;
use super::budget::{Budget, Share, out_of_time};
use super::history::History;
use super::lock::DeviceGuard;
use super::starts::{FixedWinners, Starts};
use super::sweep::{Progress, Sweep};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::store::db::{Failure, Fault, Outcome, Stage, Trial};
use crate::types::stats::Speed;
use crate::types::{Config, Plan};

/// A config that takes this many times as long as the best is not sampled further, and is no finalist.
const SLOW_RATIO: f64 = 1.3;

/// The largest fraction of a problem's share that one trial of a slow config may take.
const TRIAL_SHARE: f64 = 0.08;

/// However short the budget, a trial may take these seconds, so that a quick kernel is warm when it is timed.
const MIN_ALLOWANCE: f64 = 0.25;

/// However short the budget, work that a result depends on waits this long for another process to free the device.
const MIN_WAIT: Duration = Duration::from_secs(20);

/// A problem's winner, and the speeds that it is compared with.
#[derive(Clone, Debug)]
pub struct TuningResult {
    /// The winner.
    pub config: Config,
    /// Its speed in the final round.
    pub speed: Speed,
    /// Its relative error on random data.
    pub error: f64,
    /// The default's GFLOPS, if it passed.
    pub default_gflops: Option<f64>,
    /// The presets that fit, if they were to be measured. Each has its GFLOPS, or the reason that it has none.
    pub presets: Vec<(&'static str, Result<f64, NoSpeed>)>,
    /// Whether enough configs have been tried for the problem to leave the wanted list.
    pub is_searched: bool,
    /// The trials that this run has stored.
    pub trials: usize,
    /// How many of those failed, other than by being too slow to run.
    pub failures: usize,
}

/// Why a preset has no speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoSpeed {
    /// Its trial failed.
    Failed(Fault),
    /// The problem's share of the budget ended before the preset was tried.
    OutOfTime,
    /// The search had tried as many configs as the user allows.
    MaxConfigs,
    /// The search ended with an error, which was logged as a warning.
    EndedEarly,
}

pub struct ProblemTuner<'a, 's> {
    sweep: &'a mut Sweep<'s>,
    budget: &'a mut Budget,
    op: &'a Op,
    share: Share,
    starts: Starts,
    history: History,
    /// Shared with a search, which is borrowed while its proposals change the tuner.
    priors: Rc<Priors>,
    /// Configs that differ only in knobs with no effect have one plan, which is tried once.
    planned: HashSet<Plan>,
    trials: usize,
    failures: usize,
    /// Whether an error of the environment, such as workers that cannot start, ended the search.
    ended_early: bool,
}

impl<'a, 's> ProblemTuner<'a, 's> {
    /// Resumes from the trials of earlier sweeps whose kernel source is unchanged.
    pub fn new(
        sweep: &'a mut Sweep<'s>,
        budget: &'a mut Budget,
        op: &'a Op,
        share: Share,
        fixed: &FixedWinners,
    ) -> Result<Self> {
        let starts = Starts::new(op, sweep.device, sweep.run, fixed, &sweep.options)?;
        let (mut history, mut plans) = (History::default(), HashMap::new());
        for trial in sweep.run.trials(op)? {
            let plan = op.plan(&trial.config, sweep.device).ok();
            if let Some(plan) = plan.filter(|plan| plan.source.fingerprint() == trial.fingerprint) {
                plans.insert(trial.config.clone(), plan);
                history.add(trial);
            }
        }
        let priors = Rc::new(match sweep.options.strategy {
            Some(Strategy::Model) => Priors::read(op, sweep.device, sweep.run)?,
            _ => Priors::default(),
        });
        let planned = HashSet::new();
        let mut tuner = Self {
            sweep,
            budget,
            op,
            share,
            starts,
            history,
            priors,
            planned,
            trials: 0,
            failures: 0,
            ended_early: false,
        };
        let retries: Vec<Trial> = tuner.history.trials().filter(|trial| tuner.should_retry(trial)).cloned().collect();
        tuner.history.retain(|trial| !retries.contains(trial));
        tuner.planned = tuner.history.trials().filter_map(|trial| plans.remove(&trial.config)).collect();
        Ok(tuner)
    }

    pub fn tune(mut self) -> Result<TuningResult> {
        self.explore()?;
        self.finish()
    }

    /// Tunes a wanted problem. Returns `None` if the budget ends before it counts as searched, and before any config
    /// has beaten the incumbent. The trials are stored in any case, and the next sweep resumes from them.
    pub fn tune_wanted(mut self) -> Result<Option<TuningResult>> {
        match self.explore_until_searched() {
            Err(error) if error.is_the_databases_fault() || self.budget.now() < self.budget.end() => return Err(error),
            _ => {}
        }
        let is_beaten = self.history.fastest().is_some_and(|fastest| Some(fastest) != self.starts.incumbent());
        if !(self.is_searched() || self.has_reached_max_configs() || is_beaten || self.all_kernels_are_faulty()) {
            return Ok(None);
        }
        match self.finish() {
            Err(error) if !error.is_the_databases_fault() && self.budget.now() >= self.budget.end() => Ok(None),
            result => result.map(Some),
        }
    }

    /// Runs the final round, and takes the problem off the wanted list if it counts as searched.
    fn finish(&mut self) -> Result<TuningResult> {
        let untried = match (self.has_reached_max_configs(), self.ended_early) {
            (true, _) => NoSpeed::MaxConfigs,
            (false, true) => NoSpeed::EndedEarly,
            (false, false) => NoSpeed::OutOfTime,
        };
        let is_searched = self.is_searched();
        let config = self.final_round()?.ok_or_else(|| self.no_winner())?;
        let measurement = self.history.measurement(&config).ok_or_else(|| self.no_winner())?;
        if is_searched {
            self.sweep.run.record_search(self.op)?;
        }
        let gflops = |config: &Config| self.history.seconds(config).map(|seconds| self.gflops(seconds));
        let reason = |config: &Config| self.history.failure(config).map_or(untried, |it| NoSpeed::Failed(it.fault));
        let is_shown = |preset: &Config| self.sweep.options.presets && self.op.fits(preset, self.sweep.device);
        let presets = self.op.presets().filter(|(_, preset)| is_shown(preset));
        Ok(TuningResult {
            speed: Speed::of(self.op.flops(), &measurement.samples),
            error: measurement.error,
            default_gflops: self.starts.default.as_ref().and_then(gflops),
            presets: presets.map(|(name, preset)| (name, gflops(&preset).ok_or(reason(&preset)))).collect(),
            is_searched,
            trials: self.trials,
            failures: self.failures,
            config,
        })
    }

    fn no_winner(&self) -> Error {
        if self.starts.default.is_none() {
            return self.op.no_kernel_fits(self.sweep.device);
        }
        let advice = self.sweep.options.advice;
        match self.starts.all.iter().find_map(|config| self.history.failure(config)) {
            Some(Failure { fault: Fault::Slow | Fault::Timeout, detail }) => {
                Error::Environment(format!("no kernel could be measured in time ({detail}). {advice}"))
            }
            Some(Failure { detail, .. }) if self.history.best_seconds().is_none() => {
                let count = self.history.trials().count();
                Error::Environment(format!("all {count} kernels that were tried failed. The first: {detail}"))
            }
            _ => out_of_time(advice),
        }
    }

    /// Whether nothing has passed, and the default failed for a reason that more time would not mend.
    fn all_kernels_are_faulty(&self) -> bool {
        let is_faulty = |config| {
            let fault = self.history.failure(config).map(|failure| failure.fault);
            matches!(fault, Some(Fault::Build | Fault::Launch | Fault::Wrong | Fault::Crash))
        };
        self.starts.default.iter().all(is_faulty) && self.history.best_seconds().is_none()
    }

    fn should_retry(&self, trial: &Trial) -> bool {
        match trial.outcome.as_ref().map_err(|failure| failure.fault) {
            Err(Fault::Slow | Fault::Timeout) => self.time_limit(&trial.outcome) > 2.0 * trial.allowance,
            // The cause may have been external, such as a full disk. That is likely if nothing has passed. The stored
            // winner and the default are always retried, since losing them for good would cost too much.
            Err(Fault::Build | Fault::Crash | Fault::Launch) => {
                self.starts.is_winner_or_default(&trial.config) || self.history.trials().all(|it| it.outcome.is_err())
            }
            _ => false,
        }
    }

    /// Whether the incumbent has yet to be tried.
    fn awaits_incumbent(&self) -> bool {
        self.starts.incumbent().is_some_and(|config| self.history.get(config).is_none())
    }

    /// Whether the final round could not name a winner yet.
    fn needs_a_result(&self) -> bool {
        self.history.best_seconds().is_none() || self.awaits_incumbent()
    }

    fn prepare(&mut self) -> Result<()> {
        self.sweep.bench.prepare(self.op, self.budget.until(self.budget.hard_stop()))
    }

    /// Locks the device for work that a result depends on. The wait is added to the budget, or sweeps that queue for a
    /// device could all end with no winner.
    fn lock_for_result(&mut self) -> Result<DeviceGuard<'s>> {
        let asked = Instant::now();
        let guard = self.sweep.lock_device(self.budget.until(self.budget.hard_stop()).max(MIN_WAIT))?;
        self.budget.refund(asked.elapsed());
        Ok(guard)
    }

    /// The seconds that one trial may spend on the device.
    fn allowance(&self) -> f64 {
        match self.history.best_seconds() {
            Some(best) => (self.share.seconds * TRIAL_SHARE).max(8.0 * best).max(MIN_ALLOWANCE),
            // Only half of the time, so that even a first config that hangs is stored as a timeout, and skipped.
            None => ((self.share.starts_end - self.share.start) / 2.0).max(1.0),
        }
    }

    /// The seconds after which a task that was allowed `allowance` counts as hung.
    fn timeout(&self, allowance: f64) -> f64 {
        self.budget.grace_period() + 1.25 * allowance
    }

    /// How long to wait for such a task: its timeout, but not past `cutoff`.
    fn limit(&self, allowance: f64, cutoff: f64) -> Duration {
        self.budget.until(cutoff.min(self.budget.now() + self.timeout(allowance)))
    }

    /// The time limit of a trial with this outcome. It is stored, so that a sweep with more time can retry.
    fn time_limit(&self, outcome: &Outcome) -> f64 {
        if is_timeout(outcome) { self.timeout(self.allowance()) } else { self.allowance() }
    }

    fn trial(&self, config: Config, stage: Stage, outcome: Outcome) -> Result<Trial> {
        let fingerprint = self.op.plan(&config, self.sweep.device)?.source.fingerprint();
        let is_default = self.starts.default.as_ref() == Some(&config);
        Ok(Trial { config, is_default, fingerprint, stage, allowance: self.time_limit(&outcome), outcome })
    }

    fn store(&mut self, trials: Vec<Trial>) -> Result<()> {
        self.sweep.run.record(self.op, &trials)?;
        for trial in trials {
            self.trials += 1;
            self.failures += usize::from(trial.outcome.as_ref().is_err_and(|failure| failure.fault != Fault::Slow));
            self.history.add(trial);
        }
        self.report();
        Ok(())
    }

    fn report(&self) {
        let best_gflops = self.history.best_seconds().map(|seconds| self.gflops(seconds));
        let left = self.budget.left();
        (self.sweep.report)(Progress::Searching { op: self.op, trials: self.trials, best_gflops, left });
    }

    fn gflops(&self, seconds: f64) -> f64 {
        self.op.flops() / seconds / 1e9
    }
}

fn is_timeout(outcome: &Outcome) -> bool {
    matches!(outcome, Err(Failure { fault: Fault::Timeout, .. }))
}
