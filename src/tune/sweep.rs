//! A sweep: one contest for each problem, within one budget.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::budget::Budget;
use super::contest::{Contest, Standing};
use super::lock::Turn;
use super::{Bench, DeviceLock, Effort};
use crate::db::Run;
use crate::device::{Description, DeviceKind};
use crate::error::{Error, Result};
use crate::ops::Op;

/// What the user chose.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// When the command began.
    pub start: Instant,
    /// How long it may take.
    pub budget: Duration,
    /// The least calls before a kernel is timed.
    pub warmup: u32,
    /// The samples of each finalist.
    pub samples: u32,
}

/// News from a running sweep.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// A trial has been stored, or a problem's search has begun.
    Searching { op: &'a Op, trials: usize, best_gflops: Option<f64>, left: Duration },
    /// Another process has the device.
    Waiting,
    /// A problem is done.
    Finished { op: &'a Op, result: &'a Result<Standing>, left: Duration },
}

/// What a sweep works with.
pub struct Sweep<'a> {
    /// The device that `bench` measures on.
    pub device: &'a Description,
    /// Where trials are stored.
    pub run: &'a Run,
    /// What measures them.
    pub bench: &'a mut dyn Bench,
    /// Held while anything is built or timed.
    pub lock: &'a DeviceLock,
    /// What the user chose.
    pub options: Options,
    /// Where news goes.
    pub report: &'a dyn Fn(Progress<'_>),
}

impl<'a> Sweep<'a> {
    /// Tunes the problems, smallest first so that each can start from the last one's winner. Results are in the order
    /// given. One problem's failure does not stop the others, but trouble with the database does.
    pub fn tune(mut self, ops: &[Op]) -> Result<Vec<Result<Standing>>> {
        let mut budget = Budget::new(self.options.start, self.options.budget);
        let mut queue = ops.to_vec();
        // Those with no winner go before all others, so that repeated short sweeps reach every problem.
        let tuned: HashSet<String> = self.run.findings()?.winners.into_iter().map(|winner| winner.problem).collect();
        queue.sort_by_cached_key(|op| (tuned.contains(&op.to_string()), op.flops() as u128));
        let mut results = Vec::new();
        for (index, op) in queue.iter().enumerate() {
            let share = budget.share(&queue[index..]);
            let result = Contest::new(&mut self, &mut budget, op, share).and_then(Contest::decide);
            if let Err(error @ Error::Database { .. }) = result {
                return Err(error);
            }
            (self.report)(Progress::Finished { op, result: &result, left: budget.until(budget.end()) });
            results.push((ops.iter().position(|given| given == op), result));
        }
        results.sort_by_key(|(position, _)| *position);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// One sample, with no check and no limit but `allowance`.
    pub(super) fn effort(&self, allowance: f64) -> Effort {
        // A CPU's threads take a while to spread out, and share their cores with everything else.
        let (warmup_time, burst_time) = if self.device.kind == DeviceKind::Cpu { (0.02, 0.01) } else { (0.004, 0.002) };
        Effort { check: false, warmup_calls: 0, warmup_time, burst_time, samples: 1, hopeless_above: None, allowance }
    }

    pub(super) fn turn(&self, patience: Duration) -> Result<Turn<'a>> {
        self.lock.turn(patience, || (self.report)(Progress::Waiting))
    }
}
