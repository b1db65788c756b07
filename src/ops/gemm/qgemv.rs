//! The `qgemv` family: a GEMV or a few rows by quantized weights, on any GPU. Its kernel is
//! `kernels/quantized/gemv.cl`.

use super::args::{gemm_args, gemm_program};
use super::families::ranked;
use super::split_k::Tiling;
use super::{Gemm, GemmFamily, quantized, require};
use crate::ops::problem::check_local_memory;
use crate::ops::program::use_subgroups;
use crate::types::config::knobs;
use crate::types::quantized::{BLOCK, Scales};
use crate::types::source::constants;
use crate::types::{Config, Description, Family, Launch, Plan};

knobs! {
    /// Quantized weights are never swapped.
    #[expect(dead_code, reason = "every GEMM family has this knob")]
    swap: [0], absent 0;
    /// Rows of a work-group's tile of C. Each thread covers them all.
    tile_m: [1, 2, 4, 8], absent 1;
    /// Columns of a work-group's tile of C, which are rows of weights.
    tile_n: [1, 2, 4, 8, 16, 32, 64, 128], absent 4;
    /// The rows of weights that one thread takes.
    thread_n: [1, 2, 4, 8], absent 4;
    /// Sliced-K: the threads that divide k, and reduce their accumulators at the end.
    slices: [1, 2, 4, 8, 16, 32, 64, 128, 256], absent 1;
    /// The blocks of 32 weights that a thread takes from each row in one iteration.
    blocks: [1, 2, 4, 8], absent 1;
    /// 1 passes A through local memory.
    stages: [0, 1], absent 0;
    /// Of every four codes, how many become floats by a conversion instruction. The others are masked into a mantissa.
    convert: [0, 1, 2, 4], absent 0;
}

static FAMILY: Family = Family { name: "qgemv", knobs: KNOBS, presets: &[] };

pub static GEMM_FAMILY: GemmFamily = GemmFamily {
    supports_quantized: true,
    supports_groups: true,
    is_portable: true,
    ..GemmFamily::new(&FAMILY, plan, smoke_test_size, time, defaults)
};

/// With more rows than these, it is faster to decode the weights into a tile that many rows share.
const MAX_ROWS: usize = 12;

/// More unrolled multiply-adds outgrow the instruction cache, and take many seconds to build.
const MAX_UNROLLED: u32 = 2048;

/// The most activations that a thread holds on their way to local memory.
const MAX_HELD: u32 = 64;

/// For a GPU that may allow a kernel only 64 work-items.
const SMALL_GROUP: &str = "tile_n=8,thread_n=1,slices=8,stages=1";

/// From the most rows of weights in a work-group to the fewest. `tile_m` follows the rows of A.
const DEFAULTS: &[&str] = &[
    "tile_n=16,thread_n=4,slices=32,stages=1",
    "tile_n=16,thread_n=4,slices=64,stages=1",
    "tile_n=16,thread_n=2,slices=32,stages=1",
    "tile_n=16,thread_n=1,slices=16,blocks=2,stages=1",
    "tile_n=16,thread_n=1,slices=8,stages=1",
    "tile_n=8,thread_n=1,slices=32,blocks=2,stages=1",
    "tile_n=8,thread_n=1,slices=16,blocks=4,stages=1",
    "tile_n=8,thread_n=2,slices=64,stages=1",
    "tile_n=4,thread_n=2,slices=128,stages=1",
    "tile_n=4,thread_n=4,slices=32",
];

impl Knobs {
    fn threads(&self) -> u32 {
        self.tile_n / self.thread_n * self.slices
    }

    fn block_k(&self) -> u32 {
        self.slices * self.blocks * BLOCK as u32
    }

    /// The vectors of four floats in local memory: for the activations, and then for the reduction of the slices.
    fn shared_vectors(&self) -> u32 {
        let activations = self.stages * self.tile_m * (self.block_k() / 4 + self.slices);
        let reduction = if self.slices > 1 { self.tile_m * self.tile_n * (self.slices + 1) } else { 1 };
        activations.max(reduction.div_ceil(4))
    }

    fn checked(gemm: &Gemm, config: &Config, device: &Description) -> Result<Self, String> {
        let knobs = Self::from(config);
        require(gemm.is_quantized(), || "it is for quantized weights".to_owned())?;
        require(!device.limits_loops(), || "it has no split-K, which this device's limit on loops needs".to_owned())?;
        require(knobs.thread_n <= knobs.tile_n, || "a thread has more rows than its group".to_owned())?;
        require(knobs.threads() as usize <= device.max_group_size, || {
            format!("it needs {} work-items a group, and the device allows {}", knobs.threads(), device.max_group_size)
        })?;
        let unrolled = (knobs.tile_m + 1) * knobs.thread_n * knobs.blocks * BLOCK as u32;
        require(unrolled <= MAX_UNROLLED, || format!("it would unroll {unrolled} multiply-adds"))?;
        let held = knobs.stages * knobs.tile_m * knobs.block_k() / knobs.threads();
        require(held <= MAX_HELD, || format!("a work-item would hold {held} inputs"))?;
        check_local_memory(16 * u64::from(knobs.shared_vectors()), device.declarable_local_memory()).map(|()| knobs)
    }

    fn tiles(&self, gemm: &Gemm) -> usize {
        Tiling::new(gemm, [self.tile_m, self.tile_n], self.block_k()).tiles
    }
}

fn plan(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let knobs = Knobs::checked(gemm, config, device)?;
    // A scale that is any power of two leaves no room to undo the kernel's `UNIT`.
    let can_defer = gemm.math.types.b.block_format().is_some_and(|it| !it.has_min && it.scales != Scales::Exponent);
    let macros = [
        ("TILE_M", knobs.tile_m),
        ("TILE_N", knobs.tile_n),
        ("ROWS", knobs.thread_n),
        ("SLICES", knobs.slices),
        ("BLOCKS", knobs.blocks),
        ("STAGES", knobs.stages),
        ("CONVERTED", knobs.convert),
        ("DEFERS_SCALES", can_defer.into()),
        ("A_WIDTH", quantized::activation_width(gemm)),
        ("SHARED_VECTORS", knobs.shared_vectors()),
        ("THREAD_M", knobs.tile_m),
        ("THREAD_N", knobs.tile_n.div_ceil(knobs.threads())),
        ("VECTOR_N", 1),
        ("C_WIDTH", 1),
        // Tiles that read the same weights run together.
        ("BAND", 16),
    ];
    let launch = Launch::new("gemm", knobs.tiles(gemm), knobs.threads() as usize, gemm_args(gemm));
    let launches = vec![Launch { local_array_bytes: 16 * knobs.shared_vectors() as usize, ..launch }];
    let mut source = gemm_program("quantized/gemv.cl", gemm, constants("", macros), device);
    use_subgroups(&mut source, device);
    Ok(Plan { source, launches, scratch_bytes: 0, counters: 0 })
}

fn smoke_test_size(_: &Gemm, config: &Config, _: &Description) -> Result<[u32; 3], String> {
    let knobs = Knobs::from(config);
    Ok([knobs.tile_m, knobs.tile_n, 2 * knobs.block_k()])
}

/// The instructions of the busiest compute unit, and the latency that its work-groups cannot hide from each other.
fn time(gemm: &Gemm, config: &Config, device: &Description) -> Option<f64> {
    // The instructions that decode a weight and each bit of it, that bring an activation to a work-group, and that
    // end a thread.
    const DECODE: f64 = 1.6;
    const CODE_BIT: f64 = 0.6;
    const ACTIVATION: f64 = 8.0;
    const THREAD: f64 = 200.0;
    // About the work-items that a compute unit holds at once.
    const RESIDENT: u32 = 768;
    // The share of the peak rate at which it issues them.
    const EFFICIENCY: f64 = 0.6;
    let knobs = Knobs::checked(gemm, config, device).ok()?;
    let decode = DECODE + CODE_BIT * f64::from(gemm.math.types.b.block_format()?.bits);
    let [rows, columns, threads] = [knobs.tile_m, knobs.tile_n, knobs.threads()].map(f64::from);
    let per_unit = knobs.tiles(gemm).div_ceil(device.compute_units() as usize);
    let iterations = gemm.k.div_ceil(knobs.block_k() as usize) as f64;
    let readers = if knobs.stages == 1 { 1.0 } else { columns / f64::from(knobs.thread_n) };
    let per_k = columns * (decode + rows) + rows * readers * ACTIVATION;
    let work = per_unit as f64 * (iterations * f64::from(knobs.block_k()) * per_k + threads * THREAD);
    let waves = per_unit.div_ceil((RESIDENT / knobs.threads()).max(1) as usize) as f64;
    Some((work + waves * iterations * device.ranking_costs().iteration) / EFFICIENCY)
}

fn defaults(gemm: &Gemm, device: &Description) -> Vec<Config> {
    if !gemm.is_quantized() || gemm.m > MAX_ROWS || device.can.is_serial {
        return Vec::new();
    }
    let rows = gemm.m.next_power_of_two().min(4);
    let config = |settings: &&str| FAMILY.config(&format!("tile_m={rows},{settings}"));
    let has_registers =
        |config: &Config| !device.can.has_few_registers() || rows as u32 * Knobs::from(config).thread_n <= 4;
    let ranked = ranked(DEFAULTS.iter().flat_map(config).filter(has_registers), |config| time(gemm, config, device));
    ranked
        .into_iter()
        .map(|(_, config)| config)
        .chain(config(&SMALL_GROUP).ok().filter(|_| device.can.is_mobile))
        .collect()
}
