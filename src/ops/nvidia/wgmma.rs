//! The `wgmma` family, for Hopper's tensor cores and TMA. Its kernel is `kernels/nvidia/wgmma.cl`.

use super::arithmetic::Arithmetic;
use super::inputs::Inputs;
use super::kernel::{CommonKnobs, Kernel, Pipeline, fit_stages};
use super::mma::MIN_COPY_BYTES;
use super::{HOPPER, LINE, WARP};
use crate::ops::gemm::Gemm;
use crate::ops::gemm::split_k::Tiling;
use crate::ops::problem::require;
use crate::types::config::knobs;
use crate::types::source::constants;
use crate::types::{Config, Description, Dtype, Family};

knobs! {
    /// 1 computes the transposed GEMM, so that the knobs for m apply to n.
    swap: [0, 1], absent 0;
    /// Rows of a work-group's tile of C.
    tile_m: [64, 128, 192, 256], absent 128;
    /// Columns of a work-group's tile of C.
    tile_n: [8, 16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256], absent 128;
    /// Blocks of 64 rows for each warp group.
    blocks: [1, 2], absent 1;
    /// The most pipeline stages in local memory. Fewer are used if these do not fit.
    stages: [2, 3, 4, 5, 6, 8, 12, 16], absent 4;
    /// Store buffers for each warp: the TMA stores that it can have in flight.
    outboxes: [1, 2, 4], absent 2;
    /// The tile swizzle (Triton's `GROUP_M`): the rows of tiles that work-groups walk down before they move right.
    /// 0 leaves that to the shape.
    band: [0, 1, 2, 4, 8, 16], absent 16;
    /// Occupancy: the persistent work-groups on each compute unit.
    wave: [1, 2, 3, 4], absent 1;
    /// Split-K: the splits of each tile in a partial last wave. 0 leaves that to the cost model.
    split_k: [0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128], absent 0;
    /// 1 gives each of two warp groups whole tiles in turn, so that one's epilogue hides behind the other's main loop.
    pingpong: [0, 1], absent 0;
    /// For 3xTF32, 1 splits A in registers as it is read, so that only B is copied.
    stream_a: [0, 1], absent 0;
}

pub static FAMILY: Family = Family { name: "wgmma", knobs: KNOBS, presets: &[] };

/// Earlier drivers build the kernel, but take the strides of a tensor map in units of 16 bytes. Even the self-test
/// would then write outside its buffers.
const OLDEST_DRIVER: u32 = 555;

/// The most accumulators that a work-item has registers for, by the number of consumer warp groups.
const MAX_ACCUMULATORS: [u32; 4] = [192, 192, 96, 64];

/// The same beside an im2col loader, which keeps more of the registers.
const MAX_GATHERING_ACCUMULATORS: u32 = 160;

/// Two consumer warp groups with more accumulators than these take registers from the producer's.
const MAX_WITHOUT_REALLOCATION: u32 = 96;

/// The registers of a producer and of a consumer after that, with TMA alone and with an im2col loader.
const REALLOCATED: [[u32; 2]; 2] = [[40, 232], [88, 208]];

/// The local memory for the draft tensor maps and the mbarriers, and what is lost in aligning the stages.
const OVERHEAD: u32 = 2 << 10;

pub(super) fn check_device(device: &Description) -> Result<(), String> {
    require(device.compute_capability() == Some(HOPPER), || "it is for NVIDIA Hopper".to_owned())?;
    let release = device.driver.split('.').next().and_then(|number| number.parse().ok());
    require(release >= Some(OLDEST_DRIVER), || format!("it needs driver {OLDEST_DRIVER} or later"))
}

pub(super) fn kernel<'a>(gemm: &'a Gemm, config: &Config, device: &Description) -> Result<Kernel<'a>, String> {
    check_device(device)?;
    let Knobs { swap, tile_m, tile_n, blocks, stages, outboxes, band, wave, split_k, pingpong, stream_a } =
        Knobs::from(config);
    let arithmetic = Arithmetic::of(gemm.math)?;
    require(!gemm.math.types.a.is_double(), || format!("it takes no {}", gemm.math.types.a))?;
    let (tile, dtype, is_tf32x3) = ([tile_m, tile_n], gemm.math.types.a, arithmetic == Arithmetic::Tf32x3);
    require(tile_m % (64 * blocks) == 0, || format!("{blocks} blocks of 64 rows do not divide {tile_m}"))?;
    require(pingpong == 0 || tile_m == 64 * blocks, || "in ping-pong, one warp group has the whole tile".to_owned())?;
    require(stream_a == 0 || is_tf32x3, || "stream_a is for 3xTF32".to_owned())?;
    let (warp_groups, parts) = (tile_m / (64 * blocks) + pingpong, 1 + u32::from(arithmetic.has_parts()));
    let planes = [parts - stream_a, parts];

    let (gathered, has_16_bits) = (gemm.im2col_inputs(), dtype.size() == 2);
    let gathers = gathered.contains(&true);
    require(!gathers || has_16_bits, || "it gathers only 16-bit inputs".to_owned())?;
    // TMA needs aligned rows. The tensor cores transpose only 16-bit elements, but can take A from registers.
    let inputs = Inputs::new(gemm, tile, planes, |index, input| match gathered[index] {
        true => input.alignment * 2 >= MIN_COPY_BYTES,
        false => {
            let is_readable = match arithmetic {
                Arithmetic::Tf32x3 => planes[index] == 1,
                _ => input.along_k || has_16_bits || (index == 0 && arithmetic == Arithmetic::Tf32),
            };
            input.alignment == dtype.widest_load() && is_readable
        }
    });
    let is_plain = !gathers && gemm.groups.is_none();
    require(is_plain || !inputs.are_repacked(), || "it cannot repack an implicit or a grouped GEMM".to_owned())?;
    require(stream_a == 0 || !inputs.each[0].is_repacked, || "stream_a needs an A that is aligned".to_owned())?;
    let a_in_registers = stream_a == 1 || (!inputs.each[0].access.along_k && !has_16_bits);
    let promotes = arithmetic == Arithmetic::Fp8;
    let has_plain_loop = !(arithmetic.has_parts() || promotes || a_in_registers);
    require(pingpong == 0 || has_plain_loop, || "the main loop for these inputs has no ping-pong".to_owned())?;

    // 8-bit floats also hold the partial accumulators of one block.
    let registers = (arithmetic.registers_per_accumulator() * blocks + u32::from(promotes)) * tile_n / 2
        + u32::from(a_in_registers) * parts * blocks * 16;
    let most =
        MAX_ACCUMULATORS[warp_groups as usize - 1].min(if gathers { MAX_GATHERING_ACCUMULATORS } else { u32::MAX });
    require(registers <= most, || "its accumulators do not fit in registers".to_owned())?;
    let reallocates = warp_groups == 2 && registers > MAX_WITHOUT_REALLOCATION;
    let [producer_registers, consumer_registers] = REALLOCATED[usize::from(gathers)];

    let output = gemm.math.types.c;
    let is_aligned = gemm.c_alignment.max(gemm.c_column_alignment) == output.widest_load();
    let stores = is_aligned && tile_n * output.size() as u32 >= LINE && !gathered[1];
    let buffers = if stores { outboxes } else { 1 };
    let rest = warp_groups * 64 * buffers * LINE + OVERHEAD;
    let [stages, local_bytes] = fit_stages(stages, 2, &inputs, rest, device)?;

    let producers = if reallocates || gathers { 4 * WARP } else { WARP };
    let macros = [
        ("PRODUCERS", producers),
        ("PINGPONG", pingpong),
        ("PROMOTES", promotes.into()),
        ("A_IN_REGISTERS", a_in_registers.into()),
        ("CONSUMER_REGISTERS", u32::from(reallocates) * consumer_registers),
        ("PRODUCER_REGISTERS", producer_registers),
        ("STORE_BUFFERS", buffers),
        ("TMA_STORE", stores.into()),
        ("C_HAS_16_BITS", (output.size() == 2).into()),
    ];
    let mut constants = constants("", macros);
    for (index, prefix) in ["A_", "B_"].into_iter().enumerate() {
        constants.extend(inputs.each[index].async_loader(prefix, dtype, false));
        constants.push((format!("{prefix}GATHERED"), gathered[index].into()));
    }
    let (tiling, warp_tile) = (Tiling::new(gemm, tile, LINE / dtype.size() as u32), [16 * blocks, tile_n]);
    let pipeline = Pipeline::Tma { stores, producers, pingpong: pingpong == 1, a_in_registers };
    let knobs = CommonKnobs { swap, band, wave, split_k };
    Ok(Kernel { gemm, arithmetic, inputs, pipeline, tile, tiling, warp_tile, stages, local_bytes, knobs, constants })
}

/// The definitions that `ptx/wgmma.h` needs for an instruction of this many columns. An `f32` input is taken as tf32.
pub(super) fn wgmma_instruction(
    width: u32,
    [a, b]: [Dtype; 2],
    a_is_in_registers: bool,
) -> Vec<(&'static str, String)> {
    let list = |count: u32, item: &dyn Fn(u32) -> String| (0..count).map(item).collect::<Vec<_>>().join(", ");
    let registers = width / 2;
    let [accumulates, b_descriptor, b_transposed, first_of_a] = [0, 1, 2, 3].map(|input| registers + input);
    let (a_operand, a_transposed) = match a_is_in_registers {
        true => (format!("{{{}}}", list(4, &|word| format!("%{}", first_of_a + word))), String::new()),
        false => (format!("%{first_of_a}"), format!(", %{}", first_of_a + 1)),
    };
    let (types, signs_and_layouts) = match a {
        Dtype::I8 => ("s32.s8.s8".to_owned(), String::new()),
        Dtype::F32 => ("f32.tf32.tf32".to_owned(), ", 1, 1".to_owned()),
        Dtype::F16 | Dtype::Bf16 => (format!("f32.{a}.{b}"), format!(", 1, 1{a_transposed}, %{b_transposed}")),
        _ => (format!("f32.{a}.{b}"), ", 1, 1".to_owned()),
    };
    let name = format!("wgmma.mma_async.sync.aligned.m64n{width}k{}.{types}", 32 / a.size());
    let operands =
        format!("{{{}}}, {a_operand}, %{b_descriptor}, p", list(registers, &|register| format!("%{register}")));
    // An export breaks a definition's line at each "; ", so the text has none.
    let text = format!("\"{{ .reg .pred p;setp.ne.b32 p, %{accumulates}, 0;{name} {operands}{signs_and_layouts};}}\"");
    vec![
        ("WGMMA_ACCUMULATORS(u, l)", list(width / 8, &|j| format!("COLUMNS_OF_8(u, l, {j})"))),
        ("WGMMA_INSTRUCTION", text),
    ]
}
