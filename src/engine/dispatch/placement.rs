//! Whether a GEMM of host arrays runs on the host or on the device.
//!
//! A model decides, and nothing is timed during a call. The host takes the GEMM's operations at its own speed. The
//! device takes them at the speed of the kernel that it would run, plus the transfers and the launch.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;

use super::{Dispatcher, Forecast};
use crate::engine::Backend;
use crate::error::Error;
use crate::ops::Op;
use crate::os::logging;
use crate::store::costs::{Costs, Host};
use crate::types::{Description, DeviceKind};

/// The host is through this many multiply-adds, as in 128³, before any device could answer.
pub const SMALL: u128 = 1 << 21;

/// The device must be estimated to be this many times as fast. A CPU's driver competes with the host for the same
/// cores, and the BLAS of the program may be faster than the host backend that a sweep measures.
const MARGIN: f64 = 1.25;
const CPU_MARGIN: f64 = 1.5;

/// The problems whose kernel's speed is remembered.
const MAX_FORECASTS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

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
pub enum Verdict {
    /// The device is faster, by more than the margin.
    Device(Estimates),
    /// It is not.
    Host(Estimates),
    /// It would not be, even if its kernel took no time. Its estimate is that of the transfers alone.
    Transfers(Estimates),
    /// It is a CPU's driver, and no sweep has measured it on this problem.
    Unmeasured(Estimates),
    /// The GEMM is [`SMALL`].
    Small,
    /// alpha or a size is 0.
    Empty,
    /// The device cannot run it.
    Refused(Error),
}

impl Verdict {
    /// What runs the call.
    pub fn backend(&self) -> Backend {
        if matches!(self, Self::Device(_)) { Backend::OpenCl } else { Backend::Host }
    }

    /// What it rests on, if on a model.
    pub fn estimates(&self) -> Option<Estimates> {
        match *self {
            Self::Device(it) | Self::Host(it) | Self::Transfers(it) | Self::Unmeasured(it) => Some(it),
            Self::Small | Self::Empty | Self::Refused(_) => None,
        }
    }

    /// The verdict on a device that is yet to be found: a typical card, with a kernel that takes no time.
    #[cfg(feature = "bindings")]
    pub(crate) fn of_any_card(problem: &HostProblem, costs: &Costs, host_scale: f64) -> Self {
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

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(it) if it.device < it.host => write!(f, "{it} with its transfers, which is too small a gain"),
            Self::Device(it) | Self::Host(it) => write!(f, "{it} with its transfers"),
            Self::Transfers(it) => write!(f, "{it} for its transfers alone"),
            Self::Unmeasured(it) => write!(
                f,
                "{it} with its transfers; a CPU's driver gets host arrays only where a sweep has measured it to be faster"
            ),
            Self::Small => f.write_str("it is too small to gain from a device"),
            Self::Empty => f.write_str("there is nothing to multiply"),
            Self::Refused(error) => write!(f, "the device was passed over: {error}"),
        }
    }
}

/// The model for one device.
#[derive(Debug)]
pub struct Placement {
    device: &'static Description,
    dispatcher: Arc<Dispatcher>,
    costs: Costs,
    /// Whether a sweep has measured the costs.
    is_measured: bool,
    forecasts: Mutex<LruCache<Op, Arc<Forecast>>>,
}

impl Placement {
    /// `sweeps` are the costs that the database holds for `device`.
    pub fn new(device: &'static Description, dispatcher: Arc<Dispatcher>, sweeps: &[Costs]) -> Self {
        let (measured, forecasts) = (Costs::measured(sweeps, Host::here()), Mutex::new(LruCache::new(MAX_FORECASTS)));
        let (is_measured, costs) = (measured.is_some(), measured.unwrap_or_else(Costs::cautious));
        Self { device, dispatcher, costs, is_measured, forecasts }
    }

    /// Decides for a call. `host_scale` multiplies the host's time, for a caller who knows its own BLAS better.
    ///
    /// A call that stays on the host only because a GPU's kernel may be slow is noted as wanted, since a sweep could
    /// move it.
    pub fn decide(&self, problem: &HostProblem, host_scale: f64) -> Verdict {
        let bound = transfers_alone(problem, &self.costs, host_scale);
        if !self.is_a_gain(bound) {
            return Verdict::Transfers(bound);
        }
        let (verdict, forecast) = self.weigh(problem, bound);
        if matches!(verdict, Verdict::Host(_)) && self.device.kind != DeviceKind::Cpu {
            forecast.iter().for_each(|forecast| forecast.count_call());
        }
        verdict
    }

    /// The same decision, always with the kernel's time in it, and with nothing noted.
    pub fn explain(&self, problem: &HostProblem) -> Verdict {
        self.weigh(problem, transfers_alone(problem, &self.costs, 1.0)).0
    }

    fn weigh(&self, problem: &HostProblem, bound: Estimates) -> (Verdict, Option<Arc<Forecast>>) {
        let (HostProblem { op, .. }, mut forecasts) = (problem, self.forecasts.lock());
        let is_new = !forecasts.contains(op);
        let forecast =
            match forecasts.try_get_or_insert_ref(op, || self.dispatcher.forecast(self.device, op).map(Arc::new)) {
                Ok(forecast) => Arc::clone(forecast),
                Err(error) => return (Verdict::Refused(error), None),
            };
        drop(forecasts);
        let estimates = Estimates { device: bound.device + op.flops() / forecast.gflops / 1e9, ..bound };
        let is_small = op.gemm_sizes().is_some_and(|sizes| crate::types::view::elements(&sizes) <= SMALL);
        let verdict = match self.device.kind {
            _ if op.flops() == 0.0 => Verdict::Empty,
            DeviceKind::Cpu if !(self.is_measured && forecast.is_measured) => Verdict::Unmeasured(estimates),
            _ if self.is_a_gain(estimates) && !is_small => Verdict::Device(estimates),
            _ => Verdict::Host(estimates),
        };
        if is_new {
            logging::debug(format_args!("{op}: {verdict}"));
        }
        (verdict, Some(forecast))
    }

    fn is_a_gain(&self, Estimates { host, device }: Estimates) -> bool {
        device * if self.device.kind == DeviceKind::Cpu { CPU_MARGIN } else { MARGIN } < host
    }
}

fn transfers_alone(HostProblem { op, bytes }: &HostProblem, costs: &Costs, host_scale: f64) -> Estimates {
    Estimates { host: costs.host_seconds(op) * host_scale, device: costs.transfer_seconds(*bytes) }
}

/// Says at the level `info` that a problem has run on the host, with which GEMM, and why.
pub fn report_host(op: &Op, kernel: impl fmt::Display, reason: impl fmt::Display) {
    logging::info_once((op, Backend::Host), format_args!("{op} runs on the host, with {kernel}: {reason}"));
}
