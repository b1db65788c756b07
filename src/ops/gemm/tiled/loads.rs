//! How work-items divide the fetching of an input. The host's side of `fetch.cl` and `share.cl`.

use num_integer::gcd;

use super::Knobs;
use crate::ops::gemm::{Access, require};
use crate::plan::constants;

/// A work-item that holds more of one input than this has too few registers left for its sums.
const MAX_HELD: u32 = 64;

/// Neighbours along k cover one 32-byte sector. Going further gains no bandwidth, and brings their transposed stores
/// onto the same banks.
const SECTOR: u32 = 8;

/// A work-item's share of one input in one k step. Pairs are `[x, k]`.
pub struct Loads {
    along_k: bool,
    /// Elements in one load.
    width: u32,
    /// The distance between one work-item's loads.
    span: [u32; 2],
    /// How many it makes.
    passes: [u32; 2],
    /// The distance between rows of the tile in local memory.
    pub pitch: u32,
}

impl Loads {
    /// The widest loads that cover the input evenly. `tile_x` and `thread_x` are the group's and the work-item's
    /// extent.
    pub fn arrange(knobs: &Knobs, input: Access, tile_x: u32, thread_x: u32) -> Result<Self, String> {
        let (extent_x, threads) = if knobs.stages == 0 { (thread_x, 1) } else { (tile_x, knobs.threads()) };
        let (near, far) = if input.along_k { (knobs.tile_k, extent_x) } else { (extent_x, knobs.tile_k) };
        let reaches = [if input.along_k { near.min(SECTOR) } else { near }, near];
        let (width, lanes) = [4, 2, 1]
            .into_iter()
            .filter(|&width| width <= knobs.vector.min(input.alignment))
            .flat_map(|width| reaches.map(|reach| (width, gcd(reach / width, threads))))
            .find(|(_, lanes)| far % (threads / lanes) == 0)
            .ok_or_else(|| format!("{threads} work-items cannot share a {tile_x}x{} tile evenly", knobs.tile_k))?;

        let span = if input.along_k { [threads / lanes, lanes * width] } else { [lanes * width, threads / lanes] };
        let pitch = tile_x + if input.along_k { knobs.pad * knobs.vector } else { 0 };
        let loads =
            Self { along_k: input.along_k, width, span, passes: [extent_x / span[0], knobs.tile_k / span[1]], pitch };
        require(loads.elements() <= MAX_HELD, || format!("a work-item would hold {} inputs", loads.elements()))?;
        Ok(loads)
    }

    /// The elements that a work-item fetches in a step.
    pub fn elements(&self) -> u32 {
        self.width * self.passes[0] * self.passes[1]
    }

    /// The macros that `fetch.cl` knows as `OWN(...)`.
    pub fn constants(&self, prefix: &str) -> Vec<(String, u32)> {
        let macros = [
            ("ALONG_K", u32::from(self.along_k)),
            ("WIDTH", self.width),
            ("SPAN_X", self.span[0]),
            ("SPAN_K", self.span[1]),
            ("PASSES_X", self.passes[0]),
            ("PASSES_K", self.passes[1]),
        ];
        constants(prefix, macros)
    }
}
