//! A sweep's clock, and its division among problems. Times are seconds since the command began.

use std::time::{Duration, Instant};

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

    /// The share of the first of the problems that remain. Trials take longer on large ones, so they get more.
    pub fn share(&self, remaining: &[Op]) -> Share {
        let weight = |op: &Op| op.flops().powf(1.0 / 6.0);
        let (own, all) = (remaining.first().map_or(0.0, weight), remaining.iter().map(weight).sum::<f64>());
        let (now, left) = (self.now(), self.until(self.total).as_secs_f64());
        let seconds = left * own / all;
        Share { seconds, start: now, starts_end: now + left * 4.0 * own / (3.0 * own + all) }
    }
}
