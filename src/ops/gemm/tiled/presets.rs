//! Points of the tiled family that are worth trying before anything is measured.

use super::{FAMILY, Knobs};
use crate::config::Config;
use crate::device::Description;
use crate::ops::gemm::Gemm;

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

/// For GPUs with a fast `fma` and 255 registers a work-item. Of two that are estimated alike, the earlier is tried
/// first.
const WIDE: &[&str] = &[
    "tile_m=128,tile_n=256,tile_k=8,thread_m=8,thread_n=16,stages=2,lead=2,walk=2,fma=1",
    "tile_m=256,tile_n=128,tile_k=8,thread_m=16,thread_n=8,stages=2,lead=8,walk=1,fma=1",
    "tile_m=128,tile_n=128,tile_k=8,thread_m=8,thread_n=16,stages=2,lead=3,warp_n=4,walk=2,fma=1",
    "tile_m=128,tile_n=128,tile_k=8,thread_m=16,thread_n=8,stages=2,lead=4,walk=1,fma=1",
    "tile_m=128,tile_n=128,tile_k=8,thread_m=8,thread_n=8,stages=2,lead=3,walk=2,fma=1",
    "tile_m=128,tile_n=64,tile_k=8,thread_m=8,thread_n=8,stages=2,lead=3,walk=2,fma=1",
    "tile_m=64,tile_n=64,tile_k=16,thread_m=8,thread_n=8,stages=2,lead=2,walk=2,fma=1",
    "tile_m=64,tile_n=64,tile_k=16,thread_m=8,thread_n=4,stages=2,lead=8,walk=1,fma=1",
    "tile_m=32,tile_n=64,tile_k=16,thread_m=4,thread_n=4,stages=2,lead=3,walk=2,fma=1",
    "tile_m=32,tile_n=32,tile_k=32,thread_m=2,thread_n=2,vector=2,stages=2,fma=1",
    "tile_m=16,tile_n=16,tile_k=32,thread_m=2,thread_n=2,vector=2,stages=2,fma=1",
];

/// One work-item a group and no local memory: it fits every device.
const LAST_RESORT: &str = "tile_m=8,tile_n=8,tile_k=4,thread_m=8,thread_n=8,stages=0";

/// The configs made for this maker's devices come first, and within each kind those that fill the device best.
pub fn defaults(gemm: &Gemm, device: &Description) -> Vec<Config> {
    let is_nvidia = device.is_made_by("nvidia");
    let is_amd = device.is_made_by("amd") || device.is_made_by("advanced micro");
    let presets = FAMILY.preset_configs().map(|(name, config)| (is_amd || name.starts_with("float4"), config));
    let wide = WIDE.iter().filter_map(|settings| FAMILY.config(settings).ok());
    let mut ranked: Vec<(bool, Config)> = presets
        .map(|(suits, config)| (suits && !is_nvidia, config))
        .chain(wide.map(|config| (is_nvidia, config)))
        .collect();
    ranked.sort_by_key(|(suits, config)| (!suits, estimate(gemm, &config.into(), device) as u64));
    ranked.into_iter().map(|(_, config)| config).chain(FAMILY.config(LAST_RESORT)).collect()
}

/// The work of the busiest compute unit for one term, in multiply-adds.
fn estimate(gemm: &Gemm, knobs: &Knobs, device: &Description) -> f64 {
    // What moving one float costs, in multiply-adds.
    const LOCAL_READ: f64 = 1.5;
    const GLOBAL_READ: f64 = 12.0;
    let per_group = f64::from(knobs.tile_m + knobs.tile_n);
    let per_thread = f64::from(knobs.threads() * (knobs.thread_m + knobs.thread_n));
    let reads = match knobs.stages {
        0 => per_thread * GLOBAL_READ,
        _ => per_group * GLOBAL_READ + per_thread * LOCAL_READ / f64::from(knobs.vector).sqrt(),
    };
    let waves = knobs.groups(gemm).div_ceil(device.compute_units.into());
    waves as f64 * (f64::from(knobs.tile_m * knobs.tile_n) + reads)
}
