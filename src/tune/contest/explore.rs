//! The first part of a contest: the starting points, and then whatever the search proposes, up to a limit.

use super::Contest;
use super::batch::Batch;
use crate::config::Config;
use crate::device::DeviceKind;
use crate::error::Result;
use crate::tune::{Search, Strategy};

/// The leaders whose neighbours are tried where they need no build.
const POLISHED: usize = 2;

/// The seconds in which a GPU's driver is expected to build a batch, until it has built one.
const GPU_BUILD_TIME: f64 = 1.5;

impl Contest<'_, '_> {
    pub(super) fn explore(&mut self) -> Result<()> {
        // Where builds are short beside the time that is left, the first need not be made alone.
        let time_left = self.budget.until(self.budget.end()).as_secs_f64();
        let expected = (self.sweep.device.kind == DeviceKind::Gpu).then_some(GPU_BUILD_TIME);
        if self.sweep.build_time.or(expected).is_some_and(|seconds| 4.0 * seconds < time_left) {
            self.try_batch(&mut self.starts.all.clone().into_iter(), self.share.starts_end)?;
        }
        // From the top again, since time may have run out between that batch's builds and its measurements.
        let mut starts = self.starts.all.clone().into_iter();
        self.find_first_result(&mut starts)?;
        while self.try_batch(&mut starts, self.share.starts_end)? {}
        loop {
            let polished = self.sweep.options.strategy == Some(Strategy::Model) && self.polish()?;
            if !self.search()? && !polished {
                return Ok(());
            }
        }
    }

    /// Tries configs one at a time, so that no other build can delay a result or the trial of the one to beat. The first
    /// may even overrun the budget.
    fn find_first_result(&mut self, starts: &mut impl Iterator<Item = Config>) -> Result<()> {
        let mut end = self.budget.hard_stop();
        while (self.history.best_seconds().is_none() || self.awaits_incumbent()) && self.budget.now() < end {
            let mut batch = Batch::of_at_most(1, 1);
            self.gather(&mut batch, starts);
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

    /// Tries one batch of the strategy's proposals.
    fn search(&mut self) -> Result<bool> {
        let mut batch = self.new_batch();
        self.add_proposals(&mut batch);
        self.try_gathered(batch, self.share.end())
    }

    /// Fills a batch with what the strategy proposes in the family of the leader, if there is time to build that.
    pub(super) fn add_proposals(&mut self, batch: &mut Batch) {
        // A batch that would end long after the share would take its time from the other problems.
        let has_time = self.budget.now() + self.build_time() / 2.0 < self.share.end() - self.reserve();
        let Some(strategy) = self.sweep.options.strategy.filter(|_| has_time && batch.has_room()) else { return };
        // If every start has failed, the fault is not one of knobs.
        let Some(families) = self.history.leaders().first().map(|(leader, _)| [leader.family()]) else { return };
        let (op, device, tried) = (self.op, self.sweep.device, self.history.results());
        let fits = |config: &Config| op.fits(config, device);
        let search = Search { families: &families, tried: &tried, fits: &fits, seed: 0 };
        self.gather(batch, &mut strategy.propose(&search));
    }
}
