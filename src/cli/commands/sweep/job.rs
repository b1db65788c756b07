//! One device's part of a sweep.

use std::time::Duration;

use super::progress::Display;
use crate::cli::commands::Launcher;
use crate::error::{Error, Result};
use crate::ops::{Op, Unit, roofline};
use crate::runtime::Device;
use crate::store::costs::Host;
use crate::store::db::Run;
use crate::tune::{DeviceLock, Options, Progress, Sweep, TuningResult, Workers, fit_costs, hard_stop};

/// The time reserved to measure each peak, and the host's costs. Together they get at most `PEAKS_SHARE` of the budget.
const PEAK_TIME: Duration = Duration::from_millis(700);
const PEAKS_SHARE: f64 = 0.1;

pub struct Job {
    pub device: &'static Device,
    pub problems: Vec<(Op, u64)>,
    pub run: Run,
    pub cold: bool,
}

/// The settings of a group of jobs that run at the same time.
pub struct Group<'a> {
    pub launcher: &'a Launcher,
    pub options: Options,
    /// Whether the problems come from `--wanted`, so that some may be left for a later sweep.
    pub are_wanted: bool,
    /// The number of jobs.
    pub size: usize,
}

/// For each problem that a job reached, its index in `Job::problems` and its result.
type Outcomes = Vec<(usize, Result<TuningResult>)>;

pub struct Results {
    pub outcomes: Outcomes,
    /// The database error that ended the job early, if any.
    pub database_error: Option<Error>,
}

impl Job {
    /// Tunes the problems, and fits the cost constants. Then it measures the host's speed and the transfers, and the
    /// peaks for the rooflines.
    pub fn work(&mut self, group: &Group<'_>, display: &Display) -> Results {
        let mut outcomes = Vec::new();
        let database_error = self.work_into(&mut outcomes, group, display).err();
        Results { outcomes, database_error }
    }

    fn work_into(&self, results: &mut Outcomes, group: &Group<'_>, display: &Display) -> Result<()> {
        let (device, Options { start, budget, .. }) = (self.device.description(), group.options);
        let spare = budget.mul_f64(PEAKS_SHARE);
        let (units, needs_costs) = self.to_measure(spare)?;
        let kept_back = spare.min(PEAK_TIME * (units.len() as u32 + u32::from(needs_costs)));
        let options = Options { budget: budget - kept_back, ..group.options };
        let (command, lock) = (|| group.launcher.worker(self.device), DeviceLock::new(self.device));
        let mut workers = Workers::new(device, self.cold, &command).sharing_cores(group.size);
        let report = &|progress: Progress<'_>| display.show(progress);
        let sweep = Sweep::new(device, &self.run, &mut workers, &lock, options).reporting(report);
        *results = match group.are_wanted {
            true => sweep.tune_wanted(&self.problems)?,
            false => sweep.tune(&self.problems)?.into_iter().enumerate().collect(),
        };
        let mut errors = results.iter().filter_map(|(_, result)| result.as_ref().err());
        if let Some(error) = errors.find(|error| error.is_the_databases_fault()) {
            return Err(error.clone());
        }

        let out_of_time = || Error::Environment("time ran out".to_owned());
        let time_left = || hard_stop(budget).checked_sub(start.elapsed()).ok_or_else(out_of_time);
        let turn = || time_left().and_then(|left| lock.acquire(left, || {}));
        if results.iter().all(|(_, result)| result.is_err()) {
            return Ok(());
        }
        if let Some(constants) = fit_costs(&self.run, device)? {
            self.run.record_cost_constants(constants)?;
        }
        if needs_costs {
            match turn().and_then(|_guard| workers.costs(time_left()?)) {
                Ok(costs) => self.run.record_costs(&costs)?,
                Err(_) if self.has_costs()? => {}
                Err(error) => display.line(&format!("The host and the transfers are left to the next sweep: {error}")),
            }
        }
        for unit in units {
            match turn().and_then(|_guard| workers.peak(unit, time_left()?)) {
                Ok(rate) => self.run.record_peak(unit, rate)?,
                Err(_) if self.run.has_peak(unit)? => {}
                Err(error) => display.line(&format!("The peak of the {unit} unit is left to the next sweep: {error}")),
            }
        }
        Ok(())
    }

    /// The units whose peaks to measure, and whether to measure the costs too. A speed from a busy machine is too low,
    /// so stored ones are measured again if there is time to `spare`.
    fn to_measure(&self, spare: Duration) -> Result<(Vec<Unit>, bool)> {
        let all = roofline::units(self.problems.iter().map(|(op, _)| op), self.device.description());
        let (has_time, mut units) = (PEAK_TIME * (all.len() as u32 + 1) <= spare, Vec::new());
        for unit in all {
            units.extend((has_time || !self.run.has_peak(unit)?).then_some(unit));
        }
        Ok((units, has_time || !self.has_costs()?))
    }

    fn has_costs(&self) -> Result<bool> {
        let here = Host::here();
        Ok(self.run.costs()?.iter().any(|costs| costs.host == here))
    }
}
