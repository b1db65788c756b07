//! The result of tuning one problem.

use super::ProblemTuner;
use crate::error::{Error, Result};
use crate::store::db::{Failure, Fault};
use crate::tune::budget::out_of_time;
use crate::types::Config;
use crate::types::stats::Speed;

/// A problem's winner, and the speeds that it is compared with.
#[derive(Clone, Debug)]
pub struct Standing {
    /// The winner.
    pub config: Config,
    /// Its speed in the final round.
    pub speed: Speed,
    /// Its relative error on random data.
    pub error: f64,
    /// The default's GFLOPS, if it passed.
    pub default_gflops: Option<f64>,
    /// The presets that fit, if they were to be measured. Each has its GFLOPS, or the reason that it has none.
    pub presets: Vec<(&'static str, Result<f64, Gap>)>,
    /// Whether enough configs have been tried for the problem to leave the wanted list.
    pub is_searched: bool,
    /// The trials that this run has stored.
    pub trials: usize,
    /// How many of those failed, other than by being too slow to run.
    pub failures: usize,
}

/// Why a preset has no speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    /// Its trial failed.
    Failed(Fault),
    /// The problem's share of the budget ended before the preset was tried.
    OutOfTime,
    /// The search had tried as many configs as the user allows.
    MaxConfigs,
    /// The search ended with an error, which was logged as a warning.
    EndedEarly,
}

impl ProblemTuner<'_, '_> {
    /// Runs the final round, and takes the problem off the wanted list if it counts as searched.
    pub(super) fn finish(&mut self) -> Result<Standing> {
        let untried = match (self.has_reached_max_configs(), self.ended_early) {
            (true, _) => Gap::MaxConfigs,
            (false, true) => Gap::EndedEarly,
            (false, false) => Gap::OutOfTime,
        };
        let is_searched = self.is_searched();
        let config = self.final_round()?.ok_or_else(|| self.no_winner())?;
        let measurement = self.history.measurement(&config).ok_or_else(|| self.no_winner())?;
        if is_searched {
            self.sweep.run.record_search(self.op)?;
        }
        let gflops = |config: &Config| self.history.seconds(config).map(|seconds| self.gflops(seconds));
        let reason = |config: &Config| self.history.failure(config).map_or(untried, |it| Gap::Failed(it.fault));
        let is_shown = |preset: &Config| self.sweep.options.presets && self.op.fits(preset, self.sweep.device);
        let presets = self.op.presets().filter(|(_, preset)| is_shown(preset));
        Ok(Standing {
            speed: Speed::of(self.op.flops(), &measurement.samples),
            error: measurement.error,
            default_gflops: self.starts.default.as_ref().and_then(gflops),
            presets: presets.map(|(name, preset)| (name, gflops(&preset).ok_or(reason(&preset)))).collect(),
            is_searched,
            trials: self.trials,
            failures: self.failures,
            config,
        })
    }

    fn no_winner(&self) -> Error {
        if self.starts.default.is_none() {
            return self.op.no_kernel_fits(self.sweep.device);
        }
        let advice = self.sweep.options.advice;
        match self.starts.all.iter().find_map(|config| self.history.failure(config)) {
            Some(Failure { fault: Fault::Slow | Fault::Timeout, detail }) => {
                Error::Environment(format!("no kernel could be measured in time ({detail}). {advice}"))
            }
            Some(Failure { detail, .. }) if self.history.best_seconds().is_none() => {
                let count = self.history.trials().count();
                Error::Environment(format!("all {count} kernels that were tried failed. The first: {detail}"))
            }
            _ => out_of_time(advice),
        }
    }
}
