//! The host's side of `kernels/gemm/operands.h`.

use std::ops::Range;

use super::Gemm;
use crate::plan::Arg;

pub const OPERANDS: &str = include_str!("../../../kernels/gemm/operands.h");

/// The values of `GEMM_PARAMETERS`, for a launch that sums these terms.
pub fn gemm_args(gemm: &Gemm, terms: Range<usize>) -> Vec<Arg> {
    let operands = (0..3).flat_map(|i| [Arg::Buffer(i), Arg::Offset(i), Arg::Stride(i, 0), Arg::Stride(i, 1)]);
    let sizes = [gemm.m, gemm.n, terms.start, terms.end].map(int);
    operands.chain([Arg::Scalar(0), Arg::Scalar(1)]).chain(sizes).collect()
}

/// A size as an argument. `MAX_SIZE` keeps it in range.
pub fn int(size: usize) -> Arg {
    Arg::Int(size as i32)
}
