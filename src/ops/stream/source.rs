//! The host's side of `kernels/stream/vector.h`.

use crate::ops::program::{part, program};
use crate::types::{Description, Dtype, Source};

/// A program whose `parts` follow `kernels/stream/vector.h` and `place.h`. Whole and complex types can only be moved,
/// unless the parts bring their own arithmetic.
pub fn source(
    dtype: Dtype,
    width: u32,
    device: &Description,
    mut constants: Vec<(String, u32)>,
    parts: &[&'static str],
) -> Source {
    let real = if dtype.is_whole() || dtype.is_complex() { Dtype::F32 } else { dtype };
    let in_words = device.nvidia_generation().is_some() && dtype.size() < 4 && width >= dtype.widest_load();
    let (piece, moves) = match in_words {
        true => (vector(Dtype::U32, 4), part!("nvidia/intrinsics.h")),
        false => (vector(dtype, width.min(dtype.widest_load())), part!("stream/piece.h")),
    };
    let parts = [&[part!("common/divide.h"), moves, part!("stream/vector.h"), part!("stream/place.h")], parts].concat();
    constants.push(("WIDTH".to_owned(), width));
    let definitions = vec![("Item", vector(dtype, 1)), ("Items", vector(dtype, width)), ("Piece", piece)];
    Source { definitions, ..program(real, device, constants, &parts) }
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
