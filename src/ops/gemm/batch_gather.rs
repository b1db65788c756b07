//! The host side of `kernels/gemm/batch_gather.cl`.

use super::args::int;
use crate::ops::program::uniform_program;
use crate::types::source::constants;
use crate::types::{Arg, Description, DeviceKind, Dtype, Launch, Layout, Plan};

const SEGMENT: u32 = 256;

#[derive(Clone, Copy, Debug)]
pub enum Move {
    /// Copies inputs from their listed offsets to a dense array.
    Gather,
    /// Scales accumulators from a dense array, and adds them to C at its listed offsets.
    Scatter,
}

/// The bytes that cost as much to move as a launch costs. Larger entries are better multiplied one by one.
pub fn max_gathered_bytes(device: &Description) -> usize {
    const PER_COMPUTE_UNIT: usize = 32 << 10;
    PER_COMPUTE_UNIT * device.compute_units() as usize
}

/// Moves `entries` matrices like `entry`, whose rows have no gaps. The operands of its call are those matrices, the
/// dense array, and a table. The table starts with each entry's alpha and beta, and lists the entries' offsets from its
/// own layout's offset on.
pub fn plan(way: Move, dtype: Dtype, entry: Layout, entries: usize, device: &Description) -> Plan {
    let warp = device.can.warp_size;
    let (lanes, group_size) = if device.kind == DeviceKind::Cpu { (1, 16) } else { (warp, 4 * warp as usize) };
    let ([lines, length], group_size) = (entry.shape, group_size.min(device.max_group_size));
    let work_items = entries * lines * length.div_ceil(SEGMENT as usize) * lanes as usize;
    let offsets = [Arg::Buffer(2), Arg::Offset(2), Arg::Long(entry.strides[0] as i64)];
    let kernel = match way {
        Move::Gather => "gather",
        Move::Scatter => "scatter",
    };
    let args = [&[Arg::Buffer(0), Arg::Buffer(1)][..], &offsets, &[entries, lines, length].map(int)].concat();
    let launch = Launch::new(kernel, work_items.div_ceil(group_size), group_size, args);
    let macros = constants("", [("LANES", lanes), ("SEGMENT", SEGMENT)]);
    let source = uniform_program("gemm/batch_gather.cl", dtype, macros, device);
    Plan { source, launches: vec![launch], scratch_bytes: 0, counters: 0 }
}
