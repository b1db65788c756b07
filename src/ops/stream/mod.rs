//! What maps and reductions share. Both pass once over memory, in packs of neighbouring elements.

mod distance;
mod example;
mod source;

pub use distance::{distance, is_launch_bound, transferred};
pub use example::{periods, rounded, unwritten};
pub use source::{source, vector};

use super::problem::require;
use crate::types::Description;

/// The most axes of a problem, once those that lie as one have been merged.
pub const MAX_RANK: usize = 8;

/// The most elements in a pack.
pub const MAX_WIDTH: usize = 16;

/// llvmpipe silently abandons a kernel's loops after 65,535 passes in all. Main loops may make this many.
pub const LLVMPIPE_PASSES: u32 = 40_000;

/// Refuses a group that the device cannot run.
pub fn check_group(group: u32, device: &Description) -> Result<(), String> {
    let most = device.max_group_size;
    require(group as usize <= most, || format!("the device takes groups of at most {most}"))
}
