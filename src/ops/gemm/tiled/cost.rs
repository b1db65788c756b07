//! The `tiled` family's cost model, good enough to rank configs and to choose a split-K. Its constants and its unit are
//! those of the device's [`FittedCosts`].

use super::geometry::Geometry;
use crate::ops::gemm::Gemm;
use crate::ops::gemm::split_k::{SplitK, reduction_levels};
use crate::types::Description;
use crate::types::device::FittedCosts;

/// The registers that a work-item needs for addresses.
const ADDRESS_REGISTERS: u32 = 32;

/// The time of the busiest compute unit.
pub fn estimate(geometry: &Geometry, split: &SplitK, k: usize, device: &Description) -> f64 {
    let (knobs, costs, occupancy) = (&geometry.knobs, &device.costs, occupancy(geometry, device));
    let iteration = f64::from(knobs.block_k()) * outer_product(geometry, costs);
    let fixed = f64::from(knobs.tile_m * knobs.tile_n * knobs.slices) * costs.accumulator;
    let time = |groups: usize, k: usize| {
        let per_unit = groups.div_ceil(device.compute_units as usize);
        let (waves, iterations) = (per_unit.div_ceil(occupancy as usize), k.div_ceil(geometry.tiling.block_k) as f64);
        per_unit as f64 * (iterations * iteration + fixed) + waves as f64 * iterations * costs.iteration
    };
    time(split.whole_tiles, k) + time(split.slots(), split.split_size) + reduction(geometry, split.splits, device)
}

/// What a swap adds to [`estimate`], whatever the split. It matters where k is small.
pub fn swap_penalty(gemm: &Gemm, device: &Description) -> f64 {
    gemm.m as f64 * gemm.n as f64 * gemm.batch as f64 * device.costs.scattered_write / f64::from(device.compute_units)
}

/// The work-groups that a compute unit holds at once.
fn occupancy(Geometry { knobs, accumulator_bytes, .. }: &Geometry, Description { can, .. }: &Description) -> u32 {
    let accumulators = accumulator_bytes / 4;
    // Only the loop with one stage holds the fragments of a single k at a time.
    let fragments = if knobs.stages == 1 { accumulators / 3 } else { accumulators };
    let registers = (accumulators + fragments + ADDRESS_REGISTERS).min(can.thread_registers);
    (can.registers / (knobs.threads() * registers)).max(1)
}

/// One work-group's time for one value of k.
fn outer_product(Geometry { knobs, vectors, gathers, .. }: &Geometry, costs: &FittedCosts) -> f64 {
    let [down, across] = knobs.thread_grid();
    let read = |side: u32, vector: u32| f64::from(down * across * side) / f64::from(vector).sqrt();
    let fragments = match knobs.stages {
        0 => f64::from(down * across * (knobs.thread_m + knobs.thread_n)) * costs.cached_read,
        _ => (read(knobs.thread_m, vectors[0]) + read(knobs.thread_n, vectors[1])) * costs.local_read,
    };
    let gathered = u32::from(*gathers) * knobs.tile_n * if knobs.stages == 0 { down } else { 1 };
    let loads = f64::from(knobs.tile_m + knobs.tile_n) * costs.global_read + f64::from(gathered) * costs.im2col_address;
    f64::from(knobs.tile_m * knobs.tile_n) + loads + fragments
}

fn reduction(Geometry { knobs, .. }: &Geometry, splits: usize, Description { can, costs, .. }: &Description) -> f64 {
    let moves = |slots: usize| (slots + 1) as f64 * f64::from(knobs.tile_m * knobs.tile_n) * costs.partial;
    if splits > 1 && can.fence.is_none() {
        return costs.reduction_launch + moves(splits);
    }
    reduction_levels(splits).map(|slots| costs.reduction_level + moves(slots)).sum()
}
