//! How threads divide the loads of one input. The host side of `kernels/matrix/stage.cl`.

use crate::ops::gemm::Access;
use crate::ops::problem::require;
use crate::types::dtype::WIDEST_LOAD;
use crate::types::source::constants;

/// One row of the banks of local memory, in bytes.
const BANKS: u32 = 128;

/// An input that is not K-major takes a load for each k of a run, so its runs are no longer than this.
const MAX_TRANSPOSED_RUN: u32 = 8;

/// A work-item's share of one input in one iteration of the main loop. All its sizes are powers of two.
pub struct Loader {
    along_k: bool,
    /// The bytes in an element.
    size: u32,
    /// Elements in one load.
    width: u32,
    /// The consecutive values of k that it takes for each of its x.
    run: u32,
    /// The values of x that the work-group covers in one pass, and the passes.
    span_x: u32,
    passes_x: u32,
    /// The bytes from one slab to the next.
    pub pitch: u32,
}

impl Loader {
    /// For a tile of `tile_x` by `block_k` elements of this `size`.
    pub fn new(
        input: Access,
        size: u32,
        [tile_x, block_k]: [u32; 2],
        slab_bytes: u32,
        threads: u32,
    ) -> Result<Self, String> {
        let (share, longest) = (tile_x * block_k / threads, WIDEST_LOAD as u32 / size);
        let run = share.min(if input.along_k { longest } else { MAX_TRANSPOSED_RUN });
        let is_even = run * size >= 4 && block_k <= run * threads;
        require(is_even, || format!("{threads} work-items cannot share the loads of a tile evenly"))?;
        let width = input.alignment.min(if input.along_k { run } else { share / run });
        let span_x = threads / (block_k / run) * if input.along_k { 1 } else { width };
        // Threads that write to neighbouring slabs then start in different banks.
        let pad = (BANKS / (block_k * size / slab_bytes)).max(slab_bytes) % BANKS;
        let pitch = tile_x * slab_bytes + pad;
        Ok(Self { along_k: input.along_k, size, width, run, span_x, passes_x: tile_x / span_x, pitch })
    }

    fn load_k(&self) -> u32 {
        if self.along_k { self.width } else { 1 }
    }

    /// The registers that hold its loads and their addresses.
    pub fn registers(&self) -> u32 {
        self.passes_x * (self.run / self.load_k() * (self.width * self.size).div_ceil(4) + 2)
    }

    /// The macros that `stage.cl` and `loader.cl` know as `OWN(...)`.
    pub fn constants(&self, prefix: &str) -> Vec<(String, u32)> {
        let macros = [
            ("ALONG_K", u32::from(self.along_k)),
            ("WIDTH", self.width),
            ("SPAN_X", self.span_x),
            ("SPAN_K", self.load_k()),
            ("PASSES_X", self.passes_x),
            ("PASSES_K", self.run / self.load_k()),
            ("RUN_K", self.run),
            ("PITCH", self.pitch),
        ];
        constants(prefix, macros)
    }
}
