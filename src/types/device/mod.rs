//! A device as plain data: all that planning, the database and the cache know of it.

mod amd;
mod capabilities;
mod intel;
mod mobile;
mod name;
mod nvidia;
#[cfg(feature = "internals")]
pub mod samples;
#[cfg(test)]
mod tests;
mod vendors;

use std::fmt;

pub use capabilities::{Capabilities, Fence, FittedCosts, LoopLimit, RegisterTiles};
#[cfg(feature = "cli")]
pub use name::RUSTICL;
pub use name::{former_platform, is_same_model, split_name, tidy};
#[cfg(feature = "export")]
pub use vendors::WEBGPU;
pub use vendors::gpu_architecture;

use super::Dtype;
use crate::error::{Error, Result};
use crate::os::digest::digest;

/// What sort of processor a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A graphics processor.
    Gpu,
    /// Anything else that is not the host's processor.
    Accelerator,
    /// The host's processor.
    Cpu,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gpu => "gpu",
            Self::Accelerator => "accelerator",
            Self::Cpu => "cpu",
        })
    }
}

/// A device's identity and limits. Results belong to its platform, vendor, name and `reported_units` together.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    /// The OpenCL platform's name.
    pub platform: String,
    /// The vendor's name.
    pub vendor: String,
    /// The name, with no software versions in it.
    pub name: String,
    /// The driver's count of compute units. Drivers count different things, so plans use
    /// [`compute_units`](Self::compute_units).
    pub reported_units: u32,
    /// The sort of processor.
    pub kind: DeviceKind,
    /// Every version that can change what the compiler makes.
    pub driver: String,
    /// The most work-items in a one-dimensional group.
    pub max_group_size: usize,
    /// Local memory for one group, in bytes.
    pub local_memory: u64,
    /// Global memory, in bytes.
    pub memory: u64,
    /// The largest single buffer, in bytes.
    pub max_buffer: u64,
    /// The floats in a vector register.
    pub vector_width: u32,
    /// The architecture, such as `sm_90`, `gfx1100`, `dg2` or `x86_64-256`. It is empty where it is not known.
    pub architecture: String,
    /// Whether it computes in `f64`.
    pub has_double: bool,
    /// The cache of global memory, in bytes. Some drivers count only its first level.
    pub cache: u64,
    /// If it is a GPU with `cl_khr_subgroups`, the major version of the OpenCL C that has their functions.
    pub subgroup_version: Option<u32>,
    /// Whether the system may reset it when a launch takes too long. That holds for any GPU whose driver does not say
    /// otherwise.
    pub may_have_watchdog: bool,
    /// Whether its memory is the host's, as that of a CPU or an integrated GPU is.
    pub shares_host_memory: bool,
    /// What it can do beyond what its driver reports. [`identified`](Self::identified) fills in this and `costs`.
    pub can: Capabilities,
    /// The constants of the families' cost models.
    pub costs: FittedCosts,
    /// Those that a sweep has fitted to it. They only rank configs, so a winner's plan stays as it was timed.
    pub fitted_costs: Option<FittedCosts>,
}

impl Description {
    /// A hash that identifies the device and its driver together.
    pub fn fingerprint(&self) -> String {
        digest([&self.platform, &self.vendor, &self.name, &self.driver])
    }

    /// The cores of a CPU. On a GPU, the units that each run whole work-groups: SMs, CUs, Xe cores or shader cores.
    pub fn compute_units(&self) -> u32 {
        (f64::from(self.reported_units) * self.can.compute_units_per_reported).ceil().max(1.0) as u32
    }

    /// A conservative estimate of the GFLOPS of a large GEMM, for use where nothing has been measured.
    pub fn conservative_gflops(&self, dtype: Dtype) -> f64 {
        let slowdown = match (dtype.is_double(), self.kind) {
            (false, _) => 1.0,
            (true, DeviceKind::Cpu) => 2.0,
            (true, _) => 32.0,
        };
        f64::from(self.compute_units()) * self.can.conservative_gflops_per_unit / slowdown
    }

    /// The seconds that so many FLOPs take at that speed.
    pub fn conservative_seconds(&self, flops: f64, dtype: Dtype) -> f64 {
        flops / self.conservative_gflops(dtype) / 1e9
    }

    /// The constants by which configs are ranked.
    pub fn ranking_costs(&self) -> FittedCosts {
        self.fitted_costs.unwrap_or(self.costs)
    }

    /// The largest work-group for a simple kernel that has no config, and so no fallback.
    pub fn safe_group_size(&self) -> usize {
        if self.can.is_mobile { self.max_group_size.min(64) } else { self.max_group_size }
    }

    /// The local memory that a kernel may declare.
    pub fn declarable_local_memory(&self) -> u64 {
        self.can.static_local_memory.unwrap_or(self.local_memory)
    }

    /// Whether it may silently leave a kernel's loops once they have made 65,535 iterations in all.
    pub fn limits_loops(&self) -> bool {
        self.can.loop_limit.is_some()
    }

    /// The size of a working set that defeats the caches: cycling through it evicts each byte before its next use.
    pub fn cold_working_set(&self) -> u64 {
        // Some drivers report only the first level of cache, and the last of a large GPU holds up to half of this.
        const LEAST: u64 = 256 << 20;
        (4 * self.cache).max(LEAST).min(self.max_buffer / 2)
    }

    /// Refuses a type that the device cannot compute in.
    #[inline]
    pub fn check_dtype(&self, dtype: Dtype) -> Result<()> {
        if dtype.is_double() && !self.has_double {
            return Err(Error::UnsupportedType { device: self.name.clone(), dtype: dtype.to_string() });
        }
        Ok(())
    }

    /// Refuses a buffer that the device cannot allocate.
    pub fn check_buffer(&self, bytes: u128, what: impl FnOnce() -> String) -> Result<()> {
        check_size(bytes, what, "the device's largest buffer is", self.max_buffer)
    }

    /// Refuses a set of buffers that the device cannot hold together.
    pub fn check_memory(&self, bytes: u128, what: impl FnOnce() -> String) -> Result<()> {
        check_size(bytes, what, "the device has", self.memory)
    }
}

fn check_size(bytes: u128, what: impl FnOnce() -> String, holder: &'static str, limit: u64) -> Result<()> {
    if bytes > u128::from(limit) { Err(Error::TooLarge { what: what(), bytes, holder, limit }) } else { Ok(()) }
}
