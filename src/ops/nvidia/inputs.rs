//! How A and B reach local memory: directly, or from a repacked copy in scratch. The host side of `tensor_core.h` and
//! `repack.cl` in `kernels/nvidia/`.

use super::LINE;
use crate::ops::gemm::args::{OperandArgs, copy_pitch, gemm_args, in_scratch, int, long, operand_args};
use crate::ops::gemm::{Access, Gemm};
use crate::types::source::constants;
use crate::types::{Arg, Dtype, Launch};

/// The side of a work-group's patch, in values of x and in chunks of 16 bytes, and its work-items.
const PATCH: usize = 32;
const REPACKERS: usize = 256;

/// The work-groups of those that a compute unit holds at once.
const RESIDENT_REPACKERS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Input {
    /// The layout class of the caller's operand.
    source: Access,
    pub is_repacked: bool,
    /// The layout class that the loaders see, after any repacking.
    pub access: Access,
    /// 2 if it has a high and a low part in local memory.
    pub planes: u32,
    /// The lines of its tile.
    pub lines: u32,
    /// The side of its tile, which is fewer than its lines if the last slab is only partly used.
    side: u32,
    /// Whether it is an im2col matrix.
    is_gathered: bool,
    /// Its m or n.
    pub size: usize,
}

impl Input {
    /// The macros of `async_loader.cl`, and the swizzle that suits fragments which are read `by_words`.
    pub fn async_loader(&self, prefix: &str, dtype: Dtype, by_words: bool) -> Vec<(String, u32)> {
        let (width, size) = (self.access.alignment, dtype.size() as u32);
        constants(prefix, [("WIDTH", width), ("COPY_BYTES", width * size), ("BY_WORDS", by_words.into())])
    }

    /// The lines of its last tile that lie past its edge, spread over a compute unit's `jobs`.
    fn zero_lines(&self, jobs: usize) -> f64 {
        let (side, tiles) = (self.side as usize, self.size.div_ceil(self.side as usize));
        if self.is_gathered { 0.0 } else { (tiles * side - self.size) as f64 / tiles.min(jobs).max(1) as f64 }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Inputs<'a> {
    gemm: &'a Gemm,
    pub each: [Input; 2],
}

impl<'a> Inputs<'a> {
    /// An input is repacked unless the loaders `can_take` it, by its index and its layout class.
    pub fn new(gemm: &'a Gemm, tile: [u32; 2], planes: [u32; 2], can_take: impl Fn(usize, Access) -> bool) -> Self {
        let dtype = gemm.math.types.a;
        let each = [(0, gemm.a, gemm.m), (1, gemm.b, gemm.n)].map(|(index, source, size)| {
            let (side, is_repacked) = (tile[index], !can_take(index, source));
            let access = if is_repacked { Access { along_k: true, alignment: dtype.widest_load() } } else { source };
            let lines = if access.along_k { side } else { side.next_multiple_of(LINE / dtype.size() as u32) };
            let (planes, is_gathered) = (planes[index], gemm.im2col_inputs()[index]);
            Input { source, is_repacked, access, planes, lines, side, is_gathered, size }
        });
        Self { gemm, each }
    }

    /// The lines of a stage.
    pub fn lines(&self) -> u32 {
        self.each.iter().map(|input| input.planes * input.lines).sum()
    }

    /// About how many lines of a stage lie past an edge, on the compute unit that has most of those.
    pub fn zero_lines(&self, jobs: usize) -> f64 {
        self.each.iter().map(|input| f64::from(input.planes) * input.zero_lines(jobs)).fold(0.0, f64::max)
    }

    /// The lines of a stage that are of an im2col matrix.
    pub fn gathered_lines(&self) -> f64 {
        self.each.iter().filter(|input| input.is_gathered).map(|input| f64::from(input.lines)).sum()
    }

    /// Those lines, each counted as often as its copies are narrower than the widest.
    pub fn gathered_copies(&self) -> f64 {
        let (widest, gathered) = (self.gemm.math.types.a.widest_load(), self.each.iter().find(|it| it.is_gathered));
        gathered.map_or(0.0, |input| f64::from(input.lines * widest / input.access.alignment))
    }

    /// About how many lines the cache delivers for a stage, if the inputs are dense. A line of a tile that straddles
    /// two of the cache's costs more, and more again if it splits their sectors. TMA fetches `whole_slabs`.
    pub fn cache_lines(&self, whole_slabs: bool) -> f64 {
        const SECTOR: usize = 32;
        let lines = |&Input { is_repacked, access, planes, lines, side, is_gathered, size, .. }: &Input| {
            let length = if is_repacked {
                self.pitch()
            } else if access.along_k {
                self.gemm.k
            } else {
                size
            };
            let bytes = length.saturating_mul(self.gemm.math.types.a.size());
            let cost = match bytes % LINE as usize {
                _ if is_gathered => 1.0,
                0 if !whole_slabs || lines == side || size <= side as usize => 1.0,
                rest if rest % SECTOR == 0 => 2.5,
                _ => 3.4,
            };
            size.min(lines as usize) as f64 * cost * f64::from(planes)
        };
        self.each.iter().map(lines).sum()
    }

    pub fn are_repacked(&self) -> bool {
        self.each.iter().any(|input| input.is_repacked)
    }

    pub fn copy_bytes(&self) -> usize {
        self.copy_len(0).saturating_add(self.copy_len(1)).saturating_mul(self.gemm.math.types.a.size())
    }

    fn pitch(&self) -> usize {
        copy_pitch(self.gemm.k, self.gemm.math.types.a)
    }

    fn line_len(&self) -> usize {
        LINE as usize / self.gemm.math.types.a.size()
    }

    /// The elements in the copy of input `index`, rounded up to a multiple of a line.
    fn copy_len(&self, index: usize) -> usize {
        let Input { is_repacked, planes, size, .. } = self.each[index];
        let rows = (size * self.gemm.batch * planes as usize) * usize::from(is_repacked);
        rows.saturating_mul(self.pitch()).checked_next_multiple_of(self.line_len()).unwrap_or(usize::MAX)
    }

    /// Where the copies start, in elements, if the first is at byte `start` of scratch.
    fn offsets(&self, start: usize) -> [usize; 2] {
        let first = start / self.gemm.math.types.a.size();
        [first, first + self.copy_len(0)]
    }

    /// The GEMM kernel's arguments for A and B.
    pub fn args(&self, start: usize) -> [OperandArgs; 2] {
        [0, 1].map(|index| match self.each[index] {
            Input { is_repacked: false, .. } => operand_args(index),
            Input { size, .. } => {
                let [down, across] = if index == 0 { [self.pitch(), 1] } else { [1, self.pitch()] };
                in_scratch(self.offsets(start)[index], [size * self.pitch(), down, across])
            }
        })
    }

    /// The launch that makes the copies, if there is anything to copy.
    pub fn launch(&self, start: usize, compute_units: usize) -> Option<Launch> {
        let across = self.pitch().div_ceil(PATCH * self.gemm.math.types.a.widest_load() as usize);
        let patches = self.each.map(|input| usize::from(input.is_repacked) * input.size.div_ceil(PATCH) * across);
        let [a, b] = self.offsets(start).map(long);
        let own = [Arg::Scratch, int(self.gemm.batch), int(self.pitch()), a, int(patches[0]), b, int(patches[1])];
        let (groups, args) = ((patches[0] + patches[1]) * self.gemm.batch, [gemm_args(self.gemm), own.into()].concat());
        let groups = if self.gemm.nested.is_some() { groups.min(RESIDENT_REPACKERS * compute_units) } else { groups };
        (groups > 0).then_some(Launch::new("repack", groups, REPACKERS, args))
    }

    pub fn constants(&self) -> Vec<(String, u32)> {
        let mut macros = Vec::new();
        for (prefix, Input { source, is_repacked, access, planes, lines, .. }) in
            ["A_", "B_"].into_iter().zip(self.each)
        {
            macros
                .extend(constants(prefix, [("ALONG_K", access.along_k.into()), ("PLANES", planes), ("LINES", lines)]));
            if self.are_repacked() {
                let along_k = is_repacked && source.along_k;
                let in_chunks = along_k && source.alignment == access.alignment;
                let flags = [("REPACKED", is_repacked), ("SOURCE_ALONG_K", along_k), ("SOURCE_IN_CHUNKS", in_chunks)];
                macros.extend(constants(prefix, flags.map(|(name, flag)| (name, flag.into()))));
            }
        }
        macros
    }
}
