//! The default configs of `qmma` and `qwgmma`, which are tried before anything is measured.

use super::{Kernel, MMA_FAMILY, WGMMA_FAMILY};
use crate::ops::gemm::Gemm;
use crate::types::{Config, Description, Family};

const MMA: &[&str] = &[
    "warps=1,slices=4,block_k=1024,stages=2",
    "warps=1,slices=4,block_k=1024,stages=3",
    "warps=1,slices=4,block_k=512,stages=3",
    "warps=2,slices=2,block_k=512,stages=3",
    "warp_n=32,warps=1,slices=4,block_k=1024,stages=3",
    "warp_n=32,warps=1,slices=4,block_k=512,stages=2",
    "warp_n=32,warps=1,slices=4,block_k=512,stages=4",
    "warp_n=32,warps=4,block_k=128,stages=3",
];

/// Each is tried with every one of `SPLITS`.
const WGMMA: &[&str] = &[
    "warps=8,block_k=128,stages=5",
    "warps=12,block_k=128,stages=5",
    "warps=4,slices=2,block_k=128,stages=5",
    "warps=8,block_k=256,stages=3",
    "warps=4,slices=2,block_k=256",
    "warps=4,slices=2,block_k=512",
];
const SPLITS: &[u32] = &[1, 2, 4, 8];

pub fn of_mma(gemm: &Gemm, device: &Description) -> Vec<Config> {
    let rows = Vec::from_iter(covering_rows(gemm, 64));
    candidates(&MMA_FAMILY, MMA, &rows, &[1], gemm, device)
}

/// With up to eight rows, decoding for `wgmma` takes longer than the weights do to arrive.
pub fn of_wgmma(gemm: &Gemm, device: &Description) -> Vec<Config> {
    let rows = gemm.m.next_power_of_two().min(256);
    let sizes = covering_rows(gemm, 256).chain([rows / 2, rows / 4]);
    let rows = Vec::from_iter(sizes.filter(|&own| own >= rows.clamp(16, 64)));
    candidates(&WGMMA_FAMILY, WGMMA, &rows, SPLITS, gemm, device)
}

/// The least `tile_m` that covers the rows, up to `most`. Groups also get the next two, since some are far above the
/// average, and each of a group's tiles decodes its weights again.
fn covering_rows(gemm: &Gemm, most: usize) -> impl Iterator<Item = usize> {
    let least = gemm.m.next_power_of_two().min(most);
    [least, 2 * least, 4 * least]
        .into_iter()
        .take(if gemm.groups().is_some() { 3 } else { 1 })
        .filter(move |&rows| rows <= most)
}

/// The listed configs with every `tile_m` and `split_k` given, if the family takes the problem.
fn candidates(
    family: &'static Family,
    listed: &[&str],
    rows: &[usize],
    splits: &[u32],
    gemm: &Gemm,
    device: &Description,
) -> Vec<Config> {
    if Kernel::check_problem(gemm, family.name == WGMMA_FAMILY.name, device).is_err() {
        return Vec::new();
    }
    let variants =
        rows.iter().flat_map(|rows| splits.iter().map(move |splits| format!("tile_m={rows},split_k={splits}")));
    variants
        .flat_map(|variant| listed.iter().flat_map(move |settings| family.config(&format!("{variant},{settings}"))))
        .collect()
}
