//! The `flash_mma` family: attention on tensor cores. Its kernel is `kernels/nvidia/attention.cl`.

use super::{AMPERE, WARP, self_test_of};
use crate::ops::attention::Attention;
use crate::ops::attention::kernel::{AttentionFamily, Kernel};
use crate::ops::problem::require;
use crate::types::config::knobs;
use crate::types::source::constants;
use crate::types::{Config, Description, Family};

knobs! {
    /// The warps that lie side by side along the rows. Each takes 16.
    warps: [1, 2, 4, 8], absent 4;
    /// The groups of so many warps, which divide a block's keys.
    slices: [1, 2, 4, 8], absent 1;
    /// The keys that a warp takes from each block.
    warp_keys: [16, 32, 64], absent 32;
    /// The pipeline's stages in local memory.
    stages: [2, 3, 4], absent 2;
    /// The keys are split until each compute unit has this many jobs.
    occupancy: [0, 1, 2, 4], absent 1;
    /// The fewest blocks that a split leaves to a job.
    least_blocks: [1, 2, 4, 8], absent 2;
}

static FAMILY: Family = Family { name: "flash_mma", knobs: KNOBS, presets: &[] };

pub static FLASH_MMA: AttentionFamily = AttentionFamily {
    family: &FAMILY,
    kernel,
    defaults,
    self_test: |kernel, device| self_test_of(false, kernel.local_bytes, device),
};

/// With more, a thread cannot have all 255 registers.
const MAX_WARPS: u32 = 8;

/// More copies for each thread and stage outgrow the instruction cache.
const MAX_COPIES: u32 = 32;

fn kernel(attention: &Attention, config: &Config, device: &Description) -> Result<Kernel, String> {
    let Knobs { warps, slices, warp_keys, stages, occupancy, least_blocks } = Knobs::from(config);
    let (depth, block, threads) = (attention.depth as u32, slices * warp_keys, warps * slices * WARP);
    let capability = device.compute_capability().filter(|&capability| capability >= AMPERE);
    let capability = capability.ok_or("it is for NVIDIA GPUs from sm_80 on")?;
    require(attention.dtype.size() == 2, || "it needs k and v of 16 bits".to_owned())?;
    require(depth.is_multiple_of(16), || "it needs heads that are multiples of 16".to_owned())?;
    require(warps * slices <= MAX_WARPS, || "its accumulators do not fit in registers".to_owned())?;
    require(block * depth / 4 <= MAX_COPIES * threads, || "a work-item would make too many copies".to_owned())?;
    Ok(Kernel {
        file: "nvidia/attention.cl",
        macros: constants("", [("WARP_KEYS", warp_keys), ("STAGES", stages), ("COMPUTE_CAPABILITY", capability)]),
        threads,
        tile_rows: 16 * warps,
        block,
        slices,
        local_bytes: stages * 2 * block * (2 * depth + 16),
        occupancy,
        least_blocks,
    })
}

fn defaults(attention: &Attention, device: &Description) -> Vec<Config> {
    let settings: &[&str] = match attention.rows() {
        ..=16 => &["warps=1,slices=8,warp_keys=16,stages=3", "warps=1,slices=4,warp_keys=16"],
        17..=64 => &["warps=2,slices=4,warp_keys=16,stages=3"],
        _ if attention.depth <= 128 => &["warps=8,warp_keys=64,least_blocks=4"],
        _ => &[],
    };
    let configs = settings.iter().chain(&["warps=4,warp_keys=16,least_blocks=8"]).flat_map(|it| FAMILY.config(it));
    configs.filter(|config| kernel(attention, config, device).is_ok()).collect()
}
