//! The host's side of `kernels/gemm/batch_gather.cl`.

use super::WARP;
use super::args::int;
use crate::ops::program::{part, program};
use crate::types::plan::constants;
use crate::types::{Arg, Description, DeviceKind, Dtype, Launch, Layout, Plan};

const SEGMENT: u32 = 256;

/// Which way items go.
#[derive(Clone, Copy, Debug)]
pub enum Move {
    /// Inputs, from their places to a dense array.
    Gather,
    /// Sums, from a dense array into C.
    Scatter,
}

/// The bytes that cost as much to move as a launch costs. Larger items are better multiplied one by one.
pub fn worth_moving(device: &Description) -> usize {
    const PER_COMPUTE_UNIT: usize = 32 << 10;
    PER_COMPUTE_UNIT * device.compute_units as usize
}

/// Moves `items` matrices like `item`, whose rows have no gaps. The operands of its call are those matrices, the dense
/// array, and a table. That starts with each item's alpha and beta, and has the places at its layout's offset.
pub fn plan(way: Move, dtype: Dtype, item: Layout, items: usize, device: &Description) -> Plan {
    let (lanes, group_size) = if device.kind == DeviceKind::Cpu { (1, 16) } else { (WARP, 4 * WARP as usize) };
    let ([lines, length], group_size) = (item.shape, group_size.min(device.max_group_size));
    let work_items = items * lines * length.div_ceil(SEGMENT as usize) * lanes as usize;
    let places = [Arg::Buffer(2), Arg::Offset(2), Arg::Long(item.strides[0] as i64)];
    let kernel = match way {
        Move::Gather => "gather",
        Move::Scatter => "scatter",
    };
    let args = [&[Arg::Buffer(0), Arg::Buffer(1)][..], &places, &[items, lines, length].map(int)].concat();
    let launch = Launch::new(kernel, work_items.div_ceil(group_size), group_size, args);
    let macros = constants("", [("LANES", lanes), ("SEGMENT", SEGMENT)]);
    let source = program(dtype, device, macros, &[part!("gemm/batch_gather.cl")]);
    Plan { source, launches: vec![launch], scratch_bytes: 0, counters: 0 }
}
