//! The host side of `kernels/gemm/operands.h`.

use super::{Gemm, Nested, quantized};
use crate::ops::epilogue::Role;
use crate::ops::program::{define_type, program};
use crate::types::source::constants;
use crate::types::{Arg, Description, Dtype, GemmTypes, Plan, Source};

/// An operand as a kernel takes it: a buffer, an offset, and the strides of entries, rows and columns.
pub type OperandArgs = [Arg; 5];

/// The placeholder for an epilogue input that is not given, and so is never read.
pub const ABSENT_INPUT: OperandArgs = [Arg::Buffer(0), Arg::Long(0), Arg::Long(0), Arg::Long(0), Arg::Long(0)];

/// The number of the first epilogue input among a kernel's operands.
pub const FIRST_INPUT: usize = 3;

/// The number of the first operand that only some GEMMs have.
pub const AFTER_INPUTS: usize = FIRST_INPUT + Role::ALL.len();

/// The program of a family's `file` of `kernels/`, for this GEMM.
pub fn gemm_program(file: &str, gemm: &Gemm, macros: Vec<(String, u32)>, device: &Description) -> Source {
    let (GemmTypes { a, b, accumulator, c }, conjugates) = (gemm.math.types, gemm.math.conjugates.map(u32::from));
    let mut source = program(file, accumulator, macros, device);
    source.constants.extend(constants("", [("A_CONJUGATED", conjugates[0]), ("B_CONJUGATED", conjugates[1])]));
    source.constants.extend(gemm.im2col.into_iter().flat_map(|im2col| im2col.constants()));
    let groups = gemm.groups.map(|groups| constants("", [("GROUPED", 1), ("GROUPS_ALONG_N", groups.axis as u32)]));
    source.constants.extend(groups.into_iter().flatten());
    if let Some(nested) = gemm.nested {
        source.flag("NESTED", true);
        source.flag("RETURNS_EARLY", !device.can.is_serial);
        source.flag("RESIDUES", nested.entries_per_modulus.is_some());
    }
    source.flag("FLOAT_RESULTS", accumulator.is_integer() && !c.is_integer());
    source.flag("USES_BYTES", a.is_8_bit());
    // With packed dot products, the kernel reads its inputs as words.
    let [a, b] = if source.constant("PACKED_DOTS") == 1 { [accumulator; 2] } else { [a, b] };
    for (name, dtype) in [("A_TYPE", a), ("B_TYPE", b), ("C_TYPE", c)] {
        match dtype.block_format() {
            Some(format) => quantized::define(&mut source, format, device),
            None => define_type(&mut source, name, dtype, device),
        }
    }
    if !gemm.epilogue.is_empty() {
        source.flag("FUSED_EPILOGUE", true);
        gemm.epilogue.define(&mut source, gemm.math.types, device);
    }
    source
}

/// The values of `GEMM_PARAMETERS`, except those of im2col. The operands are A, B, C, an epilogue input of each role,
/// and the sums that go with zero points.
pub fn gemm_args(gemm: &Gemm) -> Vec<Arg> {
    gemm_args_with(gemm, [0, 1].map(operand_args))
}

/// Like [`gemm_args`], with other arguments for A and B.
pub fn gemm_args_with(gemm: &Gemm, [a, b]: [OperandArgs; 2]) -> Vec<Arg> {
    let mut args = [&a[..], &b, &operand_args(2), &[Arg::Scalar(0), Arg::Scalar(1)], &gemm.sizes().map(int)].concat();
    args.extend(gemm.groups.into_iter().flat_map(|groups| groups.args()));
    args.extend(gemm.nested.into_iter().flat_map(Nested::args));
    let roles = gemm.epilogue.parameters();
    let sums = roles.iter().filter(|role| role.is_zero_point()).count();
    args.extend((FIRST_INPUT..FIRST_INPUT + roles.len() + sums).flat_map(operand_args));
    args
}

/// One of the call's operands, with its own strides.
pub fn operand_args(i: usize) -> OperandArgs {
    [Arg::Buffer(i), Arg::Offset(i), Arg::BatchStride(i), Arg::Stride(i, 0), Arg::Stride(i, 1)]
}

/// One of the call's operands, with strides that the plan fixes.
pub fn strided(i: usize, [entry, row, column]: [usize; 3]) -> OperandArgs {
    [Arg::Buffer(i), Arg::Offset(i), long(entry), long(row), long(column)]
}

pub fn in_scratch(offset: usize, [entry, row, column]: [usize; 3]) -> OperandArgs {
    [Arg::Scratch, long(offset), long(entry), long(row), long(column)]
}

pub fn transposed([buffer, offset, entry, row, column]: OperandArgs) -> OperandArgs {
    [buffer, offset, entry, column, row]
}

/// Replaces the arguments of a plan's operand `i` with `operands[i]`.
pub fn rebind(plan: &mut Plan, operands: &[OperandArgs]) {
    for arg in plan.launches.iter_mut().flat_map(|launch| &mut launch.args) {
        *arg = match *arg {
            Arg::Buffer(i) => operands[i][0],
            Arg::Offset(i) => operands[i][1],
            Arg::BatchStride(i) => operands[i][2],
            Arg::Stride(i, axis) => operands[i][3 + axis],
            Arg::Int(_) | Arg::Long(_) | Arg::Scalar(_) | Arg::Scratch | Arg::Counters => continue,
            Arg::Cache | Arg::CacheOffset | Arg::CacheVersion => continue,
        };
    }
}

/// A size as an argument. `MAX_SIZE` and the plans' own limits keep it in range.
pub fn int(size: usize) -> Arg {
    Arg::Int(size as i32)
}

pub fn long(position: usize) -> Arg {
    Arg::Long(position as i64)
}

/// The elements from one row to the next in a copy that we lay out. Rows are aligned for the widest load, and are whole
/// cache lines if that wastes little.
pub fn copy_pitch(length: usize, dtype: Dtype) -> usize {
    const CACHE_LINE: usize = 128;
    let line = CACHE_LINE / dtype.size();
    length.next_multiple_of(if length >= 8 * line { line } else { dtype.widest_load() as usize })
}
