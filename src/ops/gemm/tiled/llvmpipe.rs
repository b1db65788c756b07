//! Keeps a deep product within what llvmpipe can sum.

use super::geometry::Geometry;
use crate::ops::gemm::require;
use crate::ops::gemm::split::Split;
use crate::ops::gemm::windows::MASK_BITS;

/// llvmpipe silently abandons a kernel's loops once they have made this many passes in all.
const PASSES: u32 = 65_535;

/// Nested loops make at most this many passes for each element that they handle.
const NESTING: u32 = 6;

/// Every tile, in pieces that llvmpipe can finish.
pub fn split(geometry: &Geometry) -> Result<Split, String> {
    let (Geometry { knobs, tiling, .. }, depth) = (geometry, depth(geometry));
    let sums = knobs.thread_m * knobs.thread_n;
    let most = ((PASSES - NESTING * sums) / (2 * sums / geometry.runs[1] + 2 * knobs.thread_m + 2)) as usize;
    require(tiling.terms <= most * depth, || format!("llvmpipe can sum only {} terms with it", most * depth))?;
    Ok(tiling.cut(tiling.tiles, tiling.terms.div_ceil(depth)))
}

/// The terms that one work-group can sum within llvmpipe's limit, even if no loop is unrolled.
pub fn depth(Geometry { knobs, a, b, gathers, .. }: &Geometry) -> usize {
    let sums = knobs.thread_m * knobs.thread_n;
    let step = knobs.tile_k * (sums + knobs.thread_m + knobs.thread_n) + 2 * (a.elements() + b.elements());
    let ending = (3 + 2 * knobs.slices.ilog2()) * sums;
    let masks = u32::from(*gathers) * b.elements() * 2 * MASK_BITS as u32 / NESTING;
    (((PASSES / NESTING - ending - masks) / step).max(1) * knobs.step()) as usize
}
