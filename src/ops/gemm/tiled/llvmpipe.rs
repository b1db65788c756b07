//! Keeps a deep product within what llvmpipe can sum.

use super::geometry::Geometry;
use crate::ops::gemm::im2col::MASK_BITS;
use crate::ops::gemm::require;
use crate::ops::gemm::split_k::SplitK;

/// llvmpipe silently abandons a kernel's loops once they have made this many passes in all.
const PASSES: u32 = 65_535;

/// Nested loops make at most this many passes for each element that they handle.
const NESTING: u32 = 6;

/// Every tile, in pieces that llvmpipe can finish.
pub fn split(geometry: &Geometry) -> Result<SplitK, String> {
    let (Geometry { knobs, tiling, .. }, depth) = (geometry, depth(geometry));
    let sums = knobs.thread_m * knobs.thread_n;
    let most = ((PASSES - NESTING * sums) / (2 * sums / geometry.runs[1] + 2 * knobs.thread_m + 2)) as usize;
    require(tiling.k <= most * depth, || format!("llvmpipe can sum only {} terms with it", most * depth))?;
    Ok(tiling.split(tiling.tiles, tiling.k.div_ceil(depth)))
}

/// The terms that one work-group can sum within llvmpipe's limit, even if no loop is unrolled.
pub fn depth(Geometry { knobs, a, b, gathers, .. }: &Geometry) -> usize {
    let sums = knobs.thread_m * knobs.thread_n;
    let step = knobs.tile_k * (sums + knobs.thread_m + knobs.thread_n) + 2 * (a.elements() + b.elements());
    let ending = (3 + 2 * knobs.slices.ilog2()) * sums;
    let masks = u32::from(*gathers) * b.elements() * 2 * MASK_BITS as u32 / NESTING;
    (((PASSES / NESTING - ending - masks) / step).max(1) * knobs.block_k()) as usize
}

/// The split for `kernels/wgsl/`, which may run on lavapipe: `best` if that can finish it, and otherwise every tile in
/// the fewest pieces that it can. These kernels have no loop within a term, so they go much deeper.
pub fn split_in_wgsl(Geometry { knobs, tiling, .. }: &Geometry, best: SplitK) -> Result<SplitK, String> {
    /// For the series in an epilogue's functions.
    const SPARE: u32 = 8_000;
    let accumulators = knobs.thread_m * knobs.thread_n;
    let staging = [knobs.tile_m, knobs.tile_n].map(|side| (side * knobs.block_k()).div_ceil(knobs.threads()) + 1);
    let step = 2 + knobs.tile_k + knobs.stages.min(1) * (staging[0] + staging[1]);
    let left = PASSES - SPARE - (1 + 2 * knobs.slices.ilog2()) * (accumulators + 2);
    let (depth, most) = ((left / step * knobs.block_k()) as usize, (left / (accumulators + 2)) as usize);
    let deepest = if best.whole_tiles > 0 { tiling.k } else { best.split_size };
    if deepest <= depth && best.splits <= most {
        return Ok(best);
    }
    require(tiling.k <= most * depth, || format!("lavapipe can sum only {} terms with it", most * depth))?;
    Ok(tiling.split(tiling.tiles, tiling.k.div_ceil(depth)))
}
