//! How threads divide the global loads of one input. The host side of `kernels/gemm/tiled_loader.cl`.

use num_integer::gcd;

use super::Knobs;
use crate::ops::gemm::Access;
use crate::ops::problem::require;
use crate::types::Dtype;
use crate::types::quantized::BLOCK;
use crate::types::source::constants;

/// A work-item that holds more bytes of one input than this has too few registers left for its accumulators.
const MAX_HELD: u32 = 256;

/// The smallest memory transaction, and one row of the banks of local memory, in bytes.
const SECTOR: u32 = 32;
const BANKS: u32 = 128;

/// The output pixels that neighbouring threads load together, for each unit of the knob `reach`.
const IM2COL_REACH: u32 = 32;

/// A work-item's share of one input in one iteration of the main loop. Pairs are `[x, k]`.
pub struct Loader {
    along_k: bool,
    /// Elements in one load.
    width: u32,
    /// The distance between one work-item's loads.
    span: [u32; 2],
    /// The loads that one work-item makes.
    passes: [u32; 2],
    /// The gap after the rows of each loaded vector in local memory.
    pad: u32,
    /// The numbers that a stage holds of this input.
    pub shared: u32,
}

impl Loader {
    /// The widest loads that cover the input evenly. `tile_x` and `thread_x` are the group's and the work-item's
    /// extent. For a `gathered` im2col matrix, a tap's address takes work, so a work-item loads few taps for several
    /// output pixels.
    pub fn new(
        knobs: &Knobs,
        dtype: Dtype,
        input: Access,
        gathered: bool,
        [tile_x, thread_x]: [u32; 2],
    ) -> Result<Self, String> {
        let (size, number_size) = (dtype.size() as u32, dtype.accumulator().size() as u32);
        let ([extent_x, extent_k], threads) = match knobs.stages {
            0 => ([thread_x, knobs.tile_k], 1),
            _ => ([tile_x, knobs.block_k()], knobs.threads()),
        };
        let (contiguous, strided) = if input.along_k { (extent_k, extent_x) } else { (extent_x, extent_k) };
        let widest = gcd(contiguous, input.alignment.min(knobs.vector * number_size / size));
        let reaches = match (input.along_k, gathered) {
            (true, _) => [knobs.reach * SECTOR / size, contiguous, contiguous],
            (false, true) => [knobs.reach * IM2COL_REACH, threads / gcd(strided, threads), contiguous],
            (false, false) => [contiguous; 3],
        };
        let lanes_for = |width: u32, reach: u32| gcd(reach / width, threads);
        let widths = std::iter::successors(Some(widest), |width| (*width > 1).then_some(width / 2));
        let (width, lanes) = widths
            .flat_map(|width| reaches.map(|reach| (width, lanes_for(width, reach.min(contiguous)))))
            .find(|(width, lanes)| contiguous % (width * lanes) == 0 && strided % (threads / lanes) == 0)
            // The tile is too small or too odd for all threads to take part.
            .unwrap_or((widest, lanes_for(widest, contiguous)));
        let lines = gcd(strided, threads / lanes);

        let span = if input.along_k { [lines, lanes * width] } else { [lanes * width, lines] };
        let pad = if input.along_k { knobs.pad * (BANKS / number_size / lanes).max(knobs.vector) } else { 0 };
        // A single lane along k has no bank conflicts, and so needs no padding.
        let pad = pad % (BANKS / number_size);
        let shared = (extent_k * extent_x + extent_k / width * pad).next_multiple_of(knobs.vector);
        let passes = [extent_x / span[0], extent_k / span[1]];
        let loads = Self { along_k: input.along_k, width, span, passes, pad, shared };
        require(loads.elements() * size <= MAX_HELD, || format!("a work-item would hold {} inputs", loads.elements()))?;
        Ok(loads)
    }

    /// For `kernels/quantized/tiled_loader.h`, which needs only `pad` and `shared`. A pass is a quarter of a block.
    pub fn quantized(knobs: &Knobs) -> Result<Self, String> {
        let (block_k, pad) = (knobs.block_k(), 4 * knobs.pad);
        require(knobs.stages > 0 && block_k >= 8, || "quantized weights need a stage with a k of 8".to_owned())?;
        let passes = (4 * knobs.tile_n * block_k.div_ceil(BLOCK as u32)).div_ceil(knobs.threads());
        require(16 * passes <= MAX_HELD, || format!("a work-item would hold {passes} quarters of a block"))?;
        let shared = (block_k * (knobs.tile_n + pad)).next_multiple_of(knobs.vector);
        Ok(Self { along_k: true, width: block_k.min(BLOCK as u32) / 4, span: [1; 2], passes: [passes, 1], pad, shared })
    }

    /// The elements that a work-item loads in one iteration.
    pub fn elements(&self) -> u32 {
        self.width * self.passes[0] * self.passes[1]
    }

    /// The values of k in one load.
    pub fn load_k(&self) -> u32 {
        if self.along_k { self.width } else { 1 }
    }

    /// The macros that `tiled_loader.cl` knows as `OWN(...)`.
    pub fn constants(&self, prefix: &str, knobs: &Knobs) -> Vec<(String, u32)> {
        let loading = [
            ("ALONG_K", u32::from(self.along_k)),
            ("WIDTH", self.width),
            ("SPAN_X", self.span[0]),
            ("SPAN_K", self.span[1]),
            ("PASSES_X", self.passes[0]),
            ("PASSES_K", self.passes[1]),
        ];
        let mut macros = constants(prefix, loading);
        if knobs.stages > 0 {
            let write_width = if self.along_k { 1 } else { self.width.min(knobs.vector) };
            macros.extend(constants(prefix, [("PAD", self.pad), ("SIZE", self.shared), ("WRITE_WIDTH", write_width)]));
        }
        macros
    }
}
