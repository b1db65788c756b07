//! Whether a GEMM of host arrays runs on the host or on the device.
//!
//! A cost model decides, and nothing is timed during a call. The host's time is the GEMM's FLOPs over the host's speed.
//! The device's is those FLOPs over the speed of the kernel that it would run, plus the transfers and the launch.

use std::fmt;
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;

use super::{Backend, CallCounter, Dispatcher, ExpectedSpeed};
use crate::error::Error;
use crate::ops::Op;
use crate::os::logging;
use crate::store::costs::{Costs, Host};
use crate::types::{Description, DeviceKind, view};

/// The host finishes this many multiply-adds (128³) before any device could answer.
pub const SMALL: u128 = 1 << 21;

/// The device must be estimated to be this many times as fast. A CPU's driver competes with the host for the same
/// cores, and the BLAS of the program may be faster than the host backend that a sweep measures.
const MARGIN: f64 = 1.25;
const CPU_MARGIN: f64 = 1.5;

/// The problems whose kernel's speed is remembered.
const MAX_SPEEDS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// A GEMM of host arrays.
#[derive(Clone, Debug)]
pub struct HostProblem {
    /// What the device would run.
    pub op: Op,
    /// The bytes that would be copied for it, in both directions.
    pub bytes: u128,
}

/// The seconds that a call is estimated to take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimates {
    /// On the host.
    pub host: f64,
    /// On the device, with the transfers.
    pub device: f64,
}

/// Where a GEMM runs, and why.
#[derive(Clone, Debug)]
pub enum Decision {
    /// The device is faster, by more than the margin.
    Device(Estimates),
    /// The device is not faster by the margin.
    Host(Estimates),
    /// The device would lose even if its kernel took no time. Its estimate is that of the transfers alone.
    Transfers(Estimates),
    /// The device is a CPU's driver, and no sweep has measured it on this problem.
    Unmeasured(Estimates),
    /// The GEMM is [`SMALL`].
    Small,
    /// alpha or a size is 0.
    Empty,
    /// The device cannot run it.
    Refused(Error),
}

impl Decision {
    /// What runs the call.
    pub fn backend(&self) -> Backend {
        if matches!(self, Self::Device(_)) { Backend::OpenCl } else { Backend::Host }
    }

    /// The estimates behind the decision, if the cost model made it.
    pub fn estimates(&self) -> Option<Estimates> {
        match *self {
            Self::Device(it) | Self::Host(it) | Self::Transfers(it) | Self::Unmeasured(it) => Some(it),
            Self::Small | Self::Empty | Self::Refused(_) => None,
        }
    }

    /// Decides before OpenCL has started, for a typical discrete GPU whose kernel takes no time.
    #[cfg(feature = "bindings")]
    pub(crate) fn for_typical_gpu(problem: &HostProblem, costs: &Costs, host_scale: f64) -> Self {
        let estimates = transfers_alone(problem, costs, host_scale);
        if estimates.device * MARGIN < estimates.host { Self::Device(estimates) } else { Self::Transfers(estimates) }
    }
}

impl fmt::Display for Estimates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [host, device] =
            [self.host, self.device].map(|it| Duration::try_from_secs_f64(it).unwrap_or(Duration::MAX));
        write!(f, "the host takes about {host:.1?}, and the device {device:.1?}")
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const CPU_RULE: &str = "a CPU's driver gets host arrays only where a sweep has measured it to be faster";
        match self {
            Self::Host(it) if it.device < it.host => write!(f, "{it} with its transfers, which is too small a gain"),
            Self::Device(it) | Self::Host(it) => write!(f, "{it} with its transfers"),
            Self::Transfers(it) => write!(f, "{it} for its transfers alone"),
            Self::Unmeasured(it) => write!(f, "{it} with its transfers; {CPU_RULE}"),
            Self::Small => f.write_str("it is too small to gain from a device"),
            Self::Empty => f.write_str("there is nothing to multiply"),
            Self::Refused(error) => write!(f, "the device was passed over: {error}"),
        }
    }
}

/// The cost model for one device.
#[derive(Debug)]
pub struct Placement {
    device: &'static Description,
    dispatcher: Arc<Dispatcher>,
    costs: Costs,
    /// Whether a sweep has measured the costs.
    is_measured: bool,
    speeds: Mutex<LruCache<Op, Arc<ExpectedSpeed>>>,
}

impl Placement {
    /// `sweeps` are the costs that the database holds for `device`.
    pub fn new(device: &'static Description, dispatcher: Arc<Dispatcher>, sweeps: &[Costs]) -> Self {
        let (measured, speeds) = (Costs::measured(sweeps, Host::here()), Mutex::new(LruCache::new(MAX_SPEEDS)));
        let (is_measured, costs) = (measured.is_some(), measured.unwrap_or_else(Costs::cautious));
        Self { device, dispatcher, costs, is_measured, speeds }
    }

    /// Decides for a call. `host_scale` multiplies the host's time, for a caller who knows its own BLAS better.
    ///
    /// A call that stays on the host only because a GPU's kernel may be slow is noted as wanted, since a sweep could
    /// move it.
    pub fn decide(&self, problem: &HostProblem, host_scale: f64) -> Decision {
        let bound = transfers_alone(problem, &self.costs, host_scale);
        if !self.is_a_gain(bound) {
            return Decision::Transfers(bound);
        }
        let (decision, speed) = self.compare(problem, bound);
        if matches!(decision, Decision::Host(_)) && self.device.kind != DeviceKind::Cpu {
            speed.iter().flat_map(|speed| &speed.counter).for_each(CallCounter::count);
        }
        decision
    }

    /// As [`decide`](Self::decide), but the estimate always includes the kernel's time, and nothing is noted.
    pub fn explain(&self, problem: &HostProblem) -> Decision {
        self.compare(problem, transfers_alone(problem, &self.costs, 1.0)).0
    }

    fn compare(&self, problem: &HostProblem, bound: Estimates) -> (Decision, Option<Arc<ExpectedSpeed>>) {
        let (HostProblem { op, .. }, mut speeds) = (problem, self.speeds.lock());
        let is_new = !speeds.contains(op);
        let speed = speeds.try_get_or_insert_ref(op, || self.dispatcher.expected_speed(self.device, op).map(Arc::new));
        let speed = match speed {
            Ok(speed) => Arc::clone(speed),
            Err(error) => return (Decision::Refused(error), None),
        };
        drop(speeds);
        let estimates = Estimates { device: bound.device + op.flops() / speed.gflops / 1e9, ..bound };
        let is_small = op.gemm_sizes().is_some_and(|sizes| view::elements(&sizes) <= SMALL);
        let decision = match self.device.kind {
            _ if op.flops() == 0.0 => Decision::Empty,
            DeviceKind::Cpu if !(self.is_measured && speed.is_measured) => Decision::Unmeasured(estimates),
            _ if self.is_a_gain(estimates) && !is_small => Decision::Device(estimates),
            _ => Decision::Host(estimates),
        };
        if is_new {
            logging::debug(format_args!("{op}: {decision}"));
        }
        (decision, Some(speed))
    }

    fn is_a_gain(&self, Estimates { host, device }: Estimates) -> bool {
        device * if self.device.kind == DeviceKind::Cpu { CPU_MARGIN } else { MARGIN } < host
    }
}

fn transfers_alone(HostProblem { op, bytes }: &HostProblem, costs: &Costs, host_scale: f64) -> Estimates {
    Estimates { host: costs.host_seconds(op) * host_scale, device: costs.transfer_seconds(*bytes) }
}

/// Logs at the level `info` that a problem runs on the host, with which library, and why.
pub fn report_host(problem: &(impl fmt::Display + Hash), kernel: impl fmt::Display, reason: impl fmt::Display) {
    logging::info_once((problem, Backend::Host), format_args!("{problem} runs on the host, with {kernel}: {reason}"));
}
