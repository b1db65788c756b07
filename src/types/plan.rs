//! A plan: all that is needed to run one config on one problem, as plain data.

use serde::{Deserialize, Serialize};

use super::Source;

/// The launches that compute a problem, in order, and what they need.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Plan {
    /// The program that holds the kernels.
    pub source: Source,
    /// Each launch starts after the one before it has ended.
    pub launches: Vec<Launch>,
    /// The size of the scratch buffer. Its contents are undefined when the first launch starts.
    pub scratch_bytes: usize,
    /// The number of 32-bit counters. They are zero when the first launch starts, and the plan leaves them so.
    pub counters: usize,
}

impl Plan {
    /// Whether one of its launches takes an [`Arg::Cache`].
    pub fn has_cache(&self) -> bool {
        self.launches.iter().any(|launch| launch.args.contains(&Arg::Cache))
    }

    /// Whether the inputs decide which of its launches do any work.
    pub fn is_conditional(&self) -> bool {
        self.source.programs().any(|program| program.constant("NESTED") == 1)
    }
}

/// The device resources that a loaded plan uses. The groups are those of its last launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    /// The kernels that one call runs.
    pub launches: usize,
    /// The number of work-groups.
    pub groups: usize,
    /// The work-items in each.
    pub group_size: usize,
    /// The most local memory of a group, as the driver reports it. Clover reports none.
    pub local_bytes: u64,
    /// The most private memory of a work-item, likewise. On a GPU, that is what did not fit in registers.
    pub private_bytes: u64,
    /// The size of the scratch buffer.
    pub scratch_bytes: usize,
}

/// The work-groups of a launch along each of three axes, and the work-items of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    /// The work-groups.
    pub groups: [usize; 3],
    /// The work-items of each.
    pub group_size: [usize; 3],
}

/// One run of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Launch {
    /// Which of [`Source::programs`] holds the kernel.
    pub program: usize,
    /// The kernel's name.
    pub kernel: &'static str,
    /// The number of work-groups.
    pub groups: usize,
    /// The work-items in each.
    pub group_size: usize,
    /// How those are arranged, for a user's kernel. All of ours run along one axis.
    pub grid: Option<Grid>,
    /// The kernel's arguments, in order.
    pub args: Vec<Arg>,
    /// An upper bound on the size of the kernel's `LOCAL_ARRAY`. OpenCL need not be told, but CUDA must if it is large.
    pub local_array_bytes: usize,
}

impl Launch {
    /// A launch of a kernel that has no `LOCAL_ARRAY`.
    pub fn new(kernel: &'static str, groups: usize, group_size: usize, args: Vec<Arg>) -> Self {
        Self { program: 0, kernel, groups, group_size, grid: None, args, local_array_bytes: 0 }
    }

    /// A launch along three axes.
    pub fn over(kernel: &'static str, grid: Grid, args: Vec<Arg>) -> Self {
        let [groups, group_size] =
            [grid.groups, grid.group_size].map(|it| it.into_iter().fold(1, usize::saturating_mul));
        Self { grid: Some(grid), ..Self::new(kernel, groups, group_size, args) }
    }
}

/// Where a kernel argument comes from. A call numbers its operands and its scalars from 0, with the output last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arg {
    /// An `int` that the plan fixes.
    Int(i32),
    /// A `long` that the plan fixes.
    Long(i64),
    /// One of the call's scalars.
    Scalar(usize),
    /// An operand's buffer.
    Buffer(usize),
    /// An operand's offset, as a `long`.
    Offset(usize),
    /// An operand's stride along an axis, as a `long`.
    Stride(usize, usize),
    /// An operand's stride from one batch entry to the next, as a `long`.
    BatchStride(usize),
    /// The scratch buffer.
    Scratch,
    /// The buffer of counters.
    Counters,
    /// A buffer in which the plan has [`CACHE_BYTES`], for one of its launches. They are for data that depends only on
    /// the plan and on the operands' row and column strides.
    Cache,
    /// Where those bytes start, as a `long`. It is a multiple of 128.
    CacheOffset,
    /// A `long` that is 0 unless the previous use of those bytes was by this plan, with these strides. It is then the
    /// same for each call of such a series, and differs from series to series.
    CacheVersion,
}

/// The size of a plan's [`Arg::Cache`], which holds the `Cache` of `kernels/nvidia/wgmma.cl`.
pub const CACHE_BYTES: usize = 3 << 10;

impl Arg {
    /// A divisor from 1 to 2³¹, as `kernels/common/divide.h` takes it: the value in the low 32 bits, and the multiplier
    /// for fast division in the high 32.
    pub fn divisor(value: usize) -> Self {
        Self::Long(Self::divisor_bits(value))
    }

    /// The same for a call's scalar.
    pub fn divisor_bits(value: usize) -> i64 {
        let value = value.max(1) as u64;
        let multiplier = ((value.next_power_of_two() - value) << 32) / value + 1;
        (multiplier << 32 | value) as i64
    }
}
