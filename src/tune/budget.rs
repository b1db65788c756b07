//! A sweep's clock, and its division among problems. Times are seconds since the command began.

use std::time::{Duration, Instant};

use crate::device::DeviceKind;
use crate::ops::Op;

/// The advice in every error that comes of too little time.
pub const MORE_TIME: &str = "Raise --budget, or choose smaller --shapes";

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
}

impl Budget {
    pub fn new(start: Instant, total: Duration) -> Self {
        Self { start, total: total.as_secs_f64() }
    }

    pub fn now(&self) -> f64 {
        self.start.elapsed().as_secs_f64()
    }

    pub fn end(&self) -> f64 {
        self.total
    }

    /// When even the work that a result depends on is abandoned.
    pub fn hard_stop(&self) -> f64 {
        self.total * 1.05 + 3.0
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

    /// The share of the first of the problems that remain, given their stakes.
    pub fn share(&self, stakes: impl Iterator<Item = f64>) -> Share {
        // Each second of a search gains less than the one before it, so shares grow far more slowly than stakes.
        let mut weights = stakes.map(|stake| stake.powf(0.25));
        let own = weights.next().unwrap_or(1.0);
        let all = own + weights.sum::<f64>();
        let (now, left) = (self.now(), self.until(self.total).as_secs_f64());
        Share { seconds: left * own / all, start: now, starts_end: now + left * 2.0 * own / (own + all) }
    }
}

/// The time that tuning a problem could save its callers, on a scale that serves only to compare problems.
pub fn stake(op: &Op, calls: u64, is_tuned: bool, device: DeviceKind) -> f64 {
    // In the operations that a device could do meanwhile: moving a byte, and a launch.
    const BYTE: f64 = 16.0;
    let launch = if device == DeviceKind::Cpu { 4e6 } else { 2e8 };
    // What a second sweep finds, beside what the first did.
    let headroom = if is_tuned { 0.1 } else { 1.0 };
    calls as f64 * (op.flops().max(BYTE * op.bytes() as f64) + launch) * headroom
}
