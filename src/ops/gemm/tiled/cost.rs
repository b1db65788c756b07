//! A rough model of a GPU's time, good enough to rank defaults and to choose a split. The unit is the time in which a
//! compute unit makes one multiply-add, about a hundredth of a clock cycle.

use super::geometry::Geometry;
use super::split::{FAN_IN, Split};
use crate::device::Description;
use crate::ops::dialect::device_fence;

/// Moving one number from local memory, from the nearest cache, and from beyond it.
const LOCAL_READ: f64 = 1.5;
const CACHED_READ: f64 = 4.0;
const GLOBAL_READ: f64 = 12.0;

/// The least time for a step, which is one trip to memory, and the time that a wave takes to start and to store.
const STEP: f64 = 50e3;
const WAVE: f64 = 200e3;

/// The time for pieces to meet: by tickets in each round, or by a second launch.
const ROUND: f64 = 500e3;
const LAUNCH: f64 = 1e6;

/// The time of the busiest compute unit.
pub fn estimate(geometry: &Geometry, split: &Split, terms: usize, device: &Description) -> f64 {
    let knobs = &geometry.knobs;
    let (units, step) = (device.compute_units as usize, knobs.step() as usize);
    let waves = |groups: usize, depth: usize| {
        let per_unit = groups.div_ceil(units);
        let waves = per_unit.div_ceil(if knobs.wave > 0 { knobs.wave as usize } else { per_unit.max(1) }) as f64;
        // A wave that is not full is too short of work to hide its waits, and gains only half of what it lacks.
        let load = f64::midpoint(per_unit as f64, (per_unit as f64).max(waves * f64::from(knobs.wave)));
        depth.div_ceil(step) as f64 * (load * step as f64 * term(geometry)).max(waves * STEP) + waves * WAVE
    };
    waves(split.whole, terms) + waves(split.cut * split.pieces, split.depth) + meeting(geometry, split.pieces, device)
}

/// One work-group's work for one term.
fn term(Geometry { knobs, runs, .. }: &Geometry) -> f64 {
    let [down, across] = knobs.team();
    let read = |side: u32, run: u32| f64::from(down * across * side) / f64::from(run).sqrt();
    let shared = match knobs.stages {
        0 => f64::from(down * across * (knobs.thread_m + knobs.thread_n)) * CACHED_READ,
        _ => (read(knobs.thread_m, runs[0]) + read(knobs.thread_n, runs[1])) * LOCAL_READ,
    };
    f64::from(knobs.tile_m * knobs.tile_n) + f64::from(knobs.tile_m + knobs.tile_n) * GLOBAL_READ + shared
}

fn meeting(Geometry { knobs, .. }: &Geometry, pieces: usize, device: &Description) -> f64 {
    let moves = |slots: usize| (slots + 1) as f64 * f64::from(knobs.tile_m * knobs.tile_n) * GLOBAL_READ;
    if pieces > 1 && device_fence(device).is_none() {
        return LAUNCH + moves(pieces);
    }
    let rounds = std::iter::successors(Some(pieces), |left| Some(left.div_ceil(FAN_IN))).take_while(|left| *left > 1);
    rounds.map(|left| ROUND + moves(left.min(FAN_IN))).sum()
}
