//! The `flash` family: attention in `f32` on any device. Its kernel is `kernels/attention/flash.cl`.

use super::Attention;
use super::kernel::{AttentionFamily, Kernel};
use crate::ops::problem::require;
use crate::types::config::knobs;
use crate::types::source::constants;
use crate::types::{Config, Description, Family};

knobs! {
    /// The rows that each thread takes.
    thread_rows: [1, 2, 4, 8], absent 4;
    /// The groups of threads, each with its own rows.
    row_groups: [1, 2, 4, 8], absent 1;
    /// The keys of one iteration, which are also the threads of a group.
    block: [16, 32, 64, 128, 256], absent 64;
    /// The keys are split until each compute unit has this many jobs.
    occupancy: [0, 1, 2, 4, 8, 16], absent 4;
    /// The fewest blocks that a split leaves to a job.
    least_blocks: [1, 2, 4, 8], absent 1;
}

static FAMILY: Family = Family { name: "flash", knobs: KNOBS, presets: &[] };

pub static FLASH: AttentionFamily = AttentionFamily { family: &FAMILY, kernel, defaults, self_test: |_, _| None };

fn kernel(attention: &Attention, config: &Config, device: &Description) -> Result<Kernel, String> {
    let Knobs { thread_rows, row_groups, block, occupancy, least_blocks } = Knobs::from(config);
    let (depth, tile_rows) = (attention.depth as u32, thread_rows * row_groups);
    require(!device.limits_loops(), || "llvmpipe would abandon its loops".to_owned())?;
    require(4 * block >= depth, || "a group has too few threads for a row of v".to_owned())?;
    Ok(Kernel {
        file: "attention/flash.cl",
        macros: constants("", [("THREAD_ROWS", thread_rows), ("BLOCK", block)]),
        threads: row_groups * block,
        tile_rows,
        block,
        slices: 4 * block / depth,
        local_bytes: tile_rows * (depth + block + 3) * size_of::<f32>() as u32,
        occupancy,
        least_blocks,
    })
}

/// A few rows have wide blocks, so that many loads are in flight. Many rows share each key's loads.
fn defaults(attention: &Attention, device: &Description) -> Vec<Config> {
    let settings: &[&str] = match attention.rows() {
        1 => &["thread_rows=1,block=256"],
        2..=4 => &["thread_rows=4,block=256"],
        // Eight rows would spill.
        _ if device.can.thread_registers <= 128 => &["thread_rows=4,row_groups=4,block=32,least_blocks=8"],
        5..=16 => &["thread_rows=8,block=128"],
        _ => &["thread_rows=8,row_groups=4,block=32,least_blocks=8", "thread_rows=8,row_groups=2,least_blocks=4"],
    };
    settings.iter().chain(&["thread_rows=4", "thread_rows=1"]).flat_map(|settings| FAMILY.config(settings)).collect()
}
