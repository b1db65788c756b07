//! The first part of a contest: the starting points, and then whatever the search proposes, until time is up.

use super::{Contest, HOPELESS, is_timeout};
use crate::config::Config;
use crate::db::{Outcome, Stage};
use crate::error::Result;
use crate::tune::{Effort, Search, Strategy};

/// Samples of a config in the search.
const SEARCH_SAMPLES: u32 = 5;

impl Contest<'_, '_> {
    pub(super) fn explore(&mut self) -> Result<()> {
        let mut starts = self.starts.all.clone().into_iter();
        self.find_first_result(&mut starts)?;
        while self.try_batch(&mut starts, self.share.starts_end)? {}
        while self.try_proposals()? {}
        Ok(())
    }

    /// Tries a batch from the leader's family. Returns whether it did.
    fn try_proposals(&mut self) -> Result<bool> {
        let Some(family) = self.history.leaders().first().map(|(config, _)| config.family()) else { return Ok(false) };
        let configs = self.history.trials().map(|trial| &trial.config);
        let mut tried: Vec<_> = configs.map(|config| (config.clone(), self.history.seconds(config))).collect();
        tried.sort_by(|(one, _), (other, _)| one.values().cmp(other.values()));
        let (op, device) = (self.op, self.sweep.device);
        let fits = |config: &Config| op.plan(config, device).is_ok();
        let search = Search { families: &[family], tried: &tried, fits: &fits, seed: 0 };
        self.try_batch(&mut Strategy::Model.propose(&search), self.share.end())
    }

    /// Tries configs one at a time, so that no other build can delay a result. The first may even overrun the budget.
    fn find_first_result(&mut self, starts: &mut impl Iterator<Item = Config>) -> Result<()> {
        let mut end = self.budget.hard_stop();
        while self.history.best_seconds().is_none() && self.budget.now() < end {
            let Some(config) = starts.find(|config| self.claim(config)) else { break };
            let _turn = self.needed_turn()?;
            let stop = self.budget.hard_stop();
            self.try_configs(vec![config], stop, stop)?;
            end = self.share.starts_end;
        }
        Ok(())
    }

    /// Tries as many new configs as can be built at once, if that leaves time for a final round before `end`. Returns
    /// whether it did.
    fn try_batch(&mut self, configs: &mut impl Iterator<Item = Config>, end: f64) -> Result<bool> {
        let (last_start, cutoff) = (end - self.reserve(), self.budget.end() - self.reserve());
        if self.budget.now() >= last_start.min(cutoff - self.build_time) {
            return Ok(false);
        }
        let width = self.sweep.bench.width();
        let batch: Vec<Config> = configs.filter(|config| self.claim(config)).take(width).collect();
        if batch.is_empty() {
            return Ok(false);
        }
        let Ok(_turn) = self.sweep.turn(self.budget.until(last_start)) else { return Ok(false) };
        self.try_configs(batch, last_start, cutoff)?;
        Ok(true)
    }

    /// Whether a config fits and is untried. Results are reported for some configs by name, so those are tried even if
    /// another has had the same plan.
    fn claim(&mut self, config: &Config) -> bool {
        let is_named = self.starts.is_holder_or_default(config) || config.preset().is_some();
        self.history.get(config).is_none()
            && self.op.plan(config, self.sweep.device).is_ok_and(|plan| self.planned.insert(plan) || is_named)
    }

    /// No measurement starts after `last_start`, and builds are abandoned at `cutoff`. A measurement may run on to the
    /// budget's end, because to stop it would lose the worker's test data just before the final round.
    fn try_configs(&mut self, configs: Vec<Config>, last_start: f64, cutoff: f64) -> Result<()> {
        self.prepare()?;
        let began = self.budget.now();
        let built = self.sweep.bench.build(self.op, &configs, self.limit(0.0, cutoff))?;
        self.build_time = self.budget.now() - began;
        let timing_cutoff = cutoff.max(self.budget.end());
        for (config, built) in configs.into_iter().zip(built) {
            let (outcome, cutoff) = match built {
                Ok(()) if self.budget.now() >= last_start => continue,
                Ok(()) => (self.measure(&config, timing_cutoff)?, timing_cutoff),
                Err(failure) => (Err(failure), cutoff),
            };
            // The end of the budget is not the config's fault.
            if !(is_timeout(&outcome) && self.budget.now() >= cutoff) {
                self.store(vec![self.trial(config, Stage::Search, outcome)?])?;
            }
        }
        Ok(())
    }

    fn measure(&mut self, config: &Config, cutoff: f64) -> Result<Outcome> {
        self.prepare()?;
        let effort = Effort {
            check: true,
            warmup_calls: self.sweep.options.warmup,
            samples: self.sweep.options.samples.min(SEARCH_SAMPLES),
            hopeless_above: self.history.best_seconds().map(|best| best * HOPELESS),
            ..self.sweep.effort(self.allowance())
        };
        self.sweep.bench.measure(self.op, config, &effort, self.limit(effort.allowance, cutoff))
    }
}
