//! Joins the tiled kernel from its parts. A knob with no effect leaves no trace, so equal kernels have equal sources.

use num_integer::gcd;

use super::geometry::Geometry;
use crate::ops::gemm::args::{FOR_A, FOR_B, program};
use crate::ops::gemm::split_k::{FAN_IN, slots_at_once};
use crate::ops::gemm::{Gemm, WARP};
use crate::ops::program::part;
use crate::types::plan::constants;
use crate::types::{Description, Source};

/// With a `fence`, the pieces of a split meet within their launch.
pub fn source(gemm: &Gemm, geometry: &Geometry, fence: Option<&'static str>, device: &Description) -> Source {
    // PoCL's time to build a work-group grows exponentially with the loops that make masks.
    let gemm = &if device.is_pocl_cpu() { gemm.without_masks() } else { *gemm };
    let Geometry { knobs, a, b, .. } = geometry;
    let mut macros =
        [tile_constants(geometry, gemm.c_alignment), a.constants("A_", knobs), b.constants("B_", knobs)].concat();
    let loads_per_slot = knobs.thread_m * knobs.thread_n / geometry.runs[1];
    let optional = [
        (knobs.stages > 0, "UNROLL", knobs.unroll.min(knobs.tile_k)),
        (knobs.stages > 1, "LEAD", knobs.lead.min(knobs.tile_k)),
        (knobs.walk > 0, "ZIGZAG_COLUMNS", u32::from(knobs.walk == 2)),
        (geometry.can_split, "SLOTS_AT_ONCE", slots_at_once(loads_per_slot)),
        (fence.is_some(), "FAN_IN", FAN_IN as u32),
    ];
    macros.extend(optional.into_iter().filter(|(used, ..)| *used).map(|(_, name, value)| (name.to_owned(), value)));

    let walk = if knobs.walk > 0 {
        &[part!("gemm/tiled/walk_zigzag.cl")][..]
    } else {
        &[part!("gemm/tiled/walk_vectors.cl")][..]
    };
    let (fetch_a, fetch_b) = (
        &[part!("gemm/tiled/fetch.cl")][..],
        if gemm.windows.is_some() { &[part!("conv/tiled.cl")][..] } else { &[part!("gemm/tiled/fetch.cl")][..] },
    );
    let (held, main_loop) = match knobs.stages {
        0 => (&[part!("gemm/tiled/held.cl")][..], &[part!("gemm/tiled/loop_direct.cl")][..]),
        1 => (
            &[part!("gemm/tiled/held.cl"), part!("gemm/tiled_loader.cl")][..],
            &[part!("gemm/tiled/stage.cl"), part!("gemm/tiled/loop_single.cl")][..],
        ),
        _ => (
            &[part!("gemm/tiled/held.cl"), part!("gemm/tiled_loader.cl")][..],
            &[part!("gemm/tiled/stage.cl"), part!("gemm/tiled/loop_double.cl")][..],
        ),
    };
    let entry = match (geometry.can_split, fence) {
        (false, _) => &[part!("gemm/kernel_whole.cl")][..],
        (true, Some(_)) => {
            &[part!("gemm/split_k.h"), part!("gemm/meet_by_tickets.cl"), part!("gemm/kernel_split.cl")][..]
        }
        (true, None) => &[part!("gemm/split_k.h"), part!("gemm/meet_by_launch.cl"), part!("gemm/kernel_split.cl")][..],
    };
    let head =
        [fence.as_slice(), &[part!("gemm/tile.h"), part!("gemm/tiled.cl"), part!("gemm/tiled/passes.cl")][..], walk]
            .concat();
    let tail = &[part!("gemm/tiled/slices.cl"), part!("gemm/store.cl")][..];
    program(gemm, device, macros, &[&head, FOR_A, fetch_a, held, FOR_B, fetch_b, held, main_loop, tail, entry].concat())
}

fn tile_constants(geometry: &Geometry, c_alignment: u32) -> Vec<(String, u32)> {
    let Geometry { knobs, runs: [run_m, run_n], a, b, slices_first, .. } = geometry;
    let [down, across] = knobs.team();
    let warp_n = gcd(across, knobs.warp_n);
    let warp_m = gcd(down, WARP / warp_n);
    // From local memory, neighbours read neighbouring runs, which lie in different banks. With none, a work-item's runs
    // touch, so that it can fetch them as one block.
    let pitches =
        |thread: u32, run: u32, lanes: u32| if knobs.stages == 0 { (thread, run) } else { (run, lanes * run) };
    let (lane_pitch_m, run_pitch_m) = pitches(knobs.thread_m, *run_m, warp_m);
    let (lane_pitch_n, run_pitch_n) = pitches(knobs.thread_n, *run_n, warp_n);
    let turn = match (knobs.stages, slices_first) {
        (0, true) => a.depth().max(b.depth()),
        (0, false) => knobs.tile_k,
        _ => knobs.step(),
    };
    let macros = [
        ("TILE_M", knobs.tile_m),
        ("TILE_N", knobs.tile_n),
        ("TILE_K", knobs.tile_k),
        ("THREAD_M", knobs.thread_m),
        ("THREAD_N", knobs.thread_n),
        ("SLICES", knobs.slices),
        ("SLICES_FIRST", u32::from(*slices_first)),
        ("TURN", turn),
        ("VECTOR", knobs.vector),
        ("VECTOR_M", *run_m),
        ("VECTOR_N", *run_n),
        ("SHARED_VECTORS", geometry.shared_vectors()),
        ("BAND", knobs.band),
        ("FUSED", knobs.fma),
        ("WARP_M", warp_m),
        ("WARP_N", warp_n),
        ("LANE_PITCH_M", lane_pitch_m),
        ("LANE_PITCH_N", lane_pitch_n),
        ("RUN_PITCH_M", run_pitch_m),
        ("RUN_PITCH_N", run_pitch_n),
        ("C_WIDTH", c_alignment.min(*run_n)),
    ];
    constants("", macros)
}
