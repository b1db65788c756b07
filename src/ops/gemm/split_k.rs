//! Which tiles are split along k, and how finely. The host's side of `kernels/gemm/split_k.h`.

use std::iter::successors;

use super::Gemm;
use super::args::int;
use crate::types::Arg;

/// The pieces that meet at once. The last of them to arrive reads the sums of all.
pub const FAN_IN: usize = 16;

/// Pieces fill at most this many waves.
const MAX_WAVES: usize = 4;

/// A product as a family's tiles and steps divide it.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub tiles: usize,
    pub terms: usize,
    /// The terms in one step of the main loop.
    pub step: usize,
    /// The size of one tile's sums.
    slot_bytes: usize,
}

/// The first `whole` tiles are a job each. The other `cut` are `pieces` jobs each, of up to `depth` terms.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub whole: usize,
    pub cut: usize,
    pub pieces: usize,
    pub depth: usize,
}

impl Tiling {
    pub fn new(gemm: &Gemm, tile: [u32; 2], step: u32) -> Self {
        let [rows, columns] = tile.map(|side| side as usize);
        let tiles = (gemm.m.div_ceil(rows) * gemm.n.div_ceil(columns)).saturating_mul(gemm.batch);
        Self { tiles, terms: gemm.k, step: step as usize, slot_bytes: rows * columns * gemm.math.dtype.sum().size() }
    }

    /// Cuts the last `cut` tiles into at most `pieces`, each of whole steps and none empty.
    pub fn cut(&self, cut: usize, pieces: usize) -> Split {
        let depth = self.terms.div_ceil(if cut > 0 { pieces } else { 1 }).max(1).next_multiple_of(self.step);
        let pieces = self.terms.div_ceil(depth).max(1);
        let cut = if pieces > 1 { cut } else { 0 };
        Split { whole: self.tiles - cut, cut, pieces, depth }
    }

    /// The tiles of the last wave, if they fill only part of it.
    pub fn left_over(&self, wave: usize) -> usize {
        self.tiles.checked_rem(wave).unwrap_or(0)
    }

    /// No split, and then the ways that are worth considering to cut the tiles that are left over.
    pub fn splits(&self, wave: usize) -> impl Iterator<Item = Split> {
        let cut = self.left_over(wave);
        // Fewer pieces than would fill the waves can be faster, because they meet sooner.
        let fewer = successors(Some(2), |pieces| Some(pieces * 2)).take_while(move |n| (1..wave).contains(&(n * cut)));
        let filling = (1..=MAX_WAVES).filter_map(move |waves| (waves * wave).checked_div(cut));
        [1].into_iter().chain(fewer).chain(filling).map(move |pieces| self.cut(cut, pieces))
    }

    /// The scratch in which the pieces meet.
    pub fn partial_bytes(&self, split: &Split) -> usize {
        split.slots().saturating_mul(self.slot_bytes)
    }
}

impl Split {
    /// The pieces of all tiles.
    pub fn slots(&self) -> usize {
        self.cut.saturating_mul(self.pieces)
    }

    pub fn jobs(&self) -> usize {
        self.whole.saturating_add(self.slots())
    }

    /// The values of `SPLIT_PARAMETERS`.
    pub fn args(&self) -> [Arg; 5] {
        [int(self.whole), int(self.cut), int(self.pieces), int(self.depth), Arg::Scratch]
    }
}

/// For each round in which pieces meet by tickets, the slots that are added up.
pub fn meetings(pieces: usize) -> impl Iterator<Item = usize> {
    successors(Some(pieces), |left| Some(left.div_ceil(FAN_IN))).take_while(|n| *n > 1).map(|left| left.min(FAN_IN))
}

/// The value of `SLOTS_AT_ONCE`, for a work-item that makes so many loads from each slot.
pub fn slots_at_once(loads: u32) -> u32 {
    const LOADS_IN_FLIGHT: u32 = 16;
    LOADS_IN_FLIGHT.div_ceil(loads).next_power_of_two()
}
