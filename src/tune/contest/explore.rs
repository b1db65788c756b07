//! The first part of a contest: the starting points, and then whatever the search proposes, up to a limit.

use super::Contest;
use crate::config::Config;
use crate::error::Result;
use crate::tune::{Search, Strategy};

/// The leaders whose neighbours are tried where they need no build.
const POLISHED: usize = 2;

impl Contest<'_, '_> {
    pub(super) fn explore(&mut self) -> Result<()> {
        // Once builds are known to be short beside the time that is left, the first need not be made alone.
        let time_left = self.budget.until(self.budget.end()).as_secs_f64();
        if self.sweep.build_time.is_some_and(|seconds| 4.0 * seconds < time_left) {
            self.try_batch(&mut self.starts.all.clone().into_iter(), self.share.starts_end)?;
        }
        // From the top again, since time may have run out between that batch's builds and its measurements.
        let mut starts = self.starts.all.clone().into_iter();
        self.find_first_result(&mut starts)?;
        while self.try_batch(&mut starts, self.share.starts_end)? {}
        let Some(strategy) = self.sweep.options.strategy else { return Ok(()) };
        loop {
            let polished = strategy == Strategy::Model && self.polish()?;
            if !self.search(strategy)? && !polished {
                return Ok(());
            }
        }
    }

    /// Tries configs one at a time, so that no other build can delay a result or the trial of the one to beat. The first
    /// may even overrun the budget.
    fn find_first_result(&mut self, starts: &mut impl Iterator<Item = Config>) -> Result<()> {
        let mut end = self.budget.hard_stop();
        while (self.history.best_seconds().is_none() || self.awaits_incumbent()) && self.budget.now() < end {
            let batch = self.gather(starts, 1, 1);
            if batch.is_empty() {
                break;
            }
            let _turn = self.needed_turn()?;
            let stop = self.budget.hard_stop();
            self.try_configs(batch, stop, stop)?;
            end = self.share.starts_end;
        }
        Ok(())
    }

    /// Tries the leaders' neighbours that differ only in their arguments. A build costs as much as many of these.
    fn polish(&mut self) -> Result<bool> {
        let is_built = |config: &Config| {
            self.op.plan(config, self.sweep.device).is_ok_and(|plan| self.sweep.built.contains(&plan.source))
        };
        let leaders = self.history.leaders().into_iter().take(POLISHED);
        let cheap: Vec<Config> = leaders.flat_map(|(leader, _)| leader.neighbours()).filter(is_built).collect();
        self.try_batch(&mut cheap.into_iter(), self.share.end())
    }

    /// Tries one batch of the strategy's proposals, in the family of the leader.
    fn search(&mut self, strategy: Strategy) -> Result<bool> {
        // A batch that would end long after the share would take its time from the other problems.
        if self.budget.now() + self.build_time() / 2.0 >= self.share.end() - self.reserve() {
            return Ok(false);
        }
        // If every start has failed, the fault is not one of knobs.
        let Some(families) = self.history.leaders().first().map(|(leader, _)| [leader.family()]) else {
            return Ok(false);
        };
        let (op, device, tried) = (self.op, self.sweep.device, self.history.results());
        let fits = |config: &Config| op.fits(config, device);
        let search = Search { families: &families, tried: &tried, fits: &fits, seed: 0 };
        self.try_batch(&mut strategy.propose(&search), self.share.end())
    }
}
