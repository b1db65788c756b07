//! A sweep: one contest for each problem, within one budget.

use std::time::{Duration, Instant};

use super::budget::Budget;
use super::contest::{Contest, Standing};
use super::lock::Turn;
use super::{Bench, DeviceLock, Effort};
use crate::config::Config;
use crate::db::Run;
use crate::device::{Description, DeviceKind};
use crate::error::{Error, Result};
use crate::ops::Op;
use crate::select::{self, Origin, Selector};

/// Winners of other problems, and of other devices, that a search starts from.
const HINTS: usize = 2;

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

/// The configs that a search begins with.
#[derive(Debug)]
pub(super) struct Starts {
    /// The present winner.
    pub holder: Option<Config>,
    /// What a call would use with no database.
    pub default: Option<Config>,
    /// Those two and the rest, in the order in which they are tried.
    pub all: Vec<Config>,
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
        queue.sort_by(|one, other| one.flops().total_cmp(&other.flops()));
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

    pub(super) fn starts(&self, op: &Op) -> Result<Starts> {
        let here = Selector::from_database(self.run.winners()?, self.run.path());
        let elsewhere = Selector::new(self.run.winners_elsewhere()?).0;
        let winners = |selector: &Selector| -> Vec<(Origin, Config)> {
            let ranked = selector.rank(op, self.device).take_while(|choice| choice.origin != Origin::Default);
            ranked.map(|choice| (choice.origin, choice.config)).take(1 + HINTS).collect()
        };
        let (here, elsewhere) = (winners(&here), winners(&elsewhere));
        let holder = here.first().filter(|(origin, _)| *origin != Origin::Nearest).map(|(_, config)| config.clone());
        let defaults: Vec<Config> = select::defaults(op, self.device).map(|choice| choice.config).collect();
        let default = defaults.first().cloned();

        let hints = here.into_iter().chain(elsewhere).map(|(_, config)| config);
        let presets = op.families().iter().flat_map(|family| family.preset_configs()).map(|(_, config)| config);
        // The other defaults are tried only if they are of the family that suits the device.
        let family = default.as_ref().map(|config| config.family().name);
        let others = defaults.into_iter().filter(|config| Some(config.family().name) == family);
        let all = holder.iter().chain(&default).cloned().chain(presets).chain(hints).chain(others).collect();
        Ok(Starts { holder, default, all })
    }

    /// One sample, with no check and no limit but `allowance`.
    pub(super) fn effort(&self, allowance: f64) -> Effort {
        // A CPU's threads take a while to spread out, and share their cores with everything else.
        let (warmup_time, burst_time) = if self.device.kind == DeviceKind::Cpu { (0.02, 0.01) } else { (0.004, 0.002) };
        Effort { check: false, warmup_calls: 0, warmup_time, burst_time, samples: 1, hopeless_above: None, allowance }
    }

    pub(super) fn turn(&self) -> Turn<'a> {
        self.lock.turn(|| (self.report)(Progress::Waiting))
    }
}
