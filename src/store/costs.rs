//! The cost of a GEMM on the host, and of moving its arrays to a device and back. Calls on host arrays choose between
//! host and device by them.

use serde::{Deserialize, Serialize};

use crate::ops::Op;
use crate::types::Dtype;

/// With nothing measured, each SIMD lane of each host thread is taken to give this many GFLOPS in `f32`. That is two
/// FMA units at 2.5 GHz, which few hosts sustain.
const LANE_GFLOPS: f64 = 10.0;

/// With nothing measured, the bus is taken to be an old one (GB/s), and a launch slow (seconds).
const CAUTIOUS_TRANSFER: f64 = 8.0;
const CAUTIOUS_LAUNCH: f64 = 200e-6;

/// The host has no 16-bit arithmetic, and takes these seconds to convert an element to or from `f32`.
const CONVERSION: f64 = 0.5e-9;

/// The host's processor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    /// Its instruction set and the bits of its vectors, such as `x86_64-256`.
    pub architecture: String,
    /// The threads that a GEMM may use.
    pub threads: u32,
}

/// The speeds of one host, and of its link to one device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Costs {
    /// The host that was measured.
    pub host: Host,
    /// Its GFLOPS on a large GEMM of `f32`.
    pub host_f32: f64,
    /// Its GFLOPS on a large GEMM of `f64`.
    pub host_f64: f64,
    /// The GB/s at which arrays reach the device and come back.
    pub transfer: f64,
    /// The seconds of the smallest call: two uploads, a launch and a download.
    pub launch: f64,
}

impl Host {
    /// This machine's processor.
    pub fn here() -> Self {
        let architecture = format!("{}-{}", std::env::consts::ARCH, vector_bits());
        Self { architecture, threads: crate::os::threads::count() as u32 }
    }
}

fn vector_bits() -> u32 {
    #[cfg(target_arch = "x86_64")]
    match (is_x86_feature_detected!("avx512f"), is_x86_feature_detected!("avx")) {
        (true, _) => return 512,
        (false, true) => return 256,
        (false, false) => {}
    }
    128
}

impl Costs {
    /// Estimates for this machine that favour the host.
    pub fn cautious() -> Self {
        let host = Host::here();
        let host_f32 = LANE_GFLOPS * f64::from(vector_bits() / u32::BITS * host.threads);
        Self { host, host_f32, host_f64: host_f32 / 2.0, transfer: CAUTIOUS_TRANSFER, launch: CAUTIOUS_LAUNCH }
    }

    /// Combines the measurements of `sweeps`, which are oldest first, into costs for `host`. A database may come from
    /// another machine, so only sweeps on the same architecture count. A busy machine can only seem slower than it is,
    /// so the host gets its best speed. The transfers get their latest.
    pub fn measured(sweeps: &[Self], host: Host) -> Option<Self> {
        let is_sound =
            |it: &Self| [it.host_f32, it.host_f64, it.transfer, it.launch].iter().all(|x| x.is_normal() && *x > 0.0);
        let alike = sweeps.iter().filter(|sweep| sweep.host.architecture == host.architecture && is_sound(sweep));
        // More threads are taken to scale perfectly. Half as many may be just as fast, where two share a core (SMT).
        let scale = |sweep: &Self| match f64::from(host.threads) / f64::from(sweep.host.threads.max(1)) {
            more if more >= 1.0 => more,
            fewer => (2.0 * fewer).min(1.0),
        };
        let best = |speed: fn(&Self) -> f64| alike.clone().map(|sweep| speed(sweep) * scale(sweep)).fold(0.0, f64::max);
        let (host_f32, host_f64) = (best(|sweep| sweep.host_f32), best(|sweep| sweep.host_f64));
        let Self { transfer, launch, .. } = *alike.clone().next_back()?;
        Some(Self { host, host_f32, host_f64, transfer, launch })
    }

    /// The seconds of a GEMM on the host, if it ran at the speed of a large one.
    pub fn host_seconds(&self, op: &Op) -> f64 {
        let gflops = if op.dtype().is_double() { self.host_f64 } else { self.host_f32 };
        let is_narrow = matches!(op.dtype(), Dtype::F16 | Dtype::Bf16);
        op.flops() / gflops / 1e9 + if is_narrow { (op.bytes() / 2) as f64 * CONVERSION } else { 0.0 }
    }

    /// The seconds of a call that transfers `bytes` in all, without its kernel's time.
    pub fn transfer_seconds(&self, bytes: u128) -> f64 {
        self.launch + bytes as f64 / self.transfer / 1e9
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(architecture: &str, threads: u32) -> Host {
        Host { architecture: architecture.to_owned(), threads }
    }

    fn sweep(host: Host, host_f32: f64, transfer: f64) -> Costs {
        Costs { host, host_f32, host_f64: host_f32 / 2.0, transfer, launch: 1e-5 }
    }

    #[test]
    fn the_host_gets_its_best_speed_and_the_link_its_latest() {
        let sweeps =
            [sweep(host("a", 8), 800.0, 20.0), sweep(host("a", 8), 300.0, 10.0), sweep(host("b", 8), 9e3, 1.0)];
        assert_eq!(Costs::measured(&sweeps, host("a", 8)), Some(sweep(host("a", 8), 800.0, 10.0)));
        assert_eq!(Costs::measured(&sweeps, host("c", 8)), None);
        assert_eq!(Costs::measured(&[sweep(host("a", 8), 0.0, 20.0)], host("a", 8)), None);
    }

    #[test]
    fn another_number_of_threads_never_makes_the_host_seem_too_slow() {
        let speed =
            |threads| Costs::measured(&[sweep(host("a", 8), 800.0, 20.0)], host("a", threads)).unwrap().host_f32;
        assert_eq!([64, 4, 1].map(speed), [6400.0, 800.0, 200.0]);
    }
}
