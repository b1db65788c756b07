//! What the examples of maps and reductions share.

use ndarray::IxDyn;

use crate::ops::{Answer, Pattern};
use crate::types::Plain;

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
