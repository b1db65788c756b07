//! The tuning of one problem: a search, and then a final round that alone can change the winner.

mod explore;
mod final_round;
mod standing;

use std::collections::HashSet;
use std::time::Duration;

pub use standing::Standing;

use super::budget::{Budget, Share};
use super::history::History;
use super::sweep::{Progress, Starts, Sweep};
use crate::config::Config;
use crate::db::{Failure, Fault, Outcome, Stage, Trial};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::plan::Plan;
use crate::warning::warn_once;

/// A config that takes this many times as long as the best is not sampled further.
const HOPELESS: f64 = 1.3;

/// The most of a problem's share that goes to one trial of a config that is far behind.
const TRIAL_SHARE: f64 = 0.08;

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
        match self.explore() {
            // What has been measured still deserves its final round.
            Err(Error::Environment(cause)) if self.history.best_seconds().is_some() => {
                warn_once(&cause, format!("the search of {} ended early: {cause}", self.op));
            }
            other => other?,
        }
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

    /// The seconds that one trial may spend on the device.
    fn allowance(&self) -> f64 {
        match self.history.best_seconds() {
            Some(best) => (self.share.seconds * TRIAL_SHARE).max(8.0 * best).max(0.25),
            // Half of what is left, so that even a first config that hangs is stored and passed over.
            None => ((self.share.starts_end - self.budget.now()) / 2.0).max(1.0),
        }
    }

    /// How long to wait for a task that was allowed `allowance`.
    fn limit(&self, allowance: f64, cutoff: f64) -> Duration {
        self.budget.until(cutoff.min(self.budget.now() + self.budget.patience() + 1.25 * allowance))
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
}

fn is_timeout(outcome: &Outcome) -> bool {
    matches!(outcome, Err(Failure { fault: Fault::Timeout, .. }))
}
