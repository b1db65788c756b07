//! Whether the device has been worth its start to this process.
//!
//! A card takes about a second to start, and as long to build each new kernel. A program that did not ask for us must not
//! pay that for nothing. So calls stay on the host until the time that the device would have saved them covers it.

use gemm_tune::bindings::{Estimates, Verdict};

/// The seconds that a driver is expected to take to start.
const START: f64 = 1.0;

/// The most seconds that past gains count for. A device that has become slow, as when another program takes it, can lose
/// no more than this before the host takes over.
const MOST_CREDIT: f64 = 2.0;

pub struct Account {
    /// Seconds saved by the device, or that it would have saved, less those that it has cost.
    balance: f64,
    /// The least that the host has taken, over what the model expected of it.
    least_ratio: f64,
}

impl Account {
    pub const NEW: Self = Self { balance: -START, least_ratio: f64::INFINITY };

    /// What to multiply the model's time for the host by. The model does not know the program's BLAS, which may be the
    /// reference one and a hundred times as slow.
    pub fn host_scale(&self) -> f64 {
        if self.least_ratio.is_finite() { self.least_ratio } else { 1.0 }
    }

    /// Whether a call with these estimates would leave no debt.
    pub fn can_afford(&self, Estimates { host, device }: Estimates) -> bool {
        self.balance + host - device >= 0.0
    }

    /// Enters a call that took `seconds` on the host. Its verdict was reached with that `scale`.
    pub fn add_host_call(&mut self, verdict: &Verdict, scale: f64, seconds: f64) {
        let Some(Estimates { host, device }) = verdict.estimates() else { return };
        self.least_ratio = self.least_ratio.min((seconds / host * scale).max(f64::MIN_POSITIVE));
        if matches!(verdict, Verdict::Device(_)) {
            self.add(seconds.min(host) - device);
        }
    }

    /// Enters a call that took `seconds` on the device, builds included.
    pub fn add_device_call(&mut self, Estimates { host, .. }: Estimates, seconds: f64, has_worked: bool) {
        self.add(if has_worked { host - seconds } else { -seconds - START });
    }

    fn add(&mut self, seconds: f64) {
        self.balance = (self.balance + seconds).min(MOST_CREDIT);
    }
}
