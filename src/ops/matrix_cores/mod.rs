//! What the families for matrix cores that are fed from registers have in common: their knobs, their plan and their
//! defaults. A vendor's folder supplies the [`Instruction`]. The kernel is `kernels/matrix/main_loop.cl`.

mod kernel;
mod loader;

use kernel::Kernel;

use super::gemm::cost::swap_penalty;
use super::gemm::families::{mirrored, swaps};
use super::gemm::{Gemm, GemmFamily};
use super::problem::require;
use super::{Op, SelfTest};
use crate::types::config::knobs;
use crate::types::{Config, Description, Dtype, Family, Plan};

knobs! {
    /// 1 computes the transposed GEMM, so that the knobs for m apply to n.
    #[expect(dead_code, reason = "the GEMM arrives here already swapped")]
    swap: [0, 1], absent 0;
    /// Rows of a work-group's tile of C.
    tile_m: [16, 32, 64, 128, 256], absent 32;
    /// Columns of a work-group's tile of C.
    tile_n: [16, 32, 64, 128, 256], absent 64;
    /// Rows of a warp's tile.
    warp_m: [16, 32, 64], absent 16;
    /// Columns of a warp's tile.
    warp_n: [16, 32, 64], absent 32;
    /// The bytes of k in one iteration of the main loop.
    block_bytes: [32, 64, 128], absent 64;
    /// Pipeline stages in local memory: 2 is double buffering.
    stages: [1, 2], absent 2;
    /// The tile swizzle: the rows of tiles that work-groups walk down before they move right.
    band: [1, 2, 4, 8, 16], absent 8;
    /// Occupancy: the work-groups that fill a compute unit. The tiles of a partial last wave get split-K.
    wave: [1, 2, 3, 4, 6, 8], absent 2;
}

/// Of two with equal estimates, the earlier is first.
const DEFAULTS: &[&str] = &[
    "tile_m=128,tile_n=128,warp_m=64,warp_n=64,wave=1",
    "tile_m=128,tile_n=128,warp_m=32,warp_n=64,wave=1",
    "tile_m=128,tile_n=128,warp_m=32,warp_n=32,wave=1",
    "tile_m=64,tile_n=128,warp_m=32,warp_n=64",
    "tile_m=64,tile_n=128,warp_m=32,warp_n=32",
    "tile_m=64,tile_n=64,warp_m=32,warp_n=32,wave=4",
    "tile_m=64,tile_n=64,warp_m=32,warp_n=16",
    "tile_m=32,tile_n=64,warp_m=16,warp_n=32,wave=4",
    "tile_m=16,tile_n=64,warp_m=16,warp_n=16,block_bytes=128,wave=4",
];

/// A smoke test splits k into this many jobs.
const TEST_SPLITS: usize = 3;

/// One matrix instruction on one architecture, as its file of `kernels/` wraps it.
pub struct Instruction {
    pub file: &'static str,
    /// The threads that execute it together.
    pub lanes: u32,
    /// The rows and columns of C that it computes.
    pub fragment: [u32; 2],
    /// The bytes of k in a slab of local memory, and in a step of the main loop.
    pub slab_bytes: u32,
    pub step_bytes: u32,
    /// The registers that hold a lane's share of one fragment of A, for the steps that the compiler reads ahead.
    pub fragment_registers: u32,
    /// The registers that a thread can have, from the fewest, each with the compiler's options that give it those.
    pub register_modes: &'static [(u32, &'static str)],
    /// Its rate, as a multiple of the compute unit's in `f32`. It is from the vendor's figures.
    pub speedup: f64,
    /// `GENERATION`, which the file may test.
    pub generation: u32,
}

/// A family of one vendor.
pub trait MatrixCores {
    const FAMILY: &'static Family;

    /// The device's instruction for `f16`, `bf16` or `i8`, or the reason that it has none.
    fn instruction(dtype: Dtype, device: &Description) -> Result<Instruction, String>;
}

pub const fn gemm_family<M: MatrixCores>() -> GemmFamily {
    GemmFamily {
        plan_smoke_test: plan_smoke_test::<M>,
        self_test: self_test::<M>,
        supports_i8: true,
        is_unproven: true,
        ..GemmFamily::new(M::FAMILY, plan::<M>, smoke_test_size::<M>, time::<M>, defaults::<M>)
    }
}

fn instruction<M: MatrixCores>(gemm: &Gemm, device: &Description) -> Result<Instruction, String> {
    let (a, b) = (gemm.math.types.a, gemm.math.types.b);
    let instruction = M::instruction(a, device)?;
    require(a == b && matches!(a, Dtype::F16 | Dtype::Bf16 | Dtype::I8), || {
        "it takes only f16, bf16 and i8".to_owned()
    })?;
    Ok(instruction)
}

fn kernel<'a, M: MatrixCores>(gemm: &'a Gemm, config: &Config, device: &Description) -> Result<Kernel<'a>, String> {
    Kernel::new(gemm, config.into(), instruction::<M>(gemm, device)?, device)
}

fn plan<M: MatrixCores>(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let kernel = kernel::<M>(gemm, config, device)?;
    kernel.plan(&kernel.choose_split(device)?, device)
}

/// A full tile each way, and two `BLOCK_K` for each split of the smoke test, so that both stages are used.
fn smoke_test_size<M: MatrixCores>(gemm: &Gemm, config: &Config, device: &Description) -> Result<[u32; 3], String> {
    let (Knobs { tile_m, tile_n, .. }, tiling) = (config.into(), kernel::<M>(gemm, config, device)?.tiling);
    Ok([tile_m, tile_n, ((2 * TEST_SPLITS - 1) * tiling.block_k) as u32])
}

/// All tiles but one are split.
fn plan_smoke_test<M: MatrixCores>(gemm: &Gemm, config: &Config, device: &Description) -> Result<Plan, String> {
    let kernel = kernel::<M>(gemm, config, device)?;
    kernel.plan(&kernel.tiling.split(kernel.tiling.tiles - 1, TEST_SPLITS), device)
}

fn time<M: MatrixCores>(gemm: &Gemm, config: &Config, device: &Description) -> Option<f64> {
    let kernel = kernel::<M>(gemm, config, device).ok()?;
    let penalty = if swaps(config) { swap_penalty(gemm, device) } else { 0.0 };
    Some(kernel.cost(device.ranking_costs(), device).estimate(&kernel.choose_split(device).ok()?, device) + penalty)
}

fn defaults<M: MatrixCores>(gemm: &Gemm, device: &Description) -> Vec<Config> {
    let listed = if instruction::<M>(gemm, device).is_ok() { DEFAULTS } else { &[] };
    let configs = listed.iter().flat_map(|settings| M::FAMILY.config(settings));
    configs.flat_map(|config| [gemm.has_few_columns().then(|| mirrored(&config)), Some(config)]).flatten().collect()
}

/// A small kernel with the same instruction. It shows a compiler that lacks the instruction, and lanes that are not
/// laid out as the manual says.
fn self_test<M: MatrixCores>(gemm: &Gemm, _: &Config, _: &Description) -> Option<SelfTest> {
    let op = Op::Gemm(format!("64:nt dtype={}", gemm.math.types.a).parse().ok()?);
    Some(SelfTest { feature: M::FAMILY.name, op, config: M::FAMILY.config("tile_n=32,warp_n=16").ok()? })
}
