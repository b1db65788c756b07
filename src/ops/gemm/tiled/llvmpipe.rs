//! Splits a large k, to stay within llvmpipe's limit on loop iterations.

use super::geometry::Geometry;
use crate::ops::gemm::require;
use crate::ops::gemm::split_k::SplitK;

/// llvmpipe silently abandons a kernel's loops once they have made this many iterations in all.
const MAX_ITERATIONS: u32 = 65_535;

/// Nested loops make at most this many iterations for each element that they handle.
const NESTING: u32 = 6;

/// Splits every tile into jobs that llvmpipe can finish.
pub fn split(geometry: &Geometry) -> Result<SplitK, String> {
    let (Geometry { knobs, tiling, .. }, max_k) = (geometry, max_k(geometry));
    let accumulators = knobs.thread_m * knobs.thread_n;
    let per_split = 2 * accumulators / geometry.vectors[1] + 2 * knobs.thread_m + 2;
    let max_splits = ((MAX_ITERATIONS - geometry.groups - NESTING * accumulators) / per_split) as usize;
    require(tiling.k <= max_splits * max_k, || format!("llvmpipe limits its k to {}", max_splits * max_k))?;
    Ok(tiling.split(tiling.tiles, tiling.k.div_ceil(max_k)))
}

/// The largest k that one work-group can cover within llvmpipe's limit, even if no loop is unrolled.
pub fn max_k(Geometry { knobs, a, b, gathers, groups, tiling, .. }: &Geometry) -> usize {
    let accumulators = knobs.thread_m * knobs.thread_n;
    // A dot product of packed bytes has a loop of its own.
    let multiplies = accumulators * (tiling.block_k as u32 / knobs.block_k());
    // An element of an im2col matrix has loops over the axes of the image, and one over the bits of its mask.
    let gathered = u32::from(gathers[0]) * a.elements() + u32::from(gathers[1]) * b.elements();
    let loads = 2 * (a.elements() + b.elements() + gathered);
    let per_block = knobs.tile_k * (multiplies + knobs.thread_m + knobs.thread_n) + loads;
    let epilogue = (3 + 2 * knobs.slices.ilog2()) * accumulators;
    let masks = gathered * u32::BITS / NESTING;
    (((MAX_ITERATIONS - groups) / NESTING - epilogue - masks) / per_block).max(1) as usize * tiling.block_k
}

/// The split for `kernels/wgsl/`, which may run on lavapipe: `best` if that can finish it, and otherwise every tile in
/// the fewest splits that it can. These kernels have no loop within one value of k, so their limit on k is much higher.
pub fn split_in_wgsl(Geometry { knobs, tiling, .. }: &Geometry, best: SplitK) -> Result<SplitK, String> {
    /// The iterations kept for the series that an epilogue's functions evaluate.
    const SPARE: u32 = 8_000;
    let accumulators = knobs.thread_m * knobs.thread_n;
    let staging = [knobs.tile_m, knobs.tile_n].map(|side| (side * knobs.block_k()).div_ceil(knobs.threads()) + 1);
    let per_block = 2 + knobs.tile_k + knobs.stages.min(1) * (staging[0] + staging[1]);
    let left = MAX_ITERATIONS - SPARE - (1 + 2 * knobs.slices.ilog2()) * (accumulators + 2);
    let (max_k, max_splits) = ((left / per_block * knobs.block_k()) as usize, (left / (accumulators + 2)) as usize);
    let job_k = if best.whole_tiles > 0 { tiling.k } else { best.split_size };
    if job_k <= max_k && best.splits <= max_splits {
        return Ok(best);
    }
    require(tiling.k <= max_splits * max_k, || format!("lavapipe limits its k to {}", max_splits * max_k))?;
    Ok(tiling.split(tiling.tiles, tiling.k.div_ceil(max_k)))
}
