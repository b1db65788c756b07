//! What maps and reductions share. Both pass once over memory, in packs of neighbouring elements.

use ndarray::IxDyn;

use super::dialect::{part, program};
use super::gemm::parse_size;
use super::{Answer, Loan, Pattern};
use crate::config::Config;
use crate::device::Description;
use crate::dtype::Dtype;
use crate::plan::Source;
use crate::value::Plain;

/// The most axes of a problem, once those that lie as one have been merged.
pub const MAX_RANK: usize = 8;

/// The most elements in a pack.
pub const MAX_WIDTH: usize = 16;

/// llvmpipe silently abandons a kernel's loops after 65,535 passes in all. Main loops may make this many.
pub const LLVMPIPE_PASSES: u32 = 40_000;

/// A program whose `parts` follow `kernels/stream/pack.h` and `place.h`. Whole and complex types can only be moved,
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
        true => (vector(Dtype::U32, 4), part!("ptx/words.h")),
        false => (vector(dtype, width.min(dtype.widest_load())), part!("stream/piece.h")),
    };
    let parts = [&[part!("dialect/divide.h"), moves, part!("stream/pack.h"), part!("stream/place.h")], parts].concat();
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

/// Refuses a group that the device cannot run.
pub fn check_group(group: u32, device: &Description) -> Result<(), String> {
    let most = device.max_group_size;
    super::problem::require(group as usize <= most, || format!("the device takes groups of at most {most}"))
}

/// A winner as a loan, unless it is from too far away. A doubling of a size that matters is half a unit of `distance`.
pub fn loan(winner: &Config, distance: f64) -> Option<Loan> {
    (distance <= 3.0).then(|| Loan { config: winner.clone(), is_close: distance <= 0.5, doubt: distance })
}

/// The distance between two sizes. Past 2²⁴ elements a device is as busy as it can be.
pub fn distance(one: usize, other: usize) -> f64 {
    let doublings = |size: usize| (size.min(1 << 24) as f64).log2();
    (doublings(one) - doublings(other)).abs() / 2.0
}

/// After how many elements an example repeats along each axis. Where that is not its length, it is a prime that divides
/// no pack or group.
pub fn periods(shape: &[usize]) -> Vec<usize> {
    let primes: &[usize] = match shape.len() {
        1 => &[1021],
        2 => &[67, 61],
        3 => &[31, 17, 13],
        _ => &[19, 7, 5, 3, 3, 3, 3, 3],
    };
    shape.iter().zip(primes[..shape.len()].iter().rev()).map(|(&length, &prime)| length.min(prime)).collect()
}

/// An output that holds only NaN.
pub fn unwritten<T: Plain>(shape: &[usize]) -> Pattern<T> {
    Pattern::tiled(&ndarray::Array::from_elem(IxDyn(&vec![1; shape.len()]), T::nearest(f64::NAN.into())), shape)
}

/// What a `T` must be that is rounded from a number within `error` of `value`.
pub fn rounded<T: Plain>(value: f64, error: f64) -> Answer {
    let [low, value, high] = [-error, 0.0, error].map(|step| T::nearest((value + step).into()).to_exact().re);
    let distance = |end: f64| if end == value || error == 0.0 { 0.0 } else { (end - value).abs() };
    Answer { value: value.into(), tolerance: if error.is_finite() { distance(low).max(distance(high)) } else { error } }
}

/// A shape as a problem's text has it, such as `32x64x49`.
pub fn joined(numbers: impl IntoIterator<Item = usize>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join("x")
}

pub fn parse_shape(text: &str) -> Result<Vec<usize>, String> {
    text.split('x').map(|length| parse_size("a length", length)).collect()
}

/// Reads any type, whole ones too.
pub fn parse_dtype(text: &str) -> Result<Dtype, String> {
    let whole = [Dtype::I32, Dtype::U32, Dtype::Bool].into_iter().find(|dtype| dtype.to_string() == text);
    whole.or_else(|| text.parse().ok()).ok_or_else(|| format!("{text:?} is not a type such as f32, f16, i32 or bool"))
}
