//! Split-K: which tiles are split, and how finely. The host side of `kernels/gemm/split_k.h`.

use std::iter::successors;

use super::args::int;
use super::{Gemm, Math, require};
use crate::types::device::Fence;
use crate::types::{Arg, Description, Dtype, Launch, Plan, Source};

/// The children of a node in the reduction's tree. The last of them to arrive reads the partials of all.
pub const FAN_IN: usize = 16;

/// The jobs of split tiles fill at most this many waves.
const MAX_WAVES: usize = 4;

/// A GEMM as a family's tiles divide it.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub tiles: usize,
    pub k: usize,
    /// The values of k in one iteration of the main loop.
    pub block_k: usize,
    /// The size of one tile's accumulators.
    slot_bytes: usize,
    is_grouped: bool,
}

/// The first `whole_tiles` are a job each. Each of the `split_tiles` is `splits` jobs, with a k of up to `split_size`.
#[derive(Clone, Copy, Debug)]
pub struct SplitK {
    pub whole_tiles: usize,
    pub split_tiles: usize,
    pub splits: usize,
    pub split_size: usize,
}

impl Tiling {
    pub fn new(gemm: &Gemm, tile: [u32; 2], block_k: u32) -> Self {
        let [rows, columns] = tile.map(|side| side as usize);
        let tiles = gemm.tiles([rows, columns]);
        let slot_bytes = rows * columns * gemm.math.types.accumulator.size();
        Self { tiles, k: gemm.k, block_k: block_k as usize, slot_bytes, is_grouped: gemm.groups.is_some() }
    }

    /// Splits each of the last `tiles` tiles into at most `splits` jobs. A job is a multiple of `block_k`, and not
    /// empty.
    pub fn split(&self, tiles: usize, splits: usize) -> SplitK {
        let split_size = self.k.div_ceil(if tiles > 0 { splits } else { 1 }).max(1).next_multiple_of(self.block_k);
        let splits = self.k.div_ceil(split_size).max(1);
        let split_tiles = if splits > 1 { tiles } else { 0 };
        SplitK { whole_tiles: self.tiles - split_tiles, split_tiles, splits, split_size }
    }

    /// The tiles of a partial last wave. A wave is the work-groups that the device holds at once. A grouped GEMM's last
    /// tiles are mostly surplus, so only its first wave counts.
    pub fn left_over(&self, wave_size: usize) -> usize {
        self.tiles.checked_rem(wave_size).filter(|_| !self.is_grouped || self.tiles < wave_size).unwrap_or(0)
    }

    /// The split with the least `time` among those that `fit`, and in which no job's k exceeds `max_k`.
    pub fn best_split(
        &self,
        wave_size: usize,
        max_k: usize,
        fits: impl Fn(&SplitK) -> bool,
        time: impl Fn(&SplitK) -> f64,
    ) -> Option<SplitK> {
        let all = self.candidates(wave_size).chain([self.fewest_jobs(max_k)]);
        let allowed = all.filter(|split| self.longest_job(split) <= max_k && fits(split));
        allowed.min_by(|one, other| time(one).total_cmp(&time(other)))
    }

    /// Splits every tile, if need be, into the fewest jobs that keep within `max_k`.
    pub fn fewest_jobs(&self, max_k: usize) -> SplitK {
        self.split(self.tiles, self.k.div_ceil(max_k).max(1))
    }

    /// The largest k of any job.
    pub fn longest_job(&self, split: &SplitK) -> usize {
        if split.whole_tiles > 0 { self.k } else { split.split_size }
    }

    /// No split, and then the ways that are worth considering to split the tiles that are left over.
    fn candidates(&self, wave_size: usize) -> impl Iterator<Item = SplitK> {
        let tiles = self.left_over(wave_size);
        // Fewer jobs than would fill a wave can be faster, because their reduction is shorter.
        let fewer =
            successors(Some(2), |splits| Some(splits * 2)).take_while(move |n| (1..wave_size).contains(&(n * tiles)));
        let filling = (1..=MAX_WAVES).filter_map(move |waves| (waves * wave_size).checked_div(tiles));
        [1].into_iter().chain(fewer).chain(filling).map(move |splits| self.split(tiles, splits))
    }

    pub fn partial_bytes(&self, split: &SplitK) -> usize {
        split.slots().saturating_mul(self.slot_bytes)
    }

    /// Completes the plan of a kernel of `entry_point.h` with split-K's arguments, its scratch, and the launch that
    /// reduces the partials where no fence lets the kernel do that. A thread has `vectors` of accumulators.
    pub fn complete(&self, mut plan: Plan, split: &SplitK, vectors: u32, device: &Description) -> Result<Plan, String> {
        let (scratch_bytes, has_fence) = (self.partial_bytes(split), device.can.fence.is_some());
        require(scratch_bytes as u64 <= device.max_buffer, || format!("it needs {scratch_bytes} bytes of scratch"))?;
        let main = &mut plan.launches[0];
        main.args.extend(split.args().into_iter().chain(has_fence.then_some(Arg::Counters)));
        if split.split_tiles > 0 && !has_fence {
            let groups = split.split_tiles.saturating_mul(vectors as usize);
            let gather = Launch::new("gather", groups, main.group_size, main.args.clone());
            plan.launches.push(gather);
        }
        Ok(Plan { scratch_bytes, counters: if has_fence { split.slots() } else { 0 }, ..plan })
    }
}

impl SplitK {
    /// The slots for partial accumulators: one for each job of a split tile.
    pub fn slots(&self) -> usize {
        self.split_tiles.saturating_mul(self.splits)
    }

    pub fn jobs(&self) -> usize {
        self.whole_tiles.saturating_add(self.slots())
    }

    /// The values of `SPLIT_K_PARAMETERS`.
    pub fn args(&self) -> [Arg; 5] {
        [int(self.whole_tiles), int(self.split_tiles), int(self.splits), int(self.split_size), Arg::Scratch]
    }
}

/// The largest k of one job, where matrix cores multiply 16-bit inputs. They may truncate what they accumulate where
/// `f32` would round, so their error grows faster with k. Within this, it stays as small as a sweep demands.
pub fn max_truncated_k(math: Math) -> usize {
    if math.types.c == Dtype::F32 { 1 << 13 } else { 1 << 15 }
}

/// For each level of the reduction's tree, the slots that a node adds up.
pub fn reduction_levels(splits: usize) -> impl Iterator<Item = usize> {
    successors(Some(splits), |left| Some(left.div_ceil(FAN_IN))).take_while(|n| *n > 1).map(|left| left.min(FAN_IN))
}

/// Gives a program split-K, for a work-item that makes `loads` loads from each slot. With a fence between work-groups,
/// the reduction runs within the launch.
pub fn define(source: &mut Source, loads: u32, device: &Description) {
    const LOADS_IN_FLIGHT: u32 = 16;
    source.flag("SPLIT_K", true);
    source.flag("HAS_DEVICE_FENCE", device.can.fence.is_some());
    source.flag("NATIVE_FENCE", device.can.fence == Some(Fence::Native));
    let slots = LOADS_IN_FLIGHT.div_ceil(if device.can.fence.is_some() { loads } else { 1 }).next_power_of_two();
    source.constants.push(("SLOTS_AT_ONCE".to_owned(), slots));
    source.constants.extend(device.can.fence.map(|_| ("FAN_IN".to_owned(), FAN_IN as u32)));
}
