//! The macros of `kernels/gemm/tiled.cl`. A knob with no effect leaves no trace, so equal kernels have equal sources.

use num_integer::gcd;

use super::geometry::Geometry;
use crate::ops::gemm::args::gemm_program;
use crate::ops::gemm::{Gemm, split_k};
use crate::types::source::constants;
use crate::types::{Description, Source};

pub fn source(gemm: &Gemm, geometry: &Geometry, device: &Description) -> Source {
    // Padding masks are made in loops.
    let gemm = &if device.can.builds_loops_slowly { gemm.clone().without_masks() } else { gemm.clone() };
    let Geometry { knobs, a, b, .. } = geometry;
    let tile = tile_constants(geometry, gemm.c_alignment, device.can.warp_size);
    let mut macros = [tile, a.constants("A_", knobs), b.constants("B_", knobs)].concat();
    macros.extend((knobs.stages > 0).then(|| ("UNROLL".to_owned(), knobs.unroll.min(knobs.tile_k))));
    macros.extend((knobs.stages > 1).then(|| ("LEAD".to_owned(), knobs.lead.min(knobs.tile_k))));
    let mut source = gemm_program("gemm/tiled.cl", gemm, macros, device);
    if geometry.can_split {
        split_k::define(&mut source, knobs.thread_m * knobs.thread_n / geometry.runs[1], device);
    }
    source
}

fn tile_constants(geometry: &Geometry, c_alignment: u32, warp_size: u32) -> Vec<(String, u32)> {
    let Geometry { knobs, runs: [run_m, run_n], a, b, slices_first, .. } = geometry;
    let [down, across] = knobs.team();
    let warp_n = gcd(across, knobs.warp_n);
    let warp_m = gcd(down, warp_size / warp_n);
    // From local memory, neighbours read neighbouring runs, which lie in different banks. With none, a work-item's runs
    // touch, so that it can fetch them as one block.
    let pitches =
        |thread: u32, run: u32, lanes: u32| if knobs.stages == 0 { (thread, run) } else { (run, lanes * run) };
    let (lane_pitch_m, run_pitch_m) = pitches(knobs.thread_m, *run_m, warp_m);
    let (lane_pitch_n, run_pitch_n) = pitches(knobs.thread_n, *run_n, warp_n);
    let turn = match (knobs.stages, slices_first) {
        (0, true) => a.depth().max(b.depth()),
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
        ("SLICE_K", turn),
        ("VECTOR", knobs.vector),
        ("VECTOR_M", *run_m),
        ("VECTOR_N", *run_n),
        ("SHARED_VECTORS", geometry.shared_vectors()),
        ("BAND", knobs.band),
        ("USE_FMA", knobs.fma),
        ("FMA_ORDER", knobs.walk),
        ("STAGES", knobs.stages),
        ("WARP_M", warp_m),
        ("WARP_N", warp_n),
        ("LANE_PITCH_M", lane_pitch_m),
        ("LANE_PITCH_N", lane_pitch_n),
        ("VECTOR_PITCH_M", run_pitch_m),
        ("VECTOR_PITCH_N", run_pitch_n),
        ("C_WIDTH", c_alignment.min(*run_n)),
    ];
    constants("", macros)
}
