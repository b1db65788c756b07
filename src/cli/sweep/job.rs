//! One device's part of a sweep.

use std::time::Duration;

use super::progress::Display;
use crate::backend::Device;
use crate::cli::launcher::Launcher;
use crate::db::Run;
use crate::error::{Error, Result};
use crate::ops::{Op, Unit};
use crate::roofline;
use crate::tune::{DeviceLock, Options, Progress, Standing, Sweep, Workers, hard_stop};

/// What is kept back from tuning for each peak, and the most for all of them.
const PEAK_TIME: Duration = Duration::from_millis(700);
const PEAKS_SHARE: f64 = 0.1;

pub struct Job {
    pub device: &'static Device,
    pub problems: Vec<(Op, u64)>,
    pub run: Run,
}

/// What the jobs of one shift have in common.
pub struct Shift<'a> {
    pub launcher: &'a Launcher,
    pub options: Options,
    pub cold: bool,
    /// The number of jobs.
    pub size: usize,
}

/// What came of a job.
pub struct Results {
    /// One for each problem, unless the job could not begin.
    pub standings: Vec<Result<Standing>>,
    /// The trouble with the database that ended it early, if any.
    pub database_error: Option<Error>,
}

impl Job {
    /// Tunes its problems, and then measures the peaks for their rooflines.
    pub fn work(&mut self, shift: &Shift<'_>, display: &Display) -> Results {
        let mut standings = Vec::new();
        let database_error = self.work_into(&mut standings, shift, display).err();
        Results { standings, database_error }
    }

    fn work_into(&self, results: &mut Vec<Result<Standing>>, shift: &Shift<'_>, display: &Display) -> Result<()> {
        let (device, Options { start, budget, .. }) = (self.device.description(), shift.options);
        let spare = budget.mul_f64(PEAKS_SHARE);
        let units = self.units(spare)?;
        let options = Options { budget: budget - spare.min(PEAK_TIME * units.len() as u32), ..shift.options };
        let (command, lock) = (|| shift.launcher.worker(self.device), DeviceLock::new(self.device));
        let mut workers = Workers::new(device, shift.cold, &command).one_of(shift.size);
        let report = &|progress: Progress<'_>| display.show(progress);
        let sweep = Sweep::new(device, &self.run, &mut workers, &lock, options).reporting(report);
        *results = sweep.tune(&self.problems)?;
        let mut errors = results.iter().filter_map(|result| result.as_ref().err());
        if let Some(error) = errors.find(|error| error.is_the_databases_fault()) {
            return Err(error.clone());
        }

        let time_left = || hard_stop(budget).checked_sub(start.elapsed()).ok_or_else(out_of_time);
        for unit in units.into_iter().filter(|_| results.iter().any(Result::is_ok)) {
            let turn = time_left().and_then(|left| lock.turn(left, || {}));
            match turn.and_then(|_turn| workers.peak(unit, time_left()?)) {
                Ok(rate) => self.run.record_peak(unit, rate)?,
                Err(_) if self.run.has_peak(unit)? => {}
                Err(error) => display.line(&format!("The peak of the {unit} unit is left to the next sweep: {error}")),
            }
        }
        Ok(())
    }

    /// The units to measure. A peak that was taken on a busy machine is too low, so known ones are measured again if
    /// there is time to `spare`.
    fn units(&self, spare: Duration) -> Result<Vec<Unit>> {
        let all = roofline::units(self.problems.iter().map(|(op, _)| op), self.device.description());
        let (has_time, mut units) = (PEAK_TIME * all.len() as u32 <= spare, Vec::new());
        for unit in all {
            units.extend((has_time || !self.run.has_peak(unit)?).then_some(unit));
        }
        Ok(units)
    }
}

fn out_of_time() -> Error {
    Error::Environment("time ran out".to_owned())
}
