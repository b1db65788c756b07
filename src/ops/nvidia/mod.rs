//! The families for NVIDIA's tensor cores, `mma` and `wgmma`. Each turns its knobs into a [`Kernel`], and all that
//! follows from that is common to both. Their kernels are in `kernels/nvidia/`.

mod arithmetic;
mod cost;
mod defaults;
mod inputs;
mod kernel;
mod mma;
#[cfg(feature = "cli")]
mod probe;
#[cfg(test)]
mod tests;
mod wgmma;

use arithmetic::Arithmetic;
pub use cost::with_memory;
use defaults::{adapt, candidates};
use kernel::Kernel;
#[cfg(feature = "cli")]
pub use probe::probe;

use super::gemm::split_k::FAN_IN;
use super::gemm::{Gemm, GemmFamily};
use super::{Op, SelfTest};
use crate::types::{Config, Description, Family, Plan};

/// The first compute capability with `cp.async`, and with tensor cores for every real type.
const AMPERE: u32 = 80;

/// The only one with `wgmma`.
const HOPPER: u32 = 90;

const WARP: u32 = 32;

pub static MMA: GemmFamily = GemmFamily {
    supports_im2col: true,
    narrowest_load: mma::LEAST_COPY,
    ..methods(&mma::FAMILY, |gemm, device| candidates(gemm, device).filter(|config| !is_wgmma(config)).collect())
};

/// It has no im2col loader.
pub static WGMMA: GemmFamily =
    methods(&wgmma::FAMILY, |gemm, device| candidates(gemm, device).filter(is_wgmma).collect());

const fn methods(family: &'static Family, defaults: fn(&Gemm, &Description) -> Vec<Config>) -> GemmFamily {
    GemmFamily { plan_smoke_test, adapt, self_test, ..GemmFamily::new(family, plan, smoke_test_size, time, defaults) }
}

/// The bytes in a line of a tile, and so in a step of the main loop.
const LINE: u32 = 128;

/// Enough to meet in two rounds.
const TEST_PIECES: usize = FAN_IN + 2;

/// Whether the device has matrix units that may multiply this product's elements.
pub fn can_compete(gemm: &Gemm, device: &Description) -> bool {
    device.compute_capability() >= Some(AMPERE) && Arithmetic::of(gemm.math).is_ok()
}

fn is_wgmma(config: &Config) -> bool {
    config.family().name == wgmma::FAMILY.name
}

fn kernel<'a>(gemm: &'a Gemm, config: &Config, device: &Description) -> Result<Kernel<'a>, String> {
    gemm.check_sizes()?;
    if is_wgmma(config) { wgmma::kernel(gemm, config, device) } else { mma::kernel(gemm, config, device) }
}

fn plan(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let kernel = kernel(gemm, config, device)?;
    kernel.plan(&kernel.choose_split(device)?, device.compute_units as usize, device)
}

/// A whole tile each way, and all but one of the pieces of a test.
fn smoke_test_size(gemm: &Gemm, config: &Config, device: &Description) -> Result<[u32; 3], String> {
    let Kernel { tile: [m, n], tiling, .. } = kernel(gemm, config, device)?;
    Ok([m, n, ((TEST_PIECES - 1) * tiling.block_k) as u32])
}

/// All tiles but one are cut, and work-groups that take several jobs are few.
fn plan_smoke_test(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let kernel = kernel(gemm, config, device)?;
    kernel.plan(&kernel.tiling.split(kernel.tiling.tiles - 1, TEST_PIECES), 3, device)
}

/// The estimate for a config, if it fits.
fn time(gemm: &Gemm, config: &Config, device: &Description) -> Option<f64> {
    let kernel = kernel(gemm, config, device).ok()?;
    Some(cost::estimate(&kernel, &kernel.choose_split(device).ok()?, device))
}

/// A test declares about as much local memory as any config that it stands for. `mma` has two, since it can do with
/// what the driver admits to.
fn self_test(gemm: &Gemm, config: &Config, device: &Description) -> Option<SelfTest> {
    let (feature, settings) = match kernel(gemm, config, device).ok()?.local_bytes {
        _ if is_wgmma(config) => ("wgmma", "tile_m=128,tile_n=256,stages=4,outboxes=2"),
        bytes if u64::from(bytes) > device.local_memory => ("mma with large tiles", "tile_m=128,tile_n=128,stages=8"),
        _ => ("mma", "tile_m=64,tile_n=64,stages=2"),
    };
    let op = Op::Gemm("256 dtype=f16".parse().ok()?);
    Some(SelfTest { feature, op, config: config.family().config(settings).ok()? })
}
