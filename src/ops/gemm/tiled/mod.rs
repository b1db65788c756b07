//! The `tiled` family: a register-tiled GEMM on the FMA units of any GPU. Its kernel is `kernels/gemm/tiled.cl`.

mod cost;
mod defaults;
mod geometry;
mod llvmpipe;
mod loader;

pub use defaults::{defaults, time};

use num_integer::gcd;

use super::args::{gemm_args, gemm_program};
use super::split_k::{self, FAN_IN, SplitK};
use super::{Gemm, GemmFamily};
use crate::ops::program::use_subgroups;
use crate::ops::vendors;
use crate::types::config::knobs;
use crate::types::device::LoopLimit;
use crate::types::source::constants;
use crate::types::{Config, Description, Family, Launch, Plan, Source};
use geometry::{Geometry, k_per_number};

knobs! {
    /// 1 computes the transposed GEMM, so that the knobs for m apply to n.
    #[expect(dead_code, reason = "the GEMM arrives here already swapped")]
    swap: [0, 1], absent 0;
    /// Rows of a work-group's tile of C.
    tile_m: [1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256], absent 64;
    /// Columns of a work-group's tile of C.
    tile_n: [1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 512], absent 64;
    /// The values of k that one slice covers in an iteration of the main loop. `BLOCK_K` is this times `slices`.
    tile_k: [2, 4, 8, 16, 32], absent 8;
    /// Rows of a work-item's register tile.
    thread_m: [1, 2, 4, 8, 12, 16], absent 4;
    /// Columns of a work-item's register tile.
    thread_n: [1, 2, 4, 8, 12, 16], absent 4;
    /// Sliced-K: the thread groups in a work-group, which divide its k and reduce their accumulators at the end.
    slices: [1, 2, 4, 8, 16, 32, 64, 128, 256], absent 1;
    /// Occupancy: the work-groups that fill a compute unit. The tiles of a partial last wave get split-K, where that is
    /// estimated to pay. 0 never splits.
    wave: [0, 1, 2, 3, 4, 6, 8, 12, 16], absent 0;
    /// The vector width of loads and FMAs, at most.
    vector: [1, 2, 4], absent 4;
    /// Pipeline stages in local memory: 0 uses none, and 2 is double buffering.
    stages: [0, 1, 2], absent 1;
    /// The software pipeline's offset, with two stages: the values of k from the barrier to the end of the loop's body.
    lead: [1, 2, 3, 4, 8, 16], absent 2;
    /// The coalescing width: neighbouring threads load this many 32-byte sectors of a K-major row, or 32 times this
    /// many output pixels of an im2col matrix.
    reach: [1, 2, 4], absent 1;
    /// 1 pads a tile that is transposed on its way into local memory, to avoid bank conflicts.
    pad: [0, 1], absent 1;
    /// The unroll factor of the loop over `tile_k`.
    unroll: [1, 2, 4, 8, 16, 32], absent 32;
    /// The tile swizzle (Triton's `GROUP_M`): the rows of tiles that work-groups walk down before they move right.
    band: [1, 2, 4, 8, 16], absent 1;
    /// The warp's shape: how many of its 32 threads lie side by side along n.
    warp_n: [2, 4, 8, 16, 32], absent 8;
    /// The FMA order within an outer product: 0 by vectors, 1 in a zigzag along rows, 2 in a zigzag along columns.
    walk: [0, 1, 2], absent 0;
    /// 1 multiplies with `fma`, and 0 with `mad`. For `i8`, 1 uses the device's dot product, if it has one.
    fma: [0, 1], absent 0;
}

pub static FAMILY: Family = Family { name: "tiled", knobs: KNOBS, presets: defaults::PRESETS };

pub static GEMM_FAMILY: GemmFamily = GemmFamily {
    plan_smoke_test,
    adapt: defaults::adapt,
    supports_i8: true,
    supports_im2col: true,
    supports_quantized: true,
    supports_groups: true,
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

/// A full tile each way, and one `BLOCK_K` for each split of the smoke test but the last.
fn smoke_test_size(gemm: &Gemm, config: &Config, device: &Description) -> Result<[u32; 3], String> {
    let knobs = Knobs::from(config);
    Ok([knobs.tile_m, knobs.tile_n, (test_splits(&knobs, device) as u32 - 1) * knobs.block_k() * k_per_number(gemm)])
}

/// If the program can split k, all tiles but one are split.
fn plan_smoke_test(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let geometry = Geometry::new(gemm, config.into(), device)?;
    let split = match geometry.can_split {
        true if device.can.loop_limit == Some(LoopLimit::OpenCl) && gemm.k > llvmpipe::max_k(&geometry) => {
            llvmpipe::split(&geometry)?
        }
        true => geometry.tiling.split(geometry.tiling.tiles - 1, test_splits(&geometry.knobs, device)),
        false => geometry.tiling.split(0, 1),
    };
    plan_split(gemm, &geometry, split, device)
}

/// Enough splits for two levels of the reduction's tree, where the reduction is a tree.
fn test_splits(knobs: &Knobs, device: &Description) -> usize {
    if knobs.wave > 0 && device.can.fence.is_some() { FAN_IN + 2 } else { 3 }
}

/// The split that is estimated to end soonest.
fn choose_split(gemm: &Gemm, geometry: &Geometry, device: &Description) -> Result<SplitK, String> {
    if device.can.loop_limit == Some(LoopLimit::OpenCl) && gemm.k > llvmpipe::max_k(geometry) {
        return llvmpipe::split(geometry);
    }
    let best =
        cost::tile_cost(geometry, device.costs, device).best_split(gemm, geometry.knobs.wave, usize::MAX, device)?;
    if device.can.loop_limit == Some(LoopLimit::Wgsl) { llvmpipe::split_in_wgsl(geometry, best) } else { Ok(best) }
}

fn plan_split(gemm: &Gemm, geometry: &Geometry, split: SplitK, device: &Description) -> Result<Plan, String> {
    let local_numbers = (geometry.shared_vectors() * geometry.knobs.vector) as usize;
    let local_array_bytes = local_numbers * gemm.math.types.accumulator.size();
    let main = Launch {
        local_array_bytes,
        ..Launch::new("gemm", split.jobs(), geometry.knobs.threads() as usize, gemm_args(gemm))
    };
    let plan = Plan { source: source(gemm, geometry, device), launches: vec![main], scratch_bytes: 0, counters: 0 };
    if geometry.can_split {
        geometry.tiling.complete(plan, &split, geometry.thread_vectors(), device)
    } else {
        Ok(plan)
    }
}

/// A knob with no effect leaves no trace in the macros, so equal kernels have equal sources.
fn source(gemm: &Gemm, geometry: &Geometry, device: &Description) -> Source {
    // The kernel makes its padding masks in loops, which some compilers are very slow to build.
    let gemm = &if device.can.builds_loops_slowly { gemm.clone().without_masks() } else { gemm.clone() };
    let Geometry { knobs, a, b, .. } = geometry;
    let tile = tile_constants(geometry, gemm.c_alignment, device.can.warp_size);
    let mut macros = [tile, a.constants("A_", knobs), b.constants("B_", knobs)].concat();
    macros.extend((knobs.stages > 0).then(|| ("UNROLL".to_owned(), knobs.unroll.min(knobs.tile_k))));
    macros.extend((knobs.stages > 1).then(|| ("LEAD".to_owned(), knobs.lead.min(knobs.tile_k))));
    if k_per_number(gemm) > 1 {
        macros.extend(constants("", [("PACKED_DOTS", 1), ("NATIVE_DOT", device.can.native_dot.into())]));
    }
    let mut source = gemm_program("gemm/tiled.cl", gemm, macros, device);
    // Subgroups add only scalars, and only those of neighbouring threads.
    if geometry.slices_first && gemm.math.types.accumulator.size() == size_of::<f32>() {
        use_subgroups(&mut source, device);
    }
    if geometry.can_split {
        split_k::define(&mut source, geometry.thread_vectors(), device);
    }
    source
}

fn tile_constants(geometry: &Geometry, c_alignment: u32, warp_size: u32) -> Vec<(String, u32)> {
    let Geometry { knobs, vectors: [vector_m, vector_n], a, b, slices_first, .. } = geometry;
    let [down, across] = knobs.thread_grid();
    let warp_n = gcd(across, knobs.warp_n);
    let warp_m = gcd(down, warp_size / warp_n);
    // From local memory, neighbouring threads read neighbouring vectors, which lie in different banks. With no stages,
    // a thread's own vectors are adjacent, so that it can load them as one block.
    let pitches = |own, width: u32, lanes: u32| if knobs.stages == 0 { (own, width) } else { (width, lanes * width) };
    let (lane_pitch_m, vector_pitch_m) = pitches(knobs.thread_m, *vector_m, warp_m);
    let (lane_pitch_n, vector_pitch_n) = pitches(knobs.thread_n, *vector_n, warp_n);
    let slice_k = match (knobs.stages, slices_first) {
        (0, true) => a.load_k().max(b.load_k()),
        (0, false) => knobs.tile_k,
        _ => knobs.block_k(),
    };
    let macros = [
        ("TILE_M", knobs.tile_m),
        ("TILE_N", knobs.tile_n),
        ("TILE_K", knobs.tile_k),
        ("THREAD_M", knobs.thread_m),
        ("THREAD_N", knobs.thread_n),
        ("SLICES", knobs.slices),
        ("SLICES_FIRST", u32::from(*slices_first)),
        ("SLICE_K", slice_k),
        ("VECTOR", knobs.vector),
        ("VECTOR_M", *vector_m),
        ("VECTOR_N", *vector_n),
        ("SHARED_VECTORS", geometry.shared_vectors()),
        ("BAND", knobs.band),
        ("USE_FMA", knobs.fma),
        ("FMA_ORDER", knobs.walk),
        ("STAGES", knobs.stages),
        ("WARP_M", warp_m),
        ("WARP_N", warp_n),
        ("LANE_PITCH_M", lane_pitch_m),
        ("LANE_PITCH_N", lane_pitch_n),
        ("VECTOR_PITCH_M", vector_pitch_m),
        ("VECTOR_PITCH_N", vector_pitch_n),
        ("C_WIDTH", c_alignment.min(*vector_n)),
    ];
    constants("", macros)
}
