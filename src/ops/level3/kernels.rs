//! The host side of `kernels/level3/triangle.cl`. Each kernel has two matrices as its operands, and writes the second.

use super::Triangle;
use crate::ops::gemm::args::int;
use crate::ops::program::uniform_program;
use crate::types::source::constants;
use crate::types::{Arg, Description, Dtype, Launch, Plan, Source};

/// The order of the diagonal blocks of a triangular matrix, each of which one work-item goes through row by row.
pub const BLOCK: usize = 64;

const SEGMENT: usize = 256;

/// Plans the kernels for one type and device. They share one program.
#[derive(Debug)]
pub struct Planner {
    pub source: Source,
    group_size: usize,
    lanes: usize,
    width: usize,
}

impl Planner {
    pub fn new(dtype: Dtype, device: &Description) -> Self {
        let bytes = dtype.accumulator().size() as u32;
        // A CPU's work-item has a cache line of each row. A GPU's has one column, and 8 registers for each array.
        let [lanes, width, rows, unroll] = match device.can.is_serial {
            true => [1, 64 / bytes, 4, 1],
            false => [device.can.warp_size, 1, 32 / bytes, 4],
        };
        let sizes = [("BLOCK", BLOCK as u32), ("SEGMENT", SEGMENT as u32), ("PACKS", device.can.is_serial.into())];
        let own = [("LANES", lanes), ("WIDTH", width), ("ROWS", rows), ("UNROLL", unroll)];
        let macros = [constants("", sizes), constants("", own)].concat();
        let source = uniform_program("level3/triangle.cl", dtype, macros, device);
        let group_size = if device.can.is_serial { 4 } else { 64 }.min(device.max_group_size);
        Self { source, group_size, lanes: lanes as usize, width: width as usize }
    }

    /// Fills the second matrix from the lower triangle of the first.
    pub fn symmetrize(&self, order: usize, is_hermitian: bool) -> Plan {
        self.plan("symmetrize", self.elementwise(order, order), &[int(order), int(is_hermitian.into())])
    }

    /// Adds the first matrix, if it `has_acc`, to beta times the diagonal blocks of the second. The scalar is beta.
    pub fn update(&self, order: usize, block: usize, has_acc: bool, is_hermitian: bool) -> Plan {
        let args = [int(order), int(block), int(has_acc.into()), int(is_hermitian.into()), Arg::Scalar(0)];
        self.plan("update", self.elementwise(order, block), &args)
    }

    /// Applies the diagonal blocks of the first matrix to the second, which has at most this `shape`. The scalars are
    /// the number of its rows, as a `long`, and alpha.
    pub fn triangular(&self, solves: bool, triangle: Triangle, [rows, columns]: [usize; 2]) -> Plan {
        let [is_upper, conjugates, is_unit] =
            [triangle.is_upper, triangle.conjugates, triangle.is_unit].map(|flag| int(flag.into()));
        let args = [int(columns), is_upper, conjugates, is_unit, Arg::Scalar(0), Arg::Scalar(1)];
        self.plan(if solves { "solve" } else { "multiply" }, rows.div_ceil(BLOCK) * columns.div_ceil(self.width), &args)
    }

    fn elementwise(&self, rows: usize, length: usize) -> usize {
        rows * length.div_ceil(SEGMENT) * self.lanes
    }

    fn plan(&self, kernel: &'static str, work_items: usize, own: &[Arg]) -> Plan {
        let matrix = |at: usize| [Arg::Buffer(at), Arg::Offset(at), Arg::Stride(at, 0), Arg::Stride(at, 1)];
        let args = [&matrix(0)[..], &matrix(1), own].concat();
        let launch = Launch::new(kernel, work_items.div_ceil(self.group_size), self.group_size, args);
        Plan { source: self.source.clone(), launches: vec![launch], scratch_bytes: 0, counters: 0 }
    }
}
