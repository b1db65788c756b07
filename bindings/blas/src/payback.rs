//! Whether the device has been worth its start to this process.
//!
//! A card takes about a second to start, and as long to build each new kernel. A program that did not ask for us must
//! not pay that for nothing. So calls stay on the host until the time that the device would have saved them covers it.

use gemm_tune::bindings::{Estimates, Verdict};

/// The seconds that a driver is expected to take to start.
const START: f64 = 1.0;

/// The most seconds that past gains count for. A device that has become slow, as when another program takes it, can
/// lose no more than this before the host takes over.
const MOST_CREDIT: f64 = 2.0;

/// The host is believed to be slower than the model only after this many seconds of compute-bound calls. Less could be
/// the start of its threads, or page faults.
const EVIDENCE: f64 = 0.1;

/// A call is compute-bound if none of m, n and k is below this.
const LEAST_SIDE: i32 = 64;

pub struct Account {
    /// Seconds saved by the device, or that it would have saved, less those that it has cost.
    balance: f64,
    /// The least that the host has taken, over what the model expected of it.
    least_ratio: f64,
    /// The seconds of its compute-bound calls.
    evidence: f64,
}

impl Account {
    pub const NEW: Self = Self { balance: -START, least_ratio: f64::INFINITY, evidence: 0.0 };

    /// What to multiply the model's time for the host by. The model does not know the program's BLAS, which may be the
    /// reference one and a hundred times as slow.
    pub fn host_scale(&self) -> f64 {
        if self.evidence >= EVIDENCE { self.least_ratio } else { self.least_ratio.min(1.0) }
    }

    /// Whether a call with these estimates would leave no debt.
    pub fn can_afford(&self, Estimates { host, device }: Estimates) -> bool {
        self.balance + host - device >= 0.0
    }

    /// Enters a call of these `sizes` that took `seconds` on the host. Its verdict was reached with that `scale`.
    pub fn add_host_call(&mut self, sizes: [i32; 3], verdict: &Verdict, scale: f64, seconds: f64) {
        let Some(Estimates { host, device }) = verdict.estimates() else { return };
        self.least_ratio = self.least_ratio.min((seconds / host * scale).max(f64::MIN_POSITIVE));
        if sizes.iter().all(|size| *size >= LEAST_SIDE) {
            self.evidence += seconds;
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    const GAIN: Estimates = Estimates { host: 0.25, device: 0.125 };

    #[test]
    fn the_device_starts_once_it_would_have_repaid_that_and_a_failure_sets_it_back() {
        let (mut account, mut calls) = (Account::NEW, 0);
        while !account.can_afford(GAIN) {
            account.add_host_call([2000; 3], &Verdict::Device(GAIN), 1.0, GAIN.host);
            calls += 1;
        }
        assert_eq!(calls, 7);
        account.add_device_call(GAIN, 0.0, false);
        assert!(!account.can_afford(GAIN) && Account::NEW.can_afford(Estimates { host: 3.0, device: 1.0 }));
    }

    #[test]
    fn a_brief_or_thin_call_never_makes_the_host_seem_slow() {
        let scale_after = |sizes, host, seconds| {
            let mut account = Account::NEW;
            account.add_host_call(sizes, &Verdict::Transfers(Estimates { host, device: 1.0 }), 1.0, seconds);
            account.host_scale()
        };
        assert_eq!([scale_after([130; 3], 1e-5, 0.01), scale_after([9000, 9000, 2], 0.01, 1.0)], [1.0; 2]);
        assert_eq!([scale_after([900; 3], 0.125, 2.0), scale_after([900; 3], 0.125, 0.0625)], [16.0, 0.5]);
    }
}
