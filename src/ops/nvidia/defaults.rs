//! The default configs of `mma` and `wgmma`, which are tried before anything is measured.

use super::{Arithmetic, can_compete, mma, time, wgmma};
use crate::ops::gemm::Gemm;
use crate::ops::gemm::families::mirrored;
use crate::types::{Config, Description};

/// Each gets [`WGMMA_SHARED`] first.
const WGMMA: &[&str] = &[
    "tile_m=128,tile_n=256",
    "tile_m=128,tile_n=240",
    "tile_m=128,tile_n=208",
    "tile_m=128,tile_n=192,outboxes=1",
    "tile_m=128,tile_n=176,outboxes=1",
    "tile_m=128,tile_n=160",
    "tile_m=128,tile_n=144,outboxes=1",
    "tile_m=128,tile_n=128",
    "tile_m=128,tile_n=112",
    "tile_m=128,tile_n=96",
    "tile_m=128,tile_n=80",
    "tile_m=128,tile_n=64",
    "tile_m=128,tile_n=48",
    "tile_m=128,tile_n=32",
    "tile_m=128,tile_n=16",
    "tile_m=128,tile_n=192,blocks=2,pingpong=1",
    "tile_m=128,tile_n=176,blocks=2,pingpong=1",
    "tile_m=128,tile_n=160,blocks=2,pingpong=1",
    "tile_m=128,tile_n=128,blocks=2,pingpong=1",
    "tile_m=128,tile_n=96,blocks=2,pingpong=1",
    "tile_m=256,tile_n=160,blocks=2,outboxes=1",
    "tile_m=256,tile_n=128,blocks=2",
    "tile_m=192,tile_n=96",
    "tile_m=64,tile_n=256",
    "tile_m=64,tile_n=160",
    "tile_m=64,tile_n=128",
    "tile_m=64,tile_n=96",
    "tile_m=64,tile_n=64",
    "tile_m=64,tile_n=32",
    "tile_m=64,tile_n=256,pingpong=1",
    "tile_m=64,tile_n=192,pingpong=1",
    "tile_m=64,tile_n=128,pingpong=1",
];
const WGMMA_SHARED: &str = "stages=16,band=0";

/// For 3xTF32, where one input is much the larger.
const WGMMA_STREAMING: &[&str] = &[
    "tile_m=128,tile_n=128,stream_a=1",
    "tile_m=128,tile_n=96,stream_a=1",
    "tile_m=128,tile_n=64,stream_a=1",
    "tile_m=128,tile_n=32,stream_a=1",
    "tile_m=192,tile_n=48,stream_a=1",
    "tile_m=256,tile_n=32,stream_a=1",
];

/// For an implicit GEMM, whose gather is slow. With two work-groups on a compute unit, twice the threads gather.
const WGMMA_IM2COL: &[&str] = &[
    "tile_m=256,tile_n=128,blocks=2",
    "tile_m=256,tile_n=64,blocks=2",
    "tile_m=128,tile_n=256",
    "tile_m=128,tile_n=192",
    "tile_m=128,tile_n=128",
    "tile_m=128,tile_n=96",
    "tile_m=128,tile_n=64",
    "tile_m=64,tile_n=256,pingpong=1",
    "tile_m=64,tile_n=128,pingpong=1",
    "tile_m=64,tile_n=128,stages=4,wave=2",
    "tile_m=64,tile_n=64,stages=4,wave=2",
];

/// For an implicit GEMM with few filters.
const MMA_IM2COL: &[&str] = &["tile_m=32,tile_n=128,stages=3,wave=3", "tile_m=16,tile_n=128,warp_m=16,stages=3,wave=4"];

const MMA: &[&str] = &[
    "tile_m=128,tile_n=128,warp_m=64,warp_n=64,stages=3,wave=2",
    "tile_m=128,tile_n=256,warp_m=64,warp_n=64",
    "tile_m=128,tile_n=128,warp_m=64,warp_n=32,stages=4",
    "tile_m=64,tile_n=64,warp_n=16,stages=8",
    "tile_m=128,tile_n=64,warp_m=64,warp_n=32,stages=4,wave=2",
    "tile_m=64,tile_n=64,stages=4,wave=3",
    "tile_m=32,tile_n=64,warp_n=16,stages=6,wave=2",
    "tile_m=32,tile_n=32,warp_m=16,warp_n=16,stages=8,wave=2",
    "tile_m=16,tile_n=64,warp_m=16,warp_n=16,stages=6,wave=3",
    "tile_m=16,tile_n=32,warp_m=16,warp_n=16,stages=8,wave=4",
    // For a driver that allows no more local memory than it reports.
    "tile_m=64,tile_n=64,stages=2,wave=4",
];

/// Every listed config with and without `swap`, if the tensor cores can compete.
pub fn candidates(gemm: &Gemm, device: &Description) -> impl Iterator<Item = Config> + use<> {
    let (wgmma, more_mma) = if gemm.im2col.is_some() { (WGMMA_IM2COL, MMA_IM2COL) } else { (WGMMA, &[][..]) };
    let streaming = if Arithmetic::of(gemm.math) == Ok(Arithmetic::Tf32x3) { WGMMA_STREAMING } else { &[] };
    let wgmma =
        wgmma.iter().chain(streaming).flat_map(|settings| wgmma::FAMILY.config(&format!("{WGMMA_SHARED},{settings}")));
    let mma = MMA.iter().chain(more_mma).flat_map(|settings| mma::FAMILY.config(settings));
    (can_compete(gemm, device).then_some(wgmma.chain(mma)).into_iter().flatten())
        .flat_map(|config| [config.clone(), mirrored(&config)])
}

/// Another GEMM's winner keeps its `split_k`, unless that is estimated to lose a tenth of the time here. In `wgmma`,
/// its band follows this shape.
pub fn adapt(gemm: &Gemm, winner: Config, device: &Description) -> Config {
    let winner = winner.clone().with_settings("band=0").unwrap_or(winner);
    let automatic = winner.clone().with_settings("split_k=0").ok().filter(|automatic| *automatic != winner);
    let gains = |automatic: &Config| time(gemm, automatic, device) < time(gemm, &winner, device).map(|time| 0.9 * time);
    automatic.filter(gains).unwrap_or(winner)
}
