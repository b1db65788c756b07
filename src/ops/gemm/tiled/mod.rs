//! The portable tiled family. Its kernel is in `kernels/gemm/tiled/`.

mod loads;
mod presets;
mod source;

pub use presets::defaults;

use super::args::gemm_args;
use super::{Gemm, require};
use crate::config::{Config, Family, knobs};
use crate::device::Description;
use crate::plan::{Launch, Plan};
use loads::Loads;

knobs! {
    /// Rows of C for a work-group.
    tile_m: [8, 16, 32, 64, 96, 128, 192, 256], absent 64;
    /// Columns of C for a work-group.
    tile_n: [8, 16, 32, 64, 96, 128, 192, 256], absent 64;
    /// Terms in one step of the main loop.
    tile_k: [4, 8, 16, 32], absent 8;
    /// Rows of a work-item's register tile.
    thread_m: [1, 2, 4, 8, 12, 16], absent 4;
    /// Columns of a work-item's register tile.
    thread_n: [1, 2, 4, 8, 12, 16], absent 4;
    /// Floats that move and multiply together.
    vector: [1, 2, 4], absent 4;
    /// Steps held in local memory: 0 uses none, and 2 is double buffering.
    stages: [0, 1, 2], absent 1;
    /// With two stages, the terms between the barrier and the end of the loop's body.
    lead: [1, 2, 3, 4, 8, 16], absent 2;
    /// Vectors added to each row of a tile that is transposed on its way into local memory, to spread it over banks.
    pad: [0, 1, 2], absent 1;
    /// Terms unrolled within a step.
    unroll: [1, 2, 4, 8, 16, 32], absent 32;
    /// Tile order: the rows of tiles that groups walk down before they move right.
    band: [1, 2, 4, 8, 16], absent 1;
    /// How many of 32 consecutive work-items lie side by side along n.
    warp_n: [2, 4, 8, 16, 32], absent 8;
    /// The order of a term's multiply-adds: 0 by vectors, 1 in a zigzag along rows, 2 in a zigzag along columns.
    walk: [0, 1, 2], absent 0;
    /// 1 multiplies with `fma`, and 0 with `mad`.
    fma: [0, 1], absent 0;
}

pub static FAMILY: Family = Family { name: "tiled", knobs: KNOBS, presets: presets::PRESETS };

/// More sums than these spill on every GPU: for one work-item, and for one group.
const MAX_THREAD_SUMS: u32 = 128;
const MAX_GROUP_SUMS: u32 = 256 * 128;

/// llvmpipe silently abandons a kernel's loops once they have made this many passes in all.
const LLVMPIPE_PASSES: u32 = 65_535;

/// The launches into which a deep product may be split to stay within that.
const MAX_LAUNCHES: usize = 1 << 15;

impl Knobs {
    fn threads(&self) -> u32 {
        self.tile_m / self.thread_m * (self.tile_n / self.thread_n)
    }

    fn groups(&self, gemm: &Gemm) -> u64 {
        gemm.m.div_ceil(self.tile_m as usize) as u64 * gemm.n.div_ceil(self.tile_n as usize) as u64
    }

    fn check(&self, device: &Description) -> Result<(), String> {
        let Self { tile_m, tile_n, thread_m, thread_n, vector, .. } = *self;
        require(tile_m % thread_m == 0 && tile_n % thread_n == 0, || {
            format!("a {thread_m}x{thread_n} register tile does not divide a {tile_m}x{tile_n} group tile")
        })?;
        require(thread_m % vector == 0 && thread_n % vector == 0, || {
            format!("vectors of {vector} do not divide a {thread_m}x{thread_n} register tile")
        })?;
        require(thread_m * thread_n <= MAX_THREAD_SUMS && tile_m * tile_n <= MAX_GROUP_SUMS, || {
            "its sums do not fit in registers".to_owned()
        })?;
        require(self.threads() as usize <= device.max_group_size, || {
            format!("it needs {} work-items a group, and the device allows {}", self.threads(), device.max_group_size)
        })
    }
}

pub fn plan(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let knobs = Knobs::from(config);
    knobs.check(device)?;
    let a = Loads::arrange(&knobs, gemm.a, knobs.tile_m, knobs.thread_m)?;
    let b = Loads::arrange(&knobs, gemm.b, knobs.tile_n, knobs.thread_n)?;
    let local_bytes = u64::from(knobs.stages * knobs.tile_k * (a.pitch + b.pitch)) * size_of::<f32>() as u64;
    require(local_bytes <= device.local_memory, || {
        format!("it needs {local_bytes} bytes of local memory, and the device has {}", device.local_memory)
    })?;
    let (groups, threads) = (knobs.groups(gemm), knobs.threads());
    require(groups.saturating_mul(threads.into()) <= i32::MAX as u64, || "it needs too many work-items".to_owned())?;

    let depth = if device.is_llvmpipe() { llvmpipe_depth(&knobs, &a, &b) } else { gemm.k.max(1) };
    require(gemm.k.div_ceil(depth) <= MAX_LAUNCHES, || format!("llvmpipe can sum only {depth} terms in a launch"))?;
    let launches = (0..gemm.k.max(1)).step_by(depth).map(|start| Launch {
        kernel: "gemm",
        groups: groups as usize,
        group_size: threads as usize,
        args: gemm_args(gemm, start..gemm.k.min(start + depth)),
    });
    Ok(Plan {
        source: source::source(&knobs, &a, &b, gemm.c_alignment),
        launches: launches.collect(),
        scratch_bytes: 0,
    })
}

/// The terms that one launch can sum within llvmpipe's limit, even if no loop is unrolled.
fn llvmpipe_depth(knobs: &Knobs, a: &Loads, b: &Loads) -> usize {
    // Nested loops make at most this many passes for each element that they handle.
    const NESTING: u32 = 6;
    let sums = knobs.thread_m * knobs.thread_n;
    let step = knobs.tile_k * (sums + knobs.thread_m + knobs.thread_n) + 2 * (a.elements() + b.elements());
    let steps = (LLVMPIPE_PASSES / NESTING - 3 * sums) / step;
    (steps.max(1) * knobs.tile_k) as usize
}

/// A work-group's rows, columns and step of k.
pub fn tile(config: &Config) -> [u32; 3] {
    let knobs = Knobs::from(config);
    [knobs.tile_m, knobs.tile_n, knobs.tile_k]
}
