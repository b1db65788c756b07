//! The `qmma` and `qwgmma` families: 16-bit activations by quantized weights, on tensor cores. They have the same
//! knobs, and one kernel with two main loops, `kernels/nvidia/quantized.cl`.

mod cost;
mod defaults;

use super::wgmma::{check_device, wgmma_instruction};
use super::{AMPERE, LINE, WARP, self_test_of};
use crate::ops::SelfTest;
use crate::ops::gemm::args::{gemm_args, gemm_program};
use crate::ops::gemm::split_k::{self, SplitK, Tiling};
use crate::ops::gemm::{Gemm, GemmFamily};
use crate::ops::problem::{check_local_memory, require};
use crate::types::config::knobs;
use crate::types::dtype::WIDEST_LOAD;
use crate::types::quantized::{BLOCK, RowLayout};
use crate::types::source::constants;
use crate::types::{Arg, BlockFormat, Config, Description, Dtype, Family, Launch, Plan};

knobs! {
    /// Quantized weights are never swapped.
    #[expect(dead_code, reason = "every GEMM family has this knob")]
    swap: [0], absent 0;
    /// Rows of a work-group's tile of C. Each warp covers them all.
    tile_m: [1, 2, 4, 8, 16, 32, 64, 128, 256], absent 8;
    /// The rows of weights that a warp decodes.
    warp_n: [16, 32, 64], absent 16;
    /// The warps that lie side by side along n.
    warps: [1, 2, 3, 4, 5, 6, 7, 8, 12, 16], absent 4;
    /// Sliced-K: the groups of so many warps, which divide a stage's k.
    slices: [1, 2, 4, 8, 16], absent 1;
    /// The values of k in a stage.
    block_k: [128, 256, 512, 1024, 2048, 4096], absent 256;
    /// The most pipeline stages in local memory. Fewer are used if these do not fit.
    stages: [2, 3, 4, 5, 6, 8], absent 4;
    /// Split-K: the splits of each tile in a partial last wave.
    split_k: [1, 2, 3, 4, 6, 8, 16], absent 1;
}

static MMA_FAMILY: Family = Family { name: "qmma", knobs: KNOBS, presets: &[] };
static WGMMA_FAMILY: Family = Family { name: "qwgmma", knobs: KNOBS, presets: &[] };

pub static QMMA: GemmFamily = gemm_family(&MMA_FAMILY, defaults::of_mma);
pub static QWGMMA: GemmFamily = gemm_family(&WGMMA_FAMILY, defaults::of_wgmma);

const fn gemm_family(family: &'static Family, defaults: fn(&Gemm, &Description) -> Vec<Config>) -> GemmFamily {
    let required = GemmFamily::new(family, plan, smoke_test_size, time, defaults);
    GemmFamily { plan_smoke_test, self_test, supports_quantized: true, supports_groups: true, ..required }
}

/// The registers that a thread needs beside its accumulators.
const OTHER_REGISTERS: u32 = 48;
const MAX_ACCUMULATORS: u32 = 128;

/// More unrolled instructions of the tensor cores, or more copies for each thread and stage, outgrow the instruction
/// cache.
const MAX_UNROLLED: u32 = 256;
const MAX_COPIES: u32 = 32;

/// The largest k that `wgmma` accumulates within the bound, since it truncates where `f32` would round.
const MAX_JOB_K: usize = 1 << 15;

/// The registers of a consumer, once the producer has given up its own.
const REALLOCATED: u32 = 224;

/// The local memory for the mbarriers, for a word of the kernel and one of the driver, and for aligning the stages.
const OVERHEAD: u32 = 2 << 10;
const MBARRIER_BYTES: u32 = 128;

/// The sizes that follow from a config.
struct Kernel<'a> {
    gemm: &'a Gemm,
    format: BlockFormat,
    /// With `stages` cut to those that fit.
    knobs: Knobs,
    uses_wgmma: bool,
    /// From one row of weights to the next in a stage. It is an odd multiple of 16 bytes, so rows lie in different
    /// banks.
    row_pitch: u32,
    stage_bytes: u32,
    local_bytes: u32,
    tiling: Tiling,
}

impl Knobs {
    fn tile_n(&self) -> u32 {
        self.warp_n * self.warps
    }

    /// The instruction's columns. Fewer rows of A than eight are there several times, each with a block of its own.
    fn columns(&self) -> u32 {
        self.tile_m.max(8)
    }

    /// The threads that multiply.
    fn consumers(&self) -> u32 {
        self.warps * self.slices * WARP
    }

    /// `wgmma` has a producer warp group too.
    fn threads(&self, uses_wgmma: bool) -> u32 {
        self.consumers() + u32::from(uses_wgmma) * 4 * WARP
    }

    /// Whether the producer gives up registers, so that two consumer warp groups have room for the largest tile.
    fn reallocates(&self, uses_wgmma: bool) -> bool {
        uses_wgmma && self.consumers() == 8 * WARP && self.accumulators() == MAX_ACCUMULATORS
    }

    fn accumulators(&self) -> u32 {
        self.columns() * self.warp_n / WARP
    }

    fn registers(&self) -> u32 {
        self.accumulators() + OTHER_REGISTERS
    }

    fn check(&self, uses_wgmma: bool, device: &Description) -> Result<(), String> {
        let blocks = self.block_k / BLOCK as u32 / self.slices;
        // `wgmma` still reads one block's registers while the next is decoded, so a stage must alternate between two.
        let fewest = if uses_wgmma { 2 } else { self.columns() / self.tile_m };
        require(blocks >= fewest, || "a stage has too few blocks for its slices".to_owned())?;
        require(!uses_wgmma || self.tile_m >= 8, || "it needs a tile of eight rows".to_owned())?;
        require(!uses_wgmma || self.warps.is_multiple_of(4), || "a warp group is four warps".to_owned())?;
        // Each of a compute unit's four schedulers has a quarter of the registers.
        let threads = self.threads(uses_wgmma);
        let registers =
            if self.reallocates(uses_wgmma) { 0 } else { threads.next_multiple_of(4 * WARP) * self.registers() };
        let fits = self.accumulators() <= MAX_ACCUMULATORS && registers <= device.can.registers;
        require(fits && threads as usize <= device.max_group_size, || {
            "its accumulators do not fit in registers".to_owned()
        })?;
        let unrolled = blocks * self.warp_n / 8 * if uses_wgmma { 4 } else { self.tile_m.max(32) / 8 };
        require(unrolled <= MAX_UNROLLED, || format!("it would unroll {unrolled} instructions of the tensor cores"))
    }
}

impl<'a> Kernel<'a> {
    fn new(gemm: &'a Gemm, config: &Config, device: &Description) -> Result<Self, String> {
        let (knobs, uses_wgmma) = (Knobs::from(config), config.family().name == WGMMA_FAMILY.name);
        let format = Self::check_problem(gemm, uses_wgmma, device)?;
        knobs.check(uses_wgmma, device)?;
        let planes = RowLayout { format, k: knobs.block_k as usize }.plane_bytes();
        let row_pitch = (planes.iter().sum::<usize>().next_multiple_of(WIDEST_LOAD) | WIDEST_LOAD) as u32;
        let stage_bytes = 2 * knobs.tile_m * knobs.block_k + knobs.tile_n() * row_pitch;
        let stage_bytes = stage_bytes.next_multiple_of(if uses_wgmma { 8 * LINE } else { LINE });
        let copies = stage_bytes / WIDEST_LOAD as u32 / knobs.consumers();
        require(copies <= MAX_COPIES, || format!("a work-item would make {copies} copies a stage"))?;

        let limit = device.declarable_local_memory() as u32;
        let stages = knobs.stages.min(limit.saturating_sub(OVERHEAD) / stage_bytes).max(2);
        let results = knobs.slices * knobs.columns() * (knobs.tile_n() + 4) * size_of::<f32>() as u32;
        let local_bytes = results.max(stages * stage_bytes) + OVERHEAD;
        check_local_memory(local_bytes.into(), limit.into())?;

        let tiling = Tiling::new(gemm, [knobs.tile_m, knobs.tile_n()], knobs.block_k);
        let knobs = Knobs { stages, ..knobs };
        Ok(Self { gemm, format, knobs, uses_wgmma, row_pitch, stage_bytes, local_bytes, tiling })
    }

    /// The work-groups that a compute unit holds at once.
    fn occupancy(&self, device: &Description) -> usize {
        let by_registers = device.can.registers / (self.knobs.threads(self.uses_wgmma) * self.knobs.registers());
        by_registers.min(device.declarable_local_memory() as u32 / self.local_bytes).max(1) as usize
    }

    /// Splits the tiles of a partial last wave as the knob says, or all tiles if k is too long for one job.
    fn choose_split(&self, device: &Description) -> Result<SplitK, String> {
        let (tiling, asked) = (&self.tiling, self.knobs.split_k as usize);
        let split = match tiling.k.div_ceil(MAX_JOB_K) {
            needed @ 2.. if self.uses_wgmma => tiling.split(tiling.tiles, needed.max(asked)),
            _ => tiling.split(tiling.left_over(self.occupancy(device) * device.compute_units() as usize), asked),
        };
        let scratch = self.tiling.partial_bytes(&split);
        require(scratch <= self.gemm.scratch_limit(device), || format!("it needs {scratch} bytes of scratch"))
            .map(|()| split)
    }

    fn check_problem(gemm: &Gemm, uses_wgmma: bool, device: &Description) -> Result<BlockFormat, String> {
        require(device.compute_capability() >= Some(AMPERE), || "it is for NVIDIA GPUs from sm_80 on".to_owned())?;
        if uses_wgmma {
            check_device(device)?;
        }
        let (a, format) = (gemm.math.types.a, gemm.math.types.b.block_format().ok_or("it is for quantized weights")?);
        require(a.size() == 2, || format!("it would have to narrow an A of {a}"))?;
        require(gemm.a.along_k && gemm.a.alignment == a.widest_load(), || "it needs aligned rows of A".to_owned())?;
        Ok(format)
    }

    fn plan(&self, split: &SplitK, device: &Description) -> Plan {
        let (knobs, a) = (&self.knobs, self.gemm.math.types.a);
        let thread_m = (knobs.tile_m * knobs.tile_n() / 4).div_ceil(knobs.consumers());
        let macros = [
            ("TILE_M", knobs.tile_m),
            ("TILE_N", knobs.tile_n()),
            ("WARP_N", knobs.warp_n),
            ("SLICES", knobs.slices),
            ("BLOCK_K", knobs.block_k),
            ("STAGES", knobs.stages),
            ("ROW_PITCH", self.row_pitch),
            ("STAGE_BYTES", self.stage_bytes),
            ("SHARED_BYTES", self.local_bytes - OVERHEAD + MBARRIER_BYTES),
            ("THREAD_M", thread_m),
            ("THREAD_N", 4),
            ("VECTOR_N", 4),
            ("C_WIDTH", self.gemm.c_alignment.min(4)),
            ("BAND", 8),
            ("A_IS_BF16", (a == Dtype::Bf16).into()),
            ("CONSUMER_REGISTERS", u32::from(knobs.reallocates(self.uses_wgmma)) * REALLOCATED),
            ("USES_WGMMA", self.uses_wgmma.into()),
            ("COMPUTE_CAPABILITY", device.compute_capability().unwrap_or(AMPERE)),
        ];
        let mut source = gemm_program("nvidia/quantized.cl", self.gemm, constants("", macros), device);
        source.flag("WHOLE_WARPS", self.gemm.groups().is_some());
        source.definitions.push(("MMA_TYPE", a.to_string()));
        if self.uses_wgmma {
            source.retargeted = true;
            source.definitions.extend(wgmma_instruction(knobs.tile_m, [a; 2], true));
        }
        let mut args = gemm_args(self.gemm);
        if self.can_split() {
            split_k::define(&mut source, thread_m, device);
            args.extend(split.args().into_iter().chain([Arg::Counters]));
        }
        let launch = Launch::new("gemm", split.jobs(), knobs.threads(self.uses_wgmma) as usize, args);
        let launches = vec![Launch { local_array_bytes: self.local_bytes as usize, ..launch }];
        Plan { source, launches, scratch_bytes: self.tiling.partial_bytes(split), counters: split.slots() }
    }

    /// Whether the program has split-K, which costs a short launch a little of its time.
    fn can_split(&self) -> bool {
        self.uses_wgmma || self.knobs.split_k > 1
    }
}

fn plan(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let kernel = Kernel::new(gemm, config, device)?;
    Ok(kernel.plan(&kernel.choose_split(device)?, device))
}

/// A full tile each way, and enough of k to use a stage again.
fn smoke_test_size(gemm: &Gemm, config: &Config, device: &Description) -> Result<[u32; 3], String> {
    let Kernel { knobs, .. } = Kernel::new(gemm, config, device)?;
    Ok([knobs.tile_m, knobs.tile_n(), (knobs.stages + 1) * knobs.block_k])
}

/// If the program can split k, all tiles but one are split.
fn plan_smoke_test(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let kernel = Kernel::new(gemm, config, device)?;
    Ok(kernel.plan(&kernel.tiling.split(if kernel.can_split() { kernel.tiling.tiles - 1 } else { 0 }, 3), device))
}

fn time(gemm: &Gemm, config: &Config, device: &Description) -> Option<f64> {
    let kernel = Kernel::new(gemm, config, device).ok()?;
    Some(cost::estimate(&kernel, &kernel.choose_split(device).ok()?, device))
}

fn self_test(gemm: &Gemm, config: &Config, device: &Description) -> Option<SelfTest> {
    let kernel = Kernel::new(gemm, config, device).ok()?;
    self_test_of(kernel.uses_wgmma, kernel.local_bytes, device)
}
