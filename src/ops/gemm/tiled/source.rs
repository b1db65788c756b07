//! Joins the tiled kernel from its parts. A knob with no effect leaves no trace, so equal kernels have equal sources.

use num_integer::gcd;

use super::Knobs;
use super::loads::Loads;
use crate::ops::gemm::args::OPERANDS;
use crate::plan::{Source, constants};

macro_rules! part {
    ($file:literal) => {
        include_str!(concat!("../../../../kernels/gemm/tiled/", $file))
    };
}

/// The parts that follow speak of this input.
const FOR_A: &str = "#define OWN(name) A_##name\n";
const FOR_B: &str = "#undef OWN\n#define OWN(name) B_##name\n";

const WARP: u32 = 32;

pub fn source(knobs: &Knobs, a: &Loads, b: &Loads, c_alignment: u32) -> Source {
    let mut macros = [tile_constants(knobs, c_alignment), a.constants("A_"), b.constants("B_")].concat();
    if knobs.stages > 0 {
        let unroll = knobs.unroll.min(knobs.tile_k);
        macros.extend(constants("", [("A_PITCH", a.pitch), ("B_PITCH", b.pitch), ("UNROLL", unroll)]));
    }
    if knobs.stages > 1 {
        macros.extend(constants("", [("LEAD", knobs.lead.min(knobs.tile_k))]));
    }
    if knobs.walk > 0 {
        macros.extend(constants("", [("ZIGZAG_COLUMNS", u32::from(knobs.walk == 2))]));
    }
    let walk = if knobs.walk > 0 { part!("walk_zigzag.cl") } else { part!("walk_vectors.cl") };
    let (loader, main_loop): (&[&str], &[&str]) = match knobs.stages {
        0 => (&[part!("fetch.cl")], &[part!("loop_direct.cl")]),
        1 => (&[part!("fetch.cl"), part!("share.cl")], &[part!("stage.cl"), part!("loop_single.cl")]),
        _ => (&[part!("fetch.cl"), part!("share.cl")], &[part!("stage.cl"), part!("loop_double.cl")]),
    };
    let (head, tail) = ([OPERANDS, part!("tile.cl"), walk], [part!("store.cl"), part!("kernel.cl")]);
    Source::portable(macros, &[&head[..], &[FOR_A], loader, &[FOR_B], loader, main_loop, &tail].concat())
}

fn tile_constants(knobs: &Knobs, c_alignment: u32) -> Vec<(String, u32)> {
    let warp_n = gcd(knobs.tile_n / knobs.thread_n, knobs.warp_n);
    let warp_m = gcd(knobs.tile_m / knobs.thread_m, WARP / warp_n);
    // From local memory, neighbours read neighbouring runs, which lie in different banks. With none, a work-item's runs
    // touch, so that it can fetch them as one block.
    let pitches = |thread: u32, lanes: u32| {
        if knobs.stages == 0 { (thread, knobs.vector) } else { (knobs.vector, lanes * knobs.vector) }
    };
    let (lane_pitch_m, run_pitch_m) = pitches(knobs.thread_m, warp_m);
    let (lane_pitch_n, run_pitch_n) = pitches(knobs.thread_n, warp_n);
    let macros = [
        ("TILE_M", knobs.tile_m),
        ("TILE_N", knobs.tile_n),
        ("TILE_K", knobs.tile_k),
        ("THREAD_M", knobs.thread_m),
        ("THREAD_N", knobs.thread_n),
        ("VECTOR", knobs.vector),
        ("STAGES", knobs.stages),
        ("BAND", knobs.band),
        ("FUSED", knobs.fma),
        ("WARP_M", warp_m),
        ("WARP_N", warp_n),
        ("LANE_PITCH_M", lane_pitch_m),
        ("LANE_PITCH_N", lane_pitch_n),
        ("RUN_PITCH_M", run_pitch_m),
        ("RUN_PITCH_N", run_pitch_n),
        ("C_WIDTH", knobs.vector.min(c_alignment)),
    ];
    constants("", macros)
}
