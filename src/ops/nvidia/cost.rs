//! A rough model of the time on the matrix units, good enough to rank configs and to choose a split. The constants are
//! in clock cycles, and are rounded from fits to mostly random shapes on Hopper, which gave their times to about 15%.

use super::WARP;
use super::arithmetic::Arithmetic;
use super::kernel::{Kernel, Pipeline};
use crate::ops::gemm::Gemm;
use crate::ops::gemm::split_k::{SplitK, reduction_levels};
use crate::types::Description;

/// The unit of the `tiled` family's estimates, with which these are compared.
const PER_CYCLE: f64 = 150.0;

/// What differs between the two families.
struct Costs {
    /// A step's products, for each sum.
    product: f64,
    /// A warp's or a warpgroup's read of one line of a stage.
    read: f64,
    /// Filling one line of a stage, and what it costs more if the line lies past the input's edge.
    line: f64,
    zero_line: f64,
    /// The wait in each step and each job, which the groups that are resident together share.
    step: f64,
    job: f64,
    /// Writing the maps.
    start: f64,
}

const MMA: Costs = Costs { product: 0.066, read: 1.0, line: 2.3, zero_line: 0.0, step: 90.0, job: 4400.0, start: 0.0 };
const WGMMA: Costs =
    Costs { product: 0.028, read: 1.05, line: 0.0, zero_line: 9.0, step: 130.0, job: 2000.0, start: 4600.0 };

/// What takes the place of `product` for doubles, and of `read` where the reader also splits the line. The second is
/// above its fit, so that a near tie goes to plain arithmetic.
const DOUBLE_PRODUCT: f64 = 0.125;
const SPLITTING_READ: f64 = 6.0;

/// How much longer complex products take in a warp's largest tile, whose fragments no longer fit beside its sums.
const SPILLING: f64 = 1.15;

/// These two are not fitted: `product` on a graphics card, whose tf32 is only as fast as its `f32`, and the time for a
/// copy to arrive, which the stages share.
const GRAPHICS_PRODUCT: f64 = 0.25;
const LATENCY: f64 = 700.0;

/// A warpgroup's pause after each step of a split, for each of its columns.
const PROMOTION: f64 = 2.5;

/// Writing one sum through an outbox, and by the warp itself.
const POSTED_SUM: f64 = 0.13;
const STORED_SUM: f64 = 0.3;

/// The time for pieces to meet in each round, and to move each of their sums.
const ROUND: f64 = 1800.0;
const PARTIAL: f64 = 0.23;

/// For the whole device: a line from the cache, and a byte from memory if the operands are more than the cache holds.
const CACHED_LINE: f64 = 0.022;
const BYTE: f64 = 6.2e-4;
const CACHE_BYTES: f64 = 40e6;

/// The share of a line from the cache that one costs more if it straddles two.
const STRADDLING: f64 = 0.3;

/// The launch that repacks, and the least time in which the host can make two, which is not fitted.
const LAUNCH: f64 = 4000.0;
const TWO_LAUNCHES: f64 = 19e3;

/// The registers that a work-item needs beside its sums, and a compute unit's schedulers of warps.
const OTHER_REGISTERS: u32 = 96;
const SCHEDULERS: f64 = 4.0;

/// The time of the busiest compute unit, or of the memory that all share.
pub fn estimate(kernel: &Kernel, split: &SplitK, device: &Description) -> f64 {
    let Kernel { gemm, inputs, tiling, .. } = kernel;
    let costs = if kernel.pipeline == Pipeline::CpAsync { &MMA } else { &WGMMA };
    let ([step, wait], resident) = (step(kernel, costs, device), resident(kernel, device));
    let per_sum = if kernel.pipeline == (Pipeline::Tma { stores: true }) { POSTED_SUM } else { STORED_SUM };
    let store = (gemm.m.min(kernel.tile[0] as usize) * gemm.n.min(kernel.tile[1] as usize)) as f64 * per_sum;
    let time = |jobs: usize, depth: usize| {
        let (per_unit, steps) = (jobs.div_ceil(device.compute_units as usize), depth.div_ceil(tiling.block_k) as f64);
        let rounds = per_unit.div_ceil(resident as usize) as f64;
        overlapped([per_unit as f64 * (steps * step + store), rounds * (steps * wait + costs.job)])
    };
    let computing = time(split.whole_tiles, gemm.k) + time(split.slots(), split.split_size);

    let (planes, memory) = (f64::from(inputs.planes), memory(gemm, inputs.planes));
    // The copy engine fetches whole slabs, where a team stops at the tile's edge.
    let straddling =
        if kernel.pipeline == Pipeline::CpAsync { 0.0 } else { f64::from(inputs.straddling_lines()) * STRADDLING };
    let steps = tiling.tiles as f64 * gemm.k.div_ceil(tiling.block_k) as f64;
    let lines = steps * (f64::from(inputs.filled_lines()) + straddling);

    let words = f64::from(kernel.tile[0] * kernel.tile[1]) * gemm.math.types.accumulator.size() as f64 / 4.0;
    let meeting: f64 = reduction_levels(split.splits).map(|slots| ROUND + (slots + 1) as f64 * words * PARTIAL).sum();
    let moved = inputs.copy_bytes() as f64 * (1.0 + 1.0 / planes);
    let product = costs.start + overlapped([computing, memory, lines * CACHED_LINE]) + meeting;
    PER_CYCLE
        * if inputs.are_repacked() { overlapped([LAUNCH + moved * BYTE + product, TWO_LAUNCHES]) } else { product }
}

/// The `tiled` family's estimate, made comparable. That one leaves out memory, which all its configs wait for alike.
pub fn with_memory(gemm: &Gemm, tiled: f64) -> f64 {
    overlapped([tiled, PER_CYCLE * memory(gemm, 1)])
}

/// The time to move the operands, with so many planes of each input.
fn memory(gemm: &Gemm, planes: u32) -> f64 {
    let [m, n, k, batch] = [gemm.m, gemm.n, gemm.k, gemm.batch].map(|size| size as f64);
    let bytes = ((m + n) * k * f64::from(planes) + m * n) * batch * gemm.math.types.a.size() as f64;
    if bytes > CACHE_BYTES { bytes * BYTE } else { 0.0 }
}

/// How long one step occupies a compute unit, and how long it takes a group that has the unit to itself.
fn step(kernel: &Kernel, costs: &Costs, device: &Description) -> [f64; 2] {
    let ([rows, columns], [warp_rows, warp_columns]) = (kernel.tile.map(f64::from), kernel.warp_tile.map(f64::from));
    let (warps, is_tf32x3) = (f64::from(kernel.warps()), kernel.arithmetic == Arithmetic::Tf32x3);
    let passes = if is_tf32x3 { 3.0 } else { 1.0 };
    let product = match (device.compute_capability(), kernel.arithmetic) {
        (_, Arithmetic::F64) => DOUBLE_PRODUCT,
        // A step has half the terms, and each is four products.
        (_, Arithmetic::C64) if warp_rows * warp_columns > 512.0 => 2.0 * DOUBLE_PRODUCT * SPILLING,
        (_, Arithmetic::C64) => 2.0 * DOUBLE_PRODUCT,
        (Some(80 | 90 | 100 | 103), _) => costs.product,
        _ => GRAPHICS_PRODUCT,
    };
    let (reading, pause) = match (kernel.pipeline, is_tf32x3) {
        (Pipeline::CpAsync, false) => (warps * (warp_rows + warp_columns) * costs.read, 0.0),
        (Pipeline::CpAsync, true) => (warps * (warp_rows + warp_columns) * SPLITTING_READ, 0.0),
        (Pipeline::Tma { .. }, _) => {
            (passes * rows / 64.0 * (64.0 + columns) * costs.read, if is_tf32x3 { columns * PROMOTION } else { 0.0 })
        }
    };
    let (multiplying, lines) = (passes * rows * columns * product, kernel.inputs.lines());
    let filling = f64::from(lines) * costs.line + f64::from(lines - kernel.inputs.filled_lines()) * costs.zero_line;
    let alone = costs.step + pause + multiplying.max(reading) * SCHEDULERS / warps;
    [overlapped([multiplying, reading, filling]), alone.max(LATENCY / f64::from(kernel.stages - 1))]
}

/// The groups that a compute unit holds at once.
fn resident(kernel: &Kernel, device: &Description) -> u32 {
    let by_registers = device.can.registers / (kernel.warps() * WARP * (kernel.sum_registers() + OTHER_REGISTERS));
    let by_memory = device.declarable_local_memory() as u32 / kernel.local_bytes;
    let launched = if kernel.pipeline == Pipeline::CpAsync { u32::MAX } else { kernel.wave };
    by_registers.min(by_memory).min(launched).max(1)
}

/// The time of things that go on at once: that of the longest, and a little more where others come close.
fn overlapped<const N: usize>(times: [f64; N]) -> f64 {
    times.iter().map(|time| time.powi(4)).sum::<f64>().sqrt().sqrt()
}
