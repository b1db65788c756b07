//! A wanted problem leaves the list only after a real search, so its search may outlast its share of the budget.

use super::batch::Batch;
use super::{ProblemTuner, Standing};
use crate::error::Result;
use crate::store::db::{Fault, REAL_SEARCH};

impl ProblemTuner<'_, '_> {
    /// Searches until the search is a real one, or the budget ends. It gives `None` if the budget ends before anything
    /// has beaten the present kernel. The trials are stored in any case, and the next sweep goes on from them.
    pub fn decide_after_real_search(mut self) -> Result<Option<Standing>> {
        match self.search_on() {
            Err(error) if error.is_the_databases_fault() || self.budget.now() < self.budget.end() => return Err(error),
            _ => {}
        }
        let is_ahead =
            self.history.leaders().first().is_some_and(|(leader, _)| Some(*leader) != self.starts.incumbent());
        if !(self.is_searched() || self.has_reached_max_configs() || is_ahead || self.all_kernels_are_faulty()) {
            return Ok(None);
        }
        match self.conclude() {
            Err(error) if !error.is_the_databases_fault() && self.budget.now() >= self.budget.end() => Ok(None),
            result => result.map(Some),
        }
    }

    fn search_on(&mut self) -> Result<()> {
        let step = self.share.seconds / 2.0;
        self.explore_and_keep_results()?;
        // A little short of the end, since the share's own is a rounded sum.
        while self.share.end() < self.budget.end() - 1e-3 && !self.has_reached_max_configs() && !self.is_searched() {
            self.share.extend(step, self.budget);
            // Configs that were gathered but not timed may be tried again.
            let plans = self.history.trials().filter_map(|trial| self.op.plan(&trial.config, self.sweep.device).ok());
            self.planned = plans.collect();
            self.explore_and_keep_results()?;
        }
        Ok(())
    }

    /// Whether enough configs have been tried, in this sweep and earlier ones, or as many as the user allows, or all.
    pub(super) fn is_searched(&mut self) -> bool {
        let tried = self.history.trials().count();
        if self.sweep.options.strategy.is_none() || self.history.best_seconds().is_none() {
            return false;
        }
        tried >= REAL_SEARCH || (tried > 1 && self.has_reached_max_configs()) || !self.has_untried_config()
    }

    fn has_untried_config(&mut self) -> bool {
        let (planned, mut batch) = (self.planned.clone(), Batch::of_at_most(1, 1));
        self.propose(&mut batch);
        self.planned = planned;
        !batch.is_empty()
    }

    pub(super) fn has_reached_max_configs(&self) -> bool {
        self.sweep.options.max_configs.is_some_and(|most| self.trials >= most)
    }

    /// Whether more time would not help.
    fn all_kernels_are_faulty(&self) -> bool {
        let is_faulty = |config| {
            let fault = self.history.get(config).map(|trial| trial.outcome.as_ref().map_err(|failure| failure.fault));
            matches!(fault, Some(Err(Fault::Build | Fault::Launch | Fault::Wrong | Fault::Crash)))
        };
        self.starts.default.iter().all(is_faulty) && self.history.best_seconds().is_none()
    }
}
