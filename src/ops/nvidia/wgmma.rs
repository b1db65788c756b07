//! The `wgmma` family, for Hopper's matrix units and its copy engine. Its kernel is `kernels/nvidia/wgmma.cl`.

use super::arithmetic::Arithmetic;
use super::inputs::Inputs;
use super::kernel::{Kernel, Pipeline, fit_stages};
use super::{HOPPER, LINE};
use crate::ops::gemm::split_k::Tiling;
use crate::ops::gemm::{Access, Gemm};
use crate::ops::problem::require;
use crate::types::config::knobs;
use crate::types::source::constants;
use crate::types::{Config, Description, Family};

knobs! {
    /// 1 computes the transposed product, so that the knobs for m apply to n.
    swap: [0, 1], absent 0;
    /// Rows of C for a work-group.
    tile_m: [64, 128, 192, 256], absent 128;
    /// Columns of C for a work-group.
    tile_n: [8, 16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256], absent 128;
    /// Blocks of 64 rows for each warpgroup.
    blocks: [1, 2], absent 1;
    /// The most steps held in local memory.
    stages: [2, 3, 4, 5, 6, 8, 12, 16], absent 4;
    /// Boxes of results that each warp can leave to the copy engine at one time.
    outboxes: [1, 2, 4], absent 2;
    /// Tile order: the rows of tiles that groups walk down before they move right.
    band: [1, 2, 4, 8, 16], absent 16;
    /// The work-groups on each compute unit.
    wave: [1, 2, 3, 4], absent 1;
    /// The pieces into which the tiles of a part-filled wave are cut along k. 0 leaves that to the estimate.
    split_k: [0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128], absent 0;
}

pub static FAMILY: Family = Family { name: "wgmma", knobs: KNOBS, presets: &[] };

/// Earlier ones build the kernel, but take the strides of a map in units of 16 bytes. Even the self-test would then
/// write outside its buffers.
const OLDEST_DRIVER: u32 = 555;

/// The most sums that a work-item has registers for, by the number of warpgroups.
const MAX_SUMS: [u32; 4] = [192, 128, 96, 64];

/// The local memory for the maps' drafts and the barriers, and what is lost in aligning the stages.
const OVERHEAD: u32 = 2 << 10;

pub(super) fn kernel<'a>(gemm: &'a Gemm, config: &Config, device: &Description) -> Result<Kernel<'a>, String> {
    require(device.compute_capability() == Some(HOPPER), || "it is for NVIDIA Hopper".to_owned())?;
    let release = device.driver.split('.').next().and_then(|number| number.parse().ok());
    require(release >= Some(OLDEST_DRIVER), || format!("it needs driver {OLDEST_DRIVER} or later"))?;
    let (Knobs { swap, tile_m, tile_n, blocks, stages, outboxes, band, wave, split_k }, arithmetic) =
        (Knobs::from(config), Arithmetic::of(gemm.math)?);
    require(!gemm.math.types.a.is_double(), || format!("it takes no {}", gemm.math.types.a))?;
    let (tile, dtype, is_tf32x3) = ([tile_m, tile_n], gemm.math.types.a, arithmetic == Arithmetic::Tf32x3);
    require(tile_m % (64 * blocks) == 0, || format!("{blocks} blocks of 64 rows do not divide {tile_m}"))?;
    let (warpgroups, planes) = (tile_m / (64 * blocks), 1 + u32::from(is_tf32x3));
    require(arithmetic.registers_per_sum() * blocks * tile_n / 2 <= MAX_SUMS[warpgroups as usize - 1], || {
        "its sums do not fit in registers".to_owned()
    })?;

    // The copy engine needs aligned rows, and the matrix units transpose only 16-bit elements.
    let can_take = |input: Access| input.alignment == dtype.widest_load() && (input.along_k || dtype.size() == 2);
    let inputs = Inputs::new(gemm, tile, planes, |input| can_take(input) && !is_tf32x3);
    let output = gemm.math.types.c;
    let is_aligned = gemm.c_alignment.max(gemm.c_column_alignment) == output.widest_load();
    let stores = is_aligned && tile_n * output.size() as u32 >= LINE;
    let outboxes = if stores { outboxes } else { 1 };
    let [stages, local_bytes] = fit_stages(stages, 2, &inputs, tile_m / blocks * outboxes * LINE + OVERHEAD, device)?;

    let macros = [("STORE_BUFFERS", outboxes), ("TMA_STORE", stores.into()), ("A_BY_WORDS", 0), ("B_BY_WORDS", 0)];
    Ok(Kernel {
        gemm,
        arithmetic,
        inputs,
        pipeline: Pipeline::Tma { stores },
        tile,
        tiling: Tiling::new(gemm, tile, LINE / dtype.size() as u32),
        warp_tile: [16 * blocks, tile_n],
        stages,
        local_bytes,
        swap,
        band,
        wave,
        split_k,
        constants: constants("", macros),
    })
}

/// The definitions that `ptx/wgmma.h` needs for an instruction of this many columns.
pub(super) fn wgmma_operands(width: u32) -> Vec<(&'static str, String)> {
    let list = |count: u32, item: fn(u32) -> String| (0..count).map(item).collect::<Vec<_>>().join(", ");
    let registers = width / 2;
    let [a, b, accumulates, a_transposed, b_transposed] = [0, 1, 2, 3, 4].map(|input| registers + input);
    vec![
        ("WGMMA_WIDTH", width.to_string()),
        ("WGMMA_ACCUMULATORS(u, l)", list(width / 8, |j| format!("COLUMNS_OF_8(u, l, {j})"))),
        ("WGMMA_OPERANDS", format!("\"{{{}}}, %{a}, %{b}\"", list(registers, |register| format!("%{register}")))),
        ("WGMMA_ACCUMULATES", format!("\"%{accumulates}\"")),
        ("WGMMA_TRANSPOSED", format!("\"%{a_transposed}, %{b_transposed}\"")),
    ]
}
