//! A rough model of a GPU's time, good enough to rank configs and to choose a split. The unit is the time in which a
//! compute unit makes one multiply-add, about a hundredth of a clock cycle.
//!
//! The constants were fitted to the trials of Hopper's grid, whose times they give to about 5%.

use super::geometry::Geometry;
use crate::ops::gemm::split_k::{Split, meetings};
use crate::ops::gemm::{Gemm, REGISTERS};
use crate::ops::program::device_fence;
use crate::types::Description;

/// Moving one number from local memory, from the nearest cache, and from beyond it.
const LOCAL_READ: f64 = 0.85;
const CACHED_READ: f64 = 3.5;
const GLOBAL_READ: f64 = 10.0;

/// Finding one element of a window.
const GATHER: f64 = 6.0;

/// The wait in each step, which the groups that are resident together share.
const STEP: f64 = 58e3;

/// Starting and ending a group, for each of its sums.
const SUM: f64 = 38.0;

/// Writing one element across the rows of C, where it takes a memory transaction of its own. This one is not fitted: it
/// is what one config loses by a swap at a k of 64.
const SCATTERED_WRITE: f64 = 130.0;

/// The time for pieces to meet, by tickets in each round or by a second launch, and to move each of their sums.
const ROUND: f64 = 950e3;
const LAUNCH: f64 = 2e6;
const PARTIAL: f64 = 16.5;

/// The most registers that a work-item has, and those that it needs for addresses.
const MAX_REGISTERS: u32 = 255;
const ADDRESS_REGISTERS: u32 = 32;

/// The time of the busiest compute unit.
pub fn estimate(geometry: &Geometry, split: &Split, terms: usize, device: &Description) -> f64 {
    let (knobs, resident) = (&geometry.knobs, resident(geometry));
    let (step, ends) =
        (f64::from(knobs.step()) * term(geometry), f64::from(knobs.tile_m * knobs.tile_n * knobs.slices) * SUM);
    let time = |groups: usize, depth: usize| {
        let per_unit = groups.div_ceil(device.compute_units as usize);
        let (waves, steps) = (per_unit.div_ceil(resident as usize), depth.div_ceil(knobs.step() as usize) as f64);
        per_unit as f64 * (steps * step + ends) + waves as f64 * steps * STEP
    };
    time(split.whole, terms) + time(split.cut * split.pieces, split.depth) + meeting(geometry, split.pieces, device)
}

/// What a swap adds to [`estimate`], whatever the split. It matters where k is shallow.
pub fn swap_penalty(gemm: &Gemm, device: &Description) -> f64 {
    gemm.m as f64 * gemm.n as f64 * gemm.batch as f64 * SCATTERED_WRITE / f64::from(device.compute_units)
}

/// The groups that a compute unit holds at once.
fn resident(Geometry { knobs, sum_bytes, .. }: &Geometry) -> u32 {
    let sums = sum_bytes / 4;
    // Only the loop with one stage holds a single term of its inputs at a time.
    let inputs = if knobs.stages == 1 { sums / 3 } else { sums };
    (REGISTERS / (knobs.threads() * (sums + inputs + ADDRESS_REGISTERS).min(MAX_REGISTERS))).max(1)
}

/// One work-group's work for one term.
fn term(Geometry { knobs, runs, gathers, .. }: &Geometry) -> f64 {
    let [down, across] = knobs.team();
    let read = |side: u32, run: u32| f64::from(down * across * side) / f64::from(run).sqrt();
    let shared = match knobs.stages {
        0 => f64::from(down * across * (knobs.thread_m + knobs.thread_n)) * CACHED_READ,
        _ => (read(knobs.thread_m, runs[0]) + read(knobs.thread_n, runs[1])) * LOCAL_READ,
    };
    let gathered = u32::from(*gathers) * knobs.tile_n * if knobs.stages == 0 { down } else { 1 };
    let fetching = f64::from(knobs.tile_m + knobs.tile_n) * GLOBAL_READ + f64::from(gathered) * GATHER;
    f64::from(knobs.tile_m * knobs.tile_n) + fetching + shared
}

fn meeting(Geometry { knobs, .. }: &Geometry, pieces: usize, device: &Description) -> f64 {
    let moves = |slots: usize| (slots + 1) as f64 * f64::from(knobs.tile_m * knobs.tile_n) * PARTIAL;
    if pieces > 1 && device_fence(device).is_none() {
        return LAUNCH + moves(pieces);
    }
    meetings(pieces).map(|slots| ROUND + moves(slots)).sum()
}
