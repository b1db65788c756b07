//! A sweep's clock, and its division among problems. Times are seconds since the command began.

use std::time::{Duration, Instant};

use crate::error::Error;
use crate::ops::Op;
use crate::types::DeviceKind;

/// The command's advice in every error that comes of too little time.
pub const MORE_TIME: &str = "Raise --budget, or choose smaller --shapes";

/// A longer budget is as good as none, and sums with it could overflow.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// The time that a sweep may take.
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
    /// Starting points may run on until this. Their builds serve the later problems too.
    pub starts_end: f64,
}

impl Share {
    pub fn end(&self) -> f64 {
        self.start + self.seconds
    }

    /// Lets it go on for `seconds` more, within the budget.
    pub fn extend(&mut self, seconds: f64, budget: &Budget) {
        let end = self.end().max(budget.now()) + seconds.max(1.0);
        (self.seconds, self.starts_end) = (end.min(budget.end()) - self.start, end.min(budget.end()));
    }
}

impl Budget {
    pub fn new(start: Instant, total: Duration) -> Self {
        Self { start, total: total.min(LONGEST).as_secs_f64() }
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

    /// The time from now until `end`, or none if that has passed.
    pub fn until(&self, end: f64) -> Duration {
        Duration::try_from_secs_f64(end - self.now()).unwrap_or_default()
    }

    /// How long a worker may be silent, beyond the time that its task was allowed, before it counts as hung.
    pub fn patience(&self) -> f64 {
        (self.total / 4.0).clamp(5.0, 60.0)
    }

    /// Gives back time that was lost through no fault of the sweep's.
    pub fn refund(&mut self, lost: Duration) {
        self.start += lost;
    }

    /// The next problem's share, which is this fraction of the time that is left.
    pub fn share(&self, fraction: f64) -> Share {
        let (now, left) = (self.now(), self.until(self.total).as_secs_f64());
        Share { seconds: left * fraction, start: now, starts_end: now + left * 2.0 * fraction / (1.0 + fraction) }
    }
}

/// When even the work that a result depends on is abandoned.
pub fn hard_stop(budget: Duration) -> Duration {
    budget.mul_f64(1.05) + Duration::from_secs(3)
}

/// The error of a problem that the budget did not reach.
pub fn out_of_time(advice: &str) -> Error {
    Error::Environment(format!("the budget ended before a kernel was measured. {advice}"))
}

/// A problem's claim on a budget. It grows with the time that tuning could save the problem's callers, but far more
/// slowly, because each second of a search gains less than the one before it.
pub fn weight(op: &Op, calls: u64, is_tuned: bool, device: DeviceKind) -> f64 {
    // In the operations that a device could do meanwhile: moving a byte, and a launch.
    const BYTE: f64 = 16.0;
    let launch = if device == DeviceKind::Cpu { 4e6 } else { 2e8 };
    // What a second sweep finds, beside what the first did.
    let headroom = if is_tuned { 0.1 } else { 1.0 };
    (calls.max(1) as f64 * (op.flops().max(BYTE * op.bytes() as f64) + launch) * headroom).powf(0.25)
}
