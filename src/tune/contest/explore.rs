//! The first part of a contest: the starting points, and then whatever the search proposes, until time is up.

use std::time::Instant;

use super::{Contest, HOPELESS, is_timeout};
use crate::config::Config;
use crate::db::{Outcome, Stage};
use crate::error::Result;
use crate::tune::{Effort, search};

/// Samples of a config in the search.
const SEARCH_SAMPLES: u32 = 5;

impl Contest<'_, '_> {
    pub(super) fn explore(&mut self) -> Result<()> {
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
        // Waiting for the device uses up the search's time, but never the time for a first result or a final round.
        let overrun = self.budget.since(end).min(asked.elapsed());
        let has_result = self.history.best_seconds().is_some();
        self.budget.refund(if has_result { overrun } else { asked.elapsed() });
        if has_result && !overrun.is_zero() {
            return Ok(false);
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
}
