//! A sweep: one contest for each problem, within one budget.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::budget::{Budget, out_of_time, weight};
use super::lock::Turn;
use super::problem_tuner::{ProblemTuner, Standing};
use super::starts::Priors;
use super::{Bench, DeviceLock, Effort, Strategy};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::store::db::Run;
use crate::types::{Description, DeviceKind, Source};

/// The seconds that a wanted problem gets at least, on average. A search on a GPU is then within a few percent of its
/// best.
const WANTED_SHARE: f64 = 10.0;

/// What the user chose.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// When the command began.
    pub start: Instant,
    /// How long it may take.
    pub budget: Duration,
    /// The configs after which a problem's search ends, if it has a result.
    pub max_configs: Option<usize>,
    /// The least calls before a kernel is timed.
    pub warmup: u32,
    /// The samples of each finalist.
    pub samples: u32,
    /// What proposes configs once the known ones have been tried, if anything.
    pub strategy: Option<Strategy>,
    /// Whether every preset is measured, to be compared with the winner.
    pub presets: bool,
    /// How the user can give it more time. It ends the errors that come of too little.
    pub advice: &'static str,
}

impl Options {
    /// The usual `warmup`.
    pub const WARMUP: u32 = 2;
    /// The usual `samples`.
    pub const SAMPLES: u32 = 15;

    /// The usual ones.
    pub fn new(start: Instant, budget: Duration) -> Self {
        let (warmup, samples, strategy) = (Self::WARMUP, Self::SAMPLES, Some(Strategy::default()));
        Self { start, budget, max_configs: None, warmup, samples, strategy, presets: true, advice: "Raise the budget" }
    }
}

/// News from a running sweep.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// A trial has been stored, or a problem's search has begun.
    Searching { op: &'a Op, trials: usize, best_gflops: Option<f64>, left: Duration },
    /// Another process has the device.
    Waiting,
    /// The search of a wanted problem is left for the next sweep to finish.
    EpilogueBackward { op: &'a Op },
    /// A problem is done.
    Finished { op: &'a Op, result: &'a Result<Standing>, left: Duration },
}

/// What a sweep works with.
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
    /// The seconds that a batch has lately taken to build. The next is not begun if most of it would be cut short.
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

    /// Sends its news to `report`.
    #[must_use]
    pub fn reporting(self, report: &'a dyn Fn(Progress<'_>)) -> Self {
        Self { report, ..self }
    }

    /// Tunes problems, each of which is called so many times. Those on which the most time can be saved go first.
    /// Results are in the order given. One problem's failure does not stop the others, but trouble with the database
    /// does: it is then the result of all that are left.
    pub fn tune(mut self, problems: &[(Op, u64)]) -> Result<Vec<Result<Standing>>> {
        let mut budget = Budget::new(self.options.start, self.options.budget);
        let tuned: HashSet<String> = self.run.findings()?.winners.into_iter().map(|winner| winner.problem).collect();
        let mut queue: Vec<(bool, f64, usize)> = (problems.iter().enumerate())
            .map(|(position, (op, calls))| {
                let is_tuned = tuned.contains(&op.to_string());
                (is_tuned, weight(op, *calls, is_tuned, self.device.kind), position)
            })
            .collect();
        // Those with no winner go before all others, so that repeated short sweeps reach every problem.
        queue.sort_by(|one, other| one.0.cmp(&other.0).then(other.1.total_cmp(&one.1)));
        let priors = Priors::new(self.device, self.run)?;
        let (mut results, mut unshared) = (Vec::new(), queue.iter().map(|(_, weight, _)| weight).sum::<f64>());
        let mut database_error = None;
        for (_, weight, position) in queue {
            let (op, share) = (&problems[position].0, budget.share(weight / unshared.max(weight)));
            unshared -= weight;
            let result = match database_error.clone() {
                Some(error) => Err(error),
                None if budget.now() >= budget.hard_stop() => Err(out_of_time(self.options.advice)),
                None => ProblemTuner::new(&mut self, &mut budget, op, share, &priors).and_then(ProblemTuner::decide),
            };
            database_error = result.as_ref().err().filter(|error| error.is_the_databases_fault()).cloned();
            (self.report)(Progress::Finished { op, result: &result, left: budget.until(budget.end()) });
            results.push((position, result));
        }
        results.sort_by_key(|(position, _)| *position);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// Gives a real search to as many problems as the budget allows, from the one whose calls take the most time.
    /// Returns the positions and the results of those that got a winner or failed. The others stay wanted.
    pub fn tune_wanted(mut self, problems: &[(Op, u64)]) -> Result<Vec<(usize, Result<Standing>)>> {
        let mut budget = Budget::new(self.options.start, self.options.budget);
        let weights: Vec<f64> =
            problems.iter().map(|(op, calls)| weight(op, *calls, false, self.device.kind)).collect();
        let mut queue: Vec<usize> = (0..problems.len()).collect();
        queue.sort_by(|&one, &other| weights[other].total_cmp(&weights[one]));
        let (priors, mut results) = (Priors::new(self.device, self.run)?, Vec::new());
        for (turn, &position) in queue.iter().enumerate() {
            let affordable = (budget.until(budget.end()).as_secs_f64() / WANTED_SHARE).round() as usize;
            if affordable == 0 && turn > 0 {
                break;
            }
            let sharing: f64 = queue[turn..].iter().take(affordable.max(1)).map(|&other| weights[other]).sum();
            let (op, share) = (&problems[position].0, budget.share(weights[position] / sharing));
            let contest = ProblemTuner::new(&mut self, &mut budget, op, share, &priors);
            let Some(result) = contest.and_then(ProblemTuner::decide_after_real_search).transpose() else {
                (self.report)(Progress::EpilogueBackward { op });
                continue;
            };
            (self.report)(Progress::Finished { op, result: &result, left: budget.until(budget.end()) });
            let has_lost_the_database = result.as_ref().is_err_and(Error::is_the_databases_fault);
            results.push((position, result));
            if has_lost_the_database {
                break;
            }
        }
        results.sort_by_key(|(position, _)| *position);
        Ok(results)
    }

    /// One sample, with no check and no limit but `allowance`.
    pub(super) fn effort(&self, allowance: f64) -> Effort {
        // A CPU's threads take a while to spread out, and share their cores with everything else.
        let (warmup_time, burst_time) = if self.device.kind == DeviceKind::Cpu { (0.02, 0.01) } else { (0.004, 0.002) };
        Effort { warmup_time, burst_time, allowance, ..Effort::LEAST }
    }

    pub(super) fn is_device_free(&self) -> bool {
        self.lock.turn(Duration::ZERO, || {}).is_ok()
    }

    pub(super) fn turn(&self, patience: Duration) -> Result<Turn<'a>> {
        self.lock.turn(patience, || (self.report)(Progress::Waiting))
    }
}
