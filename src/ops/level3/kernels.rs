//! The host side of `kernels/level3/triangle.cl`. Each kernel has two matrices as its operands, and writes the second.

use super::Triangle;
use crate::ops::gemm::args::int;
use crate::ops::program::uniform_program;
use crate::types::{Arg, Description, Dtype, Launch, Source};

/// The order of the diagonal blocks of a triangular matrix, each of which one work-item goes through row by row.
pub const BLOCK: usize = 64;

const SEGMENT: usize = 256;

/// Plans the kernels for one type and device. They share one program.
#[derive(Clone, Copy, Debug)]
pub struct Planner {
    dtype: Dtype,
    group_size: usize,
    lanes: usize,
    width: usize,
}

impl Planner {
    pub fn new(dtype: Dtype, device: &Description) -> Self {
        // A CPU's work-item has a cache line of each row, and a GPU's has one column.
        let [group_size, lanes, width] = match device.can.is_serial {
            true => [4, 1, 64 / dtype.accumulator().size()],
            false => [64, device.can.warp_size as usize, 1],
        };
        Self { dtype, group_size: group_size.min(device.max_group_size), lanes, width }
    }

    pub fn source(&self, device: &Description) -> Source {
        // A GPU's work-item has 8 registers for each array.
        let [rows, unroll] = if device.can.is_serial { [4, 1] } else { [32 / self.dtype.accumulator().size(), 4] };
        let sizes = [("BLOCK", BLOCK), ("SEGMENT", SEGMENT), ("PACKS", device.can.is_serial.into())];
        let own = [("LANES", self.lanes), ("WIDTH", self.width), ("ROWS", rows), ("UNROLL", unroll)];
        let macros = sizes.into_iter().chain(own).map(|(name, value)| (name.to_owned(), value as u32));
        uniform_program("level3/triangle.cl", self.dtype, macros.collect(), device)
    }

    /// Fills the second matrix from the lower triangle of the first.
    pub fn symmetrize(&self, order: usize, is_hermitian: bool) -> Launch {
        self.launch("symmetrize", self.elementwise(order, order), &[int(order), int(is_hermitian.into())])
    }

    /// Adds the first matrix, if it `has_acc`, to beta times the diagonal blocks of the second. The scalar is beta.
    pub fn update(&self, order: usize, block: usize, has_acc: bool, is_hermitian: bool) -> Launch {
        let args = [int(order), int(block), int(has_acc.into()), int(is_hermitian.into()), Arg::Scalar(0)];
        self.launch("update", self.elementwise(order, block), &args)
    }

    /// Applies the diagonal blocks of the first matrix to the second, which has at most this `shape`. The scalars are
    /// the number of its rows, as a `long`, and alpha.
    pub fn triangular(&self, solves: bool, triangle: Triangle, [rows, columns]: [usize; 2]) -> Launch {
        let [is_upper, conjugates, is_unit] =
            [triangle.is_upper, triangle.conjugates, triangle.is_unit].map(|flag| int(flag.into()));
        let args = [int(columns), is_upper, conjugates, is_unit, Arg::Scalar(0), Arg::Scalar(1)];
        self.launch(
            if solves { "solve" } else { "multiply" },
            rows.div_ceil(BLOCK) * columns.div_ceil(self.width),
            &args,
        )
    }

    fn elementwise(&self, rows: usize, length: usize) -> usize {
        rows * length.div_ceil(SEGMENT) * self.lanes
    }

    fn launch(&self, kernel: &'static str, work_items: usize, own: &[Arg]) -> Launch {
        let matrix = |at: usize| [Arg::Buffer(at), Arg::Offset(at), Arg::Stride(at, 0), Arg::Stride(at, 1)];
        let args = [&matrix(0)[..], &matrix(1), own].concat();
        Launch::new(kernel, work_items.div_ceil(self.group_size), self.group_size, args)
    }
}
