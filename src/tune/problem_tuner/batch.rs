//! Tries configs in batches: their programs are built in parallel, and then they are timed one by one.

use std::collections::HashSet;

use super::{ProblemTuner, SLOW_RATIO, is_timeout};
use crate::error::Result;
use crate::ops::user;
use crate::store::db::{Failure, Fault, Outcome, Stage};
use crate::tune::Effort;
use crate::types::{Config, Source};

/// The most samples of a config during the search.
const SEARCH_SAMPLES: u32 = 5;

/// A batch holds as many new programs as can be built at once, and up to this many more configs that need no build.
const CHEAP_CONFIGS: usize = 6;

/// Builds may take this fraction of the time before the final round. The rest is for timing those that finish.
const BUILDS_SHARE: f64 = 0.8;

pub(super) struct Batch {
    configs: Vec<(Config, Source)>,
    new_programs: HashSet<Source>,
    max_configs: usize,
    max_programs: usize,
}

impl Batch {
    pub(super) fn new(max_configs: usize, max_programs: usize) -> Self {
        Self { configs: Vec::new(), new_programs: HashSet::new(), max_configs, max_programs }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.configs.is_empty()
    }

    pub(super) fn has_room(&self) -> bool {
        self.configs.len() < self.max_configs && self.new_programs.len() < self.max_programs
    }

    fn add(&mut self, config: Config, source: Source, built: &HashSet<Source>) {
        if !built.contains(&source) {
            self.new_programs.insert(source.clone());
        }
        if self.configs.iter().all(|(other, _)| *other != config) {
            self.configs.push((config, source));
        }
    }
}

impl ProblemTuner<'_, '_> {
    /// An empty batch, with room for as many configs as may still be tried.
    pub(super) fn new_batch(&self) -> Batch {
        let builds = self.sweep.bench.width();
        let room = self.sweep.options.max_configs.unwrap_or(usize::MAX).saturating_sub(self.trials);
        Batch::new(room.min(builds + CHEAP_CONFIGS), builds)
    }

    /// Fills a batch from `configs`, and tries it as [`Self::try_filled`] does. Builders that would be idle build the
    /// search's proposals.
    pub(super) fn try_batch(&mut self, configs: &mut impl Iterator<Item = Config>, end: f64) -> Result<bool> {
        if self.budget.now() >= end - self.final_round_time() {
            return Ok(false);
        }
        let mut batch = self.new_batch();
        self.fill(&mut batch, configs);
        if !batch.new_programs.is_empty() {
            self.add_proposals(&mut batch);
        }
        self.try_filled(batch, end)
    }

    /// Tries a batch, if that leaves time for a final round before `end`. Returns whether it did.
    pub(super) fn try_filled(&mut self, batch: Batch, end: f64) -> Result<bool> {
        let (now, reserved) = (self.budget.now(), self.final_round_time());
        let (last_start, cutoff) = (end - reserved, self.budget.end() - reserved);
        let building = (cutoff - now) * BUILDS_SHARE;
        let is_too_late = match batch.new_programs.len() {
            0 => false,
            1 => building <= self.build_time(),
            // Most builds take about half as long as the slowest.
            _ => building <= self.build_time() / 2.0,
        };
        if batch.is_empty() || is_too_late {
            return Ok(false);
        }
        let guard = match self.needs_a_result() {
            true => Some(self.lock_for_result()?),
            false => self.sweep.lock_device(self.budget.until(last_start)).ok(),
        };
        let Some(_guard) = guard else { return Ok(false) };
        self.try_configs(batch, now + building, last_start, cutoff)?;
        Ok(true)
    }

    /// Fills a batch with untried configs that fit.
    pub(super) fn fill(&mut self, batch: &mut Batch, configs: &mut impl Iterator<Item = Config>) {
        while batch.has_room() {
            let Some((config, source)) = configs.find_map(|config| self.claim(config)) else { break };
            batch.add(config, source, &self.sweep.built);
        }
    }

    /// Marks a config's plan as tried, and returns its source. Returns `None` if it does not fit or is a repeat. The
    /// stored winner, the default and presets are reported by name, so they are tried even if their plan is a repeat.
    fn claim(&mut self, config: Config) -> Option<(Config, Source)> {
        let plan = self.history.get(&config).is_none().then(|| self.op.plan(&config, self.sweep.device))?.ok()?;
        let source = plan.source.clone();
        let is_named = || self.starts.is_winner_or_default(&config) || config.preset().is_some();
        (self.planned.insert(plan) || is_named()).then_some((config, source))
    }

    /// Builds are abandoned at `builds_end`. Measurements start until `last_start`, or `cutoff` after long builds.
    pub(super) fn try_configs(&mut self, batch: Batch, builds_end: f64, last_start: f64, cutoff: f64) -> Result<()> {
        self.prepare()?;
        // What has been built is worth timing, for as long as it took to build.
        let building = self.build(&batch, builds_end)?;
        let last_start = last_start.max(cutoff.min(self.budget.now() + building));
        for (config, source) in batch.configs {
            if self.sweep.built.contains(&source) && self.budget.now() < last_start && !self.is_likely_to_hang(&config)
            {
                // An earlier stop would kill the worker, and lose its test data, just before the final round.
                let stop = if self.needs_a_result() { self.budget.hard_stop() } else { self.budget.end() };
                let outcome = self.measure(&config, stop)?;
                self.store_search(config, outcome, stop)?;
            }
        }
        Ok(())
    }

    /// Whether it is of a user's kernel that has only ever timed out on this problem. Each try would cost much time.
    fn is_likely_to_hang(&self, config: &Config) -> bool {
        let mut trials = self.history.trials().filter(|it| it.config.family().name == config.family().name).peekable();
        user::of(config).is_some() && trials.peek().is_some() && trials.all(|trial| is_timeout(&trial.outcome))
    }

    /// Builds configs that an earlier sweep measured, in parallel. They may have left the binary cache since.
    pub(super) fn rebuild(&mut self, configs: &[Config]) -> Result<()> {
        for configs in configs.chunks(self.sweep.bench.width()) {
            let mut batch = Batch::new(configs.len(), configs.len());
            for config in configs {
                batch.add(config.clone(), self.op.plan(config, self.sweep.device)?.source, &self.sweep.built);
            }
            self.build(&batch, self.budget.hard_stop())?;
        }
        Ok(())
    }

    /// Builds each new program for the first config that has it. Returns the seconds that it took.
    fn build(&mut self, batch: &Batch, cutoff: f64) -> Result<f64> {
        let mut left = batch.new_programs.clone();
        let (configs, sources): (Vec<Config>, Vec<Source>) =
            batch.configs.iter().filter(|(_, source)| left.remove(source)).cloned().unzip();
        if configs.is_empty() {
            return Ok(0.0);
        }
        let began = self.budget.now();
        let results = self.sweep.bench.build(self.op, &configs, self.limit(0.0, cutoff))?;
        let seconds = self.budget.now() - began;
        // The estimate falls slowly, since cache hits say nothing of what a search's builds will take.
        self.sweep.build_time = Some(seconds.max(self.build_time() * 0.9));
        let is_parallel = configs.len() > 1;
        for ((config, source), result) in configs.into_iter().zip(sources).zip(results) {
            match result {
                Ok(()) => self.sweep.built.extend([source]),
                // The other builds may have slowed the incumbent's, and it will be built again alone.
                Err(Failure { fault: Fault::Timeout, .. })
                    if is_parallel && self.awaits_incumbent() && self.starts.incumbent() == Some(&config) => {}
                Err(failure) => self.store_search(config, Err(failure), cutoff)?,
            }
        }
        Ok(seconds)
    }

    pub(super) fn build_time(&self) -> f64 {
        self.sweep.build_time.unwrap_or(0.0)
    }

    /// The end of the budget is not the config's fault, so a timeout at `cutoff` is not stored.
    fn store_search(&mut self, config: Config, outcome: Outcome, cutoff: f64) -> Result<()> {
        if is_timeout(&outcome) && self.budget.now() >= cutoff {
            return Ok(());
        }
        self.store(vec![self.trial(config, Stage::Search, outcome)?])
    }

    fn measure(&mut self, config: &Config, cutoff: f64) -> Result<Outcome> {
        self.prepare()?;
        let effort = Effort {
            check: true,
            warmup_calls: self.sweep.options.warmup,
            samples: self.sweep.options.samples.min(SEARCH_SAMPLES),
            cutoff: self.history.best_seconds().map(|best| best * SLOW_RATIO),
            ..self.sweep.effort(self.allowance())
        };
        self.sweep.bench.measure(self.op, config, &effort, self.limit(effort.allowance, cutoff))
    }
}
