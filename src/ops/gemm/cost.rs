//! The time of a GEMM that has a work-group for each tile or split-K job, and the split that makes it least. Its
//! constants and its unit are those of the device's `FittedCosts`.

use super::Gemm;
use super::split_k::{SplitK, Tiling, reduction_levels};
use crate::types::Description;
use crate::types::device::FittedCosts;

/// The share of a watchdog's limit that one work-group may take. No launch can be cut finer than that.
const WATCHDOG_SHARE: f64 = 0.5;

/// The seconds that a work-group is taken to wait for memory in each iteration, on the slowest GPU.
const LONGEST_LATENCY: f64 = 2e-6;

/// What one work-group costs.
pub struct TileCost {
    pub tiling: Tiling,
    pub costs: FittedCosts,
    /// One iteration of the main loop, without its latency.
    pub iteration: f64,
    /// The prologue and the epilogue.
    pub fixed: f64,
    /// The elements of C in a tile.
    pub elements: u32,
    /// The vectors of accumulators that a thread holds.
    pub vectors: u32,
    /// The work-groups that a compute unit holds at once.
    pub occupancy: u32,
}

impl TileCost {
    /// The time of the busiest compute unit.
    pub fn estimate(&self, split: &SplitK, device: &Description) -> f64 {
        let time = |groups: usize, k: usize| {
            let per_unit = groups.div_ceil(device.compute_units() as usize);
            let (waves, iterations) =
                (per_unit.div_ceil(self.occupancy as usize), k.div_ceil(self.tiling.block_k) as f64);
            per_unit as f64 * (iterations * self.iteration + self.fixed)
                + waves as f64 * iterations * self.costs.iteration
        };
        time(split.whole_tiles, self.tiling.k) + time(split.slots(), split.split_size) + self.reduction(split, device)
    }

    fn reduction(&self, split: &SplitK, device: &Description) -> f64 {
        let costs = &self.costs;
        let moves = |slots: usize| (slots + 1) as f64 * f64::from(self.elements) * costs.partial;
        if split.splits > 1 && device.can.fence.is_none() {
            let groups = split.split_tiles.saturating_mul(self.vectors as usize);
            let tiles_per_unit = groups.div_ceil(device.compute_units() as usize) as f64 / f64::from(self.vectors);
            return costs.reduction_launch + tiles_per_unit * moves(split.splits);
        }
        reduction_levels(split.splits).map(|slots| costs.reduction_level + moves(slots)).sum()
    }

    /// The split that is estimated to end soonest, where `wave` work-groups fill a compute unit, or 0 never splits.
    /// No job's k exceeds `max_k`, or what a watchdog allows.
    pub fn best_split(&self, gemm: &Gemm, wave: u32, max_k: usize, device: &Description) -> Result<SplitK, String> {
        let (tiling, max_k) = (&self.tiling, max_k.min(self.watchdog_k(gemm, device)));
        let fits = |split: &SplitK| {
            (wave > 0 || split.splits == 1) && tiling.partial_bytes(split) <= gemm.scratch_limit(device)
        };
        let wave_size = (wave * device.compute_units()) as usize;
        let best = tiling.best_split(wave_size, max_k, fits, |split| self.estimate(split, device));
        best.ok_or_else(|| match wave {
            0 => {
                format!("with a k above {max_k} it could outlast the system's watchdog, unless `wave` lets it split k")
            }
            _ => format!("a k above {max_k} must be split, and its partials would need too much scratch"),
        })
    }

    /// The longest k with which a work-group ends well before a watchdog would reset the device.
    fn watchdog_k(&self, gemm: &Gemm, device: &Description) -> usize {
        let Some(watchdog) = device.can.watchdog else { return usize::MAX };
        let number = gemm.math.types.accumulator;
        let flops = self.iteration * if number.is_complex() { 8.0 } else { 2.0 };
        let seconds = device.conservative_seconds(flops * f64::from(device.compute_units()), number);
        ((watchdog * WATCHDOG_SHARE / (seconds + LONGEST_LATENCY)) as usize).max(1) * self.tiling.block_k
    }
}

/// What a swap adds to an estimate, whatever the split. It matters where k is small.
pub fn swap_penalty(gemm: &Gemm, device: &Description) -> f64 {
    gemm.m as f64 * gemm.n as f64 * gemm.batch as f64 * device.ranking_costs().scattered_write
        / f64::from(device.compute_units())
}
