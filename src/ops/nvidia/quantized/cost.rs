//! The cost model of `qmma` and `qwgmma`, good enough to rank configs. The constants are in clock cycles, and are
//! rounded from a fit to cold weights on Hopper, which gave their times to about 10%.

use super::{Kernel, WARP};
use crate::ops::gemm::split_k::SplitK;
use crate::ops::nvidia::cost::{PER_CYCLE, overlapped};
use crate::types::Description;
use crate::types::quantized::{BLOCK, RowLayout};

/// The costs that differ between the two families. A fragment is one block in each of 16 rows of weights.
struct Costs {
    /// Decoding a fragment, and what a high plane adds.
    decode: f64,
    high_plane: f64,
    /// Applying one scale or min of a fragment: in `qmma`, to each eight rows of A.
    scale: f64,
    /// For a fragment and one of the instruction's columns: the tensor cores' time, and what they take from decoding.
    multiply: f64,
    interference: f64,
    /// Starting the copies of one plane of scales of a row, or of 256 activations.
    copy: f64,
    /// How much longer a warp takes over its instructions than they occupy the compute unit.
    serial: f64,
    /// The latency of a copy, which the stages divide among them, and that of a job.
    latency: f64,
    job: f64,
}

const MMA: Costs = Costs {
    decode: 14.6,
    high_plane: 5.5,
    scale: 3.7,
    multiply: 0.92,
    interference: 0.0,
    copy: 1.26,
    serial: 2.5,
    latency: 920.0,
    job: 5400.0,
};
const WGMMA: Costs = Costs {
    decode: 17.7,
    high_plane: 7.3,
    scale: 5.7,
    multiply: 0.08,
    interference: 0.166,
    copy: 0.47,
    serial: 1.25,
    latency: 1430.0,
    job: 8000.0,
};

/// A byte that one compute unit loads, and a byte of weights from memory, for the whole device.
const LOADED_BYTE: f64 = 0.019;
const MEMORY_BYTE: f64 = 4.7e-4;

/// Transposing and storing one accumulator.
const RESULT: f64 = 0.57;

/// The split-K reduction, and one partial accumulator in it.
const REDUCTION: f64 = 1400.0;
const PARTIAL: f64 = 0.034;

/// The time of the busiest compute unit, or of the memory that all share.
pub fn estimate(kernel: &Kernel, split: &SplitK, device: &Description) -> f64 {
    let Kernel { gemm, format, knobs, .. } = kernel;
    let costs = if kernel.uses_wgmma { &WGMMA } else { &MMA };
    let [tile_m, tile_n, columns, block_k] =
        [knobs.tile_m, knobs.tile_n(), knobs.columns(), knobs.block_k].map(f64::from);
    let planes: usize = RowLayout { format: *format, k: knobs.block_k as usize }.plane_bytes().iter().sum();
    let (row_bytes, fields) = (planes as f64, 1.0 + f64::from(format.has_min));

    let scales = (BLOCK / format.group) as f64 * fields * if kernel.uses_wgmma { 1.0 } else { tile_m / 8.0 };
    let decode = costs.decode + costs.high_plane * f64::from(format.bits > 4) + costs.scale * scales;
    let fragments = tile_n / 16.0 * block_k / BLOCK as f64;
    let issuing =
        fragments * (decode + costs.interference * columns) + (tile_n * fields + tile_m * block_k / 256.0) * costs.copy;
    let loading = (tile_n * row_bytes + 2.0 * tile_m.min(gemm.m as f64) * block_k) * LOADED_BYTE;
    let iteration = overlapped([issuing, fragments * columns * costs.multiply, loading]);
    let alone = issuing * costs.serial / f64::from(knobs.consumers() / WARP);
    let latency = overlapped([alone, costs.latency / f64::from(knobs.stages - 1)]);

    let time = |jobs: usize, k: usize| {
        let (per_unit, iterations) = (jobs.div_ceil(device.compute_units() as usize), (k as f64 / block_k).ceil());
        let waves = per_unit.div_ceil(kernel.occupancy(device)) as f64;
        let busy = per_unit as f64 * (iterations * iteration + columns * tile_n * RESULT);
        overlapped([busy, waves * (iterations * latency + costs.job)])
    };
    let computing = time(split.whole_tiles, gemm.k) + time(split.slots(), split.split_size);
    let memory = gemm.batch as f64 * gemm.n as f64 * gemm.k as f64 / block_k * row_bytes * MEMORY_BYTE;
    let reduction = if split.splits > 1 { REDUCTION + split.splits as f64 * tile_m * tile_n * PARTIAL } else { 0.0 };
    PER_CYCLE * (overlapped([computing, memory]) + reduction)
}
