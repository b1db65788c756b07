//! A sweep tunes a list of problems, one after another, within one time budget.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::budget::{Budget, out_of_time, weight};
use super::lock::DeviceGuard;
use super::problem_tuner::{ProblemTuner, TuningResult};
use super::starts::FixedWinners;
use super::{Bench, DeviceLock, Effort, Strategy};
use crate::error::Result;
use crate::ops::Op;
use crate::store::db::Run;
use crate::types::{Description, DeviceKind, Source};

/// The minimum average seconds for a wanted problem. A search on a GPU is then within a few percent of its best.
const WANTED_SECONDS: f64 = 10.0;

/// What the user chose.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// When the command began.
    pub start: Instant,
    /// How long it may take.
    pub budget: Duration,
    /// The number of trials after which a problem's search ends, if it has a result.
    pub max_configs: Option<usize>,
    /// The minimum number of calls before a kernel is timed.
    pub warmup: u32,
    /// The samples of each finalist.
    pub samples: u32,
    /// What proposes more configs after the starting ones. With `None`, only those are tried.
    pub strategy: Option<Strategy>,
    /// Whether every preset is measured, to be compared with the winner.
    pub presets: bool,
    /// Whether users' kernels are tried, and families that have never run on their hardware. A crash must then cost
    /// only a worker.
    pub unproven: bool,
    /// Tells the user how to give the sweep more time. It ends the errors about too little time.
    pub advice: &'static str,
}

impl Options {
    /// The default `warmup`.
    pub const WARMUP: u32 = 2;
    /// The default `samples`.
    pub const SAMPLES: u32 = 15;

    /// The default options.
    pub fn new(start: Instant, budget: Duration) -> Self {
        let (warmup, samples, strategy) = (Self::WARMUP, Self::SAMPLES, Some(Strategy::default()));
        Self {
            start,
            budget,
            max_configs: None,
            warmup,
            samples,
            strategy,
            presets: true,
            unproven: true,
            advice: "Raise the budget",
        }
    }
}

/// An event of a running sweep.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// A trial has been stored, or a problem's search has begun.
    Searching { op: &'a Op, trials: usize, best_gflops: Option<f64>, left: Duration },
    /// Another process has the device.
    Waiting,
    /// The budget ended during a wanted problem's search, which the next sweep will resume.
    Unfinished { op: &'a Op },
    /// A problem is done.
    Finished { op: &'a Op, result: &'a Result<TuningResult>, left: Duration },
}

/// A sweep of one device.
pub struct Sweep<'a> {
    pub(super) device: &'a Description,
    pub(super) run: &'a Run,
    pub(super) bench: &'a mut dyn Bench,
    /// Held while anything is built or timed.
    lock: &'a DeviceLock,
    pub(super) options: Options,
    pub(super) report: &'a dyn Fn(Progress<'_>),
    /// The programs that have been built. Another config of one of them is cheap to try.
    pub(super) built: HashSet<Source>,
    /// The recent build time of a batch, in seconds. A batch is skipped if most of its builds would be cut short.
    pub(super) build_time: Option<f64>,
}

impl<'a> Sweep<'a> {
    /// A sweep of `device`, which `bench` measures on, into `run`.
    pub fn new(
        device: &'a Description,
        run: &'a Run,
        bench: &'a mut dyn Bench,
        lock: &'a DeviceLock,
        options: Options,
    ) -> Self {
        Self { device, run, bench, lock, options, report: &|_| {}, built: HashSet::new(), build_time: None }
    }

    /// Sends its progress to `report`.
    #[must_use]
    pub fn reporting(self, report: &'a dyn Fn(Progress<'_>)) -> Self {
        Self { report, ..self }
    }

    /// Tunes problems, each given with its number of calls, and returns their results in the same order. One problem's
    /// failure does not stop the others. A database error does, and is then the result of all that are left.
    pub fn tune(self, problems: &[(Op, u64)]) -> Result<Vec<Result<TuningResult>>> {
        Ok(self.tune_each(problems, false)?.into_iter().map(|(_, result)| result).collect())
    }

    /// Tunes as many wanted problems as the budget allows, each until it counts as searched. Returns the indices and
    /// the results of those that got a winner or failed. The others stay wanted.
    pub fn tune_wanted(self, problems: &[(Op, u64)]) -> Result<Vec<(usize, Result<TuningResult>)>> {
        self.tune_each(problems, true)
    }

    fn tune_each(mut self, problems: &[(Op, u64)], are_wanted: bool) -> Result<Vec<(usize, Result<TuningResult>)>> {
        let mut budget = Budget::new(self.options.start, self.options.budget);
        let winners = if are_wanted { Vec::new() } else { self.run.stored_results()?.winners };
        let tuned: HashSet<String> = winners.into_iter().map(|winner| winner.problem).collect();
        let mut queue = Vec::new();
        for (index, (op, calls)) in problems.iter().enumerate() {
            let is_tuned = tuned.contains(&op.to_string());
            queue.push((is_tuned, weight(op, *calls, is_tuned, self.device.kind), index));
        }
        // Problems with no winner go first, so that repeated short sweeps reach every one. Then the heaviest go first.
        queue.sort_by(|one, other| one.0.cmp(&other.0).then(other.1.total_cmp(&one.1)));
        let fixed = FixedWinners::new(self.device, self.run)?;
        let mut weight_left: f64 = queue.iter().map(|(_, weight, _)| weight).sum();
        let (mut results, mut database_error) = (Vec::new(), None);
        for (done, &(_, weight, index)) in queue.iter().enumerate() {
            if are_wanted {
                // The time that is left is divided only among as many problems as it is enough for.
                let affordable = (budget.left().as_secs_f64() / WANTED_SECONDS).round() as usize;
                if database_error.is_some() || (affordable == 0 && done > 0) {
                    break;
                }
                weight_left = queue[done..].iter().take(affordable.max(1)).map(|(_, weight, _)| weight).sum();
            }
            let (op, share) = (&problems[index].0, budget.share(weight / weight_left.max(weight)));
            weight_left -= weight;
            let result = match database_error.clone() {
                Some(error) => Err(error),
                None if !are_wanted && budget.now() >= budget.hard_stop() => Err(out_of_time(self.options.advice)),
                None => ProblemTuner::new(&mut self, &mut budget, op, share, &fixed)
                    .and_then(|tuner| if are_wanted { tuner.tune_wanted() } else { tuner.tune().map(Some) }),
            };
            let Some(result) = result.transpose() else {
                (self.report)(Progress::Unfinished { op });
                continue;
            };
            database_error = result.as_ref().err().filter(|error| error.is_the_databases_fault()).cloned();
            (self.report)(Progress::Finished { op, result: &result, left: budget.left() });
            results.push((index, result));
        }
        results.sort_by_key(|(index, _)| *index);
        Ok(results)
    }

    /// One sample, with no check and no limit but `allowance`.
    pub(super) fn effort(&self, allowance: f64) -> Effort {
        // A CPU's threads take a while to spread out, and share their cores with everything else.
        let (warmup_time, burst_time) = if self.device.kind == DeviceKind::Cpu { (0.02, 0.01) } else { (0.004, 0.002) };
        Effort { warmup_time, burst_time, allowance, ..Effort::LEAST }
    }

    pub(super) fn is_device_free(&self) -> bool {
        self.lock.acquire(Duration::ZERO, || {}).is_ok()
    }

    pub(super) fn lock_device(&self, timeout: Duration) -> Result<DeviceGuard<'a>> {
        self.lock.acquire(timeout, || (self.report)(Progress::Waiting))
    }
}
