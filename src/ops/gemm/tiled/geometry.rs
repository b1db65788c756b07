//! The sizes that follow from a `tiled` config's knobs, for one layout class on one device.

use num_integer::gcd;

use super::Knobs;
use super::loader::Loader;
use crate::ops::gemm::split_k::Tiling;
use crate::ops::gemm::{Access, Gemm};
use crate::ops::problem::{check_local_memory, require};
use crate::types::{Description, Dtype};

/// Accumulators of more bytes than these spill on every GPU: for one work-item, and for one work-group.
const MAX_THREAD_BYTES: u32 = 512;
const MAX_GROUP_BYTES: u32 = 128 << 10;

/// More unrolled multiply-adds outgrow the instruction cache, and take many seconds to build.
const MAX_UNROLLED: u32 = 1024;

impl Knobs {
    /// The threads of one slice, down and across the tile.
    pub(super) fn thread_grid(&self) -> [u32; 2] {
        [self.tile_m / self.thread_m, self.tile_n / self.thread_n]
    }

    pub(super) fn threads(&self) -> u32 {
        self.thread_grid()[0] * self.thread_grid()[1] * self.slices
    }

    /// `BLOCK_K`: the values of k in one iteration of the main loop.
    pub(super) fn block_k(&self) -> u32 {
        self.tile_k * self.slices
    }

    fn check(&self, accumulator_bytes: u32, device: &Description) -> Result<(), String> {
        let Self { tile_m, tile_n, thread_m, thread_n, .. } = *self;
        require(tile_m % thread_m == 0 && tile_n % thread_n == 0, || {
            format!("a {thread_m}x{thread_n} register tile does not divide a {tile_m}x{tile_n} group tile")
        })?;
        require(self.threads() as usize <= device.max_group_size, || {
            format!("it needs {} work-items a group, and the device allows {}", self.threads(), device.max_group_size)
        })?;
        let unrolled = thread_m * thread_n * if self.stages == 0 { self.tile_k } else { self.unroll.min(self.tile_k) };
        require(unrolled <= MAX_UNROLLED, || format!("it would unroll {unrolled} multiply-adds"))?;
        let fits = accumulator_bytes <= MAX_THREAD_BYTES && accumulator_bytes * self.threads() <= MAX_GROUP_BYTES;
        require(fits, || "its accumulators do not fit in registers".to_owned())
    }
}

/// The values of k in each number that the kernel loads: 4 where both inputs are K-major words of `i8`, and otherwise
/// 1. The knobs for k count numbers.
pub fn k_per_number(gemm: &Gemm) -> u32 {
    let has_words = |input: Access| input.along_k && input.alignment >= 4;
    if gemm.math.types.a == Dtype::I8 && has_words(gemm.a) && has_words(gemm.b) { 4 } else { 1 }
}

pub struct Geometry {
    /// The knobs, with `vector` cut to the widest that the type has.
    pub knobs: Knobs,
    /// `VECTOR_M` and `VECTOR_N`: the vector widths of a thread's rows and of its columns.
    pub vectors: [u32; 2],
    /// The size of one thread's accumulators.
    pub accumulator_bytes: u32,
    pub a: Loader,
    pub b: Loader,
    /// Whether A, and B, is an im2col matrix for which each load finds the address of a tap.
    pub gathers: [bool; 2],
    /// The sizes of groups that a work-item reads, to find its tile.
    pub groups: u32,
    /// Whether neighbouring work-items are in different slices.
    pub slices_first: bool,
    /// The local memory that it needs, in numbers.
    pub shared: u32,
    /// Whether the program can split k among work-groups. On llvmpipe it always must be able to.
    pub can_split: bool,
    pub tiling: Tiling,
}

impl Geometry {
    pub fn new(gemm: &Gemm, knobs: Knobs, device: &Description) -> Result<Self, String> {
        let (types, number) = (gemm.math.types, gemm.math.types.accumulator);
        // A dot product instruction takes no vectors, which rules out the first FMA order.
        let per_number = k_per_number(gemm);
        let walk = knobs.walk.max((per_number > 1).into());
        let knobs = Knobs { vector: knobs.vector.min(number.widest_load()), walk, ..knobs };
        let accumulator_bytes = knobs.thread_m * knobs.thread_n * number.size() as u32;
        knobs.check(accumulator_bytes, device)?;
        let [gathers_a, is_b_im2col] = gemm.im2col_inputs();
        let gathers = [gathers_a, is_b_im2col && gemm.b.alignment == 1];
        let loader = |dtype: Dtype, input: Access, gathers: bool, sides: [u32; 2]| {
            let input = Access { alignment: input.alignment / per_number, ..input };
            Loader::new(&knobs, if per_number > 1 { number } else { dtype }, input, gathers, sides)
        };
        let a = loader(types.a, gemm.a, gathers[0], [knobs.tile_m, knobs.thread_m])?;
        let b = match gemm.is_quantized() {
            true => Loader::quantized(&knobs)?,
            false => loader(types.b, gemm.b, gathers[1], [knobs.tile_n, knobs.thread_n])?,
        };

        let stages = knobs.stages * (a.shared + b.shared);
        let slice_reduction = knobs.tile_m * knobs.tile_n * (knobs.slices / 2);
        let shared = stages.max(slice_reduction);
        // Split-K needs one more word, which says whether this work-group arrived last.
        let local_bytes = u64::from(shared) * number.size() as u64 + if knobs.wave > 0 { 16 } else { 0 };
        check_local_memory(local_bytes, device.declarable_local_memory())?;

        // With no stages, loads coalesce only if threads follow the memory order of the input that they share least.
        let [down, across] = knobs.thread_grid();
        let streamed = if (down, knobs.tile_m) > (across, knobs.tile_n) { gemm.a } else { gemm.b };
        let slices_first = knobs.stages == 0 && knobs.slices > 1 && streamed.along_k;
        let vectors = [knobs.thread_m, knobs.thread_n].map(|side| gcd(side, knobs.vector));
        let can_split = knobs.wave > 0 || device.limits_loops();
        let tiling = Tiling::new(gemm, [knobs.tile_m, knobs.tile_n], knobs.block_k() * per_number);
        let groups = gemm.groups().unwrap_or(0) as u32;
        Ok(Self { knobs, vectors, accumulator_bytes, a, b, gathers, groups, slices_first, shared, can_split, tiling })
    }

    /// The vectors of accumulators that a thread holds.
    pub fn thread_vectors(&self) -> u32 {
        self.knobs.thread_m * self.knobs.thread_n / self.vectors[1]
    }

    /// The length of the kernel's array in local memory, which C does not allow to be 0.
    pub fn shared_vectors(&self) -> u32 {
        self.shared.div_ceil(self.knobs.vector).max(1)
    }
}
