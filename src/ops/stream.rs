//! What maps and reductions share. Both pass once over memory, in vectors of neighbouring elements. The host side of
//! `kernels/stream/vector.h`.

use ndarray::IxDyn;

use super::problem::require;
use super::program::uniform_program;
use super::{Answer, Pattern, TransferredConfig};
use crate::types::{Config, Description, Dtype, Plain, Source};

/// The most axes of a problem, once contiguous axes have been merged.
pub const MAX_RANK: usize = 8;

/// The most elements in a vector.
pub const MAX_WIDTH: usize = 16;

/// llvmpipe silently abandons a kernel's loops after 65,535 iterations in all. Main loops may make this many.
pub const LLVMPIPE_ITERATIONS: u32 = 40_000;

/// Refuses a work-group size that the device cannot run.
pub fn check_group(group: u32, device: &Description) -> Result<(), String> {
    let most = device.max_group_size;
    require(group as usize <= most, || format!("the device takes groups of at most {most}"))
}

/// Refuses a main loop of more iterations than the device would finish.
pub fn check_iterations(iterations: usize, device: &Description) -> Result<(), String> {
    let can_finish = !device.limits_loops() || iterations <= LLVMPIPE_ITERATIONS as usize;
    require(can_finish, || "llvmpipe would abandon its loops".to_owned())
}

/// The program of a `file` of `kernels/` that includes `vector.h`. Integer and complex types can only be moved, unless
/// the file brings its own arithmetic.
pub fn source(file: &str, dtype: Dtype, width: u32, constants: Vec<(String, u32)>, device: &Description) -> Source {
    let real = if dtype.is_integer() || dtype.is_complex() { Dtype::F32 } else { dtype };
    let in_words = device.can.native_wide_access && dtype.size() < 4 && width >= dtype.widest_load();
    let access = if in_words { vector_type(Dtype::U32, 4) } else { vector_type(dtype, width.min(dtype.widest_load())) };
    let mut source = uniform_program(file, real, constants, device);
    source.flag("NATIVE_WIDE_ACCESS", in_words);
    source.constants.push(("WIDTH".to_owned(), width));
    source.definitions.extend([
        ("Element", vector_type(dtype, 1)),
        ("Elements", vector_type(dtype, width)),
        ("Access", access),
    ]);
    source
}

/// The OpenCL type that holds the bits of `width` elements.
pub fn vector_type(dtype: Dtype, width: u32) -> String {
    let (scalar, count) = match dtype {
        Dtype::F16 | Dtype::Bf16 => ("ushort", width),
        Dtype::F32 => ("float", width),
        Dtype::F64 => ("double", width),
        Dtype::C32 => ("ulong", width),
        Dtype::C64 => ("ulong", 2 * width),
        Dtype::I32 => ("int", width),
        Dtype::U32 => ("uint", width),
        Dtype::Bool | Dtype::I8 | Dtype::E4m3 | Dtype::E5m2 | Dtype::Quantized(_) => ("uchar", width),
    };
    if count == 1 { scalar.to_owned() } else { format!("{scalar}{count}") }
}

/// Transfers another map's or reduction's winner, unless it is from too far away. A doubling of a size that matters
/// adds 0.5 to `distance`.
pub fn transferred(winner: &Config, distance: f64) -> Option<TransferredConfig> {
    (distance <= 3.0).then(|| TransferredConfig { config: winner.clone(), is_close: distance <= 0.5, score: distance })
}

/// The distance between two sizes. Past 2²⁴ elements a device is as busy as it can be.
pub fn distance(one: usize, other: usize) -> f64 {
    let doublings = |size: usize| (size.min(1 << 24) as f64).log2();
    (doublings(one) - doublings(other)).abs() / 2.0
}

/// Whether there are so few elements that the launch takes most of the time, whatever the sizes and the alignment.
pub fn is_launch_bound(elements: f64) -> bool {
    elements <= f64::from(1 << 14)
}

/// The period of an example along each axis. Where that is not the axis's length, it is a prime that divides no vector
/// width or work-group size.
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

/// The answer for a `T` that is rounded from a number within `error` of `value`.
pub fn rounded<T: Plain>(value: f64, error: f64) -> Answer {
    let [low, value, high] = [-error, 0.0, error].map(|step| T::nearest((value + step).into()).to_exact().re);
    let distance = |end: f64| if end == value || error == 0.0 { 0.0 } else { (end - value).abs() };
    Answer { value: value.into(), tolerance: if error.is_finite() { distance(low).max(distance(high)) } else { error } }
}
