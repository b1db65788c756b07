//! What a config's knobs come to, for one class of operands on one device.

use num_integer::gcd;

use super::Knobs;
use super::loader::Loads;
use crate::ops::gemm::Gemm;
use crate::ops::gemm::split_k::Tiling;
use crate::ops::problem::require;
use crate::types::Description;

/// Sums of more bytes than these spill on every GPU: for one work-item, and for one group.
const MAX_THREAD_SUMS: u32 = 512;
const MAX_GROUP_SUMS: u32 = 128 << 10;

/// A longer unrolled step outgrows the instruction cache, and takes many seconds to build.
const MAX_UNROLLED: u32 = 1024;

impl Knobs {
    /// A team's members, down and across.
    pub(super) fn team(&self) -> [u32; 2] {
        [self.tile_m / self.thread_m, self.tile_n / self.thread_n]
    }

    pub(super) fn threads(&self) -> u32 {
        self.team()[0] * self.team()[1] * self.slices
    }

    /// The terms that a work-group sums in one step of the main loop.
    pub(super) fn block_k(&self) -> u32 {
        self.tile_k * self.slices
    }

    fn check(&self, sum_bytes: u32, device: &Description) -> Result<(), String> {
        let Self { tile_m, tile_n, thread_m, thread_n, .. } = *self;
        require(tile_m % thread_m == 0 && tile_n % thread_n == 0, || {
            format!("a {thread_m}x{thread_n} register tile does not divide a {tile_m}x{tile_n} group tile")
        })?;
        require(self.threads() as usize <= device.max_group_size, || {
            format!("it needs {} work-items a group, and the device allows {}", self.threads(), device.max_group_size)
        })?;
        let unrolled = thread_m * thread_n * if self.stages == 0 { self.tile_k } else { self.unroll.min(self.tile_k) };
        require(unrolled <= MAX_UNROLLED, || format!("it would unroll {unrolled} multiply-adds"))?;
        require(sum_bytes <= MAX_THREAD_SUMS && sum_bytes * self.threads() <= MAX_GROUP_SUMS, || {
            "its sums do not fit in registers".to_owned()
        })
    }
}

pub struct Geometry {
    /// With `vector` cut to the widest that the type has.
    pub knobs: Knobs,
    /// The numbers in a run of a work-item's rows, and of its columns.
    pub runs: [u32; 2],
    /// The size of a work-item's sums.
    pub sum_bytes: u32,
    pub a: Loads,
    pub b: Loads,
    /// Whether B is windows, and each of its elements is found and fetched by itself.
    pub gathers: bool,
    /// Whether neighbouring work-items are in different teams.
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
        let knobs = Knobs { vector: knobs.vector.min(number.widest_load()), ..knobs };
        let sum_bytes = knobs.thread_m * knobs.thread_n * number.size() as u32;
        knobs.check(sum_bytes, device)?;
        let gathers = gemm.im2col.is_some() && gemm.b.alignment == 1;
        let a = Loads::arrange(&knobs, types.a, gemm.a, false, [knobs.tile_m, knobs.thread_m])?;
        let b = Loads::arrange(&knobs, types.b, gemm.b, gathers, [knobs.tile_n, knobs.thread_n])?;

        let stages = knobs.stages * (a.shared + b.shared);
        let handed_over = knobs.tile_m * knobs.tile_n * (knobs.slices / 2);
        let shared = stages.max(handed_over);
        // One more word says which piece of a split came last.
        let local_bytes = u64::from(shared) * number.size() as u64 + if knobs.wave > 0 { 16 } else { 0 };
        let limit = device.declarable_local_memory();
        require(local_bytes <= limit, || {
            format!("it needs {local_bytes} bytes of local memory, and the device has {limit}")
        })?;

        // With no stages, loads coalesce only if neighbours follow the order of the input that they share least.
        let [down, across] = knobs.team();
        let streamed = if (down, knobs.tile_m) > (across, knobs.tile_n) { gemm.a } else { gemm.b };
        Ok(Self {
            knobs,
            runs: [knobs.thread_m, knobs.thread_n].map(|side| gcd(side, knobs.vector)),
            sum_bytes,
            a,
            b,
            gathers,
            slices_first: knobs.stages == 0 && knobs.slices > 1 && streamed.along_k,
            shared,
            can_split: knobs.wave > 0 || device.limits_loops(),
            tiling: Tiling::new(gemm, [knobs.tile_m, knobs.tile_n], knobs.block_k()),
        })
    }

    /// The length of the kernel's array in local memory, which C does not allow to be 0.
    pub fn shared_vectors(&self) -> u32 {
        self.shared.div_ceil(self.knobs.vector).max(1)
    }
}
