//! The host's side of `kernels/stream/vector.h`.

use crate::ops::program::uniform_program;
use crate::types::{Description, Dtype, Source};

/// The program of a `file` of `kernels/` that includes `vector.h`. Integer and complex types can only be moved, unless
/// the file brings its own arithmetic.
pub fn source(file: &str, dtype: Dtype, width: u32, constants: Vec<(String, u32)>, device: &Description) -> Source {
    let real = if dtype.is_integer() || dtype.is_complex() { Dtype::F32 } else { dtype };
    let in_words = device.can.native_wide_access && dtype.size() < 4 && width >= dtype.widest_load();
    let access = if in_words { vector(Dtype::U32, 4) } else { vector(dtype, width.min(dtype.widest_load())) };
    let mut source = uniform_program(file, real, constants, device);
    source.flag("NATIVE_WIDE_ACCESS", in_words);
    source.constants.push(("WIDTH".to_owned(), width));
    source.definitions.extend([("Element", vector(dtype, 1)), ("Elements", vector(dtype, width)), ("Access", access)]);
    source
}

/// The OpenCL type that holds the bits of `width` elements.
pub fn vector(dtype: Dtype, width: u32) -> String {
    let (scalar, count) = match dtype {
        Dtype::F16 | Dtype::Bf16 => ("ushort", width),
        Dtype::F32 => ("float", width),
        Dtype::F64 => ("double", width),
        Dtype::C32 => ("ulong", width),
        Dtype::C64 => ("ulong", 2 * width),
        Dtype::I32 => ("int", width),
        Dtype::U32 => ("uint", width),
        Dtype::Bool => ("uchar", width),
    };
    if count == 1 { scalar.to_owned() } else { format!("{scalar}{count}") }
}
