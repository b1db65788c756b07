//! The families for NVIDIA's tensor cores, `mma` and `wgmma`. Each turns its knobs into a [`Kernel`], and all that
//! follows from that is common to both. Their kernels are in `kernels/nvidia/`. `quantized/` has the two
//! families for quantized weights, `attention.rs` the one for attention, and `f16x3.rs` the one that emulates `f32`.

mod arithmetic;
mod attention;
mod cost;
mod defaults;
mod f16x3;
mod inputs;
mod kernel;
mod mma;
#[cfg(feature = "cli")]
mod probe;
mod quantized;
#[cfg(test)]
mod tests;
mod wgmma;

use arithmetic::Arithmetic;
pub use attention::FLASH_MMA;
pub use cost::with_memory;
use defaults::{adapt, candidates};
pub use f16x3::F16X3;
use kernel::Kernel;
#[cfg(feature = "cli")]
pub use probe::probe;
pub use quantized::{QMMA, QWGMMA};

use super::gemm::split_k::FAN_IN;
use super::gemm::{Gemm, GemmFamily};
use super::{Op, SelfTest};
use crate::types::{Config, Description, Family, Plan};

/// The first compute capability with `cp.async`, and with tensor cores for every real type.
const AMPERE: u32 = 80;

/// The only compute capability with `wgmma`.
const HOPPER: u32 = 90;

const WARP: u32 = 32;

pub static MMA: GemmFamily =
    gemm_family(&mma::FAMILY, |gemm, device| candidates(gemm, device).filter(|config| !is_wgmma(config)).collect());

pub static WGMMA: GemmFamily = GemmFamily {
    loads_with_tma: true,
    ..gemm_family(&wgmma::FAMILY, |gemm, device| candidates(gemm, device).filter(is_wgmma).collect())
};

const fn gemm_family(family: &'static Family, defaults: fn(&Gemm, &Description) -> Vec<Config>) -> GemmFamily {
    GemmFamily {
        plan_smoke_test,
        adapt,
        self_test,
        supports_i8: true,
        supports_im2col: true,
        supports_groups: true,
        narrowest_load: mma::MIN_COPY_BYTES,
        ..GemmFamily::new(family, plan, smoke_test_size, time, defaults)
    }
}

/// The bytes in a line of a tile, which is also `BLOCK_K` elements.
const LINE: u32 = 128;

/// Enough splits for two levels of the reduction's tree.
const TEST_SPLITS: usize = FAN_IN + 2;

/// Whether the device has tensor cores that may multiply this GEMM's elements.
pub fn can_compete(gemm: &Gemm, device: &Description) -> bool {
    device.compute_capability() >= Some(AMPERE) && Arithmetic::of(gemm.math).is_ok()
}

pub fn has_wgmma(device: &Description) -> bool {
    wgmma::check_device(device).is_ok()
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
    kernel.plan(&kernel.choose_split(device)?, device.compute_units() as usize, device)
}

/// A full tile each way, and one `BLOCK_K` for each split of the smoke test but the last.
fn smoke_test_size(gemm: &Gemm, config: &Config, device: &Description) -> Result<[u32; 3], String> {
    let Kernel { tile: [m, n], tiling, .. } = kernel(gemm, config, device)?;
    Ok([m, n, ((TEST_SPLITS - 1) * tiling.block_k) as u32])
}

/// All tiles but one are split, unless in ping-pong. It plans for few compute units, so that a persistent work-group
/// takes several jobs.
fn plan_smoke_test(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let kernel = kernel(gemm, config, device)?;
    let (splits, units) = if kernel.is_pingpong() { (1, 1) } else { (TEST_SPLITS, 3) };
    kernel.plan(&kernel.tiling.split(kernel.tiling.tiles - 1, splits), units, device)
}

fn time(gemm: &Gemm, config: &Config, device: &Description) -> Option<f64> {
    let kernel = kernel(gemm, config, device).ok()?;
    Some(cost::estimate(&kernel, &kernel.choose_split(device).ok()?, device))
}

/// A self-test declares about as much local memory as any config that it stands for. `mma` has two, since its smaller
/// configs need no more than the driver reports.
fn self_test(gemm: &Gemm, config: &Config, device: &Description) -> Option<SelfTest> {
    self_test_of(is_wgmma(config), kernel(gemm, config, device).ok()?.local_bytes, device)
}

fn self_test_of(uses_wgmma: bool, local_bytes: u32, device: &Description) -> Option<SelfTest> {
    let (family, feature, settings) = match u64::from(local_bytes) > device.local_memory {
        _ if uses_wgmma => (&wgmma::FAMILY, "wgmma", "tile_m=128,tile_n=256,stages=4,outboxes=2"),
        true => (&mma::FAMILY, "mma with large tiles", "tile_m=128,tile_n=128,stages=8"),
        false => (&mma::FAMILY, "mma", "tile_m=64,tile_n=64,stages=2"),
    };
    let op = Op::Gemm("256 dtype=f16".parse().ok()?);
    Some(SelfTest { feature, op, config: family.config(settings).ok()? })
}
