//! The first part of a contest: the starting points, and then whatever the search proposes, up to a limit.

use super::ProblemTuner;
use super::batch::Batch;
use crate::error::{Error, Result};
use crate::tune::{Search, Strategy};
use crate::types::{Config, DeviceKind};

/// The leaders whose neighbours are tried where they need no build.
const POLISHED: usize = 2;

/// The seconds in which a GPU's driver is expected to build a batch, until it has built one.
const GPU_BUILD_TIME: f64 = 1.5;

impl ProblemTuner<'_, '_> {
    pub(super) fn explore(&mut self) -> Result<()> {
        if self.can_open_with_a_batch() {
            match self.try_batch(&mut self.starts.all.clone().into_iter(), self.share.starts_end) {
                // One builder may still do what all could not.
                Ok(_) | Err(Error::Environment(_)) => {}
                Err(error) => return Err(error),
            }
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

    /// Where builds are short beside the time that is left, the first need not be made alone. A guess at their length
    /// risks only this problem's time, and not that of another sweep.
    fn can_open_with_a_batch(&self) -> bool {
        let is_short = |seconds: f64, end: f64| 4.0 * seconds < end - self.budget.now();
        match self.sweep.build_time {
            Some(seconds) => is_short(seconds, self.budget.end()),
            None if self.sweep.device.kind != DeviceKind::Gpu => false,
            None => is_short(GPU_BUILD_TIME, self.share.end()) && self.sweep.is_device_free(),
        }
    }

    /// Tries configs one at a time, so that no other build can delay a result or the trial of the one to beat. The
    /// first may even overrun the budget.
    fn find_first_result(&mut self, starts: &mut impl Iterator<Item = Config>) -> Result<()> {
        let mut end = self.budget.hard_stop();
        while self.needs_a_result() && self.budget.now() < end {
            let mut batch = Batch::of_at_most(1, 1);
            self.gather(&mut batch, starts);
            if batch.is_empty() {
                break;
            }
            let _turn = self.needed_turn()?;
            let stop = self.budget.hard_stop();
            self.try_configs(batch, stop, stop, stop)?;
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
        if has_time && batch.has_room() {
            self.propose(batch);
        }
    }

    pub(super) fn propose(&mut self, batch: &mut Batch) {
        let Some(strategy) = self.sweep.options.strategy else { return };
        // If every start has failed, the fault is not one of knobs.
        let Some(families) = self.history.leaders().first().map(|(leader, _)| [leader.family()]) else { return };
        let (op, device, tried) = (self.op, self.sweep.device, self.history.results());
        let fits = |config: &Config| op.fits(config, device);
        let search = Search { families: &families, tried: &tried, fits: &fits, seed: 0 };
        self.gather(batch, &mut strategy.propose(&search));
    }
}
