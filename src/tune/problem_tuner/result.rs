//! What a contest reports at its end.

use super::ProblemTuner;
use crate::error::Error;
use crate::store::db::{Failure, Fault};
use crate::tune::budget::out_of_time;
use crate::types::Config;
use crate::types::stats::Speed;

/// How a problem stands after its final round.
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
    /// Whether it has had a real search, and so has left the list of wanted problems.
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
    /// The problem's share of the budget ended before its turn.
    OutOfTime,
    /// The search had tried as many configs as the user allows.
    MaxConfigs,
    /// The search ended with an error, of which a warning has told.
    EndedEarly,
}

impl ProblemTuner<'_, '_> {
    pub(super) fn standing(&self, config: Config, is_searched: bool, gap: Gap) -> Option<Standing> {
        let measurement = self.history.measurement(&config)?;
        let speed = |config: &Config| self.history.seconds(config).map(|seconds| self.gflops(seconds));
        let fault = |config: &Config| Some(self.history.get(config)?.outcome.as_ref().err()?.fault);
        let is_shown = |preset: &Config| self.sweep.options.presets && self.op.fits(preset, self.sweep.device);
        let fitting = self.op.presets().filter(|(_, preset)| is_shown(preset));
        Some(Standing {
            speed: Speed::of(self.op.flops(), &measurement.samples),
            error: measurement.error,
            default_gflops: self.starts.default.as_ref().and_then(speed),
            presets: fitting
                .map(|(name, preset)| (name, speed(&preset).ok_or(fault(&preset).map_or(gap, Gap::Failed))))
                .collect(),
            is_searched,
            trials: self.trials,
            failures: self.failures,
            config,
        })
    }

    pub(super) fn no_winner(&self) -> Error {
        if self.starts.default.is_none() {
            return self.op.no_kernel_fits(self.sweep.device);
        }
        let failure = self.starts.all.iter().find_map(|config| self.history.get(config)?.outcome.as_ref().err());
        let advice = self.sweep.options.advice;
        match failure {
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
