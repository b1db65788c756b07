//! Decides whether using the device pays back its start-up cost in this process.
//!
//! A GPU's driver takes about a second to start, and as long to build each new kernel. A program that only preloads
//! this library must not pay that for nothing. So calls stay on the host until the device would have saved that much.

use gemm_tune::bindings::{Decision, Estimates};

/// The seconds that a driver is expected to take to start.
const START: f64 = 1.0;

/// The most seconds that past gains count for. A device that has become slow, as when another program takes it, can
/// lose no more than this before the host takes over.
const MAX_CREDIT: f64 = 2.0;

/// The host is believed to be slower than the model only after this many seconds of compute-bound calls. Less could be
/// the start of its threads, or page faults.
const EVIDENCE: f64 = 0.1;

/// A call is compute-bound if none of m, n and k is below this.
const MIN_SIZE: usize = 64;

pub struct Payback {
    /// Seconds saved by the device, or that it would have saved, less those that it has cost.
    balance: f64,
    /// The smallest ratio of the host's measured time to the model's estimate.
    min_ratio: f64,
    /// The seconds that the host has spent in compute-bound calls.
    evidence: f64,
}

impl Payback {
    pub const NEW: Self = Self { balance: -START, min_ratio: f64::INFINITY, evidence: 0.0 };

    /// What to multiply the model's time for the host by. The model does not know the program's BLAS, which may be the
    /// reference one and a hundred times as slow.
    pub fn host_scale(&self) -> f64 {
        if self.evidence >= EVIDENCE { self.min_ratio } else { self.min_ratio.min(1.0) }
    }

    /// Whether the balance would be at least 0 after a device call with these estimates.
    pub fn can_afford(&self, Estimates { host, device }: Estimates) -> bool {
        self.balance + host - device >= 0.0
    }

    /// Records a call of these `sizes` that took `seconds` on the host. `scale` is the host scale that decided it.
    pub fn add_host_call(&mut self, sizes: [usize; 3], decision: &Decision, scale: f64, seconds: f64) {
        let Some(Estimates { host, device }) = decision.estimates() else { return };
        self.min_ratio = self.min_ratio.min((seconds / host * scale).max(f64::MIN_POSITIVE));
        if sizes.iter().all(|size| *size >= MIN_SIZE) {
            self.evidence += seconds;
        }
        if matches!(decision, Decision::Device(_)) {
            self.add(seconds.min(host) - device);
        }
    }

    /// Records a call that took `seconds` on the device, builds included.
    pub fn add_device_call(&mut self, Estimates { host, .. }: Estimates, seconds: f64, has_worked: bool) {
        self.add(if has_worked { host - seconds } else { -seconds - START });
    }

    fn add(&mut self, seconds: f64) {
        self.balance = (self.balance + seconds).min(MAX_CREDIT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GAIN: Estimates = Estimates { host: 0.25, device: 0.125 };

    #[test]
    fn the_device_starts_once_it_would_have_repaid_that_and_a_failure_sets_it_back() {
        let (mut payback, mut calls) = (Payback::NEW, 0);
        while !payback.can_afford(GAIN) {
            payback.add_host_call([2000; 3], &Decision::Device(GAIN), 1.0, GAIN.host);
            calls += 1;
        }
        assert_eq!(calls, 7);
        payback.add_device_call(GAIN, 0.0, false);
        assert!(!payback.can_afford(GAIN) && Payback::NEW.can_afford(Estimates { host: 3.0, device: 1.0 }));
    }

    #[test]
    fn a_brief_or_thin_call_never_makes_the_host_seem_slow() {
        let scale_after = |sizes, host, seconds| {
            let mut payback = Payback::NEW;
            payback.add_host_call(sizes, &Decision::Transfers(Estimates { host, device: 1.0 }), 1.0, seconds);
            payback.host_scale()
        };
        assert_eq!([scale_after([130; 3], 1e-5, 0.01), scale_after([9000, 9000, 2], 0.01, 1.0)], [1.0; 2]);
        assert_eq!([scale_after([900; 3], 0.125, 2.0), scale_after([900; 3], 0.125, 0.0625)], [16.0, 0.5]);
    }
}
