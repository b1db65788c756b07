//! The `mma` family, for NVIDIA's matrix units from Ampere on. Its kernel is `kernels/nvidia/mma.cl`.

use super::arithmetic::Arithmetic;
use super::inputs::{Input, Inputs};
use super::kernel::{Kernel, Pipeline, fit_stages};
use super::{AMPERE, LINE, WARP};
use crate::ops::gemm::Gemm;
use crate::ops::gemm::split_k::Tiling;
use crate::ops::problem::require;
use crate::types::config::knobs;
use crate::types::source::constants;
use crate::types::{Config, Description, Family};

knobs! {
    /// 1 computes the transposed product, so that the knobs for m apply to n.
    swap: [0, 1], absent 0;
    /// Rows of C for a work-group.
    tile_m: [16, 32, 64, 128, 256], absent 64;
    /// Columns of C for a work-group.
    tile_n: [16, 32, 64, 128, 256], absent 64;
    /// Rows of a warp's part of that.
    warp_m: [16, 32, 64], absent 32;
    /// Its columns.
    warp_n: [16, 32, 64], absent 32;
    /// The most steps held in local memory.
    stages: [2, 3, 4, 5, 6, 8, 12], absent 4;
    /// Tile order: the rows of tiles that groups walk down before they move right.
    band: [1, 2, 4, 8, 16], absent 8;
    /// The work-groups that fill a compute unit.
    wave: [1, 2, 3, 4, 6, 8], absent 1;
    /// The pieces into which the tiles of a part-filled wave are cut along k. 0 leaves that to the estimate.
    split_k: [0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128], absent 0;
}

pub static FAMILY: Family = Family { name: "mma", knobs: KNOBS, presets: &[] };

/// More registers of sums than these spill, for one work-item and for one group. More work-items have too few each.
const MAX_SUMS: u32 = 128;
const MAX_GROUP_SUMS: u32 = 1 << 15;
const MAX_THREADS: u32 = 512;

/// The narrowest asynchronous copy, in bytes.
pub const LEAST_COPY: u32 = 4;

/// The local memory for a word of the kernel and one of the driver, and what is lost in aligning the stages.
const OVERHEAD: u32 = 2 * LINE;

/// More copies than these for a work-item in each step leave no room for the products.
const MAX_COPIES: u32 = 64;

pub(super) fn kernel<'a>(gemm: &'a Gemm, config: &Config, device: &Description) -> Result<Kernel<'a>, String> {
    let generation = device.compute_capability().filter(|generation| *generation >= AMPERE);
    let generation = generation.ok_or("it is for NVIDIA GPUs from sm_80 on")?;
    let (Knobs { swap, tile_m, tile_n, warp_m, warp_n, stages, band, wave, split_k }, arithmetic) =
        (Knobs::from(config), Arithmetic::of(gemm.math)?);
    let (tile, size, is_tf32x3) = ([tile_m, tile_n], gemm.math.types.a.size() as u32, arithmetic == Arithmetic::Tf32x3);
    require(warp_m <= tile_m && warp_n <= tile_n, || "a warp's tile is larger than its group's".to_owned())?;
    let threads = tile_m * tile_n / (warp_m * warp_n) * WARP;
    let registers = warp_m * warp_n / WARP * arithmetic.registers_per_sum();
    require(registers <= MAX_SUMS && threads <= MAX_THREADS && threads * registers <= MAX_GROUP_SUMS, || {
        "its sums do not fit in registers".to_owned()
    })?;

    let inputs = Inputs::new(gemm, tile, 1, |access| access.alignment * size >= LEAST_COPY);
    let copies: u32 = inputs.each.iter().map(|input| input.lines * LINE / (input.access.alignment * size)).sum();
    require(copies <= MAX_COPIES * threads, || format!("a work-item would make {} copies a step", copies / threads))?;
    // A split may go back to a stage after the barrier that closes it, so that one is refilled a step later.
    let idle = 1 + u32::from(is_tf32x3);
    let [stages, local_bytes] = fit_stages(stages, idle + 1, &inputs, OVERHEAD, device)?;

    let own = constants("", [("AHEAD", stages - idle), ("COMPUTE_CAPABILITY", generation)]);
    let macros = [own, loader(&inputs.each[0], size, "A_"), loader(&inputs.each[1], size, "B_")].concat();
    Ok(Kernel {
        gemm,
        arithmetic,
        inputs,
        pipeline: Pipeline::CpAsync,
        tile,
        tiling: Tiling::new(gemm, tile, LINE / size),
        warp_tile: [warp_m, warp_n],
        stages,
        local_bytes,
        swap,
        band,
        wave,
        split_k,
        constants: macros,
    })
}

/// The macros of `mma_loader.cl`, for an input whose elements have this `size`.
fn loader(input: &Input, size: u32, prefix: &str) -> Vec<(String, u32)> {
    let (by_words, width) = (size == 8 || (size == 4 && !input.access.along_k), input.access.alignment);
    constants(prefix, [("WIDTH", width), ("COPY_BYTES", width * size), ("BY_WORDS", by_words.into())])
}
