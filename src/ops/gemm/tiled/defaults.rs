//! The `tiled` family's default configs, which are tried before anything is measured.

use std::iter::successors;

use super::cost::tile_cost;
use super::geometry::Geometry;
use super::{FAMILY, Knobs, choose_split};
use crate::ops::gemm::Gemm;
use crate::ops::gemm::cost::swap_penalty;
use crate::ops::gemm::families::{mirrored, swaps};
use crate::types::device::{Capabilities, RegisterTiles};
use crate::types::{Config, Description};

/// For AMD Polaris on Mesa Clover: at most 256 work-items and 32 KiB a group, `mad`, and no spills on gfx803.
pub const PRESETS: &[(&str, &str)] = &[
    ("float4-clover", "tile_m=64,tile_n=64,tile_k=16,thread_m=4,thread_n=4,unroll=4"),
    ("float4-small", "tile_m=32,tile_n=32,tile_k=8,thread_m=4,thread_n=4,unroll=4"),
    ("float4-vec", "tile_m=32,tile_n=64,tile_k=4,thread_m=4,thread_n=4,stages=0,warp_n=16"),
    ("register-tiled", "tile_m=64,tile_n=64,tile_k=8,thread_m=4,thread_n=4,vector=1,unroll=4,warp_n=16"),
    ("gcn4-vec4", "tile_m=128,tile_n=64,tile_k=16,thread_m=8,thread_n=4,unroll=4"),
    ("gcn4-streaming", "tile_m=128,tile_n=64,tile_k=8,thread_m=8,thread_n=4,stages=2,unroll=2"),
    ("gcn4-ultra", "tile_m=128,tile_n=128,tile_k=8,thread_m=8,thread_n=8,unroll=2"),
];

/// Made for GPUs with a fast `fma` and 255 registers a work-item. Of two with equal estimates, the earlier is first.
const WIDE: &[&str] = &[
    "tile_m=128,tile_n=256,thread_m=8,thread_n=16,wave=1,lead=2,warp_n=32",
    "tile_m=128,tile_n=128,thread_m=8,thread_n=16,wave=2,lead=3,warp_n=4",
    "tile_m=128,tile_n=128,thread_m=8,thread_n=16,slices=2,wave=1,lead=3,warp_n=4",
    "tile_m=64,tile_n=256,thread_m=8,thread_n=16,slices=2,wave=1,lead=2,warp_n=16",
    "tile_m=128,tile_n=128,thread_m=8,thread_n=8,wave=2,lead=3",
    "tile_m=96,tile_n=128,thread_m=12,thread_n=8,slices=2,wave=1,lead=2,warp_n=16",
    "tile_m=128,tile_n=64,thread_m=8,thread_n=8,wave=3,lead=3",
    "tile_m=64,tile_n=128,thread_m=8,thread_n=8,slices=2,wave=1,lead=3",
    "tile_m=64,tile_n=128,thread_m=8,thread_n=16,slices=4,wave=1,lead=3,reach=2",
    "tile_m=64,tile_n=64,thread_m=8,thread_n=8,slices=2,wave=2,lead=2",
    "tile_m=64,tile_n=64,thread_m=8,thread_n=8,slices=4,wave=1,lead=2,reach=2",
    "tile_m=64,tile_n=64,tile_k=16,thread_m=8,thread_n=4,wave=3,lead=8",
    "tile_m=48,tile_n=64,thread_m=12,thread_n=4,slices=4,wave=2,warp_n=16",
    "tile_m=32,tile_n=128,thread_m=8,thread_n=8,slices=2,wave=2,warp_n=16",
    "tile_m=32,tile_n=128,thread_m=8,thread_n=8,slices=4,wave=1,reach=2,warp_n=16",
    "tile_m=32,tile_n=64,thread_m=8,thread_n=4,slices=4,wave=2,lead=3",
    "tile_m=32,tile_n=64,thread_m=8,thread_n=8,slices=8,wave=1,lead=3,reach=2",
    "tile_m=32,tile_n=32,thread_m=8,thread_n=4,slices=8,wave=1,lead=3,reach=4",
    "tile_m=32,tile_n=32,thread_m=4,thread_n=4,slices=4,wave=2,lead=2",
    "tile_m=16,tile_n=128,thread_m=8,thread_n=4,slices=4,wave=2,reach=4,warp_n=16",
    "tile_m=16,tile_n=64,thread_m=8,thread_n=4,slices=8,wave=2,reach=2,warp_n=16",
    "tile_m=16,tile_n=32,thread_m=4,thread_n=4,slices=8,wave=2,reach=4",
    "tile_m=16,tile_n=16,thread_m=4,thread_n=4,slices=16,wave=1,reach=4",
    "tile_m=8,tile_n=32,thread_m=4,thread_n=4,slices=8,wave=4,reach=4",
    "tile_m=4,tile_n=32,thread_m=4,thread_n=2,slices=8,wave=4,reach=4",
    "tile_m=16,tile_n=16,thread_m=2,thread_n=2,slices=4",
];

/// More for such GPUs, with no sliced-K. An implicit GEMM has many tiles, a small k and often few filters. These
/// are for NCHW, where the filters are the rows.
const IM2COL: &[&str] = &[
    "tile_m=96,tile_n=128,thread_m=12,thread_n=8,wave=2,warp_n=16",
    "tile_m=64,tile_n=256,thread_m=8,thread_n=16,wave=2",
    "tile_m=64,tile_n=128,thread_m=8,thread_n=8,wave=4,lead=3",
    "tile_m=32,tile_n=256,thread_m=8,thread_n=8,wave=3",
    "tile_m=32,tile_n=128,thread_m=8,thread_n=4,wave=4",
    "tile_m=16,tile_n=256,thread_m=8,thread_n=4,wave=4,warp_n=16",
    "tile_m=16,tile_n=256,tile_k=4,thread_m=16,thread_n=4,wave=8,warp_n=32",
];

/// For convolutions with very few filters in a group, on any GPU. `tile_m` and `thread_m` follow the filters.
const DEPTHWISE: &str = "tile_n=256,thread_n=2,tile_k=4,warp_n=32";

/// For a GEMV or few rows, on any GPU: with B along k, and with B along n. `tile_m` and `thread_m` follow the rows.
const NARROW: [&[&str]; 2] = [
    &[
        "tile_n=16,thread_n=4,tile_k=4,slices=32,wave=4",
        "tile_n=4,thread_n=4,tile_k=4,slices=128,wave=4",
        "tile_n=32,thread_n=4,tile_k=4,slices=16,wave=4",
    ],
    &[
        "tile_n=128,thread_n=4,tile_k=8,slices=8,wave=2,warp_n=32",
        "tile_n=32,thread_n=4,tile_k=8,slices=32,wave=2,warp_n=32",
    ],
];

/// The same for a mobile GPU, in groups of 64.
const NARROW_MOBILE: [&[&str]; 2] =
    [&["tile_n=16,thread_n=4,slices=16,wave=4"], &["tile_n=64,thread_n=4,slices=4,wave=4,warp_n=16"]];

/// For a mobile GPU: no local memory, and groups of 64, which any kernel may have.
const MOBILE: &[&str] = &["tile_m=64,tile_n=32,thread_m=8", "tile_m=32,tile_n=32", "tile_m=16,tile_n=64,warp_n=16"];

/// One work-item a group and no local memory: it fits every device.
const LAST_RESORT: &str = "tile_m=4,tile_n=4,tile_k=4,thread_m=4,thread_n=4,stages=0";

/// The same with a stage of 384 bytes, which quantized weights need.
const LAST_QUANTIZED: &str = "tile_m=4,tile_n=4,tile_k=8,thread_m=4,thread_n=4";

/// The configs that suit the device, and then the others. Both parts are sorted by estimated time.
pub fn defaults(gemm: &Gemm, device: &Description) -> Vec<Config> {
    let Capabilities { register_tiles: tiles, is_mobile, fast_fma, .. } = device.can;
    let mut all: Vec<(bool, Config)> = Vec::new();
    let mobile = MOBILE.iter().filter(|_| is_mobile).flat_map(|it| FAMILY.config(&format!("stages=0,tile_k=4,{it}")));
    for config in FAMILY.preset_configs().map(|(_, preset)| preset).chain(mobile) {
        let suits = !tiles.are_double_buffered() && suits(gemm, &config, device);
        let splitting = with_split(&gemm.swapped_for(&config), &config, device);
        all.extend([config].into_iter().chain(splitting).map(|config| (suits, config)));
    }
    // The other configs are made for GEMMs that are no taller than they are wide. A tall GEMM gets them with `swap=1`.
    // It also gets the wide tiles unswapped, in case a swap costs more than it saves.
    let (is_tall, has_few_registers) = (gemm.has_few_columns(), device.can.has_few_registers());
    let pipeline = if has_few_registers { "stages=1,unroll=4" } else { "stages=2,walk=2" };
    let shared = format!("tile_k=8,{pipeline},fma={}", u32::from(fast_fma));
    let configs = |listed: &'static [&str]| listed.iter().flat_map(|it| FAMILY.config(&format!("{shared},{it}")));
    let implicit = gemm.im2col.into_iter().flat_map(|im2col| {
        configs(IM2COL).filter_map(move |config| if im2col.channels_last { upright(config) } else { Some(config) })
    });
    for config in configs(WIDE).chain(implicit) {
        let config = with_fewer_slices(gemm, config, device);
        let suits = match tiles {
            RegisterTiles::WideDoubleBuffered => true,
            RegisterTiles::LargeDoubleBuffered => suits(gemm, &config, device),
            // The presets have the large tiles, but no sliced-K for small ones.
            _ => has_few_registers && Knobs::from(&config).slices > 1 && suits(gemm, &config, device),
        };
        let mirror = is_tall.then(|| mirrored(&config));
        all.extend([config].into_iter().chain(mirror).map(|config| (suits, config)));
    }
    let narrow = narrow(&if is_tall { gemm.swapped() } else { gemm.clone() }, device);
    all.extend(narrow.into_iter().map(|config| (true, if is_tall { mirrored(&config) } else { config })));
    let rank = |config: &Config| time(&gemm.swapped_for(config), config, device).map_or(u64::MAX, |time| time as u64);
    let last_resort = if gemm.is_quantized() { LAST_QUANTIZED } else { LAST_RESORT };
    all.sort_by_cached_key(|(suits, config)| (!suits, rank(config)));
    // Under a watchdog, a very long k must be split.
    let last = ["wave=0", "wave=1"].into_iter().flat_map(|wave| FAMILY.config(&format!("{last_resort},{wave}")));
    all.into_iter().map(|(_, config)| config).chain(last.take(1 + usize::from(device.can.watchdog.is_some()))).collect()
}

/// The config with the sides of its tiles exchanged.
fn upright(config: Config) -> Option<Config> {
    let Knobs { tile_m, tile_n, thread_m, thread_n, .. } = Knobs::from(&config);
    config.with_settings(&format!("tile_m={tile_n},tile_n={tile_m},thread_m={thread_n},thread_n={thread_m}")).ok()
}

/// Whether a config has full vectors, a register tile that the device holds, and no local memory where that is slow.
fn suits(gemm: &Gemm, config: &Config, Description { can, .. }: &Description) -> bool {
    let Knobs { thread_m, thread_n, vector, stages, .. } = Knobs::from(config);
    let registers = match can.register_tiles {
        RegisterTiles::Small => 16,
        RegisterTiles::Medium => 32,
        RegisterTiles::Large | RegisterTiles::LargeDoubleBuffered => 64,
        RegisterTiles::WideDoubleBuffered => 128,
    };
    let accumulators = (registers * size_of::<f32>() / gemm.math.types.accumulator.size()).max(16) as u32;
    vector == 4 && thread_m * thread_n <= accumulators && (stages == 0 || !can.is_mobile)
}

/// Halves the slices until a work-group fits the device. A compute unit then holds twice as many work-groups.
fn with_fewer_slices(gemm: &Gemm, config: Config, device: &Description) -> Config {
    let halved = |config: &Config| {
        let Knobs { slices, wave, .. } = Knobs::from(config);
        config.clone().with_settings(&format!("slices={},wave={}", slices / 2, 2 * wave)).ok()
    };
    let fits = |config: &Config| Geometry::new(gemm, config.into(), device).is_ok();
    successors(Some(config.clone()), halved).find(fits).unwrap_or(config)
}

/// The configs that stream B, if the GEMM has few rows. A work-item holds its rows of A for all of `tile_k`.
fn narrow(gemm: &Gemm, device: &Description) -> Vec<Config> {
    let (most_rows, tile_k) = if device.can.has_few_registers() { (4, "tile_k=4") } else { (8, "") };
    if gemm.m > 4 * most_rows {
        return Vec::new();
    }
    let (rows, fma) = (gemm.m.next_power_of_two().min(most_rows), u32::from(device.can.fast_fma));
    let listed = if device.can.is_mobile { NARROW_MOBILE } else { NARROW }[usize::from(!gemm.b.along_k)];
    let config =
        |settings| FAMILY.config(&format!("stages=0,fma={fma},tile_m={rows},thread_m={rows},{settings},{tile_k}"));
    listed.iter().copied().chain(gemm.im2col_inputs()[1].then_some(DEPTHWISE)).flat_map(config).collect()
}

/// Adds split-K to another GEMM's winner if that pays. It may have won where its tiles happened to fill the device.
pub fn adapt(gemm: &Gemm, winner: Config, device: &Description) -> Config {
    with_split(gemm, &winner, device).unwrap_or(winner)
}

/// A config that never splits k, changed so that it does, if that is estimated to save a tenth of the time, or
/// lets it fit.
fn with_split(gemm: &Gemm, config: &Config, device: &Description) -> Option<Config> {
    // About the accumulators that fill a compute unit.
    const ACCUMULATORS: u32 = 128 * 128;
    let knobs = Some(Knobs::from(config)).filter(|knobs| knobs.wave == 0)?;
    let wave = (ACCUMULATORS / (knobs.tile_m * knobs.tile_n * knobs.slices)).clamp(1, 4);
    let splitting = config.clone().with_settings(&format!("wave={wave}")).ok()?;
    (time(gemm, &splitting, device)? < 0.9 * time(gemm, config, device).unwrap_or(f64::INFINITY)).then_some(splitting)
}

/// The estimated time of a config, if it fits. `gemm` has the config's swap applied.
pub fn time(gemm: &Gemm, config: &Config, device: &Description) -> Option<f64> {
    let geometry = Geometry::new(gemm, config.into(), device).ok()?;
    let split = choose_split(gemm, &geometry, device).ok()?;
    let penalty = if swaps(config) { swap_penalty(gemm, device) } else { 0.0 };
    // The model is of `f32`. Scaling it changes no order within the family, but keeps it comparable with other
    // families' models.
    let words = (gemm.math.types.accumulator.size() / size_of::<f32>()) as f64;
    Some(words * (tile_cost(&geometry, device.ranking_costs(), device).estimate(&split, device) + penalty))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::Op;
    use crate::types::device::samples::polaris;

    fn first_default(problem: &str, shares_host_memory: bool) -> Knobs {
        let (vendor, name) = ("Stranger".to_owned(), "Stranger 9000".to_owned());
        let device =
            Description { platform: vendor.clone(), vendor, name, shares_host_memory, ..polaris() }.identified();
        let op: Op = problem.parse().unwrap();
        Knobs::from(&op.defaults(&device).into_iter().find(|config| op.plan(config, &device).is_ok()).unwrap())
    }

    #[test]
    fn an_unknown_card_gets_larger_register_tiles_than_an_unknown_integrated_gpu() {
        let [card, integrated] = [false, true].map(|shares_host_memory| first_default("gemm 4096", shares_host_memory));
        assert_eq!((card.thread_m, card.thread_n, card.stages), (8, 8, 2));
        assert_eq!((integrated.thread_m, integrated.thread_n), (4, 4));
    }
}
