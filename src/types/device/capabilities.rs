//! A device's capabilities and cost constants, in terms that name no vendor.

/// What a device can do, and the faults of its driver that kernels must avoid.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Capabilities {
    /// The compute units in each unit that the driver counts.
    pub compute_units_per_reported: f64,
    /// The work-items that kernels lay out as one warp.
    pub warp_size: u32,
    /// The 32-bit registers of a compute unit.
    pub registers: u32,
    /// The most registers that one work-item can have.
    pub thread_registers: u32,
    /// The local memory that a kernel may declare, where that is more than the driver reports.
    pub static_local_memory: Option<u64>,
    /// Whether its local memory is no faster than its cache, and its kernels may be limited to small work-groups.
    pub is_mobile: bool,
    /// Whether buffers that are allocated in host memory are as fast as any, and are mapped with no copy.
    pub maps_in_place: bool,
    /// Whether a group's work-items run one after another, as on a CPU. Each then needs explicit vectors and a
    /// contiguous range of memory of its own.
    pub is_serial: bool,
    /// The size of register tile that suits the device.
    pub register_tiles: RegisterTiles,
    /// Whether `fma` is as fast as `mad`.
    pub fast_fma: bool,
    /// Whether `vload_half` is one instruction.
    pub half_loads: bool,
    /// Whether the vendor's intrinsics convert `f16`.
    pub native_f16: bool,
    /// Whether the vendor's intrinsics convert `bf16`.
    pub native_bf16: bool,
    /// Whether a load of 16 bytes of narrow elements needs the vendor's intrinsics.
    pub native_wide_access: bool,
    /// Whether the vendor's intrinsics pick bytes out of two words.
    pub native_permute: bool,
    /// Whether the vendor's intrinsics have a dot product of four bytes.
    pub native_dot: bool,
    /// How many times as long an FMA of doubles takes as one of floats, if that is many and `i8` is known to be fast.
    pub f64_slowdown: Option<f64>,
    /// How one work-group's writes reach another within a launch. OpenCL 1.1 promises no way.
    pub fence: Option<Fence>,
    /// Whether its compiler bounds the iterations of a kernel's loops.
    pub loop_limit: Option<LoopLimit>,
    /// Whether its time to build a kernel grows exponentially with the loops in a work-item.
    pub builds_loops_slowly: bool,
    /// Whether its driver builds a kernel by running the system's linker as a child process.
    pub runs_a_linker: bool,
    /// Whether its matrix cores round a sum of 16-bit products even where `f32` holds that sum exactly.
    pub rounds_exact_sums: bool,
    /// Whether its binaries are PTX, and its launches cheaper once a kernel's scalars are one argument.
    pub packs_scalars: bool,
    /// Whether its driver launches larger work-groups than it reports as a kernel's limit.
    pub understates_group_limit: bool,
    /// The seconds of one launch after which the system may reset the device.
    pub watchdog: Option<f64>,
    /// Whether it is a GPU whose cost constants are another vendor's, so that a sweep should fit them.
    pub borrows_costs: bool,
    /// A conservative estimate of each compute unit's GFLOPS in `f32`, which any of our kernels is likely to reach.
    pub conservative_gflops_per_unit: f64,
}

impl Capabilities {
    /// Whether a kernel is known to spill, or to leave room for only one wave, beyond about 128 registers.
    pub fn has_few_registers(&self) -> bool {
        self.is_mobile || matches!(self.register_tiles, RegisterTiles::Medium | RegisterTiles::Large)
    }
}

/// The accumulators that a work-item has registers for, which decides the `tiled` family's first choices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RegisterTiles {
    /// 4 x 4, which any GPU holds.
    #[default]
    Small,
    /// Up to 8 x 4, within 128 registers.
    Medium,
    /// Up to 8 x 8.
    Large,
    /// Up to 8 x 8, with double-buffered fragments.
    LargeDoubleBuffered,
    /// Up to 8 x 16, with double-buffered fragments.
    WideDoubleBuffered,
}

impl RegisterTiles {
    pub fn are_double_buffered(self) -> bool {
        matches!(self, Self::LargeDoubleBuffered | Self::WideDoubleBuffered)
    }
}

/// A memory fence between work-groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    /// An instruction among its vendor's intrinsics.
    Native,
    /// Every atomic operation is one.
    Atomics,
}

/// A compiler that silently leaves a kernel's loops once they have made 65,535 iterations in all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopLimit {
    /// An OpenCL C compiler, which may leave every loop rolled.
    OpenCl,
    /// A WGSL compiler. The WGSL kernels have fewer loops.
    Wgsl,
}

/// The constants of the portable families' cost models. The unit of time is one FMA of one compute unit at its peak.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FittedCosts {
    /// Reading one number from local memory.
    pub local_read: f64,
    /// Reading one number from the L1 cache.
    pub cached_read: f64,
    /// Reading one number from beyond the L1 cache.
    pub global_read: f64,
    /// Finding the address of one element of an im2col matrix.
    pub im2col_address: f64,
    /// The latency of one iteration of the main loop, which resident work-groups share.
    pub iteration: f64,
    /// The prologue and the epilogue of a work-group, for each accumulator.
    pub accumulator: f64,
    /// Writing one element across the rows of C, where it takes a memory transaction of its own.
    pub scattered_write: f64,
    /// One level of a split-K reduction within the launch.
    pub reduction_level: f64,
    /// A split-K reduction as a second launch.
    pub reduction_launch: f64,
    /// Moving one partial accumulator.
    pub partial: f64,
    /// One more launch that only moves data.
    pub copy_launch: f64,
    /// A byte that such a launch reads or writes.
    pub copied_byte: f64,
}

impl FittedCosts {
    /// The constants that a sweep of GEMMs fits, by the names under which it stores them.
    pub fn by_name(&mut self) -> [(&'static str, &mut f64); 9] {
        [
            ("local_read", &mut self.local_read),
            ("cached_read", &mut self.cached_read),
            ("global_read", &mut self.global_read),
            ("iteration", &mut self.iteration),
            ("accumulator", &mut self.accumulator),
            ("scattered_write", &mut self.scattered_write),
            ("reduction_level", &mut self.reduction_level),
            ("reduction_launch", &mut self.reduction_launch),
            ("partial", &mut self.partial),
        ]
    }

    /// A copy with these constants. It ignores unknown names, and values that no fit would give.
    pub fn with(mut self, constants: &[(String, f64)]) -> Self {
        for (name, own) in self.by_name() {
            let given = constants.iter().find(|(given, value)| given == name && (1e-9..1e15).contains(value));
            *own = given.map_or(*own, |(_, value)| *value);
        }
        self
    }
}
