//! The host's side of `kernels/gemm/batch_gather.cl`.

use super::args::int;
use crate::ops::program::uniform_program;
use crate::types::source::constants;
use crate::types::{Arg, Description, DeviceKind, Dtype, Launch, Layout, Plan};

const SEGMENT: u32 = 256;

/// Which way entries go.
#[derive(Clone, Copy, Debug)]
pub enum Move {
    /// Inputs, from their places to a dense array.
    Gather,
    /// Sums, from a dense array into C.
    Scatter,
}

/// The bytes that cost as much to move as a launch costs. Larger entries are better multiplied one by one.
pub fn worth_moving(device: &Description) -> usize {
    const PER_COMPUTE_UNIT: usize = 32 << 10;
    PER_COMPUTE_UNIT * device.compute_units as usize
}

/// Moves `entries` matrices like `entry`, whose rows have no gaps. The operands of its call are those matrices, the
/// dense array, and a table. That starts with each entry's alpha and beta, and has the places at its layout's offset.
pub fn plan(way: Move, dtype: Dtype, entry: Layout, entries: usize, device: &Description) -> Plan {
    let (lanes, group_size) = if device.kind == DeviceKind::Cpu {
        (1, 16)
    } else {
        (device.can.warp_size, 4 * device.can.warp_size as usize)
    };
    let ([lines, length], group_size) = (entry.shape, group_size.min(device.max_group_size));
    let work_items = entries * lines * length.div_ceil(SEGMENT as usize) * lanes as usize;
    let places = [Arg::Buffer(2), Arg::Offset(2), Arg::Long(entry.strides[0] as i64)];
    let kernel = match way {
        Move::Gather => "gather",
        Move::Scatter => "scatter",
    };
    let args = [&[Arg::Buffer(0), Arg::Buffer(1)][..], &places, &[entries, lines, length].map(int)].concat();
    let launch = Launch::new(kernel, work_items.div_ceil(group_size), group_size, args);
    let macros = constants("", [("LANES", lanes), ("SEGMENT", SEGMENT)]);
    let source = uniform_program("gemm/batch_gather.cl", dtype, macros, device);
    Plan { source, launches: vec![launch], scratch_bytes: 0, counters: 0 }
}
