//! The portable tiled family. Its kernel is in `kernels/gemm/tiled.cl`.

mod cost;
mod defaults;
mod geometry;
mod llvmpipe;
mod loader;
mod source;

pub use defaults::{defaults, time};

use super::args::gemm_args;
use super::split_k::{FAN_IN, SplitK};
use super::{Gemm, GemmFamily, require};
use crate::ops::vendors;
use crate::types::config::knobs;
use crate::types::device::LoopLimit;
use crate::types::{Arg, Config, Description, Family, Launch, Plan};
use geometry::Geometry;

knobs! {
    /// 1 computes the transposed product, so that the knobs for m apply to n.
    #[expect(dead_code, reason = "the product arrives here with it applied")]
    swap: [0, 1], absent 0;
    /// Rows of C for a work-group.
    tile_m: [1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256], absent 64;
    /// Columns of C for a work-group.
    tile_n: [1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 512], absent 64;
    /// Terms that a work-item sums in one step of the main loop.
    tile_k: [2, 4, 8, 16, 32], absent 8;
    /// Rows of a work-item's register tile.
    thread_m: [1, 2, 4, 8, 12, 16], absent 4;
    /// Columns of a work-item's register tile.
    thread_n: [1, 2, 4, 8, 12, 16], absent 4;
    /// Teams in a work-group, which share the terms of its tile and add up their sums at the end.
    slices: [1, 2, 4, 8, 16, 32, 64, 128, 256], absent 1;
    /// The work-groups that fill a compute unit. Tiles that would fill only part of the device are split along k among
    /// more groups, where that is estimated to pay. 0 never splits.
    wave: [0, 1, 2, 3, 4, 6, 8, 12, 16], absent 0;
    /// The most numbers that move and multiply together.
    vector: [1, 2, 4], absent 4;
    /// Steps held in local memory: 0 uses none, and 2 is double buffering.
    stages: [0, 1, 2], absent 1;
    /// With two stages, the terms between the barrier and the end of the loop's body.
    lead: [1, 2, 3, 4, 8, 16], absent 2;
    /// What neighbours fetch together: so many 32-byte sectors of a row that runs along k, or times 32 windows.
    reach: [1, 2, 4], absent 1;
    /// 1 leaves gaps in a tile that is transposed on its way into local memory, to spread it over banks.
    pad: [0, 1], absent 1;
    /// Terms unrolled within a step.
    unroll: [1, 2, 4, 8, 16, 32], absent 32;
    /// Tile order: the rows of tiles that groups walk down before they move right.
    band: [1, 2, 4, 8, 16], absent 1;
    /// How many of 32 consecutive members of a team lie side by side along n.
    warp_n: [2, 4, 8, 16, 32], absent 8;
    /// The order of a term's multiply-adds: 0 by vectors, 1 in a zigzag along rows, 2 in a zigzag along columns.
    walk: [0, 1, 2], absent 0;
    /// 1 multiplies with `fma`, and 0 with `mad`.
    fma: [0, 1], absent 0;
}

pub static FAMILY: Family = Family { name: "tiled", knobs: KNOBS, presets: defaults::PRESETS };

pub static GEMM_FAMILY: GemmFamily = GemmFamily {
    plan_smoke_test,
    adapt: defaults::adapt,
    supports_im2col: true,
    is_portable: true,
    ..GemmFamily::new(&FAMILY, plan, smoke_test_size, comparable_time, defaults)
};

fn plan(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let geometry = Geometry::new(gemm, config.into(), device)?;
    plan_split(gemm, &geometry, choose_split(gemm, &geometry, device)?, device)
}

fn comparable_time(gemm: &Gemm, config: &Config, device: &Description) -> Option<f64> {
    time(gemm, config, device).map(|time| vendors::comparable_time(gemm, time, device))
}

/// A whole tile each way, and all but one of the pieces of a test.
fn smoke_test_size(_: &Gemm, config: &Config, device: &Description) -> Result<[u32; 3], String> {
    let knobs = Knobs::from(config);
    Ok([knobs.tile_m, knobs.tile_n, (test_pieces(&knobs, device) as u32 - 1) * knobs.block_k()])
}

/// If the program can split k, all tiles but one are cut.
fn plan_smoke_test(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let geometry = Geometry::new(gemm, config.into(), device)?;
    let split = match geometry.can_split {
        true if device.can.loop_limit == Some(LoopLimit::OpenCl) && gemm.k > llvmpipe::depth(&geometry) => {
            llvmpipe::split(&geometry)?
        }
        true => geometry.tiling.split(geometry.tiling.tiles - 1, test_pieces(&geometry.knobs, device)),
        false => geometry.tiling.split(0, 1),
    };
    plan_split(gemm, &geometry, split, device)
}

/// Enough to meet in two rounds, where pieces meet in rounds.
fn test_pieces(knobs: &Knobs, device: &Description) -> usize {
    if knobs.wave > 0 && device.can.fence.is_some() { FAN_IN + 2 } else { 3 }
}

/// The split that is estimated to end soonest.
fn choose_split(gemm: &Gemm, geometry: &Geometry, device: &Description) -> Result<SplitK, String> {
    if device.can.loop_limit == Some(LoopLimit::OpenCl) && gemm.k > llvmpipe::depth(geometry) {
        return llvmpipe::split(geometry);
    }
    let (tiling, wave) = (&geometry.tiling, (geometry.knobs.wave * device.compute_units) as usize);
    let splits = tiling.candidates(wave).filter(|split| tiling.partial_bytes(split) <= gemm.scratch_limit(device));
    let time = |split: &SplitK| cost::estimate(geometry, split, gemm.k, device);
    let best = splits.min_by(|one, other| time(one).total_cmp(&time(other))).unwrap_or(tiling.split(0, 1));
    if device.can.loop_limit == Some(LoopLimit::Wgsl) { llvmpipe::split_in_wgsl(geometry, best) } else { Ok(best) }
}

fn plan_split(gemm: &Gemm, geometry: &Geometry, split: SplitK, device: &Description) -> Result<Plan, String> {
    let (groups, group_size) = (split.jobs(), geometry.knobs.threads() as usize);
    let scratch_bytes = geometry.tiling.partial_bytes(&split);
    require(scratch_bytes as u64 <= device.max_buffer, || format!("it needs {scratch_bytes} bytes of scratch"))?;

    let fence = device.can.fence.filter(|_| geometry.can_split);
    let mut args = gemm_args(gemm);
    if geometry.can_split {
        args.extend(split.args());
        args.extend(fence.map(|_| Arg::Counters));
    }
    let gather = (split.split_tiles > 0 && fence.is_none())
        .then(|| Launch::new("gather", split.split_tiles, group_size, args.clone()));
    let local_array_bytes =
        (geometry.shared_vectors() * geometry.knobs.vector) as usize * gemm.math.types.accumulator.size();
    Ok(Plan {
        source: source::source(gemm, geometry, device),
        launches: [Launch { kernel: "gemm", groups, group_size, args, local_array_bytes }]
            .into_iter()
            .chain(gather)
            .collect(),
        scratch_bytes,
        counters: if fence.is_some() { split.slots() } else { 0 },
    })
}
