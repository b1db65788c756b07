//! The host's side of `kernels/gemm/operands.h`.

use super::Gemm;
use crate::device::Description;
use crate::ops::dialect::{self, part};
use crate::plan::{Arg, Source, constants};

/// The parts that follow speak of this input.
pub const FOR_A: &[&str] = &["#define OWN(name) A_##name\n"];
pub const FOR_B: &[&str] = &["#undef OWN\n#define OWN(name) B_##name\n"];

/// A program whose `parts` compute this product.
pub fn program(gemm: &Gemm, device: &Description, mut macros: Vec<(String, u32)>, parts: &[&'static str]) -> Source {
    let [a, b] = gemm.math.conjugates.map(u32::from);
    macros.extend(constants("", [("A_CONJUGATED", a), ("B_CONJUGATED", b), ("WIDE_OUTPUT", gemm.math.widens.into())]));
    dialect::program(gemm.math.dtype, device, macros, &[&[part!("gemm/operands.h")], parts].concat())
}

/// The values of `GEMM_PARAMETERS`.
pub fn gemm_args(gemm: &Gemm) -> Vec<Arg> {
    gemm_args_with(gemm, [0, 1].map(operand_args))
}

/// The same, with these arguments for A and B.
pub fn gemm_args_with(gemm: &Gemm, [a, b]: [[Arg; 5]; 2]) -> Vec<Arg> {
    [&a[..], &b, &operand_args(2), &[Arg::Scalar(0), Arg::Scalar(1)], &gemm.sizes().map(int)].concat()
}

/// One of the call's operands, as it lies.
pub fn operand_args(i: usize) -> [Arg; 5] {
    [Arg::Buffer(i), Arg::Offset(i), Arg::ItemStride(i), Arg::Stride(i, 0), Arg::Stride(i, 1)]
}

/// What an argument of the transposed product is, in terms of the product itself.
pub fn swapped(arg: Arg) -> Arg {
    let other = |operand: usize| [1, 0, 2][operand];
    match arg {
        Arg::Buffer(operand) => Arg::Buffer(other(operand)),
        Arg::Offset(operand) => Arg::Offset(other(operand)),
        Arg::ItemStride(operand) => Arg::ItemStride(other(operand)),
        Arg::Stride(operand, axis) => Arg::Stride(other(operand), 1 - axis),
        Arg::Int(_) | Arg::Long(_) | Arg::Scalar(_) | Arg::Scratch | Arg::Counters => arg,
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
