//! Which tiles are split along k, and how finely. The host's side of `pieces.cl`.

use super::cost::estimate;
use super::geometry::Geometry;
use crate::device::Description;
use crate::ops::gemm::{Gemm, require};

/// The pieces that meet at once. The last of them to arrive reads the sums of all.
pub const FAN_IN: usize = 16;

/// Pieces fill at most this many waves, which bounds the scratch.
const MAX_WAVES: usize = 4;

/// llvmpipe silently abandons a kernel's loops once they have made this many passes in all.
const LLVMPIPE_PASSES: u32 = 65_535;

/// The first `whole` tiles get a work-group each. The other `cut` get `pieces` each, of up to `depth` terms.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub whole: usize,
    pub cut: usize,
    pub pieces: usize,
    pub depth: usize,
}

impl Split {
    /// Cuts the last `cut` tiles into at most `pieces`, each of whole steps and none empty.
    pub fn new(gemm: &Gemm, geometry: &Geometry, cut: usize, pieces: usize) -> Self {
        let depth = gemm.k.div_ceil(pieces).max(1).next_multiple_of(geometry.knobs.step() as usize);
        let pieces = gemm.k.div_ceil(depth).max(1);
        let cut = if pieces > 1 { cut } else { 0 };
        Self { whole: geometry.knobs.tiles(gemm) - cut, cut, pieces, depth }
    }

    /// The split that is estimated to end soonest. Only the tiles of the last, part-filled wave are cut.
    pub fn choose(gemm: &Gemm, geometry: &Geometry, device: &Description) -> Result<Self, String> {
        let (tiles, wave) = (geometry.knobs.tiles(gemm), (geometry.knobs.wave * device.compute_units) as usize);
        if device.is_llvmpipe() && gemm.k > llvmpipe_depth(geometry) {
            return Self::for_llvmpipe(gemm, geometry);
        }
        let (cut, none) = (tiles.checked_rem(wave).unwrap_or(0), Self::new(gemm, geometry, 0, 1));
        if cut == 0 {
            return Ok(none);
        }
        // Fewer pieces than would fill the waves can be faster, because they meet sooner.
        let filling = (1..=MAX_WAVES).map(|waves| waves * wave / cut);
        let fewer = std::iter::successors(Some(2), |pieces| Some(pieces * 2)).take_while(|pieces| pieces * cut < wave);
        let splits = fewer.chain(filling).map(|pieces| Self::new(gemm, geometry, cut, pieces));
        let time = |split: &Self| estimate(geometry, split, gemm.k, device);
        Ok([none].into_iter().chain(splits).min_by(|one, other| time(one).total_cmp(&time(other))).unwrap_or(none))
    }

    /// Every tile, in pieces that llvmpipe can finish.
    fn for_llvmpipe(gemm: &Gemm, geometry: &Geometry) -> Result<Self, String> {
        let (knobs, depth) = (&geometry.knobs, llvmpipe_depth(geometry));
        let sums = knobs.thread_m * knobs.thread_n;
        let most =
            ((LLVMPIPE_PASSES - NESTING * sums) / (2 * sums / geometry.runs[1] + 2 * knobs.thread_m + 2)) as usize;
        require(gemm.k <= most * depth, || format!("llvmpipe can sum only {} terms with it", most * depth))?;
        Ok(Self::new(gemm, geometry, knobs.tiles(gemm), gemm.k.div_ceil(depth)))
    }
}

/// Nested loops make at most this many passes for each element that they handle.
const NESTING: u32 = 6;

/// The terms that one work-group can sum within llvmpipe's limit, even if no loop is unrolled.
fn llvmpipe_depth(Geometry { knobs, a, b, .. }: &Geometry) -> usize {
    let sums = knobs.thread_m * knobs.thread_n;
    let step = knobs.tile_k * (sums + knobs.thread_m + knobs.thread_n) + 2 * (a.elements() + b.elements());
    let ending = (3 + 2 * knobs.slices.ilog2()) * sums;
    (((LLVMPIPE_PASSES / NESTING - ending) / step).max(1) * knobs.step()) as usize
}
