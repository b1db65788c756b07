//! The default configs of `mma` and `wgmma`, which are tried before anything is measured.

use super::{can_compete, mma, time, wgmma};
use crate::ops::gemm::Gemm;
use crate::ops::gemm::families::mirrored;
use crate::types::{Config, Description};

const WGMMA: &[&str] = &[
    "tile_m=128,tile_n=256",
    "tile_m=256,tile_n=128,blocks=2,band=8",
    "tile_m=128,tile_n=224",
    "tile_m=128,tile_n=208",
    "tile_m=128,tile_n=192,stages=5,outboxes=1",
    "tile_m=128,tile_n=176,stages=5,outboxes=1",
    "tile_m=128,tile_n=160,stages=5",
    "tile_m=128,tile_n=144,stages=6,outboxes=1",
    "tile_m=128,tile_n=128,stages=6",
    "tile_m=128,tile_n=96,stages=6",
    "tile_m=128,tile_n=64,stages=8",
    "tile_m=128,tile_n=48,stages=8",
    "tile_m=64,tile_n=128,stages=8",
    "tile_m=64,tile_n=96,stages=8",
    "tile_m=64,tile_n=128,stages=4,outboxes=1,wave=2",
    "tile_m=64,tile_n=256,stages=5",
    "tile_m=64,tile_n=64,stages=12",
    "tile_m=64,tile_n=64,stages=4,wave=2",
    "tile_m=128,tile_n=16,stages=8",
    "tile_m=64,tile_n=32,stages=16",
    "tile_m=128,tile_n=32,stages=8",
    "tile_m=64,tile_n=16,stages=8,wave=2",
    "tile_m=64,tile_n=8,stages=8,wave=2",
];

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
    let listed = can_compete(gemm, device).then_some([(&wgmma::FAMILY, WGMMA), (&mma::FAMILY, MMA)]);
    (listed.into_iter().flatten())
        .flat_map(|(family, list)| list.iter().flat_map(move |settings| family.config(settings)))
        .flat_map(|config| [config.clone(), mirrored(&config)])
}

/// Another GEMM's winner keeps its `split_k`, unless that is estimated to lose a tenth of the time here.
pub fn adapt(gemm: &Gemm, winner: Config, device: &Description) -> Config {
    let automatic = winner.clone().with_settings("split_k=0").ok().filter(|automatic| *automatic != winner);
    let gains = |automatic: &Config| time(gemm, automatic, device) < time(gemm, &winner, device).map(|time| 0.9 * time);
    automatic.filter(gains).unwrap_or(winner)
}
