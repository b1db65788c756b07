//! The host's side of `kernels/gemm/operands.h`.

use super::{Gemm, Windows};
use crate::ops::epilogue;
use crate::ops::program::{self, part};
use crate::types::plan::constants;
use crate::types::{Arg, Description, Plan, Source};

/// The parts that follow speak of this input.
pub const FOR_A: &[&str] = &["#define OWN(name) A_##name\n"];
pub const FOR_B: &[&str] = &["#undef OWN\n#define OWN(name) B_##name\n"];

/// An operand as a kernel takes it: a buffer, an offset, and the strides of items, rows and columns.
pub type OperandArgs = [Arg; 5];

/// What stands for a side that is not given, and so is never read.
pub const NO_SIDE: OperandArgs = [Arg::Buffer(0), Arg::Long(0), Arg::Long(0), Arg::Long(0), Arg::Long(0)];

/// A program whose `parts` compute this product.
pub fn program(gemm: &Gemm, device: &Description, mut macros: Vec<(String, u32)>, parts: &[&'static str]) -> Source {
    let [a, b] = gemm.math.conjugates.map(u32::from);
    macros.extend(constants("", [("A_CONJUGATED", a), ("B_CONJUGATED", b), ("WIDE_OUTPUT", gemm.math.widens.into())]));
    macros.extend(gemm.sides.into_iter().flat_map(epilogue::constants));
    macros.extend(gemm.windows.into_iter().flat_map(Windows::constants));
    let sides: &[&str] = match gemm.sides {
        Some(_) => &[part!("fusion/finish.cl"), part!("gemm/epilogue.h")],
        None => &[part!("gemm/no_sides.h")],
    };
    let windows: &[&str] = match gemm.windows {
        Some(_) => &[part!("common/divide.h"), part!("conv/im2col.h")],
        None => &[part!("gemm/no_windows.h")],
    };
    program::program(gemm.math.dtype, device, macros, &[sides, windows, &[part!("gemm/operands.h")], parts].concat())
}

/// The values of `GEMM_PARAMETERS`, but for those of windows. The operands are A, B, C, the bias and the residual.
pub fn gemm_args(gemm: &Gemm) -> Vec<Arg> {
    gemm_args_with(gemm, [0, 1].map(operand_args))
}

/// The same, with these arguments for A and B.
pub fn gemm_args_with(gemm: &Gemm, [a, b]: [OperandArgs; 2]) -> Vec<Arg> {
    let mut args = [&a[..], &b, &operand_args(2), &[Arg::Scalar(0), Arg::Scalar(1)], &gemm.sizes().map(int)].concat();
    args.extend(gemm.sides.iter().flat_map(|_| [3, 4]).flat_map(operand_args));
    args
}

/// One of the call's operands, as it lies.
pub fn operand_args(i: usize) -> OperandArgs {
    [Arg::Buffer(i), Arg::Offset(i), Arg::ItemStride(i), Arg::Stride(i, 0), Arg::Stride(i, 1)]
}

/// One of the call's operands, with strides that the plan fixes.
pub fn strided(i: usize, [item, row, column]: [usize; 3]) -> OperandArgs {
    [Arg::Buffer(i), Arg::Offset(i), long(item), long(row), long(column)]
}

/// An operand that lies in scratch.
pub fn in_scratch(offset: usize, [item, row, column]: [usize; 3]) -> OperandArgs {
    [Arg::Scratch, long(offset), long(item), long(row), long(column)]
}

pub fn transposed([buffer, offset, item, row, column]: OperandArgs) -> OperandArgs {
    [buffer, offset, item, column, row]
}

/// Puts these in the place of a plan's operands.
pub fn rebind(plan: &mut Plan, operands: &[OperandArgs]) {
    for arg in plan.launches.iter_mut().flat_map(|launch| &mut launch.args) {
        *arg = match *arg {
            Arg::Buffer(i) => operands[i][0],
            Arg::Offset(i) => operands[i][1],
            Arg::ItemStride(i) => operands[i][2],
            Arg::Stride(i, axis) => operands[i][3 + axis],
            Arg::Int(_) | Arg::Long(_) | Arg::Scalar(_) | Arg::Scratch | Arg::Counters => continue,
        };
    }
}

/// A size as an argument. `MAX_SIZE` and the plans' own limits keep it in range.
pub fn int(size: usize) -> Arg {
    Arg::Int(size as i32)
}

/// A position in scratch as an argument.
pub fn long(position: usize) -> Arg {
    Arg::Long(position as i64)
}
