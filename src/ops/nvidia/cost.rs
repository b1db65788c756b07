//! The cost model of the tensor-core families, good enough to rank configs and to choose a split-K. The constants are
//! in clock cycles, and are rounded from fits to mostly random shapes on Hopper, which gave their times to about 8%.

use super::WARP;
use super::arithmetic::Arithmetic;
use super::kernel::{Kernel, Pipeline};
use crate::ops::gemm::Gemm;
use crate::ops::gemm::split_k::{SplitK, reduction_levels};
use crate::types::Description;

/// Converts clock cycles to the unit of the `tiled` family's estimates, with which these are compared.
pub const PER_CYCLE: f64 = 150.0;

/// The costs that differ between `mma` and `wgmma`.
struct Costs {
    /// The tensor cores' work in one iteration of the main loop, for each accumulator.
    multiply: f64,
    /// A warp's or a warp group's read of one line of a stage.
    read: f64,
    /// Filling one line of a stage, and what it costs more if it lies past the input's edge, or is gathered.
    line: f64,
    zero_line: f64,
    gathered_line: f64,
    /// The latency of each iteration and of each job, which resident work-groups hide from each other.
    iteration: f64,
    job: f64,
    /// The time until the first stage is full.
    start: f64,
}

const MMA: Costs = Costs {
    multiply: 0.066,
    read: 1.33,
    line: 2.0,
    zero_line: 0.0,
    gathered_line: 2.9,
    iteration: 30.0,
    job: 3300.0,
    start: 270.0,
};
const WGMMA: Costs = Costs {
    multiply: 0.025,
    read: 1.11,
    line: 0.93,
    zero_line: 1.33,
    gathered_line: 2.0,
    iteration: 0.0,
    job: 760.0,
    start: 2400.0,
};

/// In `wgmma`: the least time of an iteration, however small the tile, and finding a gathered line's pixel for a job.
const SHORTEST_ITERATION: f64 = 200.0;
const PIXEL: f64 = 18.0;

/// `multiply` when every compute unit is busy with `wgmma`, and the power limit lowers the clock. So an idle unit costs
/// less than its share.
const POWER_LIMITED_MULTIPLY: f64 = 0.0337;

/// The share of its stores that ping-pong does not hide.
const PINGPONG_STORE: f64 = 0.52;

/// `multiply` for doubles, and `read` where `mma` also splits the line for 3xTF32. The second is above its fit, so that
/// a near tie goes to the FMA units.
const F64_MULTIPLY: f64 = 0.125;
const TF32X3_READ: f64 = 6.0;

/// The slowdown of a complex GEMM in a warp's largest tile, whose fragments no longer fit beside its accumulators.
const SPILLING: f64 = 1.15;

/// `multiply` on a graphics card, whose tf32 is only as fast as its `f32`. It is not fitted.
const GRAPHICS_MULTIPLY: f64 = 0.25;

/// The latency of a copy, which the stages divide among them.
const LATENCY: f64 = 900.0;

/// For inputs in parts and 8-bit floats, the time in which a warp group adds a stage's partial accumulators to its
/// own, for each column.
const PROMOTION: f64 = 2.5;

/// With `stream_a`, the time in which a warp group splits and multiplies a stage of 64 rows, and that for each column.
const STREAMING: [f64; 2] = [270.0, 6.8];

/// Writing one accumulator to C: with a TMA store along its rows, and down its columns. With the warp's own stores,
/// each of those instructions costs too.
const TMA_STORE: [f64; 2] = [0.097, 0.125];
const DIRECT_STORE: f64 = 0.14;
const STORE_INSTRUCTION: f64 = 0.18;

/// One level of the split-K reduction, and moving one partial accumulator.
const REDUCTION_LEVEL: f64 = 3800.0;
const PARTIAL: f64 = 0.08;

/// For the whole device: a line from the cache, and a byte from memory. Of operands that are smaller than
/// `CACHE_BYTES`, a share in proportion to their size comes from memory.
const CACHED_LINE: f64 = 0.01;
const BYTE: f64 = 4.7e-4;
const CACHE_BYTES: f64 = 50e6;

/// The launch that repacks, each byte that it moves, and the least time in which the host can enqueue two launches.
const LAUNCH: f64 = 5500.0;
const COPIED_BYTE: f64 = 7e-4;
const TWO_LAUNCHES: f64 = 17e3;

/// About how often an im2col matrix repeats each element of its input, if the filter has several taps.
const TAPS: f64 = 9.0;

/// The registers that a work-item needs beside its accumulators, and the warp schedulers of a compute unit.
const OTHER_REGISTERS: u32 = 96;
const SCHEDULERS: f64 = 4.0;

/// The time of the busiest compute unit, or of the memory that all share.
pub fn estimate(kernel: &Kernel, split: &SplitK, device: &Description) -> f64 {
    let Kernel { gemm, inputs, tiling, .. } = kernel;
    let (is_wgmma, units) = (kernel.is_wgmma(), device.compute_units() as usize);
    let costs = if is_wgmma { &WGMMA } else { &MMA };
    let [iteration, latency] = iteration(kernel, costs, split.jobs().div_ceil(units), device);
    let (store, occupancy) = (store(kernel), occupancy(kernel, device));
    let job = costs.job + if is_wgmma { inputs.gathered_lines() * PIXEL } else { 0.0 };
    let time = |jobs: usize, k: usize| {
        let (per_unit, iterations) = (jobs.div_ceil(units), k.div_ceil(tiling.block_k) as f64);
        let waves = per_unit.div_ceil(occupancy as usize) as f64;
        overlapped([per_unit as f64 * (iterations * iteration + store), waves * (iterations * latency + job)])
    };
    let computing = time(split.whole_tiles, gemm.k) + time(split.slots(), split.split_size);

    let (iterations, elements) = (tiling.tiles as f64 * gemm.k.div_ceil(tiling.block_k) as f64, kernel.elements());
    let multiplying = iterations * elements * kernel.arithmetic.passes() * POWER_LIMITED_MULTIPLY;
    let power = if is_wgmma { (multiplying + tiling.tiles as f64 * store) / units as f64 } else { 0.0 };
    let cache = iterations * inputs.cache_lines(is_wgmma) * CACHED_LINE;

    let words = elements * gemm.math.types.accumulator.size() as f64 / 4.0;
    let reduction: f64 =
        reduction_levels(split.splits).map(|slots| REDUCTION_LEVEL + (slots + 1) as f64 * words * PARTIAL).sum();
    let planes = inputs.each.map(|input| input.planes);
    let main = costs.start + overlapped([computing, power, cache, memory(gemm, planes)]) + reduction;
    let repacking = LAUNCH + inputs.copy_bytes() as f64 * (1.0 + 1.0 / f64::from(planes[1])) * COPIED_BYTE;
    PER_CYCLE * if inputs.are_repacked() { overlapped([repacking + main, TWO_LAUNCHES]) } else { main }
}

/// The epilogue of one tile.
fn store(kernel: &Kernel) -> f64 {
    let Kernel { gemm, tile, .. } = kernel;
    let each = match kernel.pipeline {
        Pipeline::Tma { stores: true, .. } => TMA_STORE[kernel.knobs.swap as usize],
        _ => DIRECT_STORE + STORE_INSTRUCTION / f64::from(kernel.store_width()),
    };
    let exposed = if kernel.is_pingpong() { PINGPONG_STORE } else { 1.0 };
    (gemm.m.min(tile[0] as usize) * gemm.n.min(tile[1] as usize)) as f64 * each * exposed
}

/// The `tiled` family's estimate, made comparable. Its model leaves out memory, which all its configs wait for alike.
pub fn with_memory(gemm: &Gemm, tiled: f64) -> f64 {
    overlapped([tiled, PER_CYCLE * memory(gemm, [1; 2])])
}

/// The time to move the operands, with this many planes of each input.
fn memory(gemm: &Gemm, planes: [u32; 2]) -> f64 {
    let [m, n, k, batch] = [gemm.m, gemm.n, gemm.k, gemm.batch].map(|size| size as f64);
    let repeats = if gemm.im2col.is_some_and(|im2col| im2col.has_taps) { TAPS } else { 1.0 };
    let [a_repeats, b_repeats] = gemm.im2col_inputs().map(|is_gathered| if is_gathered { repeats } else { 1.0 });
    let elements = (m / a_repeats * f64::from(planes[0]) + n / b_repeats * f64::from(planes[1])) * k + m * n;
    let bytes = elements * batch * gemm.math.types.a.size() as f64;
    bytes * BYTE * (bytes / CACHE_BYTES).min(1.0)
}

/// How long one iteration occupies a compute unit, and how long it takes a work-group that has the unit to itself. A
/// unit has this many `jobs`.
fn iteration(kernel: &Kernel, costs: &Costs, jobs: usize, device: &Description) -> [f64; 2] {
    let ([rows, columns], [warp_rows, warp_columns]) = (kernel.tile.map(f64::from), kernel.warp_tile.map(f64::from));
    let (warps, is_tf32x3) = (f64::from(kernel.warps()), kernel.arithmetic == Arithmetic::Tf32x3);
    let (passes, inputs) = (kernel.arithmetic.passes(), &kernel.inputs);
    let multiply = match (device.compute_capability(), kernel.arithmetic) {
        (_, Arithmetic::F64) => F64_MULTIPLY,
        // An iteration has half the values of k, and each complex product is four real ones.
        (_, Arithmetic::C64) if warp_rows * warp_columns > 512.0 => 2.0 * F64_MULTIPLY * SPILLING,
        (_, Arithmetic::C64) => 2.0 * F64_MULTIPLY,
        (Some(80 | 90 | 100 | 103), _) => costs.multiply,
        _ => GRAPHICS_MULTIPLY,
    };
    let (reading, pause) = match (kernel.pipeline, is_tf32x3) {
        (Pipeline::CpAsync, false) => (warps * (warp_rows + warp_columns) * costs.read, 0.0),
        (Pipeline::CpAsync, true) => (warps * (warp_rows + warp_columns) * TF32X3_READ, 0.0),
        (Pipeline::Tma { a_in_registers: true, .. }, true) => {
            (rows / 64.0 * (STREAMING[0] + STREAMING[1] * columns), 0.0)
        }
        (Pipeline::Tma { .. }, _) => {
            let promotes = kernel.arithmetic.has_parts() || kernel.arithmetic == Arithmetic::Fp8;
            (passes * rows / 64.0 * (64.0 + columns) * costs.read, if promotes { columns * PROMOTION } else { 0.0 })
        }
    };
    let multiplying = passes * rows * columns * multiply;
    let filling = f64::from(inputs.lines()) * costs.line
        + inputs.zero_lines(jobs) * costs.zero_line
        + inputs.gathered_copies() * costs.gathered_line;
    let alone = costs.iteration + pause + multiplying.max(reading) * SCHEDULERS / warps;
    let alone = alone.max(LATENCY / f64::from(kernel.stages - 1));
    let alone = match kernel.pipeline {
        Pipeline::CpAsync => alone,
        // One warp group gathers, with no others to hide its latency.
        Pipeline::Tma { .. } if kernel.gemm.im2col.is_some() => overlapped([alone, SHORTEST_ITERATION]).max(filling),
        Pipeline::Tma { .. } => overlapped([alone, SHORTEST_ITERATION]),
    };
    [overlapped([multiplying, reading, filling]), alone]
}

/// The work-groups that a compute unit holds at once.
fn occupancy(kernel: &Kernel, device: &Description) -> u32 {
    let registers = kernel.accumulator_registers() + OTHER_REGISTERS;
    let by_registers = device.can.registers / (kernel.warps() * WARP * registers);
    let by_memory = device.declarable_local_memory() as u32 / kernel.local_bytes;
    let launched = if kernel.is_wgmma() { kernel.knobs.wave } else { u32::MAX };
    by_registers.min(by_memory).min(launched).max(1)
}

/// The total of times that overlap: the longest, and a little more where others come close.
pub fn overlapped<const N: usize>(times: [f64; N]) -> f64 {
    times.iter().map(|time| time.powi(4)).sum::<f64>().sqrt().sqrt()
}
