//! The `tiled` family's cost model, good enough to rank configs and to choose a split-K. Its constants and its unit are
//! those of the device's [`FittedCosts`].

use super::geometry::Geometry;
use crate::ops::gemm::cost::TileCost;
use crate::types::Description;
use crate::types::device::FittedCosts;

/// The registers that a work-item needs for addresses.
const ADDRESS_REGISTERS: u32 = 32;

pub fn tile_cost(geometry: &Geometry, costs: FittedCosts, device: &Description) -> TileCost {
    let knobs = &geometry.knobs;
    TileCost {
        tiling: geometry.tiling,
        costs,
        iteration: f64::from(knobs.block_k()) * outer_product(geometry, &costs),
        fixed: f64::from(knobs.tile_m * knobs.tile_n * knobs.slices) * costs.accumulator,
        elements: knobs.tile_m * knobs.tile_n,
        vectors: geometry.thread_vectors(),
        occupancy: occupancy(geometry, device),
    }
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
fn outer_product(Geometry { knobs, vectors, a, gathers, .. }: &Geometry, costs: &FittedCosts) -> f64 {
    let [down, across] = knobs.thread_grid();
    let read = |side: u32, vector: u32| f64::from(down * across * side) / f64::from(vector).sqrt();
    let fragments = match knobs.stages {
        0 => f64::from(down * across * (knobs.thread_m + knobs.thread_n)) * costs.cached_read,
        _ => (read(knobs.thread_m, vectors[0]) + read(knobs.thread_n, vectors[1])) * costs.local_read,
    };
    let [a_repeats, b_repeats] = if knobs.stages == 0 { [across, down] } else { [1; 2] };
    let gathered = u32::from(gathers[0]) * knobs.tile_m * a_repeats / a.load_k()
        + u32::from(gathers[1]) * knobs.tile_n * b_repeats;
    let loads = f64::from(knobs.tile_m + knobs.tile_n) * costs.global_read + f64::from(gathered) * costs.im2col_address;
    f64::from(knobs.tile_m * knobs.tile_n) + loads + fragments
}
