//! The cost model of the tensor-core families, good enough to rank configs and to choose a split-K. The constants are
//! in clock cycles, and are rounded from fits to mostly random shapes on Hopper, which gave their times to about 15%.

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
    /// Filling one line of a stage, and what it costs more if the line lies past the input's edge.
    line: f64,
    zero_line: f64,
    /// The latency of each iteration and of each job, which resident work-groups hide from each other.
    iteration: f64,
    job: f64,
    /// Writing the tensor maps.
    start: f64,
}

const MMA: Costs =
    Costs { multiply: 0.066, read: 1.0, line: 2.3, zero_line: 0.0, iteration: 90.0, job: 4400.0, start: 0.0 };
const WGMMA: Costs =
    Costs { multiply: 0.028, read: 1.05, line: 0.0, zero_line: 9.0, iteration: 130.0, job: 2000.0, start: 4600.0 };

/// `multiply` for doubles, and `read` where `mma` also splits the line for 3xTF32. The second is above its fit, so that
/// a near tie goes to the FMA units.
const F64_MULTIPLY: f64 = 0.125;
const TF32X3_READ: f64 = 6.0;

/// The slowdown of a complex GEMM in a warp's largest tile, whose fragments no longer fit beside its accumulators.
const SPILLING: f64 = 1.15;

/// These two are not fitted: `multiply` on a graphics card, whose tf32 is only as fast as its `f32`, and the latency of
/// a copy, which the stages divide among them.
const GRAPHICS_MULTIPLY: f64 = 0.25;
const LATENCY: f64 = 700.0;

/// In 3xTF32 and for 8-bit floats, the time in which a warp group adds a stage's partial accumulators to its own, for
/// each column.
const PROMOTION: f64 = 2.5;

/// Writing one accumulator to C with a TMA store, and with the warp's own stores.
const TMA_STORE: f64 = 0.13;
const DIRECT_STORE: f64 = 0.3;

/// One level of the split-K reduction, and moving one partial accumulator.
const REDUCTION_LEVEL: f64 = 1800.0;
const PARTIAL: f64 = 0.23;

/// For the whole device: a line from the cache, and a byte from memory if the operands are more than the cache holds.
const CACHED_LINE: f64 = 0.022;
const BYTE: f64 = 6.2e-4;
const CACHE_BYTES: f64 = 40e6;

/// The extra cost of a tile's line that straddles two cache lines, as a share of [`CACHED_LINE`].
const STRADDLING: f64 = 0.3;

/// The launch that repacks, and the least time in which the host can enqueue two launches. The second is not fitted.
const LAUNCH: f64 = 4000.0;
const TWO_LAUNCHES: f64 = 19e3;

/// The registers that a work-item needs beside its accumulators, and the warp schedulers of a compute unit.
const OTHER_REGISTERS: u32 = 96;
const SCHEDULERS: f64 = 4.0;

/// The time of the busiest compute unit, or of the memory that all share.
pub fn estimate(kernel: &Kernel, split: &SplitK, device: &Description) -> f64 {
    let Kernel { gemm, inputs, tiling, .. } = kernel;
    let costs = if kernel.pipeline == Pipeline::CpAsync { &MMA } else { &WGMMA };
    let ([iteration, latency], occupancy) = (iteration(kernel, costs, device), occupancy(kernel, device));
    let per_store =
        if matches!(kernel.pipeline, Pipeline::Tma { stores: true, .. }) { TMA_STORE } else { DIRECT_STORE };
    let store = (gemm.m.min(kernel.tile[0] as usize) * gemm.n.min(kernel.tile[1] as usize)) as f64 * per_store;
    let time = |jobs: usize, k: usize| {
        let (per_unit, iterations) =
            (jobs.div_ceil(device.compute_units() as usize), k.div_ceil(tiling.block_k) as f64);
        let waves = per_unit.div_ceil(occupancy as usize) as f64;
        overlapped([per_unit as f64 * (iterations * iteration + store), waves * (iterations * latency + costs.job)])
    };
    let computing = time(split.whole_tiles, gemm.k) + time(split.slots(), split.split_size);

    let (planes, memory) = (f64::from(inputs.planes), memory(gemm, inputs.planes));
    // TMA fetches whole slabs, whereas `cp.async` stops at the tile's edge.
    let straddling =
        if kernel.pipeline == Pipeline::CpAsync { 0.0 } else { f64::from(inputs.straddling_lines()) * STRADDLING };
    let iterations = tiling.tiles as f64 * gemm.k.div_ceil(tiling.block_k) as f64;
    let lines = iterations * (f64::from(inputs.filled_lines()) + straddling);

    let words = f64::from(kernel.tile[0] * kernel.tile[1]) * gemm.math.types.accumulator.size() as f64 / 4.0;
    let reduction: f64 =
        reduction_levels(split.splits).map(|slots| REDUCTION_LEVEL + (slots + 1) as f64 * words * PARTIAL).sum();
    let moved = inputs.copy_bytes() as f64 * (1.0 + 1.0 / planes);
    let main = costs.start + overlapped([computing, memory, lines * CACHED_LINE]) + reduction;
    let total = if inputs.are_repacked() { overlapped([LAUNCH + moved * BYTE + main, TWO_LAUNCHES]) } else { main };
    PER_CYCLE * total
}

/// The `tiled` family's estimate, made comparable. Its model leaves out memory, which all its configs wait for alike.
pub fn with_memory(gemm: &Gemm, tiled: f64) -> f64 {
    overlapped([tiled, PER_CYCLE * memory(gemm, 1)])
}

/// The time to move the operands, with this many planes of each input.
fn memory(gemm: &Gemm, planes: u32) -> f64 {
    let [m, n, k, batch] = [gemm.m, gemm.n, gemm.k, gemm.batch].map(|size| size as f64);
    let bytes = ((m + n) * k * f64::from(planes) + m * n) * batch * gemm.math.types.a.size() as f64;
    if bytes > CACHE_BYTES { bytes * BYTE } else { 0.0 }
}

/// How long one iteration occupies a compute unit, and how long it takes a work-group that has the unit to itself.
fn iteration(kernel: &Kernel, costs: &Costs, device: &Description) -> [f64; 2] {
    let ([rows, columns], [warp_rows, warp_columns]) = (kernel.tile.map(f64::from), kernel.warp_tile.map(f64::from));
    let (warps, is_tf32x3) = (f64::from(kernel.warps()), kernel.arithmetic == Arithmetic::Tf32x3);
    let passes = if is_tf32x3 { 3.0 } else { 1.0 };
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
        (Pipeline::Tma { .. }, _) => {
            let promotes = is_tf32x3 || kernel.arithmetic == Arithmetic::Fp8;
            (passes * rows / 64.0 * (64.0 + columns) * costs.read, if promotes { columns * PROMOTION } else { 0.0 })
        }
    };
    let (multiplying, lines) = (passes * rows * columns * multiply, kernel.inputs.lines());
    let filling = f64::from(lines) * costs.line + f64::from(lines - kernel.inputs.filled_lines()) * costs.zero_line;
    let alone = costs.iteration + pause + multiplying.max(reading) * SCHEDULERS / warps;
    [overlapped([multiplying, reading, filling]), alone.max(LATENCY / f64::from(kernel.stages - 1))]
}

/// The work-groups that a compute unit holds at once.
fn occupancy(kernel: &Kernel, device: &Description) -> u32 {
    let registers = kernel.accumulator_registers() + OTHER_REGISTERS;
    let by_registers = device.can.registers / (kernel.warps() * WARP * registers);
    let by_memory = device.declarable_local_memory() as u32 / kernel.local_bytes;
    let launched = if kernel.pipeline == Pipeline::CpAsync { u32::MAX } else { kernel.knobs.wave };
    by_registers.min(by_memory).min(launched).max(1)
}

/// The total of times that overlap: the longest, and a little more where others come close.
pub fn overlapped<const N: usize>(times: [f64; N]) -> f64 {
    times.iter().map(|time| time.powi(4)).sum::<f64>().sqrt().sqrt()
}
