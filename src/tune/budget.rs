//! A sweep's time budget, and its division among problems. Times are seconds since the command began.

use std::time::{Duration, Instant};

use crate::error::Error;
use crate::ops::Op;
use crate::types::DeviceKind;

/// The advice that ends the command's errors about too little time.
pub const MORE_TIME: &str = "Raise --budget, or choose smaller --shapes";

/// Longer budgets are clamped to this, so that adding to them cannot overflow.
const MAX_BUDGET: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Debug)]
pub struct Budget {
    start: Instant,
    total: f64,
}

/// One problem's part of a budget.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub seconds: f64,
    pub start: f64,
    /// Starting configs may be tried until this later time, because the next problems reuse their builds.
    pub starts_end: f64,
}

impl Share {
    pub fn end(&self) -> f64 {
        self.start + self.seconds
    }

    /// Extends the share by `seconds`, but not past the end of the budget.
    pub fn extend(&mut self, seconds: f64, budget: &Budget) {
        let end = self.end().max(budget.now()) + seconds.max(1.0);
        (self.seconds, self.starts_end) = (end.min(budget.end()) - self.start, end.min(budget.end()));
    }
}

impl Budget {
    pub fn new(start: Instant, total: Duration) -> Self {
        Self { start, total: total.min(MAX_BUDGET).as_secs_f64() }
    }

    pub fn now(&self) -> f64 {
        self.start.elapsed().as_secs_f64()
    }

    pub fn end(&self) -> f64 {
        self.total
    }

    pub fn hard_stop(&self) -> f64 {
        hard_stop(Duration::from_secs_f64(self.total)).as_secs_f64()
    }

    pub fn left(&self) -> Duration {
        self.until(self.total)
    }

    /// The time from now until `end`, or zero if that has passed.
    pub fn until(&self, end: f64) -> Duration {
        Duration::try_from_secs_f64(end - self.now()).unwrap_or_default()
    }

    /// The seconds that a worker may exceed its task's allowance before it counts as hung.
    pub fn grace_period(&self) -> f64 {
        (self.total / 4.0).clamp(5.0, 60.0)
    }

    /// Extends the budget by time that was spent waiting for another process.
    pub fn refund(&mut self, lost: Duration) {
        self.start += lost;
    }

    /// The next problem's share: `fraction` of the time that is left.
    pub fn share(&self, fraction: f64) -> Share {
        let (now, left) = (self.now(), self.left().as_secs_f64());
        Share { seconds: left * fraction, start: now, starts_end: now + left * 2.0 * fraction / (1.0 + fraction) }
    }
}

/// The time after which even work that a result depends on is abandoned.
pub fn hard_stop(budget: Duration) -> Duration {
    budget.mul_f64(1.05) + Duration::from_secs(3)
}

/// The error of a problem that the budget did not reach.
pub fn out_of_time(advice: &str) -> Error {
    Error::Environment(format!("the budget ended before a kernel was measured. {advice}"))
}

/// A problem's weight in the division of a budget. It is the fourth root of the time that tuning could save the
/// problem's callers, because a search has diminishing returns.
pub fn weight(op: &Op, calls: u64, is_tuned: bool, device: DeviceKind) -> f64 {
    // The costs of moving a byte and of a launch, in the FLOPs that a device could do meanwhile.
    const BYTE: f64 = 16.0;
    let launch = if device == DeviceKind::Cpu { 4e6 } else { 2e8 };
    // A second sweep gains about a tenth of what the first did.
    let headroom = if is_tuned { 0.1 } else { 1.0 };
    (calls.max(1) as f64 * (op.flops().max(BYTE * op.bytes() as f64) + launch) * headroom).powf(0.25)
}
