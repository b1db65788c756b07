//! The tuning of one problem: a search, and then a final round that alone can change the winner.

mod batch;
mod explore;
mod final_round;
mod real_search;
mod result;

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

#[cfg(feature = "cli")]
pub use result::Gap;
pub use result::Standing;

use super::budget::{Budget, Share};
use super::history::History;
use super::lock::Turn;
use super::starts::{Priors, Starts};
use super::sweep::{Progress, Sweep};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::os::logging::warn_once;
use crate::store::db::{Failure, Fault, Outcome, Stage, Trial};
use crate::types::{Config, Plan};

/// A config that takes this many times as long as the best is not sampled further.
const HOPELESS: f64 = 1.3;

/// The most of a problem's share that goes to one trial of a config that is far behind.
const TRIAL_SHARE: f64 = 0.08;

/// However short the budget, a trial may take these seconds, so that a quick kernel is warm when it is timed.
const LEAST_ALLOWANCE: f64 = 0.25;

/// However short the budget, a result waits this long for another process to free the device.
const LEAST_WAIT: Duration = Duration::from_secs(20);

pub struct ProblemTuner<'a, 's> {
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
    has_lost_its_workers: bool,
}

impl<'a, 's> ProblemTuner<'a, 's> {
    /// Takes up the trials of earlier sweeps that still hold.
    pub fn new(
        sweep: &'a mut Sweep<'s>,
        budget: &'a mut Budget,
        op: &'a Op,
        share: Share,
        priors: &Priors,
    ) -> Result<Self> {
        let starts = Starts::new(op, sweep.device, sweep.run, priors, sweep.options.presets)?;
        let (mut history, mut plans) = (History::default(), HashMap::new());
        for trial in sweep.run.trials(op)? {
            let plan = op.plan(&trial.config, sweep.device).ok();
            if let Some(plan) = plan.filter(|plan| plan.source.fingerprint() == trial.fingerprint) {
                plans.insert(trial.config.clone(), plan);
                history.add(trial);
            }
        }
        let planned = HashSet::new();
        let mut contest = Self {
            sweep,
            budget,
            op,
            share,
            starts,
            history,
            planned,
            trials: 0,
            failures: 0,
            has_lost_its_workers: false,
        };
        let retries = contest.history.trials().filter(|trial| contest.deserves_another_try(trial));
        let retries: Vec<Trial> = retries.cloned().collect();
        contest.history.retain(|trial| !retries.contains(trial));
        contest.planned = contest.history.trials().filter_map(|trial| plans.remove(&trial.config)).collect();
        Ok(contest)
    }

    pub fn decide(mut self) -> Result<Standing> {
        self.explore_and_keep_results()?;
        self.conclude()
    }

    fn explore_and_keep_results(&mut self) -> Result<()> {
        self.report();
        match self.explore() {
            // What has been measured still deserves its final round.
            Err(Error::Environment(cause)) if self.history.best_seconds().is_some() => {
                warn_once(&cause, format!("the search of {} ended early: {cause}", self.op));
                self.has_lost_its_workers = true;
                Ok(())
            }
            other => other,
        }
    }

    fn conclude(&mut self) -> Result<Standing> {
        let gap = match (self.has_reached_max_configs(), self.has_lost_its_workers) {
            (true, _) => result::Gap::MaxConfigs,
            (false, true) => result::Gap::EndedEarly,
            (false, false) => result::Gap::OutOfTime,
        };
        let (is_searched, winner) = (self.is_searched(), self.final_round()?);
        let standing =
            winner.and_then(|config| self.standing(config, is_searched, gap)).ok_or_else(|| self.no_winner())?;
        if is_searched {
            self.sweep.run.record_search(self.op)?;
        }
        Ok(standing)
    }

    fn deserves_another_try(&self, trial: &Trial) -> bool {
        match trial.outcome.as_ref().map_err(|failure| failure.fault) {
            Err(Fault::Slow | Fault::Timeout) => self.time_given(&trial.outcome) > 2.0 * trial.allowance,
            // The cause may have lain outside, as with a full disk. That is likely if nothing has passed, and to lose
            // the winner or the default for good would cost too much.
            Err(Fault::Build | Fault::Crash | Fault::Launch) => {
                self.starts.is_holder_or_default(&trial.config) || self.history.trials().all(|it| it.outcome.is_err())
            }
            _ => false,
        }
    }

    /// Whether the config that a winner must beat has yet to be tried.
    fn awaits_incumbent(&self) -> bool {
        self.starts.incumbent().is_some_and(|config| self.history.get(config).is_none())
    }

    /// Whether there could be no winner yet.
    fn needs_a_result(&self) -> bool {
        self.history.best_seconds().is_none() || self.awaits_incumbent()
    }

    fn prepare(&mut self) -> Result<()> {
        self.sweep.bench.prepare(self.op, self.budget.until(self.budget.hard_stop()))
    }

    /// A turn that a result depends on. The wait is refunded, or sweeps that queue for a device could all end with
    /// nothing.
    fn needed_turn(&mut self) -> Result<Turn<'s>> {
        let asked = Instant::now();
        let turn = self.sweep.turn(self.budget.until(self.budget.hard_stop()).max(LEAST_WAIT))?;
        self.budget.refund(asked.elapsed());
        Ok(turn)
    }

    /// The seconds that one trial may spend on the device.
    fn allowance(&self) -> f64 {
        match self.history.best_seconds() {
            Some(best) => (self.share.seconds * TRIAL_SHARE).max(8.0 * best).max(LEAST_ALLOWANCE),
            // Only half, so that even a first config that hangs is stored and passed over.
            None => ((self.share.starts_end - self.share.start) / 2.0).max(1.0),
        }
    }

    /// The seconds after which a task that was allowed `allowance` counts as hung.
    fn timeout(&self, allowance: f64) -> f64 {
        self.budget.patience() + 1.25 * allowance
    }

    /// How long to wait for such a task.
    fn limit(&self, allowance: f64, cutoff: f64) -> Duration {
        self.budget.until(cutoff.min(self.budget.now() + self.timeout(allowance)))
    }

    /// The seconds that a trial now gets before it can end with this outcome.
    fn time_given(&self, outcome: &Outcome) -> f64 {
        if is_timeout(outcome) { self.timeout(self.allowance()) } else { self.allowance() }
    }

    fn trial(&self, config: Config, stage: Stage, outcome: Outcome) -> Result<Trial> {
        let fingerprint = self.op.plan(&config, self.sweep.device)?.source.fingerprint();
        let is_default = self.starts.default.as_ref() == Some(&config);
        Ok(Trial { config, is_default, fingerprint, stage, allowance: self.time_given(&outcome), outcome })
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
        let left = self.budget.until(self.budget.end());
        (self.sweep.report)(Progress::Searching { op: self.op, trials: self.trials, best_gflops, left });
    }

    fn gflops(&self, seconds: f64) -> f64 {
        self.op.flops() / seconds / 1e9
    }
}

fn is_timeout(outcome: &Outcome) -> bool {
    matches!(outcome, Err(Failure { fault: Fault::Timeout, .. }))
}
