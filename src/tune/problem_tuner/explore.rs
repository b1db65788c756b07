//! The search phase: the starting configs, and then the strategy's proposals until time or `max_configs` is used up.

use std::collections::HashSet;
use std::rc::Rc;

use super::ProblemTuner;
use super::batch::Batch;
use super::priors::Priors;
use crate::error::{Error, Result};
use crate::ops::user;
use crate::os::logging::warn_once;
use crate::store::db::MIN_SEARCHED_CONFIGS;
use crate::tune::{Search, Strategy};
use crate::types::{Config, DeviceKind, Family};

/// The local search tries the neighbours of this many of the fastest configs.
const LOCAL_SEARCH_CENTRES: usize = 2;

/// A user's kernel is searched while it takes at most this many times as long as the best. Its default is a guess.
const USERS_SLOWDOWN: f64 = 2.0;

/// The seconds in which a GPU's driver is expected to build a batch, until it has built one.
const GPU_BUILD_TIME: f64 = 1.5;

impl ProblemTuner<'_, '_> {
    pub(super) fn explore(&mut self) -> Result<()> {
        self.report();
        match self.try_starts_and_proposals() {
            // The configs that have been measured still get their final round.
            Err(Error::Environment(cause)) if self.history.best_seconds().is_some() => {
                warn_once(&cause, format!("the search of {} ended early: {cause}", self.op));
                self.ended_early = true;
                Ok(())
            }
            other => other,
        }
    }

    /// Extends the problem's share until it counts as searched, or the budget ends.
    pub(super) fn explore_until_searched(&mut self) -> Result<()> {
        let step = self.share.seconds / 2.0;
        self.explore()?;
        // The millisecond allows for rounding in the share's end.
        while self.share.end() < self.budget.end() - 1e-3 && !self.has_reached_max_configs() && !self.is_searched() {
            self.share.extend(step, self.budget);
            // Configs that were put in a batch but not timed may be tried again.
            let plans = self.history.trials().filter_map(|trial| self.op.plan(&trial.config, self.sweep.device).ok());
            self.planned = plans.collect();
            self.explore()?;
        }
        Ok(())
    }

    /// Whether this sweep and earlier ones have tried enough configs, or as many as the user allows, or all that fit.
    pub(super) fn is_searched(&mut self) -> bool {
        let tried = self.history.trials().count();
        if self.sweep.options.strategy.is_none() || self.history.best_seconds().is_none() {
            return false;
        }
        tried >= MIN_SEARCHED_CONFIGS || (tried > 1 && self.has_reached_max_configs()) || !self.has_untried_config()
    }

    fn has_untried_config(&mut self) -> bool {
        let (planned, mut batch) = (self.planned.clone(), Batch::new(1, 1));
        self.propose(&mut batch);
        self.planned = planned;
        !batch.is_empty()
    }

    pub(super) fn has_reached_max_configs(&self) -> bool {
        self.sweep.options.max_configs.is_some_and(|max| self.trials >= max)
    }

    fn try_starts_and_proposals(&mut self) -> Result<()> {
        if self.can_start_with_a_batch() {
            match self.try_batch(&mut self.starts.all.clone().into_iter(), self.share.starts_end) {
                // If parallel builds failed, a single build may still work.
                Ok(_) | Err(Error::Environment(_)) => {}
                Err(error) => return Err(error),
            }
        }
        // Start again from the first, since time may have run out between that batch's builds and its measurements.
        let mut starts = self.starts.all.clone().into_iter();
        self.find_first_result(&mut starts)?;
        while self.try_batch(&mut starts, self.share.starts_end)? {}
        loop {
            let tried_neighbours = self.sweep.options.strategy == Some(Strategy::Model) && self.try_neighbours()?;
            if !self.try_proposals()? && !tried_neighbours {
                return Ok(());
            }
        }
    }

    /// Whether builds are so short, compared with the time left, that the first need not be made alone. Until a build
    /// time is known, the guess may risk only this problem's share, and only if no other sweep has the device.
    fn can_start_with_a_batch(&self) -> bool {
        let is_short = |seconds: f64, end: f64| 4.0 * seconds < end - self.budget.now();
        match self.sweep.build_time {
            Some(seconds) => is_short(seconds, self.budget.end()),
            None if self.sweep.device.kind != DeviceKind::Gpu => false,
            None => is_short(GPU_BUILD_TIME, self.share.end()) && self.sweep.is_device_free(),
        }
    }

    /// Tries configs one at a time, so that no other build delays the first result or the incumbent's trial. The first
    /// config may even overrun the budget.
    fn find_first_result(&mut self, starts: &mut impl Iterator<Item = Config>) -> Result<()> {
        let mut end = self.budget.hard_stop();
        while self.needs_a_result() && self.budget.now() < end {
            let mut batch = Batch::new(1, 1);
            self.fill(&mut batch, starts);
            if batch.is_empty() {
                break;
            }
            let _guard = self.lock_for_result()?;
            let stop = self.budget.hard_stop();
            self.try_configs(batch, stop, stop, stop)?;
            end = self.share.starts_end;
        }
        Ok(())
    }

    /// Local search: tries those neighbours of the fastest configs that differ only in launch arguments, and so need no
    /// build. A build costs as much as many such trials.
    fn try_neighbours(&mut self) -> Result<bool> {
        let is_built = |config: &Config| {
            self.op.plan(config, self.sweep.device).is_ok_and(|plan| self.sweep.built.contains(&plan.source))
        };
        let fastest = self.history.fastest_first().into_iter().take(LOCAL_SEARCH_CENTRES);
        let cheap: Vec<Config> = fastest.flat_map(|(config, _)| config.neighbours()).filter(is_built).collect();
        self.try_batch(&mut cheap.into_iter(), self.share.end())
    }

    fn try_proposals(&mut self) -> Result<bool> {
        let mut batch = self.new_batch();
        self.add_proposals(&mut batch);
        self.try_filled(batch, self.share.end())
    }

    /// Fills a batch with the strategy's proposals, if there is time to build them.
    pub(super) fn add_proposals(&mut self, batch: &mut Batch) {
        // A batch that would end long after the share would take its time from the other problems.
        let has_time = self.budget.now() + self.build_time() / 2.0 < self.share.end() - self.final_round_time();
        if has_time && batch.has_room() {
            self.propose(batch);
        }
    }

    fn propose(&mut self, batch: &mut Batch) {
        for family in self.contenders() {
            if batch.has_room() {
                self.propose_in([family], batch);
            }
        }
    }

    /// The families to search, from the least tried: the fastest built-in one, and users' that are near the best. If
    /// every starting config of a family has failed, other knob values will not help.
    fn contenders(&self) -> Vec<&'static Family> {
        let fastest = self.history.fastest_first();
        let limit = fastest.first().map_or(0.0, |(_, best)| best * USERS_SLOWDOWN);
        let (users, built_in): (Vec<_>, Vec<_>) = fastest.into_iter().partition(|(it, _)| user::of(it).is_some());
        let users = users.into_iter().filter(|(_, seconds)| *seconds <= limit);
        let mut families = Vec::from_iter(built_in.into_iter().take(1).chain(users).map(|(it, _)| it.family()));
        let tried = |name: &str| self.history.trials().filter(|trial| trial.config.family().name == name).count();
        families.sort_by_cached_key(|family| (tried(family.name), family.name));
        families.dedup_by_key(|family| family.name);
        families
    }

    fn propose_in(&mut self, families: [&'static Family; 1], batch: &mut Batch) {
        let Some(strategy) = self.sweep.options.strategy else { return };
        let (op, device, tried) = (self.op, self.sweep.device, self.history.results());
        // A config with the plan of an earlier one will never be tried, so the search must not wait for its trial.
        let planned = self.planned.clone();
        let known: HashSet<&Config> = tried.iter().map(|(config, _)| config).collect();
        let has_new_plan = |config: &Config| op.plan(config, device).is_ok_and(|plan| !planned.contains(&plan));
        let fits = |config: &Config| op.fits(config, device) && (known.contains(config) || has_new_plan(config));
        let Priors { similar_problems, other_devices } = &*Rc::clone(&self.priors);
        let search =
            Search { families: &families, tried: &tried, similar_problems, other_devices, fits: &fits, seed: 0 };
        self.fill(batch, &mut strategy.propose(&search));
    }
}
