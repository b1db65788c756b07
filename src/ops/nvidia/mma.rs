//! The `mma` family, for NVIDIA's tensor cores from Ampere on. Its kernel is `kernels/nvidia/mma.cl`.

use super::arithmetic::Arithmetic;
use super::inputs::{Input, Inputs};
use super::kernel::{CommonKnobs, Kernel, Pipeline, fit_stages};
use super::{AMPERE, LINE, WARP};
use crate::ops::gemm::split_k::Tiling;
use crate::ops::gemm::{Access, Gemm};
use crate::ops::problem::require;
use crate::types::config::knobs;
use crate::types::source::constants;
use crate::types::{Config, Description, Family};

knobs! {
    /// 1 computes the transposed GEMM, so that the knobs for m apply to n.
    swap: [0, 1], absent 0;
    /// Rows of a work-group's tile of C.
    tile_m: [16, 32, 64, 128, 256], absent 64;
    /// Columns of a work-group's tile of C.
    tile_n: [16, 32, 64, 128, 256], absent 64;
    /// Rows of a warp's tile.
    warp_m: [16, 32, 64], absent 32;
    /// Columns of a warp's tile.
    warp_n: [16, 32, 64], absent 32;
    /// The most pipeline stages in local memory. Fewer are used if these do not fit.
    stages: [2, 3, 4, 5, 6, 8, 12], absent 4;
    /// The tile swizzle (Triton's `GROUP_M`): the rows of tiles that work-groups walk down before they move right.
    band: [1, 2, 4, 8, 16], absent 8;
    /// Occupancy: the work-groups that fill a compute unit.
    wave: [1, 2, 3, 4, 6, 8], absent 1;
    /// Split-K: the splits of each tile in a partial last wave. 0 leaves that to the cost model.
    split_k: [0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128], absent 0;
}

pub static FAMILY: Family = Family { name: "mma", knobs: KNOBS, presets: &[] };

/// More registers of accumulators than these spill, for one thread and for one work-group. More threads than these have
/// too few registers each.
const MAX_ACCUMULATORS: u32 = 128;
const MAX_GROUP_ACCUMULATORS: u32 = 1 << 15;
const MAX_THREADS: u32 = 512;

/// The narrowest copy that `cp.async` can make.
pub const MIN_COPY_BYTES: u32 = 4;

/// The local memory for a word of the kernel and one of the driver, and what is lost in aligning the stages.
const OVERHEAD: u32 = 2 * LINE;

/// With more copies than these for each thread and stage, the tensor cores would starve.
const MAX_COPIES: u32 = 64;

pub(super) fn kernel<'a>(gemm: &'a Gemm, config: &Config, device: &Description) -> Result<Kernel<'a>, String> {
    let capability = device.compute_capability().filter(|capability| *capability >= AMPERE);
    let capability = capability.ok_or("it is for NVIDIA GPUs from sm_80 on")?;
    let (Knobs { swap, tile_m, tile_n, warp_m, warp_n, stages, band, wave, split_k }, arithmetic) =
        (Knobs::from(config), Arithmetic::of(gemm.math)?);
    let (tile, size, is_tf32x3) = ([tile_m, tile_n], gemm.math.types.a.size() as u32, arithmetic == Arithmetic::Tf32x3);
    require(arithmetic != Arithmetic::Fp8, || "it takes no 8-bit floats".to_owned())?;
    require(warp_m <= tile_m && warp_n <= tile_n, || "a warp's tile is larger than its group's".to_owned())?;
    let threads = tile_m * tile_n / (warp_m * warp_n) * WARP;
    let registers = warp_m * warp_n / WARP * arithmetic.registers_per_accumulator();
    let fits = registers <= MAX_ACCUMULATORS && threads <= MAX_THREADS && threads * registers <= MAX_GROUP_ACCUMULATORS;
    require(fits, || "its accumulators do not fit in registers".to_owned())?;

    // `ldmatrix` cannot transpose bytes.
    let can_take = |_, input: Access| input.alignment * size >= MIN_COPY_BYTES && (input.along_k || size > 1);
    let inputs = Inputs::new(gemm, tile, [1; 2], can_take);
    require(gemm.groups.is_none() || !inputs.are_repacked(), || "it cannot repack a grouped GEMM".to_owned())?;
    let copies: u32 = inputs.each.iter().map(|input| input.lines * LINE / (input.access.alignment * size)).sum();
    require(copies <= MAX_COPIES * threads, || format!("a work-item would make {} copies a stage", copies / threads))?;
    // 3xTF32's FMA fallback may read a stage after its closing barrier, so the refill comes an iteration later.
    let idle = 1 + u32::from(is_tf32x3);
    let [stages, local_bytes] = fit_stages(stages, idle + 1, &inputs, OVERHEAD, device)?;

    let own = constants("", [("AHEAD", stages - idle), ("COMPUTE_CAPABILITY", capability)]);
    let loader = |input: Input, prefix: &str| {
        input.async_loader(prefix, gemm.math.types.a, size == 8 || (size == 4 && !input.access.along_k))
    };
    let constants = [own, loader(inputs.each[0], "A_"), loader(inputs.each[1], "B_")].concat();
    let (tiling, warp_tile) = (Tiling::new(gemm, tile, LINE / size), [warp_m, warp_n]);
    let (pipeline, knobs) = (Pipeline::CpAsync, CommonKnobs { swap, band, wave, split_k });
    Ok(Kernel { gemm, arithmetic, inputs, pipeline, tile, tiling, warp_tile, stages, local_bytes, knobs, constants })
}
